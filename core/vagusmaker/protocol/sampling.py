"""Drawing a sample that anyone can draw again, and the 95% interval of a measured share."""

import math
from itertools import count

from vagusmaker.protocol.answers import WORD, keccak

# The chance that the truth lies below an interval, and the chance that it lies above.
TAIL = 0.025


def seed_of(block_hash: bytes, contract: str, number: int) -> bytes:
    """`block_hash` is that of the block after the one in which `contract` announced sample `number`."""
    return keccak(block_hash + int(contract, 16).to_bytes(WORD) + number.to_bytes(WORD))


def draw(seed: bytes, population: int, size: int) -> list[int]:
    """`size` different positions below `population`, in the order drawn. Every choice of them is equally likely."""
    if not 0 <= size <= population:
        raise ValueError(f"cannot draw {size} of {population}")
    drawn: dict[int, None] = {}
    turns = count()
    while len(drawn) < size:
        drawn[int.from_bytes(keccak(seed + next(turns).to_bytes(WORD))) % population] = None
    return list(drawn)


def interval(hits: float, misses: float) -> tuple[float, float]:
    """The Clopper-Pearson interval of the share of hits, which is valid even at 0 and 1."""
    return _lower_bound(hits, misses), 1 - _lower_bound(misses, hits)


def _lower_bound(hits: float, misses: float) -> float:
    """The `TAIL` quantile of Beta(hits, misses + 1), by bisection between 0 and the mean."""
    low, high = 0.0, hits / (hits + misses + 1)
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, hits, misses + 1) < TAIL else (low, middle)
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """By the continued fraction for the incomplete beta function, which converges quickly below the mean."""
    fraction = 1.0
    for m in range(100, -1, -1):
        fraction = 1 + (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)) / fraction
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / fraction
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a / fraction
