"""Why a run stopped or left steps undecided, and what a person can do about it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.history import History, Settlement, decided_steps
from vagusmaker.kinds.base import row_number, skipped_rows
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.tone import Expected, Tone, reading
from vagusmaker.protocol.window import StepVotes
from vagusmaker_agents.sampler import SERVER_ADVICE
from vagusmaker_oracle.survey import SafetyRecord
from vagusmaker_runner.run.work import Work
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.safety.status import find_cause
from vagusmaker_runner.text import one_line

RunOutcome = Literal["done", "paused", "failed"]
# Audits a task, and returns its summary as data and as text.
Summarize = Callable[[Task, Store], tuple[dict[str, Any], str]]
ROWS_SHOWN = 10
EXAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class RunResult:
    task: int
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


def report(work: Work, summarize: Summarize) -> RunResult:
    session, request, task, kind = work.job.session, work.job.request, work.task, work.job.file.kind
    out, calls = request.out, work.budget.used
    # Other commands need these flags in order to find the task's evidence.
    flags = ["--ipfs", request.ipfs] if request.ipfs else []
    (summary, text), view = summarize(task, session.store), task.view()
    outcome, reason, commands = _why_it_stopped(work, view, flags)
    undecided, allowed = summary["undecided"], task.terms.max_undecided / ONE
    excess = None
    if undecided > allowed * view.step:
        excess = f"{undecided / view.step:.1%} of the rows are undecided, and max_undecided is {allowed:.1%}"
    if outcome == "done" and excess and _beyond_chance(task, undecided):
        outcome, reason = "failed", f"{excess}; reword the prompt, change the voters, or lower `k`"
        commands = [session.command("task", "report", task.id, *flags)]
    if not summary["audit_ok"]:
        outcome, reason, commands = "failed", "the audit failed", [session.command("audit", task.id, *flags)]

    causes = UndecidedSteps(work) if undecided or view.status is Status.SPLIT else None
    notes = causes.lines() if causes else []
    if skipped := skipped_rows(kind):
        notes.append(f"Rows skipped because the cells that the prompt uses are empty: {skipped:,}.")
    if excess:
        notes.append(f"{excess}.")
    lines = [text, "", *notes, f"{calls:,} model calls so far. The answers are in {out}."]
    if outcome == "paused":
        first = "Run these commands, and then the same `run` command again:"
        lines += ["", first if commands else "Run the same command again to go on."]
    elif commands:
        lines += ["", "To see why:"]
    lines += [f"  {command}" for command in commands]
    data = summary | {
        "outcome": outcome,
        "reason": reason,
        "next": commands,
        "out": str(out),
        "kept": work.kept and str(work.kept),
        "calls": calls,
        "skipped": skipped,
        "unusable": list(map(asdict, causes.unusable.values())) if causes else [],
    }
    return RunResult(task.id, outcome, reason, commands, out, calls, data, "\n".join(lines))


def _why_it_stopped(work: Work, view: TaskView, flags: list[str]) -> tuple[RunOutcome, str | None, list[str]]:
    session, task, names = work.job.session, work.task, work.names
    show = session.command("task", "show", task.id, *flags)
    where = f"task {task.id} stopped at step {view.step:,} of {task.terms.steps:,}"
    if view.status is Status.COMPLETED:
        return "done", None, []
    if view.status is Status.FAILED:
        return "failed", f"{where}, without reaching its goal; raise `lead`, or use better models", [show]
    if view.status.ended or view.safety is Safety.SHUTDOWN:
        return "failed", f"{where} and cannot go on; run the same command again to start a new task", [show]

    held = {scope: SafetyRecord.read(task.deployment, scope) for scope in (SYSTEM, task.id)}
    paused = [scope for scope in held if held[scope].state is Safety.DANGER]
    resume = [resume_command(session, scope) for scope in paused]
    if view.status is Status.SPLIT:
        reason = f"{where}, where the voters are split; decide it with `task resolve`, or use `task reopen`"
        resolve = session.command("task", "resolve", task.id, "ANSWER", "--step", view.step, *flags)
        return "paused", reason, [show, resolve, *resume]
    if work.too_few_seats:
        gone = [voter for voter in names if voter not in view.voters]
        reason = (
            f"{where}: too few seats are left after the loss of {', '.join(names[voter] for voter in gone)}"
        )
        return "paused", reason, [session.command("task", "admit", task.id, *gone), *resume]
    if work.outages:
        return "paused", f"{where}: {'; '.join(work.outages)}", resume
    causes = (find_cause(session, scope, held[scope], task.deployment.first_block).words for scope in paused)
    return "paused", " ".join([f"{where}.", *causes]), [show, *resume]


def _beyond_chance(task: Task, undecided: int) -> bool:
    """Whether no row has an answer, or the oracle would have paused the task had it not ended first."""
    terms = task.terms
    tone = Tone(Expected(terms.steps, terms.error_rate, terms.max_undecided), undecided=undecided)
    return undecided == terms.steps or reading(tone, 0, 0, terms.stall_time, split=False).vti >= DANGER


@dataclass
class Unusable:
    """The rows whose replies were most often discarded for one reason, and one such reply."""

    reason: str
    voter: str
    example: str
    count: int = 0
    first_rows: list[int] = field(default_factory=list)


class UndecidedSteps:
    """Undecided steps move no reputation, so nothing on chain singles out their cause."""

    def __init__(self, work: Work) -> None:
        task, self._names = work.task, work.names
        self._kind, self._store = work.job.file.kind, work.job.session.store
        self.unusable: dict[str, Unusable] = {}
        # Each voter's turns in the steps that had rival answers, and those not for the most frequent one.
        self._turns: Counter[str] = Counter()
        self._apart: Counter[str] = Counter()
        history = History(task)
        for settlement, count in decided_steps(task, history=history):
            self._read(settlement, range(count))
        # The split step of a sequential task is the last of its window, and is not decided.
        if (latest := history.latest) and latest.first_step + len(latest.steps) > history.step:
            self._read(latest, range(len(latest.steps) - 1, len(latest.steps)))

    def lines(self) -> list[str]:
        lines = []
        for each in self.unusable.values():
            rows = ", ".join(map(str, each.first_rows))
            more = f" and {each.count - ROWS_SHOWN:,} more" if each.count > ROWS_SHOWN else ""
            lines += [
                f"Too few usable replies for row{'s' * (each.count > 1)} {rows}{more}: {one_line(each.reason)}.",
                f"  For example, from {each.voter}: {each.example!r}",
            ]
            if cure := SERVER_ADVICE.get(each.reason):
                lines.append(f"  To get answers, {cure}. Then run those rows as a new task.")
        if self._turns:
            shares = ", ".join(
                f"{name} {self._apart[name] / turns:.0%}" for name, turns in self._turns.items()
            )
            lines.append(
                f"How often each voter disagreed with the most common answer on undecided rows: {shares}."
            )
        return lines

    def _read(self, settlement: Settlement, indexes: range) -> None:
        unanswered = set()
        for index in indexes:
            step = settlement.steps[index]
            if step.answer != NO_ANSWER:
                continue
            result = settlement.result(index)
            missing = step.rounds * len(settlement.signers) - result.votes_for - result.votes_against
            if missing > result.votes_against:
                unanswered.add(result.step)
            else:
                self._count_dissent(settlement, step)
        if unanswered:
            self._read_discards(settlement, unanswered)

    def _count_dissent(self, settlement: Settlement, step: StepVotes) -> None:
        [(most, _)] = Counter(turn for _, _, turn in step.dissents if turn).most_common(1)
        agreeing = Counter(seat for _, seat, turn in step.dissents if turn == most)
        for seat in settlement.signers:
            if name := self._names.get(settlement.voters[seat] or ""):
                self._turns[name] += step.rounds
                self._apart[name] += step.rounds - agreeing[seat]

    def _read_discards(self, settlement: Settlement, steps: set[int]) -> None:
        reasons: dict[int, Counter[str]] = defaultdict(Counter)
        examples: dict[str, Unusable] = {}
        for ballot in settlement.ballots:
            with suppress(EvidenceUnavailable, EvidenceInvalid):  # the audit reports these
                bundle = get_columns(self._store, from_digest(ballot.proof))
                for step, _, text, reason in bundle.samples():
                    if reason and step in steps:
                        reasons[step][reason] += 1
                        examples.setdefault(reason, Unusable(reason, bundle.model, text[:EXAMPLE_CHARACTERS]))
        for step in sorted(reasons):
            [(reason, _)] = reasons[step].most_common(1)
            group = self.unusable.setdefault(reason, examples[reason])
            group.count += 1
            if group.count <= ROWS_SHOWN:
                group.first_rows.append(row_number(self._kind, step))
