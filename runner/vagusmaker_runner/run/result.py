"""How a run ended, why it stopped or left steps undecided, and what a person can do about it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vagusmaker.audit.answers import AnswersCheck
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.kinds.base import row_number
from vagusmaker.kinds.rows import Rows
from vagusmaker.kinds.typed import TypedKind
from vagusmaker.outcomes import outcomes
from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.tone import Expected, Tone, reading
from vagusmaker_agents.sampler import SERVER_ADVICE
from vagusmaker_oracle.survey import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.job_summary import job_summary
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.program.report import program_data, program_notes, result_lines
from vagusmaker_runner.review.accuracy import measured_accuracy
from vagusmaker_runner.run.answers import ROWS_SHOWN, Answers, Census
from vagusmaker_runner.run.job import Job, unfinished_note
from vagusmaker_runner.run.output import Output
from vagusmaker_runner.run.work import Work, Worked
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.safety.status import find_cause
from vagusmaker_runner.summary import Grade, summarize
from vagusmaker_runner.text import one_line

RunOutcome = Literal["done", "paused", "failed"]
Ending = tuple[RunOutcome, str | None, list[str]]


class Front(NamedTuple):
    """What the runner needs from its caller in order to report: the demo's grader, and the text of a summary."""

    grader_for: Callable[[Task], Grade | None]
    summary_text: Callable[[Task, Json], str]


@dataclass(frozen=True)
class RunResult:
    # The job's latest task. A program that asks nothing has none.
    task: int | None
    outcome: RunOutcome
    # Why it is not done, and the commands that must come before running it again.
    reason: str | None
    commands: list[str]
    out: Path
    # Model calls, since the first start.
    calls: int
    # All that --json prints, and what is printed without it.
    data: dict[str, Any]
    text: str
    _output: Output = field(repr=False, compare=False)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The output, with each answer as a value of its type."""
        return self._output.dicts()


def report(job: Job, answers: Answers, output: Output, worked: Worked, front: Front) -> RunResult:
    session, request, kind, census = job.session, job.request, answers.kind, answers.census
    stopped, reused, failure = worked
    # Other commands need these flags in order to find the task's evidence.
    flags = ["--ipfs", request.ipfs] if request.ipfs else []
    tasks = [session.task(number) for number in sorted(census.tasks | job.worked_on)]
    costs, cost_notes = job.settle_up(tasks)
    task = stopped.task if stopped else tasks[-1] if tasks else None
    summary = (
        _audited(job, answers, tasks, task, front) if task else {"task": None, "tasks": [], "samples": []}
    )

    outcome, reason, commands = _why_it_stopped(stopped, flags) if stopped else ("done", None, [])
    # A program may expect some of its questions to be undecided, so there only its rows count.
    counts = census.rows if isinstance(answers, Replay) else census.steps
    decided, undecided = counts.total() - counts["pending"] - counts["skipped"], counts["undecided"]
    allowed, excess = job.file.settings.max_undecided, None
    if undecided > allowed * decided:
        what = "fields" if counts is census.steps and kind.steps_per_reply > 1 else "rows"
        excess = f"{undecided / decided:.1%} of the {what} are undecided, and max_undecided is {allowed:.1%}"
    if outcome == "done" and task and excess and _beyond_chance(decided, undecided, allowed):
        outcome = "failed"
        reason = f"{excess}; review them, reword the prompt, change the voters, or lower `k` and pass --fresh"
        commands = [session.command("task", "report", task.id, *flags)]
    if failure:
        outcome, reason, commands = "failed", failure, []
    if task and not summary["audit_ok"]:
        fault = summary.get("answers", {}).get("fault")
        outcome, reason = "failed", f"the audit failed{f': {fault}' if fault else ''}"
        commands = [session.command("audit", task.id, *["--answers", request.out] * bool(fault), *flags)]
    if stopped:
        _count_split(stopped, census)

    accuracy = measured_accuracy(answers, summary["samples"])
    lines = [front.summary_text(task, summary | {"job_steps": kind.steps}), ""] if task else []
    if isinstance(answers, Replay):
        summary |= program_data(answers)
        lines += program_notes(answers, summary)
    lines += _undecided_notes(census)
    if skipped := census.rows["skipped"]:
        lines.append(f"Rows skipped because the cells that the prompt uses are empty: {skipped:,}.")
    for each in () if stopped else tasks:
        if not (view := each.view()).status.ended and not view.closes_at:
            lines.append(unfinished_note(session, each))
    lines += [f"{excess}."] * bool(excess)
    if isinstance(kind, TypedKind) and kind.independent:
        lines += _review_notes(job, census, reused, accuracy)
    lines += [*cost_notes[:-1], " ".join([*cost_notes[-1:], f"The answers are in {request.out}."])]
    if outcome == "paused":
        if request.pool:
            lines.append(
                "The pool's voters wait 15 minutes for a task's first steps, and a day for later ones. "
                "After that it is cancelled, and the unspent bounty is refunded."
            )
        first = "Run these commands, and then the same `run` command again:"
        lines += ["", first if commands else "Run the same command again to go on."]
    elif commands:
        lines += ["", "To see why:"]
    lines += [f"  {command}" for command in commands]
    if isinstance(answers, Replay):
        lines += result_lines(answers, summary)

    data = (
        summary
        | costs
        | {
            "outcome": outcome,
            "reason": reason,
            "next": commands,
            "out": str(request.out),
            "kept": output.kept and str(output.kept),
            "rows": dict(census.rows),
            "reused": reused,
            "skipped": skipped,
            "accuracy": accuracy and accuracy["accuracy"],
            "accuracy_interval": accuracy and accuracy["accuracy_interval"],
            "unusable": [
                each.example._asdict() | {"count": each.count, "first_rows": each.first_rows}
                for each in census.unusable.values()
            ],
        }
    )
    return RunResult(
        task.id if task else None,
        outcome,
        reason,
        commands,
        request.out,
        costs["calls"],
        data,
        "\n".join(lines),
        output,
    )


def _audited(job: Job, answers: Answers, tasks: Sequence[Task], main: Task, front: Front) -> Json:
    """The summary of all the job's tasks, in which a step that several passes asked counts once."""
    session, steps = job.session, answers.census.steps
    each_task = [
        summarize(each, session.store, front.grader_for(each), deployment=session.deployment)
        for each in tasks
    ]
    summary = job_summary(each_task, main.id)
    summary |= {
        "steps": steps.total() - steps["pending"],
        "undecided": steps["undecided"],
        "resolved": steps["resolved"],
    }
    if isinstance(answers.kind, Rows):
        summary["answers"] = AnswersCheck(main, session.store, session.deployment).summary(job.request.out)
        summary["audit_ok"] &= not summary["answers"]["fault"]
    return summary


def _why_it_stopped(work: Work, flags: list[str]) -> Ending:
    session, task = work.job.session, work.task
    view = task.view()
    show = session.command("task", "show", task.id, *flags)
    where = f"task {task.id} stopped at step {view.step:,} of {task.terms.steps:,}"
    if view.status is Status.FAILED:
        return "failed", f"{where}, without reaching its goal; raise `lead`, or use better models", [show]
    if view.status.ended or view.safety is Safety.SHUTDOWN:
        why = "; ".join(work.obstacles) or "run the same command again to start a new task"
        return "failed", f"{where} and cannot go on; {why}", [show]

    held = {scope: SafetyRecord.read(task.deployment, scope) for scope in (SYSTEM, task.id)}
    paused = [scope for scope in held if held[scope].state is Safety.DANGER]
    resume = [resume_command(session, scope) for scope in paused]
    if view.status is Status.SPLIT:
        reason = (
            f"{where}, where the voters are split; `task show` prints a command for each way to decide it"
        )
        return "paused", reason, [show, *resume]
    if work.obstacles:
        return "paused", f"{where}: {'; '.join(work.obstacles)}", [*work.cures, *resume]
    causes = (find_cause(session, scope, held[scope], task.deployment.first_block).words for scope in paused)
    return "paused", " ".join([f"{where}.", *causes]), [show, *resume]


def _beyond_chance(steps: int, undecided: int, allowed: float) -> bool:
    """Whether no step has an answer, or the oracle would have paused one task that had them all."""
    tone = Tone(Expected(steps, 0, round(allowed * ONE)), undecided=undecided)
    return undecided == steps or reading(tone, 0, 0, 1, split=False).vti >= DANGER


def _count_split(work: Work, census: Census) -> None:
    """The split step of a sequential task is the last of its window, and is not decided."""
    history, store = work.follower.history, work.job.session.store
    if (latest := history.latest) and history.split_step is not None:
        for outcome in outcomes(work.task.id, latest, range(len(latest.steps))[-1:], work.kind, store):
            census.add_undecided(row_number(work.kind, outcome.step), outcome)


def _undecided_notes(census: Census) -> Iterator[str]:
    for each in census.unusable.values():
        reason, voter, example = each.example
        rows = ", ".join(map(str, each.first_rows))
        more = f" and {each.count - ROWS_SHOWN:,} more" if each.count > ROWS_SHOWN else ""
        yield f"Too few usable replies for row{'s' * (each.count > 1)} {rows}{more}: {one_line(reason)}."
        yield f"  For example, from {voter}: {example!r}"
        if cure := SERVER_ADVICE.get(reason):
            yield f"  To get answers, {cure}. Then run a table of only those rows with --fresh, and this one again."
    if census.turns:
        shares = ", ".join(f"{name} {census.apart[name] / turns:.0%}" for name, turns in census.turns.items())
        yield f"How often each voter disagreed with the most common answer on undecided rows: {shares}."


def _review_notes(job: Job, census: Census, reused: int, accuracy: Json | None) -> Iterator[str]:
    task_file = job.request.task_file
    counts = ", ".join(
        f"{count:,} {status.replace('_', ' ')}" for status, count in sorted(census.rows.items())
    )
    yield f"Rows: {counts}." + f" {reused:,} of them were decided earlier." * bool(reused)
    review = ("review", task_file, "--web", *job.request.key_flags)
    if census.rows["undecided"]:
        yield f"To decide the undecided rows yourself:\n  {job.session.command(*review)}"
    if accuracy:
        low, high = accuracy["accuracy_interval"]
        yield (
            f"Accuracy, measured on a sample of {accuracy['size']:,}: {accuracy['accuracy']:.1%} of the distinct rows "
            f"that the voters confirmed are right (95% interval: {low:.1%} to {high:.1%})."
        )
    elif census.steps["confirmed"] + census.steps["second_look"]:
        yield (
            "Accuracy is unmeasured: models share mistakes, so a confirmed answer can be wrong. To measure it, "
            f"answer a random sample:\n  {job.session.command(*review, '--sample', 100)}"
        )
