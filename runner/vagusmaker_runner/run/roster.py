"""Which accounts sit for a run's voters, and what is done when one loses its seat.

Each key belongs to one voter, so reputation never passes between models. It is derived from that voter's
settings, which are easy to guess, so it is used only on a devnet.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import islice

from eth_account.signers.local import LocalAccount

from vagusmaker.chain.events import Departure, SeatFilled, SeatVacated
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.history import TaskState
from vagusmaker.keys import parse_key
from vagusmaker.protocol.planning import TASK_SPLITS, plan
from vagusmaker.protocol.rule import MAX_SEATS, ONE, has_quorum
from vagusmaker.protocol.tone import MILLION
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.home import Home
from vagusmaker_runner.session import Session

FOLDER = "seats"


def addresses_for(home: Home, roster: Sequence[VoterSettings]) -> list[str]:
    """One account for each voter. The home notes them, so that `claim` can collect their pay."""
    copies: Counter[str] = Counter()
    accounts: list[str] = []
    for voter in roster:
        identity = voter.model_dump_json(include={"model", "url", "temperature", "reasoning_effort", "extra"})
        copies[identity] += 1
        name = sha256(f"{identity} {copies[identity]}".encode()).hexdigest()
        accounts.append(_account(name).address)
        home.write_json(f"{FOLDER}/{name}", {"model": voter.model, "address": accounts[-1]})
    return accounts


def as_stored(voter: VoterSettings, address: str) -> VoterSettings:
    """Replies are kept under the voter's seat, since its name and URL may change during a task."""
    return voter.model_copy(update={"name": address, "url": ""})


def first_senders(session: Session, task: Task, seats: int) -> list[Sender]:
    """Those that the task was created with, in order."""
    filled = islice(task.events_of(SeatFilled, last=task.created_block), seats)
    # A task that release 0.1.0 began has the devnet's numbered accounts in its seats.
    numbered = (session.account(f"voter{seat}") for seat in range(MAX_SEATS))
    accounts: dict[str, LocalAccount] = {
        account.address: account for account in (*numbered, *seat_accounts(session.home))
    }
    return [Sender(session.chain, accounts[event.voter]) for event in filled]


def seat_accounts(home: Home) -> list[LocalAccount]:
    """The accounts of all the voters that this home has run."""
    return [_account(file.stem) for file in sorted((home.path / FOLDER).glob("*.json"))]


def _account(name: str) -> LocalAccount:
    return parse_key(sha256(f"VagusMaker seat {name}".encode()).digest())


def restore_roster(session: Session, task: Task, names: Mapping[str, str]) -> bool:
    """Whether the seats can go on. A voter that lost its seat for low reputation is readmitted only if needed."""
    seated = names.keys() & task.view().voters
    if len(seated) == len(names):
        return True
    if can_decide(task, len(seated)):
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
    return len(seated) + len(unseated) == len(names) or can_decide(task, len(seated) + len(unseated))


def can_do_without(task: Task, silent: int) -> bool:
    """Whether a pooled task may stop waiting for so many seats. Some of them may return without the rest."""
    seats = task.terms.min_seats
    if 2 * silent >= seats:
        return False
    if not task.independent or task.terms.max_undecided >= ONE:
        return True
    # With a quorum, the others could spend the bounty on more undecided rows than the task allows.
    quorate = (away for away in range(1, silent + 1) if has_quorum(seats - away, seats))
    return all(can_decide(task, seats, away) for away in quorate)


def can_decide(task: Task, seats: int, away: int = 0) -> bool:
    """Whether so many seats may vote, and would split no more often than the task allows with some `away`."""
    terms, rule = task.terms, task.rule
    if seats < terms.min_seats or not has_quorum(seats - away, seats):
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
            absent=away,
        )
    except BadInput:
        return False
    return odds.split_probability <= max(terms.max_undecided / ONE, TASK_SPLITS if away else 0)
