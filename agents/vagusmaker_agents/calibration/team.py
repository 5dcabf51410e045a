"""Which voters to seat."""

from typing import NamedTuple

import numpy as np

from vagusmaker_agents.calibration.intervals import Array, mean
from vagusmaker_agents.calibration.votes import Votes

_REFINEMENTS = 4
# Even the worst voter has some weight, so that every row has a commonest answer.
_LEAST_WEIGHT = 1e-3


class Team(NamedTuple):
    members: list[int]
    # For every voter, the lead that its average turn adds, from -1 to 1.
    contributions: list[float]


def pick_team(votes: Votes) -> Team:
    """Drop a voter that adds under half the lead that the best one does, unless chance may explain that."""
    leads = _leads(votes)
    contributions = leads.mean(0)
    best = int(contributions.argmax())
    members = [
        voter
        for voter in range(votes.seats)
        if contributions[voter] >= contributions[best] / 2 or mean(leads[:, best] - leads[:, voter]).low <= 0
    ]
    return Team(members, contributions.tolist())


def _leads(votes: Votes) -> Array:
    """By row and voter. The confirm rule counts an abstention against the leader, as it does a wrong vote."""
    if votes.gold is not None or votes.seats == 1:
        return np.asarray(2 * votes.right(votes.reference()).mean(2) - 1)
    # Each voter is rated by the others, each weighted by its own rating.
    weights = np.ones(votes.seats)
    for _ in range(_REFINEMENTS):
        others = weights * (1 - np.eye(votes.seats))
        agreeing = [votes.right(votes.reference(peers))[:, voter] for voter, peers in enumerate(others)]
        leads: Array = 2 * np.stack(agreeing, 1).mean(2) - 1
        weights = np.maximum(leads.mean(0), _LEAST_WEIGHT)
    return leads
