"""Reputation, and the weights that follow from it. This mirrors `Reputation.sol` and `Weights.sol`."""

from collections.abc import Sequence
from typing import NamedTuple

START = 500
FIRST_CAP = 1_000
LAST_CAP = 2_000
CAP_STEP = 5
SEAT_FLOOR = 100
RED_FLAG_COST = 100
WEIGHT_UNIT = 10**6
DAY = 86_400
# Direct votes count toward reputation once for this many confirmed steps. See `HeldVotes.sol`.
HELD_STEPS = 32


class Standing(NamedTuple):
    points: int = START
    cap: int = FIRST_CAP
    # The last day with work, and that day's votes.
    day: int = 0
    day_right: int = 0
    day_wrong: int = 0


def after_votes(standing: Standing, right: int, wrong: int, timestamp: int) -> Standing:
    points, cap, day, day_right, day_wrong = standing
    today = timestamp // DAY
    if today != day:
        if day_right and day_right >= 9 * day_wrong:
            cap = min(cap + CAP_STEP, LAST_CAP)
        day_right = day_wrong = 0
    gross = max(points + 20 * right - 30 * wrong, 0)
    divisor = cap + 15 * right
    # To the nearest point: always rounding down would drain a voter that settles after every step.
    points = min((gross * cap + divisor // 2) // divisor, cap)
    return Standing(points, cap, today, day_right + right, day_wrong + wrong)


def after_red_flag(standing: Standing) -> Standing:
    points = min(max(standing.points - RED_FLAG_COST, 0), FIRST_CAP)
    return Standing(points, FIRST_CAP, standing.day)


def loses_seat(before: int, after: int, wrong: int) -> bool:
    """A readmitted voter under the floor keeps its seat while its reputation is rising."""
    return after < SEAT_FLOOR and after <= before and wrong > 0


def weight_of(points: int) -> int:
    """points^0.7 in millionths, to the nearest. Tests compare it with the contract's at every value."""
    return round(float(points**0.7) * WEIGHT_UNIT)


def roster_weights(reputations: Sequence[int | None], equal: bool = False) -> list[int]:
    """The weight of each seat. An empty seat has None for its reputation, and weighs nothing."""
    weights = [0 if points is None else weight_of(max(points, SEAT_FLOOR)) for points in reputations]
    if equal or sum(map(bool, weights)) <= 3:
        return [WEIGHT_UNIT if weight else 0 for weight in weights]
    first, second, *rest = sorted(weights, reverse=True)
    # A third of the roster is half of all the others, or, if two seats reach it, as much as all the rest.
    limit = min((second + sum(rest)) // 2, sum(rest), first)
    return [min(weight, limit) for weight in weights]
