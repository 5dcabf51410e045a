"""Which accounts sit for a task's voters, and what is done when one loses its seat."""

from collections.abc import Callable, Mapping
from itertools import islice

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.protocol.drift import MILLION
from vagusmaker.protocol.planning import plan
from vagusmaker.protocol.rule import MAX_SEATS, ONE
from vagusmaker_runner.run.voter_keys import seat_accounts
from vagusmaker_runner.session import Session

# `Departure.LowReputation` in `MicroTaskManager.sol`.
LOW_REPUTATION = 2


def first_seated(session: Session, task: Task, seats: int) -> list[Sender]:
    """The accounts that the task was created with, in order."""
    # A task that release 0.1.0 began has the devnet's numbered accounts in its seats.
    numbered = (session.account(f"voter{seat}") for seat in range(MAX_SEATS))
    accounts = {account.address: account for account in (*numbered, *seat_accounts(session.home))}
    filled = task.events(task.created_block, task.created_block, ["SeatFilled"])
    return [Sender(session.chain, accounts[event.args.voter]) for event in islice(filled, seats)]


def mend_roster(session: Session, task: Task, names: Mapping[str, str], say: Callable[[str], None]) -> bool:
    """Whether the seats can go on. A voter that erred its way out stays out, unless the others need it."""
    seated = names.keys() & task.view().voters
    if len(seated) == len(names):
        return True
    if _can_decide(task, len(seated)):
        gone = ", ".join(name for voter, name in names.items() if voter not in seated)
        say(f"Going on without {gone}, which lost its seat.")
        return True

    reasons = {event.args.voter: event.args.reason for event in task.events(names=["SeatVacated"])}
    fallen = [voter for voter in names if voter not in seated and reasons[voter] == LOW_REPUTATION]
    if fallen:
        session.sender("sponsor").send(task.deployment.manager.call("admit", task.id, fallen))
        again = ", ".join(names[voter] for voter in fallen)
        say(f"Readmitted {again}, which lost its seat for wrong votes: the others are too few to decide.")
    return len(seated) + len(fallen) == len(names) or _can_decide(task, len(seated) + len(fallen))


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
