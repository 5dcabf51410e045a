"""What the sample says of each voter, of each pair, and of the steps that fool them all."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from vagusmaker.kinds.base import Discard, Kind, field_of
from vagusmaker_agents.calibration.cases import step_ids
from vagusmaker_agents.calibration.intervals import Array, Estimate, mean, share
from vagusmaker_agents.calibration.samples import SampledStep
from vagusmaker_agents.calibration.votes import ABSTAINED, Votes, answers_of
from vagusmaker_agents.models.voters import VoterSettings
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


class Profile(NamedTuple):
    name: str
    # Among votes, so after red flags. None if every reply was discarded.
    error_rate: Estimate | None
    # Shares of replies, by reason.
    red_flags: dict[str, float]
    abstention_rate: float
    # Means for one call.
    tokens: float
    # None if every reply came from `run`, whose times include its queue.
    latency: float | None
    median_latency: float | None
    error_by_length: list[Band]
    max_tokens: int


class Pair(NamedTuple):
    voters: tuple[str, str]
    # None if neither is ever wrong, or both always are.
    kappa: float | None


class HardStep(NamedTuple):
    step: int
    id: str
    field: str
    right_answer: str
    right_votes: int
    wrong_answer: str
    wrong_votes: int


def profile(
    voter: VoterSettings, seat: int, steps: Sequence[SampledStep], votes: Votes, reference: Array
) -> Profile:
    tries = [each for step in steps for turn in step.turns[seat] for each in turn.tries]
    reasons = Counter(each.reason for each in tries if each.reason)
    red_flags = {reason: count / len(tries) for reason, count in reasons.most_common()}
    tokens, valid = votes.tokens[:, seat], votes.answers[:, seat] != ABSTAINED
    wrong = votes.wrong(reference)[:, seat]
    seconds = [each.seconds for each in tries if each.seconds is not None]
    return Profile(
        name=voter.name,
        error_rate=share(votes.sum_by_row(wrong.sum(1)), votes.sum_by_row(valid.sum(1))),
        red_flags=red_flags,
        abstention_rate=float(1 - valid.mean()),
        tokens=fmean(each.reply.tokens for each in tries),
        latency=fmean(seconds) if seconds else None,
        median_latency=median(seconds) if seconds else None,
        error_by_length=error_by_length(tokens, valid, wrong),
        max_tokens=suggest_max_tokens(
            tokens, valid, wrong, voter.max_tokens, red_flags.get(Discard.TOO_LONG, 0)
        ),
    )


def pairs(names: Sequence[str], votes: Votes, reference: Array) -> list[Pair]:
    """Cohen's kappa between two voters' errors, over every pairing of their votes on a row."""
    valid = (votes.answers != ABSTAINED).sum(2)
    errors = votes.wrong(reference).sum(2) / np.maximum(valid, 1)
    found = []
    for one, other in combinations(range(votes.seats), 2):
        both = (valid[:, one] > 0) & (valid[:, other] > 0)
        found.append(Pair((names[one], names[other]), _kappa(errors[both, one], errors[both, other])))
    return found


def _kappa(one: Array, other: Array) -> float | None:
    if not len(one):
        return None
    by_chance = one.mean() + other.mean() - 2 * one.mean() * other.mean()
    differing = (one + other - 2 * one * other).mean()
    return float(1 - differing / by_chance) if by_chance else None


def hard_steps(kind: Kind, steps: Sequence[SampledStep], team: Votes, id_column: str) -> list[HardStep]:
    """The steps on which a wrong answer had more votes than the right one, worst first."""
    if team.gold is None:
        return []
    counts, right = team.counts().astype(int), team.right(team.gold).sum((1, 2))
    hard = sorted(
        np.flatnonzero(counts.max(1) > right).tolist(), key=lambda index: right[index] - counts[index].max()
    )
    numbers = [steps[index].case.question.step for index in hard]
    return [
        HardStep(
            step,
            name,
            field_of(kind, step),
            kind.show(steps[index].case.right or b""),
            int(right[index]),
            kind.show(answers_of(steps[index])[counts[index].argmax()]),
            int(counts[index].max()),
        )
        for index, step, name in zip(hard, numbers, step_ids(kind, numbers, id_column), strict=True)
    ]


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
