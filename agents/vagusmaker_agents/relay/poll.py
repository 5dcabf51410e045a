"""Asking the seats about one step, round by round, until the confirm rule has its answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol

from vagusmaker.chain.task import TaskView
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import NO_ANSWER, WORD, is_votable, to_word
from vagusmaker.protocol.rule import Rule, Tally, fewest_rounds
from vagusmaker.protocol.settlement import is_split
from vagusmaker.protocol.window import ABSENT, ABSTAINED, MAX_RIVALS, Turn, Window
from vagusmaker_agents.node import SignedBallot

# The state that each answer leads to, or None if it is illegal.
_NextStates = dict[Turn, bytes | None]


class Transport(Protocol):
    """A transport applies the deadline. The relay checks whatever comes back."""

    # Why each voter last failed to answer or to sign.
    absences: dict[str, str]

    async def ask(
        self, voters: Sequence[str | None], question: Question, attempt: int, rounds: range
    ) -> list[list[bytes] | None]:
        """Each voter's answers for the rounds, or None where there are none. A voter of None is not asked."""

    async def sign(self, voters: Mapping[int, str], window: Window) -> dict[int, SignedBallot]:
        """The ballots of those that sign, by seat."""


class Polled(NamedTuple):
    """A step that can go on chain: it is confirmed or split, or a seat gave an illegal answer."""

    rounds: list[list[Turn]]
    # NO_ANSWER unless it is confirmed.
    answer: bytes
    next_state: bytes
    # The text of each hashed answer, by its word.
    texts: dict[bytes, bytes]
    has_illegal: bool
    # The turns that are not a vote for the answer, how many different answers were given, and the longest.
    dissents: int
    answers: int
    width: int
    # The contract tallies it the cheap way; see `OrdinarySteps.sol`.
    ordinary: bool


@dataclass(eq=False)
class Poller:
    """Polls the steps of one window, for which the roster and its weights are fixed."""

    kind: Kind
    rule: Rule
    view: TaskView
    transport: Transport
    left_out: Collection[str]
    need_all: bool

    def __post_init__(self) -> None:
        rule, view = self.rule, self.view
        self._voters = [None if voter in self.left_out else voter for voter in view.voters]
        self._asked = sum(voter is not None for voter in self._voters)
        self._asked_weight = sum(compress(view.weights, self._voters))
        self._total = sum(view.weights)
        # No step confirms in fewer, so asking for them all at once wastes no model call.
        fewest = fewest_rounds(rule, max(view.weights, default=0), self._total, self._total)
        self._first_rounds = min(fewest or 1, rule.max_rounds)
        # The seats that have answered in this window, and the voters that were absent from a step that stalled.
        self.heard: set[int] = set()
        self.absent: list[str] = []

    async def poll(self, question: Question) -> Polled | None:
        """None if the step is stalled: too much of the roster is absent to confirm it or to call it split."""
        weights = self.view.weights
        voters = self._voters
        tally = Tally(self.rule, weights)
        rounds: list[list[Turn]] = []
        turns_of: dict[bytes, Turn] = {ABSTAINED: ABSTAINED}
        next_states: _NextStates = {}
        texts: dict[bytes, bytes] = {}
        leaders: set[Turn] = set()
        has_illegal = False
        winner = None

        while not winner and not has_illegal and not tally.is_over:
            asked = range(len(rounds) + 1, len(rounds) + 1 + (1 if rounds else self._first_rounds))
            replies = await self.transport.ask(voters, question, self.view.attempt, asked)
            if None in replies or len(self.heard) < len(voters):
                self.heard.update(seat for seat, reply in enumerate(replies) if reply)
                voters = [voter if reply else None for voter, reply in zip(voters, replies, strict=True)]
                present = sum(compress(weights, voters))
                if 2 * present <= self._total or (self.need_all and present < self._total):
                    self._note_stall(voters)
                    return None

            for index in range(len(asked)):
                turns: list[Turn] = []
                for reply in replies:
                    if reply and (answer := reply[index]) not in turns_of:
                        turns_of[answer] = self._admit(question, answer, next_states, texts)
                    turns.append(turns_of[answer] if reply else ABSENT)
                rounds.append(turns)
                has_illegal = None in next_states.values()
                winner = tally.add_round(
                    [t if next_states.get(t) else ABSENT for t in turns] if has_illegal else turns
                )
                if winner or has_illegal or tally.is_over:
                    break
                if tally.rounds >= self._first_rounds:
                    leaders.add(max(tally.votes, key=tally.votes.__getitem__, default=None))

        if not (winner or has_illegal or is_split(self.rule, weights, rounds)):
            self._note_stall(voters)
            return None
        agreeing = sum([turns.count(winner or ABSTAINED) for turns in rounds])
        dissents = len(rounds) * self._asked - agreeing
        all_valid = sum(tally.votes.values()) == len(rounds) * self._asked_weight
        ordinary = bool(winner) and all_valid and len(next_states) <= 3 and leaders <= {winner}
        answer, next_state = winner or NO_ANSWER, next_states.get(winner) or question.state
        width = min(max(map(len, turns_of)), WORD)
        return Polled(
            rounds, answer, next_state, texts, has_illegal, dissents, len(next_states), width, ordinary
        )

    def _admit(
        self, question: Question, answer: bytes, next_states: _NextStates, texts: dict[bytes, bytes]
    ) -> Turn:
        """The word for an answer that is new to the step. One that a window cannot carry counts as absent."""
        if not is_votable(answer) or len(next_states) == MAX_RIVALS:
            return ABSENT
        word = to_word(answer)
        next_states[word] = self.kind.next_state(question.step, question.state, word)
        if len(answer) > WORD:
            texts[word] = answer
        return word

    def _note_stall(self, answering: Sequence[str | None]) -> None:
        self.absent = [voter for voter in self.view.voters if voter and voter not in answering]
