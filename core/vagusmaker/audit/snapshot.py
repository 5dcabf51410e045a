"""What the chain holds: the contracts' code, and their state at one block, which the logs must add up to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeVar

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.chain import events
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.deployment import NOBODY, PARTS, SYSTEM, Deployment
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Event
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.protocol.answers import WORD, keccak

_T = TypeVar("_T")
_CAPABILITY = "{}'s capability"
_REPUTATION = "{}'s reputation"
_NAME = b"VagusMaker"


@dataclass(frozen=True)
class Snapshot:
    view: TaskView
    block_hash: str
    root: bytes
    tasks: int
    # How many logs there must be, by `counter_of`. The contracts keep counters for the purpose.
    log_counts: dict[str, int]
    # The contracts' structs: by scope, and by each voter that has ever had a seat on the task.
    tones: dict[int, Any]
    capabilities: dict[str, Any]
    standings: dict[str, Any]
    # For the sponsor, and every voter and relay.
    claimable: dict[str, int]
    # The escrow's, or None if the token does not report it.
    balance: int | None

    @staticmethod
    def take(task: Task) -> "Snapshot":
        cursor = task.deployment.cursor((events.SeatFilled, events.RelaySet), task.created_block, task.id)
        # The long read comes first, so that the block is still recent when its state is asked for.
        joined = list(cursor.poll(task.chain.safe_head()))

        def read(block: int) -> Snapshot:
            joined.extend(cursor.poll(block))
            return _read(task, block, joined)

        return at_one_block(task, read)


def at_one_block(task: Task, read: Callable[[int], _T]) -> _T:
    """Call `read` at the newest confirmed block. Reputation and the escrow change with other tasks too."""
    return task.at_one_block(lambda: max(task.chain.safe_head(), task.created_block), read, everything=True)


def _read(task: Task, block: int, joined: list[Event]) -> Snapshot:
    parts, token = task.deployment, task.token
    voters = {event.voter for event in joined if isinstance(event, events.SeatFilled)}
    relays = {event.relay for event in joined if isinstance(event, events.RelaySet)}
    try:
        balance = token.read("balanceOf", parts.manager.address, block=block)
    except (Reverted, BadInput):
        balance = None
    view = task.view(block)
    block_hash = task.chain.block(block)["hash"]
    tones = {scope: parts.ans.read("toneOf", scope, block=block) for scope in (task.id, SYSTEM)}
    held = {voter: parts.capabilities.read("capabilityOf", task.id, voter, block=block) for voter in voters}
    standings = {voter: parts.reputation.read("standingOf", voter, block=block) for voter in voters}
    counts = {
        "TaskCreated": 1,
        "WindowSubmitted": parts.voter.read("windowCount", task.id, block=block),
        "VoteCast": parts.direct.read("directVotes", task.id, block=block).votes_cast,
        "Settled": view.settlements,
        "EpochAdvanced": view.epoch,
        "StepReopened": view.attempt,
        "RedFlagged": parts.reflex.read("damageOf", task.id, block=block).red_flags,
        "Signalled": parts.inbox.read("signalCount", task.id, block=block),
        "TaskCancelled": int(view.closes_at > 0),
        "TaskEnded": int(view.status.ended),
    }
    counts |= {f"{owner(scope)} tone": tone.changes for scope, tone in tones.items()}
    counts |= {_CAPABILITY.format(voter): capability.changes for voter, capability in held.items()}
    counts |= {_REPUTATION.format(voter): standing.changes for voter, standing in standings.items()}
    accounts = (voters | relays | {task.sponsor}) - {NOBODY}
    claimable = {each: parts.manager.read("claimable", token.address, each, block=block) for each in accounts}
    root = parts.record.read("rootOf", task.id, block=block)
    tasks = parts.manager.read("taskCount", block=block) - parts.first_task + 1
    return Snapshot(view, block_hash, root, tasks, counts, tones, held, standings, claimable, balance)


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


def counter_of(event: Event) -> str:
    """The name of the counter that the log adds to."""
    match event:
        case events.ToneRead() | events.StateChanged():
            return f"{owner(event.scope)} tone"
        case events.CapabilityGranted() | events.CapabilityRevoked():
            return _CAPABILITY.format(event.holder)
        case events.ReputationUpdated() | events.ReputationSlashed():
            return _REPUTATION.format(event.voter)
    return event.name


def owner(scope: int) -> str:
    return "the system's" if scope == SYSTEM else "the task's"


def check_escrow(task: Task, snapshot: Snapshot, findings: Findings) -> int:
    """Returns what the escrow holds beyond what it owes: anyone can send it tokens.

    All the tasks in one token share the escrow, so this reads the money logs of them all.
    """
    token = task.terms.token
    sponsors: dict[int, str] = {}
    owed: Counter[str] = Counter()
    tasks = held = 0
    money = (events.TaskCreated, events.Paid, events.TaskEnded, events.Claimed)
    for event in task.deployment.events_of(*money, last=snapshot.view.block):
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


def check_bytecode(deployment: Deployment, findings: Findings) -> None:
    """Whether the deployment is the code of its version, with its contracts linked only to each other."""
    immutables = _immutables(deployment)
    for contract in deployment.contracts:
        if fault := _difference(contract, immutables):
            findings.fail(Check.BYTECODE, f"the {contract.artifact.name} at {contract.address} {fault}")
    if not _has_known_creation_code(deployment.manager, deployment.first_block):
        findings.fail(
            Check.BYTECODE,
            f"block {deployment.first_block} does not create the manager contract from this release's code",
        )


def _has_known_creation_code(manager: Contract, block: int) -> bool:
    """Other creation code could leave the same contract behind, with a claim on the escrow already in its storage."""
    chain, creation = manager.chain, "0x" + manager.artifact.bytecode.hex()
    for transaction in chain.block(block, in_full=True)["transactions"] if block <= chain.head() else ():
        if not transaction.get("to") and transaction["input"].startswith(creation):
            receipt = chain.receipt(transaction["hash"]) or {}
            if (receipt.get("contractAddress") or "").lower() == manager.address.lower():
                return True
    return False


def _difference(contract: Contract, immutables: dict[str, bytes]) -> str | None:
    code, artifact = contract.chain.code(contract.address), contract.artifact
    filled = bytearray(artifact.runtime)
    for offsets in artifact.immutables.values():
        for offset in offsets:
            filled[offset : offset + WORD] = code[offset : offset + WORD]
    if code != filled:
        return "is not this release's code"
    for name, offsets in artifact.immutables.items():
        if any(code[offset : offset + WORD] != immutables[name] for offset in offsets):
            return f"was deployed with the wrong value for {name}"
    return None


def _immutables(deployment: Deployment) -> dict[str, bytes]:
    """The value of each immutable variable, by its name in the source."""
    wiring = {part.upper(): int(getattr(deployment, part).address, 16).to_bytes(WORD) for part in PARTS}
    version = b"%d" % deployment.version
    # The rest are those of OpenZeppelin's EIP712.
    return wiring | {
        "_cachedChainId": deployment.chain.chain_id.to_bytes(WORD),
        "_cachedDomainSeparator": deployment.domain,
        "_cachedThis": wiring["VOTER"],
        "_hashedName": keccak(_NAME),
        "_hashedVersion": keccak(version),
        "_name": _short_string(_NAME),
        "_version": _short_string(version),
    }


def _short_string(text: bytes) -> bytes:
    return text.ljust(WORD - 1, b"\0") + bytes([len(text)])
