"""Choosing a panel: a few voters who are asked once, before the whole team, and must all agree."""

from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from vagusmaker.protocol.rule import Rule
from vagusmaker_agents.calibration.choice import ACCURACY_SLACK, FOLDS
from vagusmaker_agents.calibration.intervals import Array, Estimate, exact, mean
from vagusmaker_agents.calibration.replay import play_rules
from vagusmaker_agents.calibration.votes import ABSTAINED, Votes

# Every panel of this many voters is tried. In a larger team, they are those who are right most often.
MOST_CANDIDATES = 8
LEAST_SAVING = 0.1


class Panel(NamedTuple):
    """Its figures come from rows that had no part in choosing its members."""

    # The whole team, with the panel first.
    order: list[str]
    size: int
    # For one row.
    calls: float
    calls_without: float
    # The share of the cost that it saves: of dollars if there are prices, or else of calls.
    saving: float
    # Shares of all steps.
    confirmed: float
    more_wrong: Estimate
    more_undecided: float


class _Outcome(NamedTuple):
    """Each is by step. A step has the calls and the cost of its whole row."""

    confirmed: Array
    wrong: Array
    undecided: Array
    calls: Array
    cost: Array


def choose_panel(names: list[str], team: Votes, rule: Rule, least: int, call_costs: Array) -> Panel | str:
    """The panel of `least` voters or more that saves the most and adds few wrong answers, or why there is none."""
    sizes = range(max(least, 2), min(team.seats - 1, MOST_CANDIDATES) + 1)
    if team.seats < 3:
        return "A panel needs a team of three or more."
    if not sizes:
        return (
            f"At this error rate, `confidence` needs {least} votes that agree, which is too many for a panel."
        )
    if team.row_count < 2 * FOLDS:
        return f"A panel cannot be judged on fewer than {2 * FOLDS} rows."
    replay = _Replay(team, rule, call_costs)
    panels = [_of_size(names, replay, size) for size in sizes]
    cheaper = [panel for panel in panels if panel.saving >= LEAST_SAVING]
    if not cheaper:
        return f"None would save {LEAST_SAVING:.0%} of the cost."
    if safe := [panel for panel in cheaper if panel.more_wrong.value <= ACCURACY_SLACK]:
        return max(safe, key=lambda panel: panel.saving)
    best = min(cheaper, key=lambda panel: panel.more_wrong.value)
    errors = "wrong answers" if team.gold is not None else "answers that the team disagrees with"
    return (
        f"The safest, of {best.size}, would save {best.saving:.0%} of the cost, "
        f"but in 1,000 steps it would confirm {1000 * best.more_wrong.value:.0f} more {errors}."
    )


class _Replay:
    def __init__(self, team: Votes, rule: Rule, call_costs: Array) -> None:
        self.team, self._reference, self._call_costs = team, team.reference(), call_costs
        self._decided, self._right, self._rounds, *_ = play_rules(team, self._reference, [rule])[:, 0]
        # The team gets fresh replies, so the panel takes the round that the team is least likely to reach.
        self._answers = next(islice(team.play(), team.rounds - 1, None))
        self._calls = team.calls.mean(2)
        self.without = self.outcome(())

    def outcome(self, panel: tuple[int, ...]) -> _Outcome:
        votes = self._answers[..., panel]
        first = votes[..., 0] if panel else np.full(self._rounds.shape, ABSTAINED)
        confirmed = (first != ABSTAINED) & (votes == first[..., None]).all(2)
        wrong = np.where(confirmed, first != self._reference[:, None], self._decided - self._right)
        rounds = self.team.most_in_row(self._rounds * ~confirmed).mean(1)
        calls = self._calls * (rounds[:, None] + np.isin(range(self.team.seats), panel))
        undecided = (1 - self._decided) * ~confirmed
        return _Outcome(
            confirmed.mean(1), wrong.mean(1), undecided.mean(1), calls.sum(1), calls @ self._call_costs
        )


def _of_size(names: list[str], replay: _Replay, size: int) -> Panel:
    team, without = replay.team, replay.without
    candidates = np.argsort(-team.right(team.reference()).mean((0, 2)), kind="stable")[:MOST_CANDIDATES]
    outcomes = {panel: replay.outcome(panel) for panel in combinations(sorted(candidates.tolist()), size)}

    def best(steps: Array) -> tuple[int, ...]:
        """The cheapest of those whose wrong answers are well within the slack, since the sample flatters it."""

        def rank(panel: tuple[int, ...]) -> tuple[float, float]:
            more_wrong = (outcomes[panel].wrong - without.wrong)[steps].mean()
            return max(more_wrong, ACCURACY_SLACK / 2), outcomes[panel].cost[steps].mean()

        return min(outcomes, key=rank)

    folds = team.row_of % FOLDS
    parts = [np.array(outcomes[best(folds != fold)]) * (folds == fold) for fold in range(FOLDS)]
    held_out = _Outcome(*np.sum(parts, 0))
    members = best(folds >= 0)
    more_wrong = mean(team.mean_by_row(held_out.wrong - without.wrong))
    return Panel(
        order=[names[seat] for seat in sorted(range(team.seats), key=lambda seat: seat not in members)],
        size=size,
        calls=float(team.mean_by_row(held_out.calls).mean()),
        calls_without=float(team.mean_by_row(without.calls).mean()),
        saving=float(1 - held_out.cost.sum() / without.cost.sum()),
        confirmed=float(held_out.confirmed.mean()),
        # A sample in which no row differs does not show that none would.
        more_wrong=more_wrong._replace(high=max(more_wrong.high, exact(0, team.row_count).high)),
        more_undecided=float((held_out.undecided - without.undecided).mean()),
    )
