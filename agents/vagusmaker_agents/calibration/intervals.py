"""Shares with 95% intervals. The samples of one row are correlated, so whole rows are resampled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vagusmaker.protocol.sampling import TAIL, interval

Array = NDArray[Any]
RESAMPLES = 1_000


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
    """For a share of `size` independent samples."""
    return Estimate(value, *interval(value * size, (1 - value) * size))


def mean(values: Array) -> Estimate:
    """Of one number per row, such as the difference between two ways of answering it."""
    low, high = np.quantile(values[_resampled_rows(len(values))].mean(1), [TAIL, 1 - TAIL])
    return Estimate(float(values.mean()), float(low), float(high))


def _resampled_rows(rows: int) -> Array:
    return np.random.default_rng(0).integers(rows, size=(RESAMPLES, rows))
