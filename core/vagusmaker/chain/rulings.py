"""People's rulings on decided steps, and the samples that measure a job's accuracy. `IRulings.sol` keeps both."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eth_abi.abi import encode

from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.contract import Call, Contract
from vagusmaker.chain.deployment import NOBODY, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Reverted
from vagusmaker.chain.events import PeripherySet, Ruled, SampleAnnounced, TaskSampled
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.populations import Place as Place
from vagusmaker.evidence.populations import Population
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest, to_digest
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, WORD, is_votable, keccak, to_word
from vagusmaker.protocol.sampling import draw, interval, seed_of

LABEL = to_word(b"rulings")
# Nodes pass on transactions of up to 128 KiB.
MAX_CALL_BYTES = 127 * 1024
# What a ruling takes in a call, besides its answer: two offsets, its task, its step and the answer's length.
RULING_BYTES = 5 * WORD
_ANNOUNCEMENT = ("uint256", "uint256", "uint256[]", "bytes32[]", "bytes32", "uint256", "uint256")


class LogsDiffer(VagusError):
    """The endpoint's logs are not those that the contract counted."""


@dataclass
class Record:
    """All that the listed contracts hold about one task, oldest first."""

    rulings: list[Ruled] = field(default_factory=list)
    announcements: list[SampleAnnounced] = field(default_factory=list)
    # Listed addresses that were not read, because they are not this release's contract for that manager.
    unread: list[str] = field(default_factory=list)
    # The deployment that listed each contract that was read.
    listings: dict[str, Deployment] = field(default_factory=dict)

    @property
    def latest(self) -> dict[int, bytes]:
        return {ruling.step: ruling.answer for ruling in self.rulings}


@dataclass(frozen=True)
class Sample:
    number: int
    tasks: tuple[int, ...]
    size: int
    # How many entries it is drawn from, and the digest of their document's CID.
    population: int
    digest: bytes
    # In the order drawn. Empty if the draw cannot be made, and then `problem` says why.
    rows: tuple[tuple[Place, ...], ...]
    problem: VagusError | None = field(default=None, compare=False)


class Accuracy(NamedTuple):
    checked: int
    right: int
    accuracy: float
    interval: tuple[float, float]


def read_rulings(task: Task, deployment: Deployment) -> dict[int, bytes]:
    """The latest ruling on each step. `deployment` is the newest one, which may succeed the task's own."""
    return read_record(task, deployment).latest


def read_samples(task: Task, deployment: Deployment, store: Store) -> list[Sample]:
    """Every draw that named the task, oldest first."""
    return [draw_again(task.chain, each, store) for each in read_record(task, deployment).announcements]


def read_record(task: Task, deployment: Deployment, last: int | None = None) -> Record:
    """As of block `last`, or the head. It reads every contract that was ever listed, so a listing hides nothing."""
    last = task.chain.head() if last is None else last
    record = Record()
    for listing in _deployments_with(task, deployment):
        for address in _ever_listed(listing, last):
            if contract := genuine(listing, address):
                record.listings[address] = listing
                _read_logs(contract, task.id, last, record)
            else:
                record.unread.append(address)
    for events in (record.rulings, record.announcements):
        events.sort(key=lambda event: (event.block, event.index))
    return record


def genuine(deployment: Deployment, address: str) -> Contract | None:
    return deployment.periphery("Rulings", address)


def record_rulings(contract: Contract, sender: Sender, rulings: Mapping[Place, bytes]) -> None:
    """Send those that are not recorded yet. Nothing is sent unless the contract would take them all."""
    for (task_id, step), answer in rulings.items():
        if not is_votable(answer):
            raise BadInput(
                f"the ruling on step {step} of task {task_id} must be 1 to {MAX_ANSWER_BYTES:,} bytes of text; "
                "give another answer"
            )
    deployment = _deployment_of(contract)
    with contract.chain.turn(sender.address):
        tasks = _sponsored(deployment, sender, sorted({task_id for task_id, _ in rulings}))
        recorded = {task.id: read_rulings(task, deployment) for task in tasks}
        new = [
            (task_id, step, answer)
            for (task_id, step), answer in sorted(rulings.items())
            if recorded[task_id].get(step) != answer
        ]
        for call in [call for batch in _batches(new) for call in _simulated(contract, sender, batch)]:
            sender.send(call)


def population_digest(population: Sequence[Sequence[Place]]) -> bytes:
    return to_digest(Population.of(population).blocks()[-1][0])


def announce_sample(
    contract: Contract, sender: Sender, store: Store, population: Sequence[Sequence[Place]], size: int
) -> Sample:
    """Announce a sample of `size` rows, or of all if there are fewer, and draw it once its block has come."""
    if size < 1:
        raise BadInput("a sample needs at least one row; ask for more")
    chain, deployment, entries = contract.chain, _deployment_of(contract), Population.of(population)
    first, *_ = _sponsored(deployment, sender, entries.tasks)
    blocks = entries.blocks()
    store.put(blocks)
    terms = (entries.tasks, to_digest(blocks[-1][0]), len(entries), min(size, len(entries)))
    with chain.turn(sender.address):
        # A command that was stopped while it waited must not leave an abandoned draw behind.
        waiting = [
            each
            for each in read_record(first, deployment).announcements
            if (each.task_ids, each.population, each.rows, each.size) == terms
            and each.block >= chain.safe_head()
        ]
        announced, *_ = waiting or sender.send(contract.call("announce", *terms)).events_of(
            SampleAnnounced, contract
        )
    deadline = time.monotonic() + sender.patience
    while chain.safe_head() <= announced.block:
        if chain.is_devnet:
            chain.request("evm_mine")
        elif time.monotonic() < deadline:
            time.sleep(0.5)
        else:
            raise ChainUnavailable(f"the chain at {chain.label} has stopped making blocks; try again later")
    sample = draw_again(chain, announced, store)
    if sample.problem:
        raise sample.problem
    return sample


def read_population(announced: SampleAnnounced, store: Store) -> Population:
    population = Population.read(store, from_digest(announced.population))
    if (population.tasks, len(population)) != (announced.task_ids, announced.rows):
        raise EvidenceInvalid(
            "its population does not have the tasks and the number of rows that were announced"
        )
    return population


def draw_again(chain: Chain, announced: SampleAnnounced, store: Store) -> Sample:
    terms = (announced.number, announced.task_ids, announced.size, announced.rows, announced.population)
    try:
        population = read_population(announced, store)
    except (EvidenceInvalid, EvidenceUnavailable) as error:
        return Sample(*terms, (), error)
    if chain.safe_head() <= announced.block:
        return Sample(*terms, (), VagusError("the block that seeds its draw has not come yet"))
    seed = seed_of(from_hex(chain.block(announced.block + 1)["hash"]), announced.address, announced.number)
    return Sample(*terms, tuple(map(population.entry, draw(seed, announced.rows, announced.size))))


def measure(
    sample: Sample, answers: Callable[[Place], bytes], rulings: Callable[[Place], bytes | None]
) -> Accuracy | None:
    """None until every field of every drawn row has a ruling. A row is right if all its fields equal their rulings."""
    ruled = {place: answer for row in sample.rows for place in row if (answer := rulings(place)) is not None}
    if not sample.rows or any(place not in ruled for row in sample.rows for place in row):
        return None
    checked = len(sample.rows)
    right = sum(all(to_word(answers(place)) == to_word(ruled[place]) for place in row) for row in sample.rows)
    return Accuracy(checked, right, right / checked, interval(right, checked - right))


def _deployments_with(task: Task, newest: Deployment) -> Iterator[Deployment]:
    """Those that can list a contract, and in which the task's number means this task."""
    each: Deployment | None = newest
    while each and each.version > 1:
        if each.task_home(task.id).manager.address == task.deployment.manager.address:
            yield each
        each = each.predecessor


def _ever_listed(deployment: Deployment, last: int) -> list[str]:
    # The manager does not count its listings, so the one in force is read from its state as well.
    listed = [
        event.implementation
        for event in deployment.events_of(PeripherySet, last=last)
        if event.label == LABEL
    ]
    listed.append(deployment.manager.read("peripheryOf", LABEL, block=last))
    return [address for address in dict.fromkeys(listed) if address != NOBODY]


def _read_logs(contract: Contract, task_id: int, last: int, record: Record) -> None:
    chain = contract.chain
    # If the state of that block is pruned, this is of a later one. So the logs are read up to the head.
    logged = contract.read("loggedOf", task_id, block=last)
    left, digest = logged.rulings + logged.samples, bytes(WORD)
    if not left:
        return
    first, names = contract.read("deployedBlock"), ["Ruled", "TaskSampled"]
    for event in LogCursor(chain, [contract], first, names=names, topic1=task_id).poll(chain.head()):
        if isinstance(event, Ruled):
            entry = encode(("uint256", "bytes"), (event.step, event.answer))
            record.rulings += [event] * (event.block <= last)
        elif isinstance(event, TaskSampled) and (announced := _announcement(contract, event)):
            entry = encode(_ANNOUNCEMENT, (announced.block, *announced.args))
            record.announcements += [announced] * (event.block <= last)
        else:
            break
        left, digest = left - 1, keccak(digest + keccak(entry))
        if not left:
            break
    if digest != logged.hash:
        raise LogsDiffer(
            f"{chain.label} left out or altered some of the {logged.rulings:,} rulings and {logged.samples:,} "
            f"samples of task {task_id}; pass another endpoint with --rpc"
        )


def _announcement(contract: Contract, named: TaskSampled) -> SampleAnnounced | None:
    cursor = LogCursor(
        contract.chain, [contract], named.block, names=["SampleAnnounced"], topic1=named.number
    )
    return next((each for each in cursor.poll(named.block) if isinstance(each, SampleAnnounced)), None)


def _deployment_of(contract: Contract) -> Deployment:
    return Deployment.at(contract.chain, contract.read("manager"))


def _sponsored(deployment: Deployment, sender: Sender, task_ids: Sequence[int]) -> list[Task]:
    tasks = [Task(deployment, task_id) for task_id in task_ids]
    for task in tasks:
        if task.payer != sender.address:
            raise BadInput(
                f"only {task.payer}, which paid for task {task.id}, may rule on it or draw a sample from it; "
                "pass its key as --key"
            )
    return tasks


def _batches(rulings: Sequence[tuple[int, int, bytes]]) -> Iterator[Sequence[tuple[int, int, bytes]]]:
    start = size = 0
    for index, (_, _, answer) in enumerate(rulings):
        needed = RULING_BYTES + len(answer) + -len(answer) % WORD
        if size + needed > MAX_CALL_BYTES:
            yield rulings[start:index]
            start, size = index, 0
        size += needed
    if rulings:
        yield rulings[start:]


def _simulated(contract: Contract, sender: Sender, batch: Sequence[tuple[int, int, bytes]]) -> list[Call]:
    """One call, or more if the chain allows one too little gas."""
    call = contract.call("rule", batch)
    try:
        sender.estimate(call)
    except Reverted as error:
        if not (error.may_lack_gas and len(batch) > 1):
            raise
        half = len(batch) // 2
        return _simulated(contract, sender, batch[:half]) + _simulated(contract, sender, batch[half:])
    return [call]
