"""What the contracts store, read at one block before anything else. The replay must arrive at exactly this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from vagusmaker.chain import state
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import RelaySet, SeatFilled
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

    def newest() -> int:
        return max(task.chain.safe_head(), task.created_block)

    return state.at_one_block(task.chain, newest, read, task.deployment.contracts)


def take_snapshot(task: Task) -> Snapshot:
    cursor = task.deployment.cursor((SeatFilled, RelaySet), task.created_block, task.id)
    voters: set[str] = set()
    relays: set[str] = set()

    def catch_up(block: int) -> None:
        for event in cursor.poll(block):
            if isinstance(event, SeatFilled):
                voters.add(event.voter)
            elif isinstance(event, RelaySet):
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
