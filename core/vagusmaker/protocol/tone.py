"""The VTI (Vagal Tone Indicator): a task's risk score from 0 to 100, computed from its settlements."""

from collections.abc import Mapping
from decimal import Context
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.rule import ONE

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

HIGHEST = 100
MISSING_VTI = 60
RED_FLAG_VTI = 40
RED_FLAG_SECONDS = 60
# Hard rows come in clusters. This many excess undecided rows are tolerated, and twice as many is DANGER.
CLUSTER_ROWS = 50


class Turns(NamedTuple):
    """One seat's turns in the confirmed steps of a settlement. `valid` includes `dissents`."""

    weight: int
    valid: int
    dissents: int
    missing: int


class Drift(NamedTuple):
    """A CUSUM for "the error rate has doubled", which no single seat can trip."""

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


class Expected(NamedTuple):
    """The task's terms, in the contract's units: millionths for the error rate, `ONE` for all rows."""

    steps: int
    error_rate: int
    max_undecided: int = 0

    @property
    def undecided_share(self) -> int:
        return self.max_undecided * MILLION // ONE


class SettledTurns(NamedTuple):
    """One settlement. `seats` is the whole roster that voted, absent seats included, by voter address."""

    timestamp: int
    seats: Mapping[str, Turns]
    confirmed: int
    undecided: int = 0
    red_flags: int = 0
    direct: bool = False


class Tone(NamedTuple):
    """The state behind a task's VTI. It is `Tone(expected)` at the start, and after each resume."""

    expected: Expected
    drift: Drift = Drift()
    # Millionths of the weight, in the last settlement that confirmed a step.
    missing: int = 0
    undecided: int = 0
    # A CUSUM of the undecided rows beyond their tolerated share, in millionths of a row.
    cluster: int = 0
    last_red_flag: int | None = None


class Reading(NamedTuple):
    vti: int
    # healthy, split, stall, errors, undecided, missing or red_flag
    cause: str
    words: str
    inputs: dict[str, int | str]


def after_settlement(tone: Tone, settled: SettledTurns) -> Tone:
    share = tone.expected.undecided_share
    tolerated = share + min(share, MILLION - share) // 4
    excess = settled.undecided * MILLION - (settled.confirmed + settled.undecided) * tolerated
    return Tone(
        tone.expected,
        after_window(tone.drift, tone.expected.error_rate, settled.seats, settled.confirmed),
        _missing_share(settled) if settled.confirmed else tone.missing,
        tone.undecided + settled.undecided,
        max(tone.cluster + excess, 0),
        settled.timestamp if settled.red_flags else tone.last_red_flag,
    )


def reading(tone: Tone, now: int, last_progress: int, stall_time: int, split: bool) -> Reading:
    """The largest term. `split` is for a sequential step that waits for a person; times are the chain's."""
    steps, error_rate, max_undecided = tone.expected
    idle = max(now - last_progress, 0)
    flagged = tone.last_red_flag is not None and now - tone.last_red_flag < RED_FLAG_SECONDS
    terms = {
        "split": HIGHEST if split else 0,
        "stall": _ramp(2 * idle - stall_time, max(stall_time, 1), DANGER),
        "errors": min(max(4 * tone.drift.least // MILLION - 50, 0), HIGHEST),
        "undecided": _undecided_term(tone),
        # One seat weighs at most a third, and with half missing nothing confirms.
        "missing": min(_ramp(6 * tone.missing - 2 * MILLION, MILLION, MISSING_VTI), MISSING_VTI),
        "red_flag": RED_FLAG_VTI if flagged else 0,
    }
    vti = max(terms.values())
    cause = next(name for name, term in terms.items() if term == vti) if vti else "healthy"
    inputs: dict[str, int | str] = {
        "cause": cause,
        "now": now,
        "last_progress": last_progress,
        "stall_time": stall_time,
        "steps": steps,
        "error_rate": error_rate,
        "max_undecided": max_undecided,
        "cusum": tone.drift.least,
        "confirmed": tone.drift.steps,
        "undecided": tone.undecided,
        "cluster": tone.cluster,
        "missing": tone.missing,
        "last_red_flag": tone.last_red_flag or 0,
        **{f"{name}_vti": term for name, term in terms.items()},
    }
    words = {
        "healthy": "No sign of trouble.",
        "split": "The voters are split on a step, which waits for a person to resolve or reopen it.",
        "stall": f"Nothing has settled for {idle:,} s, and the task's stall time is {stall_time:,} s.",
        "errors": f"The voters disagree far more often than the planned error rate of {_percent(error_rate)} explains.",
        "undecided": (
            f"Too many rows are undecided: {tone.undecided:,} of the last {tone.undecided + tone.drift.steps:,}, "
            f"where max_undecided is {_percent(tone.expected.undecided_share)}."
        ),
        "missing": f"{_percent(tone.missing)} of the roster's weight gave no vote in the last window.",
        "red_flag": f"A seat was red-flagged for an illegal answer in the last {RED_FLAG_SECONDS} s.",
    }
    return Reading(vti, cause, words[cause], inputs)


def _missing_share(settled: SettledTurns) -> int:
    # A direct step confirms in the middle of a round, so a seat is not blamed for missing that turn.
    excused = settled.confirmed if settled.direct else 0
    seats = settled.seats.values()
    missing = sum(turns.weight * max(turns.missing - excused, 0) for turns in seats)
    total = sum(turns.weight * (turns.valid + turns.missing) for turns in seats)
    return missing * MILLION // max(total, 1)


def _undecided_term(tone: Tone) -> int:
    steps, share = tone.expected.steps, tone.expected.undecided_share
    # Compare with the whole task's allowance, so that the order of the rows does not matter.
    overdrawn = tone.undecided * MILLION - steps * share
    chance = 3 * isqrt(steps * share * (MILLION - share)) + MILLION
    # A large task should not have to use up its whole allowance first.
    cluster = CLUSTER_ROWS * MILLION
    return max(_ramp(overdrawn, chance, DANGER), _ramp(tone.cluster - cluster, cluster, DANGER))


def _ramp(value: int, span: int, height: int) -> int:
    """A line from 0 that reaches `height` at `span`, kept within the VTI's range."""
    return min(max(height * value // span, 0), HIGHEST)


def _percent(share: int) -> str:
    return f"{100 * share / MILLION:.3g}%"
