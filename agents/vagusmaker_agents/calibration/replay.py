"""Playing the sampled votes through the confirm rule, or a plurality, at equal weights."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from vagusmaker.protocol.rule import Rule, confirms
from vagusmaker_agents.calibration.intervals import Array
from vagusmaker_agents.calibration.votes import PLAYS, Votes, count_answers


class ReplayResult(NamedTuple):
    """Each is by row, and is the mean over that row's plays."""

    decided: Array
    right: Array
    rounds: Array
    calls: Array
    # Among the valid votes on decided steps, which are all that the oracle counts.
    dissents: Array
    valid: Array

    @property
    def accuracy(self) -> float:
        return float(self.right.sum() / self.decided.sum()) if self.decided.any() else 0.0

    @property
    def undecided(self) -> float:
        return float(1 - self.decided.mean())


def under_rules(votes: Votes, reference: Array, rules: Sequence[Rule]) -> list[ReplayResult]:
    plays = votes.rows * PLAYS
    wanted = np.repeat(reference, PLAYS)
    counts = np.zeros((plays, votes.choices), int)
    is_open = np.ones((len(rules), plays), bool)
    decided, right, rounds, dissents, valid = np.zeros((5, len(rules), plays), np.float32)

    for number, answers in enumerate(votes.play(), 1):
        is_open[[rule.max_rounds < number for rule in rules]] = False
        if not is_open.any():
            break
        rounds += is_open
        counts += count_answers(answers.reshape(plays, -1), votes.choices).astype(int)
        runner_up, leader = np.sort(counts)[:, -2:].T
        cast = counts.sum(1)
        # The protocol's own function decides, once for each tally that occurs.
        tallies = np.stack([leader, runner_up, cast - leader, number * votes.seats - cast], 1)
        keys = np.ravel_multi_index(tuple(tallies.T), tallies.max(0) + 1)
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        listed, leads_right = tallies[firsts].tolist(), counts.argmax(1) == wanted
        for index in np.flatnonzero(is_open.any(1)).tolist():
            now = is_open[index] & np.array([confirms(rules[index], 1, *each) for each in listed])[places]
            is_open[index] &= ~now
            decided[index, now], right[index, now] = 1, leads_right[now]
            dissents[index, now], valid[index, now] = (cast - leader)[now], cast[now]

    def by_row(values: Array) -> Array:
        return np.asarray(values.reshape(len(rules), votes.rows, PLAYS).mean(2, dtype=float))

    calls = by_row(rounds) * votes.calls.mean(2).sum(1)
    columns = (by_row(decided), by_row(right), by_row(rounds), calls, by_row(dissents), by_row(valid))
    return [ReplayResult(*each) for each in zip(*columns, strict=True)]


def by_plurality(votes: Votes, reference: Array, turns: int) -> Array:
    """By row, the chance that the commonest answer of `turns` turns is right. Ties are broken at random."""
    rounds = np.concatenate(list(islice(votes.play(), -(-turns // votes.seats))), 2)
    # A last round that is cut short must not always favour the same seats.
    rounds[..., -votes.seats :] = np.random.default_rng(0).permuted(rounds[..., -votes.seats :], axis=2)
    counts = count_answers(rounds[..., :turns].reshape(-1, turns), votes.choices)
    leading = (counts == counts.max(1, keepdims=True)) & (counts > 0)
    is_right = np.arange(votes.choices) == np.repeat(reference, PLAYS)[:, None]
    chances = (leading & is_right).sum(1) / np.maximum(leading.sum(1), 1)
    return np.asarray(chances.reshape(votes.rows, PLAYS).mean(1))
