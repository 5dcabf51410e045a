"""One step's turns as they come in: what they decide, and how many more rounds they are sure to need."""

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import NO_ANSWER, WORD, is_votable, to_word
from vagusmaker.protocol.rule import Rule, Tally, confirms, fewest_rounds, is_over
from vagusmaker.protocol.settlement import has_split_quorum
from vagusmaker.protocol.window import ABSENT, ABSTAINED, MAX_RIVALS, Turn


class Polled(NamedTuple):
    """A step that can go on chain: it is confirmed or split, or a seat gave an illegal answer."""

    rounds: Sequence[Sequence[Turn]]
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


class Roster:
    """The rule and the weights that steps are counted under. The weights change at each settlement."""

    def __init__(self, rule: Rule, weights: Sequence[int], asked: Sequence[int]) -> None:
        self.rule, self.weights, self.asked = rule, weights, asked
        self.total, self.heaviest = sum(weights), max(weights, default=0)
        self.asked_weight = self.weight(asked)
        self.fewest_rounds = fewest_rounds(rule, self.heaviest, self.total, self.total) or 1

    def weight(self, seats: Iterable[int]) -> int:
        return sum(map(self.weights.__getitem__, seats))

    def confirms(self, rounds: int, leader: int, runner_up: int, others: int, awaited: int = 0) -> bool:
        """The confirm rule, with the `awaited` weight counted against the leader for k as well as for the lead."""
        missing = rounds * self.total - leader - others
        return confirms(self.rule, self.heaviest, leader, runner_up, others + awaited, missing)


class Step:
    """The relay's record of one step. A seat that is not `absent` owes it an answer for each of `rounds`."""

    def __init__(self, question: Question, seats: int, absent: frozenset[int]) -> None:
        self.question = question
        self.rounds = 0
        self.said: list[list[Turn]] = [[] for _ in range(seats)]
        self.absent = absent
        # Set once no answer that is still to come can change the result.
        self.polled: Polled | None = None
        # As of the last count: each answer's weight, and whether the rounds are over with nothing confirmed.
        self.votes: dict[bytes, int] = {}
        self.is_over = False
        self._turns: dict[bytes, Turn] = {ABSTAINED: ABSTAINED}
        # The state that each answer leads to, or None if it is illegal.
        self._next_states: dict[Turn, bytes | None] = {}
        self._texts: dict[bytes, bytes] = {}

    def add(self, kind: Kind, seat: int, answers: Iterable[bytes]) -> None:
        """The seat's answers for its next rounds. One that a window cannot carry counts as absent."""
        turns, said = self._turns, self.said[seat]
        for answer in answers:
            if answer not in turns:
                turns[answer] = ABSENT
                if is_votable(answer) and len(self._next_states) < MAX_RIVALS:
                    word = turns[answer] = to_word(answer)
                    self._next_states[word] = kind.next_state(self.question.step, self.question.state, word)
                    if len(answer) > WORD:
                        self._texts[word] = answer
            said.append(turns[answer])

    def count(self, roster: Roster, awaited: Collection[int] = ()) -> Polled | None:
        """The step as the contract tallies it, or None if it is open or the `awaited` seats could change it."""
        rounds: list[tuple[Turn, ...]] = list(zip_longest(*self.said))
        tally, next_states = Tally(roster.rule, roster.weights), self._next_states
        votes = self.votes = tally.votes
        self.is_over, any_illegal = False, None in next_states.values()
        awaited_weight = 0
        leaders: set[Turn] = set()
        # The answers that the awaited turns could have confirmed in an earlier round.
        possible: set[Turn] = set()

        for number, turns in enumerate(rounds, 1):
            if any_illegal and not all(next_states[turn] for turn in turns if turn):
                winner = tally.add_round([turn if next_states.get(turn) else ABSENT for turn in turns])
                return self._describe(roster, rounds[:number], winner, has_illegal=True)
            winner = tally.add_round(turns)
            if awaited:
                awaited_weight += roster.weight(seat for seat in awaited if len(self.said[seat]) < number)
            if winner:
                if awaited_weight and not (tally.withstands(awaited_weight) and possible <= {winner}):
                    return None
                all_valid = sum(votes.values()) == number * roster.asked_weight
                return self._describe(roster, rounds[:number], winner, all_valid and leaders <= {winner})
            if tally.is_over:
                self.is_over = True
                is_decided = not awaited and has_split_quorum(roster.weights, rounds[:number])
                return self._describe(roster, rounds[:number], None) if is_decided else None
            if awaited_weight:
                for answer in (*votes, NO_ANSWER):
                    own, runner_up, others = self._standing(answer)
                    if roster.confirms(number, own + awaited_weight, runner_up, others):
                        possible.add(answer)
            # The cheap tally follows one answer, from the first round that could confirm any.
            if number >= roster.fewest_rounds:
                leaders.add(max(votes, key=votes.__getitem__, default=None))
        return None

    def rounds_to_come(self, roster: Roster, answering: int) -> int:
        """The further rounds that are certain to be needed, while seats of this much weight are answering."""
        rule, total, done = roster.rule, roster.total, self.rounds
        leader, runner_up, others = self._standing(max(self.votes, key=self.votes.__getitem__, default=b""))
        left = rule.max_rounds - done
        for more in range(1, left):
            if roster.confirms(done + more, leader + more * answering, runner_up, others):
                return more
            # The worst that these rounds could do to the leader might have the row given up.
            worst = (leader, runner_up, others + more * total, (done + more) * total - leader - others)
            if is_over(rule, roster.heaviest, total, done + more, *worst):
                return more
        return left

    def needs_absent_seats(self, roster: Roster) -> bool | None:
        """Whether the absent seats could have confirmed this undecided step. None if more rounds must show it."""
        is_known = True
        for answer in self.votes:
            tally = Tally(roster.rule, roster.weights)
            for turns in zip_longest(*self.said, fillvalue=answer):
                if tally.add_round(turns):
                    return True
                if tally.is_over:
                    break
            is_known &= tally.is_over
        return False if is_known else None

    def _standing(self, answer: bytes) -> tuple[int, int, int]:
        """The weight of the answer, of the best of the others, and of all the others."""
        others = [weight for other, weight in self.votes.items() if other != answer]
        return self.votes.get(answer, 0), max(others, default=0), sum(others)

    def _describe(
        self,
        roster: Roster,
        rounds: Sequence[Sequence[Turn]],
        winner: bytes | None,
        ordinary: bool = False,
        has_illegal: bool = False,
    ) -> Polled:
        texts, answers = self._texts, len(self._next_states)
        if texts:
            texts = {word: text for word, text in texts.items() if any(word in turns for turns in rounds)}
        agreeing = 0
        for turns in rounds:
            agreeing += turns.count(winner or ABSTAINED)
        return Polled(
            rounds,
            winner or NO_ANSWER,
            self._next_states.get(winner) or self.question.state,
            texts,
            has_illegal,
            len(rounds) * len(roster.asked) - agreeing,
            answers,
            min(max(map(len, self._turns)), WORD),
            ordinary and answers <= 3,
        )
