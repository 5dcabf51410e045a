"""Whether voting beats the best single model."""

from collections.abc import Sequence
from typing import NamedTuple

from vagusmaker_agents.calibration.intervals import Estimate, mean
from vagusmaker_agents.calibration.replay import ReplayResult, by_plurality
from vagusmaker_agents.calibration.votes import Votes

# Voting is worth its calls if it significantly reduces errors, by at least this share.
WORTHWHILE = 0.25


class Method(NamedTuple):
    # Among the rows that it answers.
    accuracy: float
    undecided: float
    calls: float


class Comparison(NamedTuple):
    best_voter: str
    single: Method
    # These two spend what the confirm rule spends, to the nearest turn.
    single_repeated: Method
    plurality: Method
    confirm_rule: Method
    # Of the plurality over one turn of the best voter.
    gain: Estimate
    # None where the sample cannot tell.
    voting_worth_it: bool | None


def compare(names: Sequence[str], team: Votes, outcome: ReplayResult, independent: bool) -> Comparison:
    reference = team.reference()
    right = team.right(reference).mean(2)
    best = int(right.mean(0).argmax())
    alone, calls = team.only_voters([best]), float(outcome.calls.mean())
    own_cost, team_cost = float(alone.calls.mean()), float(team.calls.mean())
    own_turns, team_turns = max(round(calls / own_cost), 1), max(round(calls / team_cost), 1)
    plurality = by_plurality(team, reference, team_turns)
    gain = mean(plurality - right[:, best])
    worth_it = gain.low > 0 and gain.value >= WORTHWHILE * (1 - float(right[:, best].mean()))
    # Agreement favours the majority by definition, and a long chain fails on errors too rare to be sampled.
    cannot_tell = team.gold is None or (not independent and gain.low <= 0)
    return Comparison(
        best_voter=names[best],
        single=Method(float(right[:, best].mean()), 0, own_cost),
        single_repeated=Method(
            float(by_plurality(alone, reference, own_turns).mean()), 0, own_turns * own_cost
        ),
        plurality=Method(float(plurality.mean()), 0, team_turns * team_cost),
        confirm_rule=Method(outcome.accuracy, outcome.undecided, calls),
        gain=gain,
        voting_worth_it=None if cannot_tell else worth_it,
    )
