"""Which accounts sit for a task's voters, and what is done when one loses its seat."""

from collections.abc import Mapping
from itertools import islice

from vagusmaker.chain.events import SeatFilled, SeatVacated
from vagusmaker.chain.task import Task
from vagusmaker.chain.types import Departure
from vagusmaker.errors import BadInput
from vagusmaker.protocol.drift import MILLION
from vagusmaker.protocol.planning import plan
from vagusmaker.protocol.rule import ONE
from vagusmaker.task_state import TaskState
from vagusmaker_runner.session import Session


def first_seated(task: Task, seats: int) -> list[str]:
    """The addresses that the task was created with, in order."""
    filled = task.events_of(SeatFilled, last=task.created_block)
    return [event.voter for event in islice(filled, seats)]


def restore_roster(session: Session, task: Task, names: Mapping[str, str]) -> bool:
    """Whether the seats can go on. A voter that lost its seat for low reputation is readmitted only if needed."""
    seated = names.keys() & task.view().voters
    if len(seated) == len(names):
        return True
    if _can_decide(task, len(seated)):
        gone = ", ".join(name for voter, name in names.items() if voter not in seated)
        session.say(f"Going on without {gone}, which lost its seat.")
        return True

    reasons = TaskState().fold(task.events_of(SeatVacated)).departures
    unseated = [
        voter for voter in names if voter not in seated and reasons[voter] is Departure.LOW_REPUTATION
    ]
    if unseated:
        session.sender("sponsor").send(task.deployment.manager.call("admit", task.id, unseated))
        again = ", ".join(names[voter] for voter in unseated)
        session.say(
            f"Readmitted {again}, which lost its seat for wrong votes: the others are too few to decide."
        )
    return len(seated) + len(unseated) == len(names) or _can_decide(task, len(seated) + len(unseated))


def _can_decide(task: Task, seats: int) -> bool:
    """Whether so many seats may vote, and would split no more often than the task allows."""
    terms, rule = task.terms, task.rule
    if seats < terms.min_seats:
        return False
    try:
        odds = plan(
            terms.steps,
            terms.error_rate / MILLION,
            seats,
            rule.k / ONE,
            lead=rule.lead / ONE,
            max_rounds=rule.max_rounds,
            independent=task.independent,
        )
    except BadInput:
        return False
    return odds.split_probability <= terms.max_undecided / ONE
