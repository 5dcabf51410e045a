"""A sample as arrays: by step, voter and round. A row of a table is one step, or one for each field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from vagusmaker_agents.calibration.intervals import Array
from vagusmaker_agents.calibration.samples import SampledStep
from vagusmaker_agents.sampler import TRIES

# A step's answers are numbered from 0. These two match none of them, nor each other.
ABSTAINED = -1
UNKNOWN = -2
# Each row is played this many times, with its rounds in another order.
PLAYS = 12


@dataclass(frozen=True)
class Votes:
    answers: Array
    # The length of the reply that became the vote, and the calls that the turn took for its whole row.
    tokens: Array
    calls: Array
    # For each step, the right answer. None without gold.
    gold: Array | None
    # For each step, its row, counted from 0. A row's steps are next to each other.
    row_of: Array

    @classmethod
    def of(cls, rows: Sequence[Sequence[SampledStep]]) -> Self:
        answers, tokens, calls, gold = [], [], [], []
        for row in rows:
            tries = np.max([[[len(turn.tries) for turn in turns] for turns in step.turns] for step in row], 0)
            for step in row:
                numbers = {answer: number for number, answer in enumerate(answers_of(step))} | {
                    b"": ABSTAINED
                }
                answers.append([[numbers[turn.answer] for turn in turns] for turns in step.turns])
                tokens.append([[turn.tries[-1].reply.tokens for turn in turns] for turns in step.turns])
                calls.append(tries)
                gold.append(numbers[step.case.right] if step.case.right else UNKNOWN)
        known = None if UNKNOWN in gold else np.array(gold)
        row_of = np.repeat(range(len(rows)), list(map(len, rows)))
        return cls(np.array(answers), np.array(tokens), np.array(calls, float), known, row_of)

    @property
    def steps(self) -> int:
        return int(self.answers.shape[0])

    @property
    def row_count(self) -> int:
        return int(self.row_of[-1]) + 1

    @property
    def seats(self) -> int:
        return int(self.answers.shape[1])

    @property
    def rounds(self) -> int:
        return int(self.answers.shape[2])

    def only_steps(self, steps: Array) -> "Votes":
        gold = None if self.gold is None else self.gold[steps]
        row_of = np.unique(self.row_of[steps], return_inverse=True)[1]
        return Votes(self.answers[steps], self.tokens[steps], self.calls[steps], gold, row_of)

    def only_voters(self, voters: Sequence[int]) -> "Votes":
        answers, tokens, calls = (each[:, voters] for each in (self.answers, self.tokens, self.calls))
        return replace(self, answers=answers, tokens=tokens, calls=calls)

    def sum_by_row(self, values: Array) -> Array:
        """From one value for each step. A row's fields err together, so intervals must resample whole rows."""
        return np.bincount(self.row_of, values)

    def mean_by_row(self, values: Array) -> Array:
        return np.asarray(self.sum_by_row(values) / np.bincount(self.row_of))

    def most_in_row(self, values: Array) -> Array:
        """For each step, the largest of its row's values. Steps are the first axis."""
        starts = np.flatnonzero(np.diff(self.row_of, prepend=-1))
        return values if len(starts) == self.steps else np.maximum.reduceat(values, starts)[self.row_of]

    def counts(self, weights: Array | None = None) -> Array:
        """By step and answer, the votes for it."""
        return count_answers(self.answers, self.choices, 1 if weights is None else weights[:, None])

    @property
    def choices(self) -> int:
        """Enough columns for any step's answers, and for a runner-up."""
        return max(int(self.answers.max()) + 1, 2)

    def reference(self, weights: Array | None = None) -> Array:
        """What each step's votes are judged by: its gold, or else its commonest answer."""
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
        """Endless rounds, each by step, play and seat. Past the rounds that were sampled, turns are drawn again."""
        chance = np.random.default_rng(0)
        # A row's fields come from one reply, so they are drawn together.
        shape = self.row_count, PLAYS, self.seats
        order = chance.permuted(np.broadcast_to(np.arange(self.rounds), (*shape, self.rounds)), axis=3)
        for number in count():
            picks = order[..., number] if number < self.rounds else chance.integers(self.rounds, size=shape)
            yield np.take_along_axis(self.answers[:, None], picks[self.row_of, ..., None], 3)[..., 0]


def answers_of(step: SampledStep) -> list[bytes]:
    """A step's answers, in the order of their numbers."""
    given = [turn.answer for turns in step.turns for turn in turns]
    return list(dict.fromkeys(filter(None, [*given, step.case.right])))


def count_answers(answers: Array, choices: int, weights: Array | int = 1) -> Array:
    """For each item of the first axis, the weight on each answer."""
    cells = np.arange(len(answers)).reshape(-1, *[1] * (answers.ndim - 1)) * choices + answers
    valid = answers != ABSTAINED
    summed = np.bincount(cells[valid], np.broadcast_to(weights, answers.shape)[valid], len(answers) * choices)
    return summed.reshape(-1, choices)
