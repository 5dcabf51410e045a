"""The contracts' events, and the enums and structs in them. The Solidity source says what their fields mean.

Every event that is read from the chain is an instance of its class. Match on the class, then read its fields:

    for event in task.events():
        match event:
            case Paid():
                pay[event.account] += event.amount
            case SeatVacated(reason=Departure.RED_FLAG):
                print(event.voter, event.block)

To read only some classes, name them. With one class, the result has that type:

    task.events_of(Settled, last=block)            # one task's
    deployment.events_of(ToneRead, topic1=SYSTEM)  # any task's, the system's or an account's
    receipt.events_of(Claimed, manager)            # what one contract logged in a transaction

An event with no class here, such as a token's Transfer, is a plain `Event`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from inspect import get_annotations
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, get_type_hints

from vagusmaker.protocol.window import Ballot, Window


class Status(IntEnum):
    OPEN = 1
    SPLIT = 2
    COMPLETED = 3
    FAILED = 4
    CANCELLED = 5
    SHUTDOWN = 6

    @property
    def ended(self) -> bool:
        return self > Status.SPLIT


class Safety(IntEnum):
    SAFE = 0
    DANGER = 1
    SHUTDOWN = 2


class Departure(IntEnum):
    """Why a voter lost its seat."""

    LEFT = 0
    EVICTED = 1
    LOW_REPUTATION = 2
    RED_FLAG = 3

    @property
    def label(self) -> str:
        """The wording that users see, in text and in JSON."""
        return ("left", "evicted", "low reputation", "red-flagged")[self]


class SignalSource(IntEnum):
    """Who sent a signal to the inbox."""

    ORACLE = 0
    REFLEX = 1
    SEAT = 2


class Shortage(IntEnum):
    """Why the pool gave a task up."""

    SEED = 1
    STAKERS = 2
    REPLACEMENTS = 3

    @property
    def label(self) -> str:
        """The wording that users see, in text and in JSON."""
        return (
            "nobody drew its seats within 256 blocks",
            "the pool had no more stakers to draw",
            "it had used up its replacements",
        )[self - 1]


class Terms(NamedTuple):
    """As in `Types.sol`. Shares are in ten-thousandths, and the error rate in millionths."""

    token: str
    steps: int
    relay_share: int
    bounty: int
    stall_time: int
    error_rate: int
    max_undecided: int
    rules: str
    params: bytes
    spec: bytes
    min_seats: int = 1
    seats_may_go_direct: bool = False
    open_ended: bool = False
    equal_weights: bool = False

    @classmethod
    def from_chain(cls, fields: Any) -> "Terms":
        """Version 1 lacks the last three, and let any seat switch to direct mode."""
        return cls(**{"seats_may_go_direct": True} | fields._asdict())


# Fields of these types are converted when they are read. The others are decoded in their final form.
_CONVERTERS: dict[object, Callable[[Any], object]] = {
    **{enum: enum for enum in (Departure, Safety, Shortage, SignalSource, Status)},
    Terms: Terms.from_chain,
    Window: lambda fields: Window(*fields),
    tuple[Ballot, ...]: lambda ballots: tuple(map(Ballot._make, ballots)),
}
_CLASSES: dict[tuple[str, frozenset[str]], type["Event"]] = {}


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    # The arguments exactly as the ABI describes them, in a namedtuple. Use it only to treat all events alike.
    args: tuple[object, ...]
    address: str
    block: int
    index: int
    tx_hash: str

    def __init_subclass__(cls) -> None:
        """Turn each field that a subclass declares into a property that reads it from `args`."""
        for field, annotation in get_annotations(cls).items():
            setattr(cls, field, _field_property(field, _CONVERTERS.get(annotation)))
        _CLASSES[cls.__name__, frozenset(get_type_hints(cls).keys() - get_annotations(Event))] = cls


E = TypeVar("E", bound=Event)


def event_class(name: str, fields: frozenset[str]) -> type[Event]:
    """The fields must match too, because somebody else's contract may use one of our event names."""
    return _CLASSES.get((name, fields), Event)


def _field_property(field: str, convert: Callable[[Any], object] | None) -> property:
    read = attrgetter(f"args.{field}")
    return property(read if convert is None else lambda event: convert(read(event)))


class TaskEvent(Event):
    task_id: int


class ScopeEvent(Event):
    # A task's id, or SYSTEM.
    scope: int


def scope_of(event: Event) -> int:
    """The id of the task that the event is about, or SYSTEM."""
    assert isinstance(event, TaskEvent | ScopeEvent), f"a {event.name} event belongs to no task"
    return event.task_id if isinstance(event, TaskEvent) else event.scope


class TaskCreated(TaskEvent):
    sponsor: str
    terms: Terms
    rule: tuple[int, int, int, bool]
    state: bytes


class RelaySet(TaskEvent):
    relay: str


class SeatFilled(TaskEvent):
    voter: str
    seat: int


class SeatVacated(TaskEvent):
    voter: str
    seat: int
    reason: Departure


class WeightsSet(TaskEvent):
    weights: tuple[int, ...]


class EpochAdvanced(TaskEvent):
    epoch: int


class Settled(TaskEvent):
    step: int
    state: bytes
    root: bytes
    checkpoint: bytes


class BranchCompleted(TaskEvent):
    branch: int
    root: bytes


class StepSplit(TaskEvent):
    step: int


class StepResolved(TaskEvent):
    step: int
    by: str
    answer: bytes


class StepReopened(TaskEvent):
    step: int
    by: str


class Paid(TaskEvent):
    account: str
    amount: int


class TaskCancelled(TaskEvent):
    closes_at: int


class TaskEnded(TaskEvent):
    status: Status
    refund: int


class PeripherySet(Event):
    label: bytes
    implementation: str


class Claimed(Event):
    account: str
    token: str
    to: str
    amount: int


class WindowSubmitted(TaskEvent):
    window: Window
    ballots: tuple[Ballot, ...]
    texts: tuple[bytes, ...]


class VoteCast(TaskEvent):
    seat: int
    round: int
    answer: bytes
    next_state: bytes
    proof: bytes


class StepConcluded(TaskEvent):
    seat: int


class SplitDeclared(StepConcluded):
    """Version 1's name for it, where it could only split the step."""


class ReputationUpdated(TaskEvent):
    voter: str
    right: int
    wrong: int
    points: int


class ReputationSlashed(TaskEvent):
    voter: str
    points: int


class CapabilityGranted(TaskEvent):
    holder: str
    expires_at: int


class CapabilityRevoked(TaskEvent):
    holder: str


class RedFlagged(TaskEvent):
    voter: str
    step: int
    proof: bytes


class ToneRead(ScopeEvent):
    vti: int
    observed_block: int
    evidence: bytes


class StateChanged(ScopeEvent):
    state: Safety
    by: str


class Signalled(ScopeEvent):
    source: SignalSource
    account: str
    evidence: bytes


class RoleGranted(Event):
    role: bytes
    account: str
    sender: str


class RoleRevoked(Event):
    role: bytes
    account: str
    sender: str


class Ruled(TaskEvent):
    step: int
    answer: bytes


class SampleAnnounced(Event):
    number: int
    task_ids: tuple[int, ...]
    roots: tuple[bytes, ...]
    population: bytes
    rows: int
    size: int


class TaskSampled(TaskEvent):
    number: int


class StakeChanged(Event):
    voter: str
    stake: int
    weight: int
    leaves_at: int
    away: bool


class Posted(TaskEvent):
    payer: str
    seats: int
    fee: int
    seed_block: int
    stake: int
    slashes: bool
    spec: bytes


class RelayAnnounced(TaskEvent):
    relay: str
    url: str


class Seeded(TaskEvent):
    seed: bytes


class Drawn(TaskEvent):
    voter: str


class PassedOver(TaskEvent):
    voter: str


class Summoned(TaskEvent):
    voter: str
    deadline: int


class Attended(TaskEvent):
    voter: str


class Released(TaskEvent):
    voter: str


class Slashed(TaskEvent):
    voter: str
    amount: int


class Abandoned(TaskEvent):
    shortage: Shortage


class Finished(TaskEvent):
    refund: int
