"""The odds of one step under the confirm rule, when honest seats err independently."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vagusmaker.protocol.rule import ONE, Rule

# Tallies less likely than this are dropped. The smallest chance that a plan can ask for is about 1e-35.
NEGLIGIBLE = 1e-45
# Past this many tallies the two wrong answers are counted as one, which overstates risk and cost.
MOST_TALLIES = 160_000


class Roster(NamedTuple):
    """Seats that each vote with weight 1. Lying seats all give the same wrong answer."""

    honest: int
    lying: int = 0
    # The weight that is missing from every round, and the weight that `lead` is measured in.
    missing: float = 0
    heaviest: float = 1


class Odds(NamedTuple):
    """After some rounds: the chances that a step is undecided or wrong, and its expected number of votes."""

    undecided: float
    wrong: float
    votes: float


def odds_by_round(rule: Rule, roster: Roster, error_rate: float, spread: bool = False) -> Iterator[Odds]:
    """The exact odds after round 1, 2, ... `max_rounds`. With `spread`, errors fall on two answers evenly."""
    # chance[i, j]: the step is still open, with corner + (i, j) votes for the two wrong answers.
    chance = np.ones((1, 1))
    corner = np.zeros(2, dtype=np.int64)
    seats = roster.honest + roster.lying
    undecided, wrong, votes = 1.0, 0.0, 0.0
    for rounds in range(1, rule.max_rounds + 1):
        votes += undecided * seats
        corner[0] += roster.lying
        for _ in range(roster.honest):
            chance = _add_vote(chance, error_rate, spread)

        first = corner[0] + np.arange(chance.shape[0])[:, None]
        second = corner[1] + np.arange(chance.shape[1])
        valid = rounds * seats
        right, rival = valid - first - second, np.maximum(first, second)
        bar = rule.lead * roster.heaviest / ONE + rounds * roster.missing
        right_wins = _confirms(rule, bar, right, rival, valid)
        rival_wins = _confirms(rule, bar, rival, np.maximum(right, np.minimum(first, second)), valid)
        wrong += float(chance[rival_wins].sum())
        chance[right_wins | rival_wins] = 0
        undecided = min(float(chance.sum()), 1.0)
        yield Odds(undecided, wrong, votes)

        rows, columns = np.nonzero(chance > NEGLIGIBLE)
        if not rows.size:
            return
        if spread and chance.size > MOST_TALLIES:
            chance = np.bincount(rows + columns, chance[rows, columns]).astype(float)[:, None]
            corner, spread = np.array([corner.sum(), 0]), False
        else:
            chance = chance[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            corner += rows.min(), columns.min()


def final_odds(rule: Rule, roster: Roster, error_rate: float, spread: bool = False) -> Odds:
    *_, last = odds_by_round(rule, roster, error_rate, spread)
    return last


def safety_per_lead(roster: Roster, error_rate: float) -> float:
    """The s for which a step is wrong with probability at most exp(-s * lead): ln(p/q) if no seat lies.

    It is the positive root of E[exp(s * (a round's wrong votes - its right votes))] = 1.
    """
    if error_rate == 0:
        return math.inf
    right = 1 - error_rate
    low, high = 0.0, math.log(right) - math.log(error_rate)
    if not roster.lying:
        return high
    for _ in range(60):
        middle = (low + high) / 2
        per_vote = middle + math.log(error_rate + right * math.exp(-2 * middle))
        if roster.honest * per_vote + roster.lying * middle < 0:
            low = middle
        else:
            high = middle
    return low


def _add_vote(chance: NDArray[np.float64], error_rate: float, spread: bool) -> NDArray[np.float64]:
    rows, columns = chance.shape
    after = np.zeros((rows + 1, columns + spread))
    after[:rows, :columns] = chance * (1 - error_rate)
    mistaken = chance * (error_rate / 2 if spread else error_rate)
    after[1:, :columns] += mistaken
    if spread:
        after[:rows, 1:] += mistaken
    return after


def _confirms(
    rule: Rule, bar: float, leader: NDArray[np.int64], runner_up: NDArray[np.int64], valid: int
) -> NDArray[np.bool_]:
    """`rule.confirms`, for every tally at once."""
    has_ratio = (rule.k == ONE) | (leader * ONE >= rule.k * (valid - leader))
    confirmed: NDArray[np.bool_] = (leader - runner_up >= bar) & has_ratio
    return confirmed
