"""A task's state, folded from its events. This trusts them; the audit keeps its own state to check them.

`TaskState` needs no windows and no votes, which are the bulk of a task's logs. Pass it all the events, or only
the classes that set the fields you want. `history.History` extends it with the votes on each step.

    departures = TaskState().fold(task.events_of(SeatVacated)).departures
    history = History(task).fold(task.events(last=block))
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from vagusmaker.chain import events
from vagusmaker.chain.events import Event
from vagusmaker.chain.types import Departure, Safety
from vagusmaker.protocol.answers import NO_ANSWER


class PostedReading(NamedTuple):
    block: int
    vti: int
    evidence: bytes


@dataclass
class Pause:
    """A period of DANGER, or a shutdown. `reading` is the one that caused it, if any did."""

    state: Safety
    by: str
    block: int
    reading: PostedReading | None
    end_block: int | None = None
    # False if it ended because a guardian's pause or a shutdown replaced it.
    resumed: bool = False


@dataclass
class Voter:
    """An account's record on one task."""

    seat: int | None = None
    # None while it holds the seat.
    departure: Departure | None = None
    # These two come from ReputationUpdated events, which `Task.events` does not include.
    right: int = 0
    wrong: int = 0
    red_flags: int = 0


class TaskState:
    """Follows one task's events in order. Given the system's events, it keeps only readings and pauses."""

    def __init__(self) -> None:
        self.step = 0
        self.state = NO_ANSWER
        self.epoch = 0
        self.attempt = 0
        # The step that waits for a person, if the task is split.
        self.split_step: int | None = None
        self.cancelled = False
        self.end_block: int | None = None
        # The voter in each seat, or None if it is empty.
        self.seats: list[str | None] = []
        self.weights: tuple[int, ...] = ()
        # Everyone who has had a seat, in order of admission.
        self.voters: defaultdict[str, Voter] = defaultdict(Voter)
        # Why each voter last lost its seat, even if it was admitted again. In order of first departure.
        self.departures: dict[str, Departure] = {}
        # What each voter and relay has earned.
        self.pay: Counter[str] = Counter()
        self.readings: list[PostedReading] = []
        self.pauses: list[Pause] = []
        # A reading that causes a pause does so in its own transaction.
        self._reading_tx: str | None = None

    @property
    def pause(self) -> Pause | None:
        """The pause or shutdown that is in force."""
        return self.pauses[-1] if self.pauses and self.pauses[-1].end_block is None else None

    def fold(self, all_events: Iterable[Event]) -> Self:
        for event in all_events:
            self.apply(event)
        return self

    def apply(self, event: Event) -> object:
        """Update the state with the next event. Only subclasses return anything."""
        match event:
            case events.TaskCreated():
                self.state = event.state
            case events.Settled():
                self.step, self.state = event.step, event.state
            case events.Paid():
                self.pay[event.account] += event.amount
            case events.StepSplit():
                self.split_step = event.step
            case events.StepResolved():
                self.split_step = None
            case events.StepReopened():
                self.split_step, self.attempt = None, self.attempt + 1
            case events.TaskCancelled():
                self.cancelled = True
            case events.TaskEnded():
                self.split_step, self.end_block = None, event.block
            case events.SeatFilled():
                self._seat(event.seat, event.voter)
                self.voters[event.voter].seat, self.voters[event.voter].departure = event.seat, None
            case events.SeatVacated():
                self._seat(event.seat, None)
                self.voters[event.voter].departure = self.departures[event.voter] = event.reason
            case events.WeightsSet():
                self.weights = event.weights
            case events.EpochAdvanced():
                self.epoch = event.epoch
            case events.ReputationUpdated():
                self.voters[event.voter].right += event.right
                self.voters[event.voter].wrong += event.wrong
            case events.RedFlagged():
                self.voters[event.voter].red_flags += 1
            case events.ToneRead():
                self._add_reading(event)
            case events.StateChanged():
                self._change_state(event)
        return None

    def _seat(self, seat: int, voter: str | None) -> None:
        self.seats += [None] * (seat + 1 - len(self.seats))
        self.seats[seat] = voter

    def _add_reading(self, event: events.ToneRead) -> None:
        # Of a run of equal readings, such as heartbeats, keep only the first and the last.
        if [reading.vti for reading in self.readings[-2:]] == [event.vti] * 2:
            self.readings.pop()
        self.readings.append(PostedReading(event.block, event.vti, event.evidence))
        self._reading_tx = event.tx_hash

    def _change_state(self, event: events.StateChanged) -> None:
        if pause := self.pause:
            pause.end_block, pause.resumed = event.block, event.state is Safety.SAFE
        if event.state is not Safety.SAFE:
            reading = self.readings[-1] if self._reading_tx == event.tx_hash else None
            self.pauses.append(Pause(event.state, event.by, event.block, reading))
        self._reading_tx = None
