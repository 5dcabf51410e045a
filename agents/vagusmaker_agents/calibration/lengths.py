"""How a voter's errors vary with the length of its replies, and where to cut them off."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vagusmaker_agents.calibration.intervals import Array, mean
from vagusmaker_agents.sampler import TRIES

MOST_TOKENS = 200_000
HEADROOM = 1.25
# Above this share of replies that hit the limit, the limit is too low.
OFTEN_CUT_OFF = 0.05
# A cut must gain this much on the turns that it changes, and lose few turns to abstention.
_LEAST_GAIN = 0.1
_MOST_ABSTENTIONS = 0.05
_LEAST_ROWS = 10


class Band(NamedTuple):
    up_to_tokens: int
    votes: int
    error_rate: float


def error_by_length(tokens: Array, valid: Array, wrong: Array) -> list[Band]:
    """For the shortest half of the votes, the next quarter, the next 15% and the longest tenth."""
    if not valid.any():
        return []
    edges = np.unique(np.quantile(tokens[valid], [0.5, 0.75, 0.9, 1], method="lower")).tolist()
    bands = [(high, valid & (low < tokens) & (tokens <= high)) for low, high in pairwise([-1, *edges])]
    return [Band(high, int(inside.sum()), float(wrong[inside].mean())) for high, inside in bands]


def suggest_max_tokens(tokens: Array, valid: Array, wrong: Array, limit: int, cut_off: float) -> int:
    """The arrays are by row and round. `cut_off` is the share of replies that were too long for `limit`."""
    if cut := _harmful_length(tokens, valid, wrong):
        return cut
    if cut_off > OFTEN_CUT_OFF:
        return min(2 * limit, MOST_TOKENS)
    if not valid.any():
        return limit
    # A few spare tokens matter most where replies are a word long.
    return min(math.ceil(HEADROOM * int(tokens[valid].max())) + 8, limit)


def _harmful_length(tokens: Array, valid: Array, wrong: Array) -> int | None:
    """A reply length above which it is better to discard the reply and ask again.

    Hard rows get long replies, and discarding those fixes nothing. So replies are compared within each row.
    """
    if not valid.any():
        return None
    gains: dict[int, float] = {}
    for cut in np.unique(np.quantile(tokens[valid], np.linspace(0.5, 0.98, 13), method="lower")).tolist():
        long, short = valid & (tokens > cut), valid & (tokens <= cut)
        both = long.any(1) & short.any(1)
        if both.sum() >= _LEAST_ROWS and (long.mean(1) ** TRIES).mean() <= _MOST_ABSTENTIONS:
            long_error, short_error = (
                (wrong & each)[both].sum(1) / each[both].sum(1) for each in (long, short)
            )
            gains[cut] = mean(long_error - short_error).low
    best = max(gains, key=gains.__getitem__, default=None)
    return best if best and gains[best] > _LEAST_GAIN else None
