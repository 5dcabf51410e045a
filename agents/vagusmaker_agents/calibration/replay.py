"""Playing the sampled votes at equal weights, to compare the confirm rule, a plurality and one model."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from vagusmaker.protocol.rule import Rule, confirms, is_over
from vagusmaker_agents.calibration.intervals import Array, Estimate, mean
from vagusmaker_agents.calibration.votes import PLAYS, Votes, count_answers

# Voting is worth its calls if it significantly reduces errors, by at least this share.
WORTHWHILE = 0.25


class ReplayResult(NamedTuple):
    """Each is by step, and is the mean over its plays. Rounds and calls are those of its whole row."""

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
    results = []
    for played in play_rules(votes, reference, rules).swapaxes(0, 1):
        decided, right, _, dissents, valid = played.mean(2, dtype=float)
        # A row is asked for as long as any of its fields is open.
        rounds = votes.most_in_row(played[2]).mean(1, dtype=float)
        results.append(
            ReplayResult(decided, right, rounds, rounds * votes.calls.mean(2).sum(1), dissents, valid)
        )
    return results


def play_rules(votes: Votes, reference: Array, rules: Sequence[Rule]) -> Array:
    """Five arrays by rule, step and play: decided, right, rounds, dissents and valid votes."""
    plays = votes.steps * PLAYS
    wanted = np.repeat(reference, PLAYS)
    counts = np.zeros((plays, votes.choices), int)
    is_open = np.ones((len(rules), plays), bool)
    decided, right, rounds, dissents, valid = played = np.zeros((5, len(rules), plays), np.float32)

    for number, answers in enumerate(votes.play(), 1):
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
            is_open[index] &= ~np.array(
                [is_over(rules[index], 1, votes.seats, number, *each) for each in listed]
            )[places]
    return played.reshape(5, len(rules), votes.steps, PLAYS)


def by_plurality(votes: Votes, reference: Array, turns: int) -> Array:
    """By step, the chance that the commonest answer of `turns` turns is right. Ties are broken at random."""
    rounds = np.concatenate(list(islice(votes.play(), -(-turns // votes.seats))), 2)
    # A last round that is cut short must not always favour the same seats.
    rounds[..., -votes.seats :] = np.random.default_rng(0).permuted(rounds[..., -votes.seats :], axis=2)
    counts = count_answers(rounds[..., :turns].reshape(-1, turns), votes.choices)
    leading = (counts == counts.max(1, keepdims=True)) & (counts > 0)
    is_right = np.arange(votes.choices) == np.repeat(reference, PLAYS)[:, None]
    chances = (leading & is_right).sum(1) / np.maximum(leading.sum(1), 1)
    return np.asarray(chances.reshape(votes.steps, PLAYS).mean(1))


class Method(NamedTuple):
    # Among the rows that it answers.
    accuracy: float
    undecided: float
    calls: float


class Comparison(NamedTuple):
    best_voter: str
    single: Method
    # These two spend what the confirm rule spends, to the nearest turn.
    single_repeated: Method
    plurality: Method
    confirm_rule: Method
    # Of the plurality over one turn of the best voter.
    gain: Estimate
    # None where the sample cannot tell.
    voting_worth_it: bool | None


def compare(names: Sequence[str], team: Votes, outcome: ReplayResult, independent: bool) -> Comparison:
    reference = team.reference()
    right = team.right(reference).mean(2)
    best = int(right.mean(0).argmax())
    alone, calls = team.only_voters([best]), float(outcome.calls.mean())
    own_cost, team_cost = float(alone.calls.mean()), float(team.calls.mean())
    own_turns, team_turns = max(round(calls / own_cost), 1), max(round(calls / team_cost), 1)
    plurality = by_plurality(team, reference, team_turns)
    gain = mean(team.mean_by_row(plurality - right[:, best]))
    worth_it = gain.low > 0 and gain.value >= WORTHWHILE * (1 - float(right[:, best].mean()))
    # Agreement favours the majority by definition, and a long chain fails on errors too rare to be sampled.
    cannot_tell = team.gold is None or (not independent and gain.low <= 0)
    return Comparison(
        best_voter=names[best],
        single=Method(float(right[:, best].mean()), 0, own_cost),
        single_repeated=Method(
            float(by_plurality(alone, reference, own_turns).mean()), 0, own_turns * own_cost
        ),
        plurality=Method(float(plurality.mean()), 0, team_turns * team_cost),
        confirm_rule=Method(outcome.accuracy, outcome.undecided, calls),
        gain=gain,
        voting_worth_it=None if cannot_tell else worth_it,
    )
