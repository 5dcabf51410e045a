"""The VTI (Vagal Tone Indicator): a task's risk score from 0 to 100, computed from its settlements."""

from collections.abc import Mapping
from math import isqrt
from typing import NamedTuple

from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.drift import MILLION, Drift, Turns, after_window
from vagusmaker.protocol.rule import ONE

HIGHEST = 100
MISSING_VTI = 60
RED_FLAG_VTI = 40
RED_FLAG_SECONDS = 60
# Hard rows come in clusters. This many excess undecided rows are tolerated, and twice as many is DANGER.
CLUSTER_ROWS = 50


class Expected(NamedTuple):
    """The task's terms, in the contract's units: millionths for the error rate, `ONE` for all rows."""

    steps: int
    error_rate: int
    max_undecided: int = 0

    @property
    def undecided_share(self) -> int:
        return self.max_undecided * MILLION // ONE


class Settled(NamedTuple):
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


def after_settlement(tone: Tone, settled: Settled) -> Tone:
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
    return Reading(vti, cause, _words(cause, tone, idle, stall_time), inputs)


def _missing_share(settled: Settled) -> int:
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


def _words(cause: str, tone: Tone, idle: int, stall_time: int) -> str:
    match cause:
        case "split":
            return "The voters are split on a step, which waits for a person to resolve or reopen it."
        case "stall":
            return f"Nothing has settled for {idle:,} s, and the task's stall time is {stall_time:,} s."
        case "errors":
            planned = _percent(tone.expected.error_rate)
            return f"The voters disagree far more often than the planned error rate of {planned} explains."
        case "undecided":
            return (
                f"Too many rows are undecided: {tone.undecided:,} of the last "
                f"{tone.undecided + tone.drift.steps:,}, where max_undecided is "
                f"{_percent(tone.expected.undecided_share)}."
            )
        case "missing":
            return f"{_percent(tone.missing)} of the roster's weight gave no vote in the last window."
        case "red_flag":
            return f"A seat was red-flagged for an illegal answer in the last {RED_FLAG_SECONDS} s."
        case _:
            return "No sign of trouble."


def _percent(share: int) -> str:
    return f"{100 * share / MILLION:.3g}%"
