"""What happened on a task, in words."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from vagusmaker.chain import events
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.events import Departure, Event, Safety, Status
from vagusmaker_cli.explorer.index import position
from vagusmaker_cli.explorer.safety import SafetyReport, why_it_ended
from vagusmaker_cli.explorer.tasks import TaskReport
from vagusmaker_runner import Json
from vagusmaker_runner.row_table import set_apart

NAMES_SHOWN = 5
QUOTED_CHARACTERS = 80


class Entry(NamedTuple):
    """Events of one class in one transaction, where they are told as one."""

    report: TaskReport
    group: Sequence[Event]


def entries(reports: Sequence[TaskReport]) -> list[Entry]:
    """Newest first. The system's pauses are told once, under a task that was running."""
    found: dict[tuple[int, int], Entry] = {}
    for report in reports:
        scope = report.scope
        system = report.index.scopes[SYSTEM].notable
        during = [
            each
            for each in system
            if report.task.created_block <= each.block <= (scope.end_block or each.block)
        ]
        for _, group in groupby(filter(_is_told, [*scope.notable, *during, *report.ruled]), _told_as_one):
            entry = Entry(report, list(group))
            found[position(entry.group[0])] = entry
    return [found[key] for key in sorted(found, reverse=True)]


def _is_told(event: Event) -> bool:
    """A red flag's own entry tells of the seat."""
    return not (isinstance(event, events.SeatVacated) and event.reason is Departure.RED_FLAG)


def _told_as_one(event: Event) -> object:
    together = isinstance(event, events.SeatFilled | events.PassedOver | events.Ruled)
    return event.name, event.tx_hash if together else position(event)


def describe(entry: Entry, safety: SafetyReport) -> Json:
    report, event = entry.report, entry.group[0]
    scope = report.scope
    tone, title, detail = _words(entry, safety)
    # An event that names no step is shown at the one that was open, if that has reached the chain by now.
    last = scope.step - (scope.split_step is None)
    step = getattr(event, "step", min(scope.step_at(event), last))
    has_step = step >= 0 and not isinstance(event, events.TaskCreated)
    return {
        "tone": tone,
        "title": title,
        "detail": detail,
        "time": safety.time(event.block),
        "task": report.id,
        "step": step if has_step else None,
        "place": report.place(step) if has_step else None,
    }


def _words(entry: Entry, safety: SafetyReport) -> tuple[str, str, str]:
    report, (event, *others) = entry
    scope, count = report.scope, len(entry.group)
    names = list(_voters(entry))
    who = ", ".join(names[:NAMES_SHOWN]) + f" and {len(names) - NAMES_SHOWN} more" * (
        len(names) > NAMES_SHOWN
    )
    match event:
        case events.TaskCreated():
            return "plain", "Funded", f"The bounty is {report.amount(event.terms.bounty)}."
        case events.SeatFilled():
            seats = f"{count} seats" if others else "Seat"
            return (
                "plain",
                f"{seats} {'drawn' if scope.pooled else 'filled'}",
                f"{who} took {'them' if others else 'it'}.",
            )
        case events.SeatVacated():
            return "warn", "Seat lost", f"{who} lost its seat ({event.reason.label})."
        case events.RedFlagged():
            before, after = scope.penalties[event.tx_hash, event.voter]
            cost = f"{before - after:,} points of reputation, from {before:,} to {after:,}"
            return "bad", "Red flag", f"{who} signed an illegal answer. It lost its seat, and {cost}."
        case events.StepSplit():
            return "warn", "Split", "The rounds ran out with no answer far enough ahead."
        case events.StepResolved():
            return (
                "busy",
                "Resolved",
                f"{_short(event.by)} decided it as: {_apart(report.kind.show(event.answer))}",
            )
        case events.StepReopened():
            return "busy", "Reopened", f"{_short(event.by)} had the voters asked again."
        case events.Ruled():
            what = (
                f"{count:,} steps, of which this is the first."
                if others
                else f"it: {_apart(report.kind.show(event.answer))}"
            )
            return "busy", "Rulings" if others else "Ruling", f"Whoever paid for the task answered {what}"
        case events.StateChanged():
            word = {Safety.SAFE: "resumed", Safety.DANGER: "paused", Safety.SHUTDOWN: "shut down"}[
                event.state
            ]
            title = f"System {word}" if event.scope == SYSTEM else word.capitalize()
            if event.state is Safety.SAFE:
                return "good", title, f"{_short(event.by)} resumed it."
            pauses = report.index.scopes[event.scope].pauses
            pause = next(each for each in pauses if (each.block, each.state) == (event.block, event.state))
            return "warn" if event.state is Safety.DANGER else "bad", title, safety.reason(event.scope, pause)
        case events.TaskCancelled():
            return "warn", "Cancelled", "It closes after its grace period."
        case events.TaskEnded():
            tone = "good" if event.status is Status.COMPLETED else "bad"
            words = [why_it_ended(report, event.status), f"{report.amount(event.refund)} was left to refund."]
            return tone, "Completed" if tone == "good" else "Ended", " ".join(filter(None, words))
        case events.PassedOver():
            return "plain", "Passed over", f"The draw named {who}, whose stake was no longer in the draws."
        case events.Summoned():
            return "warn", "Summoned", f"{who} was not connected, and had a minute to answer."
        case events.Slashed():
            return (
                "bad",
                "Stake slashed",
                f"{who} lost {report.amount(event.amount)} of its stake for a red flag.",
            )
        case events.Abandoned():
            return "bad", "Given up", f"The pool gave the task up, since {event.shortage.label}."
    raise AssertionError(event.name)


def _voters(entry: Entry) -> Iterator[str]:
    models = entry.report.models()
    for voter in filter(None, (getattr(each, "voter", None) for each in entry.group)):
        yield _short(voter) + f" ({_apart(models.get(voter, ''))})" * (voter in models)


def _apart(text: str) -> str:
    return set_apart(text[:QUOTED_CHARACTERS] + "…" * (len(text) > QUOTED_CHARACTERS))


def _short(address: str) -> str:
    return f"{address[:6]}…{address[-4:]}"
