"""What the contracts store, read at one block before anything else. The logs must add up to exactly this."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeVar

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.chain import events
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Event
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput

_T = TypeVar("_T")


@dataclass(frozen=True)
class Snapshot:
    view: TaskView
    block_hash: str
    root: bytes
    tasks: int
    windows: int
    direct_votes: int
    signals: int
    red_flags: int
    # The contracts' structs: by scope, and by each voter that has ever had a seat on the task.
    tones: dict[int, Any]
    capabilities: dict[str, Any]
    standings: dict[str, Any]
    # For the sponsor, and every voter and relay.
    claimable: dict[str, int]
    # The escrow's, or None if the token does not report it.
    balance: int | None


def at_one_block(task: Task, read: Callable[[int], _T]) -> _T:
    """Call `read` at the newest confirmed block. Reputation and the escrow change with other tasks too."""
    return task.at_one_block(lambda: max(task.chain.safe_head(), task.created_block), read, everything=True)


def take_snapshot(task: Task) -> Snapshot:
    cursor = task.deployment.cursor((events.SeatFilled, events.RelaySet), task.created_block, task.id)
    voters: set[str] = set()
    relays: set[str] = set()

    def catch_up(block: int) -> None:
        for event in cursor.poll(block):
            if isinstance(event, events.SeatFilled):
                voters.add(event.voter)
            elif isinstance(event, events.RelaySet):
                relays.add(event.relay)

    def read(block: int) -> Snapshot:
        catch_up(block)
        return _read(task, block, voters, (voters | relays | {task.sponsor}) - {NOBODY})

    # The long read comes first, so that the block is still recent when its state is asked for.
    catch_up(task.chain.safe_head())
    return at_one_block(task, read)


def _read(task: Task, block: int, voters: set[str], accounts: set[str]) -> Snapshot:
    parts, token = task.deployment, task.token
    try:
        balance = token.read("balanceOf", parts.manager.address, block=block)
    except (Reverted, BadInput):
        balance = None
    return Snapshot(
        view=task.view(block),
        block_hash=task.chain.block(block)["hash"],
        root=parts.manager.read("rootOf", task.id, block=block),
        tasks=parts.manager.read("taskCount", block=block),
        windows=parts.voter.read("windowCount", task.id, block=block),
        direct_votes=parts.voter.read("directVotes", task.id, block=block).votes_cast,
        signals=parts.inbox.read("signalCount", task.id, block=block),
        red_flags=parts.reflex.read("damageOf", task.id, block=block).red_flags,
        tones={scope: parts.ans.read("toneOf", scope, block=block) for scope in (task.id, SYSTEM)},
        capabilities={
            voter: parts.capabilities.read("capabilityOf", task.id, voter, block=block) for voter in voters
        },
        standings={voter: parts.reputation.read("standingOf", voter, block=block) for voter in voters},
        claimable={
            account: parts.manager.read("claimable", token.address, account, block=block)
            for account in accounts
        },
        balance=balance,
    )


class LogDigest:
    """Tells whether two readings of a task's logs were the same."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, event: Event) -> Event:
        # Users compare digests across releases, so this text must not change.
        self._hash.update(
            f"Event(name={event.name!r}, args={event.args!r}, address={event.address!r}, "
            f"block={event.block}, index={event.index}, tx_hash={event.tx_hash!r})".encode()
        )
        return event

    def __str__(self) -> str:
        return f"0x{self._hash.hexdigest()}"


class LogCounts:
    def __init__(self) -> None:
        self.total = 0
        self._counts: Counter[str] = Counter()

    def add(self, event: Event) -> None:
        self.total += 1
        match event:
            case events.ToneRead() | events.StateChanged():
                self._counts[_tone(event.scope)] += 1
            case events.CapabilityGranted() | events.CapabilityRevoked():
                self._counts[_capability(event.holder)] += 1
            case events.ReputationUpdated() | events.ReputationSlashed():
                self._counts[_reputation(event.voter)] += 1
            case _:
                self._counts[event.name] += 1

    def check(self, snapshot: Snapshot, findings: Findings) -> None:
        view = snapshot.view
        stored = {
            "TaskCreated": 1,
            "WindowSubmitted": snapshot.windows,
            "VoteCast": snapshot.direct_votes,
            "Settled": view.settlements,
            "EpochAdvanced": view.epoch,
            "StepReopened": view.attempt,
            "RedFlagged": snapshot.red_flags,
            "Signalled": snapshot.signals,
            "TaskCancelled": int(view.closes_at > 0),
            "TaskEnded": int(view.status.ended),
        }
        stored |= {_tone(scope): tone.changes for scope, tone in snapshot.tones.items()}
        stored |= {_capability(voter): held.changes for voter, held in snapshot.capabilities.items()}
        stored |= {_reputation(voter): standing.changes for voter, standing in snapshot.standings.items()}
        for what, count in stored.items():
            findings.compare(Check.LOGS, f"the number of {what} logs", self._counts[what], count)


def _tone(scope: int) -> str:
    return f"the {'system' if scope == SYSTEM else 'task'}'s tone"


def _capability(holder: str) -> str:
    return f"{holder}'s capability"


def _reputation(voter: str) -> str:
    return f"{voter}'s reputation"


def check_escrow(task: Task, snapshot: Snapshot, findings: Findings) -> int:
    """Returns what the escrow holds beyond what it owes: anyone can send it tokens.

    All the tasks in one token share the escrow, so this reads the money logs of them all.
    """
    token = task.terms.token
    sponsors: dict[int, str] = {}
    owed: Counter[str] = Counter()
    tasks = held = 0
    for event in task.deployment.events_of(
        events.TaskCreated, events.Paid, events.TaskEnded, events.Claimed, last=snapshot.view.block
    ):
        match event:
            case events.TaskCreated():
                tasks += 1
                if event.terms.token == token:
                    sponsors[event.task_id] = event.sponsor
                    held += event.terms.bounty
            case events.Paid() if event.task_id in sponsors:
                owed[event.account] += event.amount
            case events.TaskEnded() if event.task_id in sponsors:
                owed[sponsors[event.task_id]] += event.refund
            case events.Claimed() if event.token == token:
                # A claim takes all that is owed. Other creation code could have stored a credit with no log.
                if event.amount != (earned := owed.pop(event.account, 0)):
                    findings.block = event.block
                    fault = f"{event.account} claimed {event.amount:,} units, but was owed {earned:,}"
                    findings.fail(Check.MONEY, fault)
                held -= event.amount

    findings.block = snapshot.view.block
    findings.compare(Check.LOGS, "the number of tasks", tasks, snapshot.tasks)
    for account, claimable in sorted(snapshot.claimable.items()):
        findings.compare(Check.MONEY, f"what {account} can claim", owed[account], claimable)
    if snapshot.balance is None:
        findings.unavailable([Check.MONEY], f"the token at {token} does not report the escrow's balance")
        return 0
    if snapshot.balance < held:
        findings.fail(Check.MONEY, f"the escrow owes {held:,} units, but holds only {snapshot.balance:,}")
    return snapshot.balance - held
