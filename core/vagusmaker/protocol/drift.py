"""A CUSUM for "the error rate has doubled", which no single seat can trip."""

from collections.abc import Mapping
from decimal import Context
from functools import lru_cache
from typing import NamedTuple

# Shares, and sums of logarithms, are in millionths.
MILLION = 10**6
# No model is perfect, and at one half voting has already failed.
LEAST_RATE = 1_000
MOST_RATE = 450_000
# A step's votes are correlated, so they are not independent evidence. But the dissenters of a confirmed
# step are a minority, and a share of at most a half varies no more than the mean of two independent votes.
VOTES_PER_STEP = 2
# Enough for a VTI of 100. Without a ceiling, the sum would take as long to fall as it took to rise.
CEILING = 37_500_000


class Turns(NamedTuple):
    """One seat's turns in the confirmed steps of a settlement. `valid` includes `dissents`."""

    weight: int
    valid: int
    dissents: int
    missing: int


class Drift(NamedTuple):
    # For each voter, the sum over everybody else's votes.
    sums: tuple[tuple[str, int], ...] = ()
    steps: int = 0
    votes: int = 0

    @property
    def least(self) -> int:
        return min((total for _, total in self.sums), default=0)


def after_window(drift: Drift, error_rate: int, seats: Mapping[str, Turns], confirmed: int) -> Drift:
    votes = sum(turns.valid for turns in seats.values())
    if not votes:
        return drift
    per_dissent, per_agreement = _log_ratios(error_rate)
    evidence = {
        voter: turns.dissents * per_dissent + (turns.valid - turns.dissents) * per_agreement
        for voter, turns in seats.items()
    }
    everybody = sum(evidence.values())
    all_steps, all_votes = drift.steps + confirmed, drift.votes + votes
    counted = min(VOTES_PER_STEP * all_steps, all_votes)

    before = dict(drift.sums)
    # When a voter leaves, drop the part that only it caused. A new voter starts from the smallest sum.
    without_leavers = min((total for voter, total in drift.sums if voter not in seats), default=CEILING)
    sums = []
    for voter in sorted(seats):
        # With a single seat there are no other votes, so its own votes count.
        others = everybody - evidence[voter] if len(seats) > 1 else everybody
        total = min(before.get(voter, drift.least), without_leavers) + others * counted // all_votes
        sums.append((voter, min(max(total, 0), CEILING)))
    return Drift(tuple(sums), all_steps, all_votes)


@lru_cache(maxsize=256)
def _log_ratios(error_rate: int) -> tuple[int, int]:
    """The log-likelihood ratios of a dissent and an agreement: the worse rate against the planned one."""
    planned = min(max(error_rate, LEAST_RATE), MOST_RATE)
    # Dissent never reaches a half, so from a sixth up the worse rate is halfway there, not double.
    worse = min(2 * planned, (planned + MILLION // 2) // 2)
    return _log(worse, planned), _log(MILLION - worse, MILLION - planned)


def _log(numerator: int, denominator: int) -> int:
    # Decimal logarithms are correctly rounded, so every machine gets the same integer.
    context = Context(prec=28)
    return round(context.multiply(context.ln(context.divide(numerator, denominator)), MILLION))
