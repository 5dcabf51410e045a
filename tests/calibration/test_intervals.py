import pytest
from scipy.special import betaincinv

from vagusmaker_agents.calibration.intervals import exact


@pytest.mark.parametrize("size", [0, 0.01, 0.5, 1, 7.3, 20, 200, 2_000, 32_000, 1_000_000])
def test_the_exact_interval_matches_scipy(size):
    for value in (0, 1e-12, 1e-5, 0.001, 0.05, 1 / 3, 0.5, 0.9, 0.999, 1 - 1e-12, 1):
        hits, misses = value * size, (1 - value) * size
        low = betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = betaincinv(hits + 1, misses, 0.975) if misses else 1
        found = exact(value, size)
        assert found == pytest.approx((value, low, high), abs=1e-9)
        assert found.low <= value <= found.high
