"""Rebuilding a task's steps from its logs. This trusts them; the audit is what checks them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from vagusmaker.chain.events import (
    EpochAdvanced,
    Event,
    RedFlagged,
    Settled,
    SplitDeclared,
    StepResolved,
    VoteCast,
    WindowSubmitted,
)
from vagusmaker.chain.task import Task
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Ballot, StepVotes, Turn, Window, unpack_steps
from vagusmaker.task_state import TaskState

StepStatus = Literal["confirmed", "undecided", "resolved"]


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
    votes: Sequence[VoteCast] = ()
    only_step: StepVotes | None = None
    # The seats that a window's last step red-flagged. Their events follow its Settled event.
    flagged: set[int] = field(default_factory=set)

    @property
    def resolved(self) -> bool:
        return isinstance(self.event, StepResolved)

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
        self.votes: list[VoteCast] = []
        # The latest settlement. While a task is split, its last step is the split one.
        self.latest: Settlement | None = None
        # The roster as it was at the last direct vote: weights and seats change before the Settled event.
        self._tallied: Settlement | None = None

    def apply(self, event: Event) -> Settlement | None:
        """Update the state with the next event, and return the settlement that it holds or completes, if any."""
        super().apply(event)
        match event:
            case VoteCast() | SplitDeclared():
                if isinstance(event, VoteCast):
                    self.votes.append(event)
                self._tallied = self.begin(event)
                self._tallied.votes = self.votes
            case WindowSubmitted():
                return self._keep(self._window(event))
            case EpochAdvanced():
                self.votes = []
            case RedFlagged() if self.latest and self.latest.event.tx_hash == event.tx_hash:
                self.latest.flagged |= {
                    seat for seat, voter in enumerate(self.latest.voters) if voter == event.voter
                }
            case StepResolved():
                settlement = self.begin(event)
                settlement.texts[to_word(event.answer)] = event.answer
                settlement.only_step = StepVotes(0, to_word(event.answer))
                return self._keep(settlement)
            case Settled():
                direct, self._tallied, self.votes = self._tallied, None, []
                return self._keep(self._direct(direct, event)) if direct else None
        return None

    def begin(self, event: Event) -> Settlement:
        """An empty settlement at the current step, with the current roster."""
        return Settlement(
            event, self.step, self.state, self.epoch, self.attempt, tuple(self.seats), self.weights
        )

    def _keep(self, settlement: Settlement) -> Settlement:
        self.latest, self._tallied = settlement, None
        return settlement

    def _window(self, event: WindowSubmitted) -> Settlement:
        settlement = self.begin(event)
        settlement.window, settlement.ballots = event.window, event.ballots
        settlement.signers = [ballot.seat for ballot in settlement.ballots]
        settlement.texts = {to_word(text): text for text in event.texts}
        return settlement

    def _direct(self, settlement: Settlement, event: Event) -> Settlement:
        rounds = direct_rounds(settlement.votes, len(settlement.voters))
        count, answer = first_confirmation(self._rule, settlement.weights, rounds)
        settlement.event = event
        settlement.set_direct_step(rounds[:count], answer)
        return settlement


def direct_rounds(votes: Sequence[VoteCast], seats: int) -> list[list[Turn]]:
    """A turn per seat for each round, from one step's VoteCast events."""
    count = max((vote.round for vote in votes), default=0)
    rounds: list[list[Turn]] = [[ABSENT] * seats for _ in range(count)]
    for vote in votes:
        rounds[vote.round - 1][vote.seat] = to_word(vote.answer) if vote.answer else ABSTAINED
    return rounds


def decided_steps(
    task: Task, events: Iterable[Event] | None = None, history: History | None = None
) -> Iterator[tuple[Settlement, int]]:
    """Each settlement that moved the task on, and how many of its steps it decided.

    With a `history`, `events` must continue from the last event that it has seen.
    """
    history = history or History(task)
    # A transaction at a time, since a settlement's red flags come last.
    for _, transaction in groupby(task.events() if events is None else events, lambda event: event.tx_hash):
        decided = []
        for event in transaction:
            history.apply(event)
            if isinstance(event, Settled) and history.latest and history.step > history.latest.first_step:
                decided.append((history.latest, history.step - history.latest.first_step))
        yield from decided


def results(task: Task) -> Iterator[StepResult]:
    """Every decided step, in order, read from the chain."""
    for settlement, count in decided_steps(task):
        yield from map(settlement.result, range(count))
