"""Shares with 95% intervals. The samples of one row are correlated, so whole rows are resampled."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
RESAMPLES = 1_000
_TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(part: Array, whole: Array) -> Estimate | None:
    """`part` over `whole`, each given per row, or None if `whole` sums to zero."""
    total = float(whole.sum())
    if not total:
        return None
    value = float(part.sum()) / total
    picks = _resampled_rows(len(whole))
    variance = float(np.var(part[picks].sum(1) / np.maximum(whole[picks].sum(1), 1e-9)))
    # As many independent samples as would vary this much. Without variation, each row counts once.
    size = value * (1 - value) / variance if variance > 1e-12 else int(np.count_nonzero(whole))
    return exact(value, min(size, total))


def exact(value: float, size: float) -> Estimate:
    """The Clopper-Pearson interval, which is valid even at 0 and 1."""
    hits, misses = value * size, (1 - value) * size
    return Estimate(value, _lower_bound(hits, misses), 1 - _lower_bound(misses, hits))


def _lower_bound(hits: float, misses: float) -> float:
    """The `_TAIL` quantile of Beta(hits, misses + 1), by bisection between 0 and the mean."""
    low, high = 0.0, hits / (hits + misses + 1)
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, hits, misses + 1) < _TAIL else (low, middle)
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """By the continued fraction for the incomplete beta function, which converges quickly below the mean."""
    fraction = 1.0
    for m in range(100, -1, -1):
        fraction = 1 + (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)) / fraction
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / fraction
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a / fraction


def mean(values: Array) -> Estimate:
    """Of one number per row, such as the difference between two ways of answering it."""
    low, high = np.quantile(values[_resampled_rows(len(values))].mean(1), [_TAIL, 1 - _TAIL])
    return Estimate(float(values.mean()), float(low), float(high))


def _resampled_rows(rows: int) -> Array:
    return np.random.default_rng(0).integers(rows, size=(RESAMPLES, rows))
