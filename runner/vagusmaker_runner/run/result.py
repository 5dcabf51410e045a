"""How a run stands when it stops, and what a person can do about it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.kinds.base import Kind, skipped_rows
from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.tone import Expected, Tone, reading
from vagusmaker_cli.demo.grade import grader_for
from vagusmaker_cli.render.summary import summary_text
from vagusmaker_oracle.follower import SafetyRecord
from vagusmaker_runner.run.undecided import UndecidedSteps
from vagusmaker_runner.run.work import Work
from vagusmaker_runner.safety.causes import find_cause
from vagusmaker_runner.session import Session
from vagusmaker_runner.summary import summarize

RunOutcome = Literal["done", "paused", "failed"]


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


def report(
    session: Session,
    task: Task,
    kind: Kind,
    work: Work,
    names: Mapping[str, str],
    out: Path,
    kept: Path | None,
    calls: int,
    flags: list[str],
) -> RunResult:
    """`flags` are those that other commands need in order to find the task's evidence."""
    summary, view = summarize(task, session.store, grader_for(task)), task.view()
    outcome, reason, steps = _standing(session, task, view, work, names, flags)
    undecided, allowed = summary["undecided"], task.terms.max_undecided / ONE
    excess = None
    if undecided > allowed * view.step:
        excess = f"{undecided / view.step:.1%} of the rows are undecided, and max_undecided is {allowed:.1%}"
    if outcome == "done" and excess and _beyond_chance(task, undecided):
        outcome, reason = "failed", f"{excess}; reword the prompt, change the voters, or lower `k`"
        steps = [["task", "report", task.id, *flags]]
    if not summary["audit_ok"]:
        outcome, reason, steps = "failed", "the audit failed", [["audit", task.id, *flags]]
    commands = [session.command(*words) for words in steps]

    causes = (
        UndecidedSteps(task, kind, session.store, names) if undecided or view.status is Status.SPLIT else None
    )
    notes = causes.lines() if causes else []
    if skipped_rows(kind):
        notes.append(
            f"Rows skipped because the cells that the prompt uses are empty: {skipped_rows(kind):,}."
        )
    if excess:
        notes.append(f"{excess}.")
    lines = [
        summary_text(task, summary),
        "",
        *notes,
        f"{calls:,} model calls so far. The answers are in {out}.",
    ]
    if outcome == "paused":
        lines += [
            "",
            "Run these, and then the same command again:" if commands else "The same command goes on.",
        ]
    elif commands:
        lines += ["", "To see why:"]
    lines += [f"  {command}" for command in commands]
    data = summary | {
        "outcome": outcome,
        "reason": reason,
        "next": commands,
        "out": str(out),
        "kept": kept and str(kept),
        "calls": calls,
        "skipped": skipped_rows(kind),
        "unusable": list(map(asdict, causes.unusable.values())) if causes else [],
    }
    return RunResult(task.id, outcome, reason, commands, out, calls, data, "\n".join(lines))


def _standing(
    session: Session, task: Task, view: TaskView, work: Work, names: Mapping[str, str], flags: list[str]
) -> tuple[RunOutcome, str | None, list[list[object]]]:
    show: list[object] = ["task", "show", task.id, *flags]
    where = f"task {task.id} stopped at step {view.step:,} of {task.terms.steps:,}"
    if view.status is Status.COMPLETED:
        return "done", None, []
    if view.status is Status.FAILED:
        return "failed", f"{where}, short of its goal; raise `lead`, or use better models", [show]
    if view.status.ended or view.safety is Safety.SHUTDOWN:
        return "failed", f"{where} for good; the same command starts a new one", [show]

    held = {scope: SafetyRecord.read(task.deployment, scope) for scope in (SYSTEM, task.id)}
    paused = [scope for scope in held if held[scope].state is Safety.DANGER]
    resume: list[list[object]] = [
        ["safety", "resume", *([scope] if scope != SYSTEM else [])] for scope in paused
    ]
    if view.status is Status.SPLIT:
        reason = f"{where}, where the voters are split; resolve it with your ANSWER, or use `task reopen`"
        resolve = ["task", "resolve", task.id, "ANSWER", "--step", view.step, *flags]
        return "paused", reason, [show, resolve, *resume]
    if work.too_few_seats:
        gone = [voter for voter in names if voter not in view.voters]
        reason = f"{where}: too few seats are left without {', '.join(names[voter] for voter in gone)}"
        return "paused", reason, [["task", "admit", task.id, *gone], *resume]
    if work.outages:
        return "paused", f"{where}: {'; '.join(work.outages)}", resume
    parts = task.deployment
    causes = (
        find_cause(parts, session.store, scope, held[scope], parts.first_block).words for scope in paused
    )
    return "paused", " ".join([f"{where}.", *causes]), [show, *resume]


def _beyond_chance(task: Task, undecided: int) -> bool:
    """Whether no row has an answer, or the oracle would have paused the task had it not ended first."""
    terms = task.terms
    tone = Tone(Expected(terms.steps, terms.error_rate, terms.max_undecided), undecided=undecided)
    return undecided == terms.steps or reading(tone, 0, 0, terms.stall_time, split=False).vti >= DANGER
