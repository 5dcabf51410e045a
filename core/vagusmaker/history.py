"""Rebuilding a task's steps from its logs. This trusts them; the audit is what checks them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from vagusmaker.chain.logs import Event
from vagusmaker.chain.task import Task
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Ballot, StepVotes, Turn, Window, unpack_steps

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
    votes: Sequence[Event] = ()
    only_step: StepVotes | None = None
    # The seats that a window's last step red-flagged. Their events follow its Settled event.
    flagged: set[int] = field(default_factory=set)

    @property
    def resolved(self) -> bool:
        return self.event.name == "StepResolved"

    @cached_property
    def steps(self) -> list[StepVotes]:
        """The last has NO_ANSWER if it is split, or stays open after a red flag; so has any undecided one."""
        if self.window:
            return unpack_steps(self.window)
        return [self.only_step] if self.only_step else []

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
        """Logs name the seats, not the answers. A window ends at its first illegal one, so it is a seat's last."""
        dissents = self.steps[-1].dissents
        legal = {turn for _, seat, turn in dissents if seat not in self.flagged}
        return set({seat: turn for _, seat, turn in dissents if turn and turn not in legal}.values())


class History:
    """Follows one task's events, in order, from its creation."""

    def __init__(self, task: Task) -> None:
        self._rule = task.rule
        self.step = 0
        self.state = NO_ANSWER
        self.epoch = 0
        self.attempt = 0
        self.voters: list[str | None] = []
        self.weights: tuple[int, ...] = ()
        # The direct votes on the open step.
        self.votes: list[Event] = []
        # The latest settlement. While a task is split, its last step is the split one.
        self.latest: Settlement | None = None
        # A settlement names its new weights, and any seats that it takes, before its Settled event.
        self._tallied: Settlement | None = None

    def apply(self, event: Event) -> Settlement | None:
        """Take the next event, and return the settlement that it holds or completes, if any."""
        args = event.args
        match event.name:
            case "TaskCreated":
                self.state = args.state
            case "SeatFilled":
                self.voters += [None] * (args.seat + 1 - len(self.voters))
                self.voters[args.seat] = args.voter
            case "SeatVacated":
                self.voters[args.seat] = None
            case "WeightsSet":
                self.weights = tuple(args.weights)
            case "EpochAdvanced":
                self.epoch, self.votes = args.epoch, []
            case "StepReopened":
                self.attempt += 1
            case "VoteCast" | "SplitDeclared":
                if event.name == "VoteCast":
                    self.votes.append(event)
                self._tallied = self._begin(event)
                self._tallied.votes = self.votes
            case "WindowSubmitted":
                return self._keep(self._window(event))
            case "RedFlagged" if self.latest and self.latest.event.tx_hash == event.tx_hash:
                self.latest.flagged |= {
                    seat for seat, voter in enumerate(self.latest.voters) if voter == args.voter
                }
            case "StepResolved":
                settlement = self._begin(event)
                settlement.texts[to_word(args.answer)] = args.answer
                settlement.only_step = StepVotes(0, to_word(args.answer))
                return self._keep(settlement)
            case "Settled":
                direct, self._tallied, self.votes = self._tallied, None, []
                self.step, self.state = args.step, args.state
                return self._keep(self._direct(direct, event)) if direct else None
        return None

    def _begin(self, event: Event) -> Settlement:
        return Settlement(
            event, self.step, self.state, self.epoch, self.attempt, tuple(self.voters), self.weights
        )

    def _keep(self, settlement: Settlement) -> Settlement:
        self.latest, self._tallied = settlement, None
        return settlement

    def _window(self, event: Event) -> Settlement:
        settlement = self._begin(event)
        settlement.window = Window(*event.args.window)
        settlement.ballots = [Ballot(*ballot) for ballot in event.args.ballots]
        settlement.signers = [ballot.seat for ballot in settlement.ballots]
        settlement.texts = {to_word(text): text for text in event.args.texts}
        return settlement

    def _direct(self, settlement: Settlement, event: Event) -> Settlement:
        rounds = direct_rounds(settlement.votes, len(settlement.voters))
        count, answer = first_confirmation(self._rule, settlement.weights, rounds)
        settlement.event = event
        settlement.signers = [seat for seat, voter in enumerate(settlement.voters) if voter]
        settlement.texts = {to_word(vote.args.answer): vote.args.answer for vote in settlement.votes}
        settlement.only_step = StepVotes.from_rounds(rounds[:count], answer, settlement.signers)
        return settlement


def direct_rounds(votes: Sequence[Event], seats: int) -> list[list[Turn]]:
    """A turn per seat for each round, from one step's VoteCast events."""
    count = max((vote.args.round for vote in votes), default=0)
    rounds: list[list[Turn]] = [[ABSENT] * seats for _ in range(count)]
    for vote in (event.args for event in votes):
        rounds[vote.round - 1][vote.seat] = to_word(vote.answer) if vote.answer else ABSTAINED
    return rounds


def decided_steps(
    task: Task, events: Iterable[Event] | None = None, history: History | None = None
) -> Iterator[tuple[Settlement, int]]:
    """Each settlement that moved the task on, and how many of its steps it decided.

    With a `history`, the events go on from those that it has seen.
    """
    history = history or History(task)
    # A transaction at a time, since a settlement's red flags come last.
    for _, transaction in groupby(task.events() if events is None else events, lambda event: event.tx_hash):
        decided = []
        for event in transaction:
            history.apply(event)
            if event.name == "Settled" and history.latest and history.step > history.latest.first_step:
                decided.append((history.latest, history.step - history.latest.first_step))
        yield from decided


def results(task: Task) -> Iterator[StepResult]:
    """Every decided step, in order, read from the chain."""
    for settlement, count in decided_steps(task):
        yield from map(settlement.result, range(count))
