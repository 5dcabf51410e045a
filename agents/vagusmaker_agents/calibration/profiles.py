"""What the sample says of each voter, of each pair, and of the steps that fool them all."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from vagusmaker.kinds.base import Discard, Kind
from vagusmaker_agents.calibration.cases import step_ids
from vagusmaker_agents.calibration.intervals import Array, Estimate, share
from vagusmaker_agents.calibration.lengths import Band, error_by_length, suggest_max_tokens
from vagusmaker_agents.calibration.samples import Row
from vagusmaker_agents.calibration.votes import ABSTAINED, Votes, answers_of
from vagusmaker_agents.models.voters import VoterSettings


class Profile(NamedTuple):
    name: str
    # Among votes, so after red flags. None if every reply was discarded.
    error_rate: Estimate | None
    # Shares of replies, by reason.
    red_flags: dict[str, float]
    abstention_rate: float
    # Means for one call.
    tokens: float
    latency: float
    median_latency: float
    error_by_length: list[Band]
    max_tokens: int


class Pair(NamedTuple):
    voters: tuple[str, str]
    # None if neither is ever wrong, or both always are.
    kappa: float | None


class HardStep(NamedTuple):
    step: int
    id: str
    right_answer: str
    right_votes: int
    wrong_answer: str
    wrong_votes: int


def profile(voter: VoterSettings, seat: int, rows: Sequence[Row], votes: Votes, reference: Array) -> Profile:
    tries = [each for row in rows for turn in row.turns[seat] for each in turn.tries]
    reasons = Counter(each.reason for each in tries if each.reason)
    red_flags = {reason: count / len(tries) for reason, count in reasons.most_common()}
    tokens, valid = votes.tokens[:, seat], votes.answers[:, seat] != ABSTAINED
    wrong = votes.wrong(reference)[:, seat]
    return Profile(
        name=voter.name,
        error_rate=share(wrong.sum(1), valid.sum(1)),
        red_flags=red_flags,
        abstention_rate=float(1 - valid.mean()),
        tokens=fmean(each.reply.tokens for each in tries),
        latency=fmean(each.seconds for each in tries),
        median_latency=median(each.seconds for each in tries),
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


def hard_steps(kind: Kind, rows: Sequence[Row], team: Votes, id_column: str) -> list[HardStep]:
    """The steps on which a wrong answer had more votes than the right one, worst first."""
    if team.gold is None:
        return []
    counts, right = team.counts().astype(int), team.right(team.gold).sum((1, 2))
    hard = sorted(
        np.flatnonzero(counts.max(1) > right).tolist(), key=lambda index: right[index] - counts[index].max()
    )
    steps = [rows[index].case.question.step for index in hard]
    return [
        HardStep(
            step,
            name,
            kind.show(rows[index].case.right or b""),
            int(right[index]),
            kind.show(answers_of(rows[index])[counts[index].argmax()]),
            int(counts[index].max()),
        )
        for index, step, name in zip(hard, steps, step_ids(kind, steps, id_column), strict=True)
    ]
