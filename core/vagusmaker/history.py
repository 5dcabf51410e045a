"""A task's state and its steps, folded from its events. This trusts them; the audit keeps its own state to check them.

`TaskState` needs no windows and no votes, which are the bulk of a task's logs. Pass it all the events, or only
the classes that set the fields you want. `History` extends it with the votes on each step.

    departures = TaskState().fold(task.events_of(SeatVacated)).departures
    history = History(task).fold(task.events(last=block))
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple, Self

from vagusmaker.chain import events
from vagusmaker.chain.events import Departure, Event, Safety
from vagusmaker.chain.task import Task
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Ballot, StepVotes, Turn, Window, unpack_steps

StepStatus = Literal["confirmed", "undecided", "resolved"]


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
                # Of a run of equal readings, such as heartbeats, keep only the first and the last.
                if [reading.vti for reading in self.readings[-2:]] == [event.vti] * 2:
                    self.readings.pop()
                self.readings.append(PostedReading(event.block, event.vti, event.evidence))
                self._reading_tx = event.tx_hash
            case events.StateChanged():
                self._change_state(event)
        return None

    def _seat(self, seat: int, voter: str | None) -> None:
        self.seats += [None] * (seat + 1 - len(self.seats))
        self.seats[seat] = voter

    def _change_state(self, event: events.StateChanged) -> None:
        if pause := self.pause:
            pause.end_block, pause.resumed = event.block, event.state is Safety.SAFE
        if event.state is not Safety.SAFE:
            reading = self.readings[-1] if self._reading_tx == event.tx_hash else None
            self.pauses.append(Pause(event.state, event.by, event.block, reading))
        self._reading_tx = None


class StepResult(NamedTuple):
    step: int
    # Empty if undecided. A short answer comes without the zeros that end it.
    answer: bytes
    status: StepStatus
    votes_for: int
    votes_against: int


@dataclass
class Settlement:
    """Steps that went on chain together: a window, one step's direct votes, or a person's answer."""

    # WindowSubmitted, StepResolved, or for direct votes Settled.
    event: Event
    first_step: int
    state: bytes
    epoch: int
    attempt: int
    # The roster that was tallied. None is an empty seat.
    voters: tuple[str | None, ...]
    weights: tuple[int, ...]
    # The seats whose turns `steps` records.
    signers: Sequence[int] = ()
    # The full text of answers, by their words.
    texts: dict[bytes, bytes] = field(default_factory=dict)
    window: Window | None = None
    ballots: Sequence[Ballot] = ()
    # For direct votes: the VoteCast events, with those of rounds after the confirming one.
    votes: Sequence[events.VoteCast] = ()
    only_step: StepVotes | None = None
    # The seats that a window's last step red-flagged. Their events follow its Settled event.
    flagged: set[int] = field(default_factory=set)

    @property
    def resolved(self) -> bool:
        return isinstance(self.event, events.StepResolved)

    @cached_property
    def steps(self) -> list[StepVotes]:
        """Undecided steps have NO_ANSWER. So does the last step if it is split, or stays open after a red flag."""
        if self.window:
            return unpack_steps(self.window)
        return [self.only_step] if self.only_step else []

    def set_direct_step(self, rounds: list[list[Turn]], answer: bytes) -> None:
        """Record the rounds of `votes` that were tallied, and the answer that they confirmed, or NO_ANSWER."""
        self.signers = [seat for seat, voter in enumerate(self.voters) if voter]
        self.texts = {to_word(vote.answer): vote.answer for vote in self.votes}
        self.only_step = StepVotes.from_rounds(rounds, answer, self.signers)

    def question(self, index: int) -> bytes:
        """The digest of the step's question, if the task is open-ended, and otherwise empty."""
        return self.window.question(index) if self.window else b""

    def text(self, word: bytes) -> bytes:
        return self.texts.get(word, word) if is_hashed(word) else word.rstrip(b"\0")

    def result(self, index: int) -> StepResult:
        """For an undecided step, `votes_for` counts its most frequent answer."""
        step = self.steps[index]
        illegal = self._illegal() if self.flagged and index == len(self.steps) - 1 else ()
        against = [turn for _, _, turn in step.dissents if turn and turn not in illegal]
        if step.answer == NO_ANSWER:
            most = max(map(against.count, set(against)), default=0)
            return StepResult(self.first_step + index, b"", "undecided", most, len(against) - most)
        agreeing = step.rounds * len(self.signers) - len(step.dissents)
        status: StepStatus = "resolved" if self.resolved else "confirmed"
        return StepResult(self.first_step + index, self.text(step.answer), status, agreeing, len(against))

    def _illegal(self) -> set[bytes]:
        """The red-flagged answers. Logs name only the seats, but each one's illegal answer is its last."""
        dissents = self.steps[-1].dissents
        legal = {turn for _, seat, turn in dissents if seat not in self.flagged}
        return set({seat: turn for _, seat, turn in dissents if turn and turn not in legal}.values())


class History(TaskState):
    """A task's state and the votes behind it. It must be given the task's events in order, from its creation."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._rule = task.rule
        # The direct votes on the open step.
        self.votes: list[events.VoteCast] = []
        # The latest settlement. While a task is split, its last step is the split one.
        self.latest: Settlement | None = None
        # The roster as it was at the last direct vote: weights and seats change before the Settled event.
        self._tallied: Settlement | None = None

    def apply(self, event: Event) -> Settlement | None:
        """Update the state with the next event, and return the settlement that it holds or completes, if any."""
        super().apply(event)
        match event:
            case events.VoteCast() | events.StepConcluded():
                if isinstance(event, events.VoteCast):
                    self.votes.append(event)
                self._tallied = self.begin(event)
                self._tallied.votes = self.votes
            case events.WindowSubmitted():
                settlement = self.begin(event)
                settlement.window, settlement.ballots = event.window, event.ballots
                settlement.signers = [ballot.seat for ballot in event.ballots]
                settlement.texts = {to_word(text): text for text in event.texts}
                return self._keep(settlement)
            case events.EpochAdvanced():
                self.votes = []
            case events.RedFlagged() if self.latest and self.latest.event.tx_hash == event.tx_hash:
                self.latest.flagged |= {
                    seat for seat, voter in enumerate(self.latest.voters) if voter == event.voter
                }
            case events.StepResolved():
                settlement = self.begin(event)
                settlement.texts[to_word(event.answer)] = event.answer
                settlement.only_step = StepVotes(0, to_word(event.answer))
                return self._keep(settlement)
            case events.Settled():
                direct, self._tallied, self.votes = self._tallied, None, []
                if direct:
                    rounds = direct_rounds(direct.votes, len(direct.voters))
                    count, answer = first_confirmation(self._rule, direct.weights, rounds)
                    direct.event = event
                    direct.set_direct_step(rounds[:count], answer)
                    return self._keep(direct)
        return None

    def begin(self, event: Event) -> Settlement:
        """An empty settlement at the current step, with the current roster."""
        return Settlement(
            event, self.step, self.state, self.epoch, self.attempt, tuple(self.seats), self.weights
        )

    def _keep(self, settlement: Settlement) -> Settlement:
        self.latest, self._tallied = settlement, None
        return settlement


def direct_rounds(votes: Sequence[events.VoteCast], seats: int) -> list[list[Turn]]:
    """A turn per seat for each round, from one step's VoteCast events."""
    count = max((vote.round for vote in votes), default=0)
    rounds: list[list[Turn]] = [[ABSENT] * seats for _ in range(count)]
    for vote in votes:
        rounds[vote.round - 1][vote.seat] = to_word(vote.answer) if vote.answer else ABSTAINED
    return rounds


def decided_steps(
    task: Task, logs: Iterable[Event] | None = None, history: History | None = None
) -> Iterator[tuple[Settlement, int]]:
    """Each settlement that moved the task on, and how many of its steps it decided.

    With a `history`, `logs` must continue from the last event that it has seen.
    """
    history = history or History(task)
    # A transaction at a time, since a settlement's red flags come last.
    for _, transaction in groupby(task.events() if logs is None else logs, lambda event: event.tx_hash):
        decided = []
        for event in transaction:
            history.apply(event)
            if (
                isinstance(event, events.Settled)
                and history.latest
                and history.step > history.latest.first_step
            ):
                decided.append((history.latest, history.step - history.latest.first_step))
        yield from decided


def settled_questions(task: Task, first: int, last: int) -> Iterator[list[bytes]]:
    """The digests of the questions that each settlement of an open-ended task decided, from block `first` to `last`."""
    window = None
    for event in task.events_of(events.WindowSubmitted, events.Settled, first=first, last=last):
        if isinstance(event, events.WindowSubmitted):
            window = event.window
        elif isinstance(event, events.Settled) and window:
            yield window.digests[: event.step - window.first_step]


def results(task: Task) -> Iterator[StepResult]:
    """Every decided step, in order, read from the chain."""
    for settlement, count in decided_steps(task):
        yield from map(settlement.result, range(count))
