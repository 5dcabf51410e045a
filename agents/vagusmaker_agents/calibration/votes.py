"""A sample as arrays: by row, voter and round."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from vagusmaker_agents.calibration.intervals import Array
from vagusmaker_agents.calibration.samples import Row
from vagusmaker_agents.sampler import TRIES

# A row's answers are numbered from 0. These two match none of them, nor each other.
ABSTAINED = -1
UNKNOWN = -2
# Each row is played this many times, with its rounds in another order.
PLAYS = 12


@dataclass(frozen=True)
class Votes:
    answers: Array
    # The length of the reply that became the vote, and the calls that the turn took.
    tokens: Array
    calls: Array
    # For each row, the right answer. None without gold.
    gold: Array | None

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        answers, gold = [], []
        for row in rows:
            numbers = {answer: number for number, answer in enumerate(answers_of(row))} | {b"": ABSTAINED}
            answers.append([[numbers[turn.answer] for turn in turns] for turns in row.turns])
            gold.append(numbers[row.case.right] if row.case.right else UNKNOWN)
        tokens = [[[turn.tries[-1].reply.tokens for turn in turns] for turns in row.turns] for row in rows]
        calls = [[[len(turn.tries) for turn in turns] for turns in row.turns] for row in rows]
        known = None if UNKNOWN in gold else np.array(gold)
        return cls(np.array(answers), np.array(tokens), np.array(calls, float), known)

    @property
    def rows(self) -> int:
        return int(self.answers.shape[0])

    @property
    def seats(self) -> int:
        return int(self.answers.shape[1])

    @property
    def rounds(self) -> int:
        return int(self.answers.shape[2])

    def only_rows(self, rows: Array) -> "Votes":
        gold = None if self.gold is None else self.gold[rows]
        return Votes(self.answers[rows], self.tokens[rows], self.calls[rows], gold)

    def only_voters(self, voters: Sequence[int]) -> "Votes":
        return Votes(self.answers[:, voters], self.tokens[:, voters], self.calls[:, voters], self.gold)

    def counts(self, weights: Array | None = None) -> Array:
        """By row and answer, the votes for it."""
        return count_answers(self.answers, self.choices, 1 if weights is None else weights[:, None])

    @property
    def choices(self) -> int:
        """Enough columns for any row's answers, and for a runner-up."""
        return max(int(self.answers.max()) + 1, 2)

    def reference(self, weights: Array | None = None) -> Array:
        """What each row's votes are judged by: its gold, or else its commonest answer."""
        if self.gold is not None:
            return self.gold
        counts = self.counts(weights)
        return np.where(counts.any(1), counts.argmax(1), UNKNOWN)

    def right(self, reference: Array) -> Array:
        return np.asarray(self.answers == reference[:, None, None])

    def wrong(self, reference: Array) -> Array:
        return np.asarray((self.answers != ABSTAINED) & ~self.right(reference))

    def capped(self, max_tokens: int) -> "Votes":
        """As if longer replies had been discarded: the voter's shorter ones on that row take their place."""
        long = (self.tokens > max_tokens) & (self.answers != ABSTAINED)
        answers, calls = self.answers.copy(), self.calls.copy()
        for row, voter in np.argwhere(long.any(2)):
            cut = long[row, voter]
            shorter = answers[row, voter, ~cut] if not cut.all() else np.array([ABSTAINED])
            answers[row, voter, cut] = np.resize(shorter, cut.sum())
            calls[row, voter] *= sum(cut.mean() ** again for again in range(TRIES))
        return replace(self, answers=answers, calls=calls)

    def play(self) -> Iterator[Array]:
        """Endless rounds, each by row, play and seat. Past the rounds that were sampled, turns are drawn again."""
        chance = np.random.default_rng(0)
        turns = np.broadcast_to(self.answers[:, None], (self.rows, PLAYS, self.seats, self.rounds))
        shuffled = chance.permuted(turns, axis=3)
        for number in count():
            if number < self.rounds:
                yield shuffled[..., number]
            else:
                picks = chance.integers(self.rounds, size=(self.rows, PLAYS, self.seats, 1))
                yield np.take_along_axis(turns, picks, 3)[..., 0]


def answers_of(row: Row) -> list[bytes]:
    """A row's answers, in the order of their numbers."""
    given = [turn.answer for turns in row.turns for turn in turns]
    return list(dict.fromkeys(filter(None, [*given, row.case.right])))


def count_answers(answers: Array, choices: int, weights: Array | int = 1) -> Array:
    """For each item of the first axis, the weight on each answer."""
    cells = np.arange(len(answers)).reshape(-1, *[1] * (answers.ndim - 1)) * choices + answers
    valid = answers != ABSTAINED
    summed = np.bincount(cells[valid], np.broadcast_to(weights, answers.shape)[valid], len(answers) * choices)
    return summed.reshape(-1, choices)
