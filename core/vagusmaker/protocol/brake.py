"""How much work is allowed at each VTI (Vagal Tone Indicator). This mirrors `VagalBrake.sol`."""

from bisect import bisect_right

from vagusmaker.protocol.rule import MAX_WINDOW

RELEASE = 15
CALM = 30
DANGER = 70
FULL = 100
LEAST = 10
LONGEST_GAP = 10
CAPABILITY_LIFETIME = 3_600
BAND_STARTS = (RELEASE, CALM + 1, 40, 50, 60, DANGER)


def held_peak(previous_peak: int, vti: int) -> int:
    """The highest reading since the last one under 15, or 0 if that does not brake."""
    peak = max(previous_peak, vti)
    return peak if vti >= RELEASE and peak > CALM else 0


def allowance(peak: int) -> int:
    """The percentage of full speed, while the state is SAFE."""
    if peak <= CALM:
        return FULL
    return FULL - (FULL - LEAST) * (min(peak, DANGER - 1) - CALM) // (DANGER - 1 - CALM)


def max_steps(allowance: int) -> int:
    return MAX_WINDOW * allowance // FULL


def gap(allowance: int) -> int:
    """The seconds that must pass between settlements."""
    return LONGEST_GAP * (FULL - allowance) // (FULL - LEAST)


def capability_lifetime(allowance: int) -> int:
    return CAPABILITY_LIFETIME * allowance // FULL


def band(vti: int) -> int:
    """0 to 6. The oracle posts when this changes, so each threshold of the brake starts a band."""
    return bisect_right(BAND_STARTS, vti)
