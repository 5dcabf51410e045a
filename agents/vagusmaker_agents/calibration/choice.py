"""Choosing a team and a confirm rule from the sample, and predicting how they do on other rows."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from vagusmaker.errors import BadInput
from vagusmaker.protocol.planning import ROW_CONFIDENCE, plan
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import TaskFile
from vagusmaker_agents.calibration.intervals import Array, Estimate, exact, mean, share
from vagusmaker_agents.calibration.replay import ReplayResult, under_rules
from vagusmaker_agents.calibration.votes import ABSTAINED, Votes

_REFINEMENTS = 4
# Even the worst voter has some weight, so that every row has a commonest answer.
_LEAST_WEIGHT = 1e-3
RATIOS = (1, 2, 3, 4, 6, 9)
MOST_LEADS = 10
FOLDS = 5
# Of the rules that are this close to the most accurate, the cheapest is taken.
ACCURACY_SLACK = 0.005
HIGHEST_ERROR_RATE = 0.49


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
        if contributions[voter] >= contributions[best] / 2
        or mean(votes.mean_by_row(leads[:, best] - leads[:, voter])).low <= 0
    ]
    return Team(members, contributions.tolist())


def _leads(votes: Votes) -> Array:
    """By step and voter. The confirm rule counts an abstention against the leader, as it does a wrong vote."""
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


class Choice(NamedTuple):
    rule: Rule
    outcome: ReplayResult
    # Every rule that was considered.
    options: dict[Rule, ReplayResult]
    # To state in the task file.
    error_rate: float


class Prediction(NamedTuple):
    accuracy: Estimate
    undecided: Estimate


def choose_rule(task: TaskFile, team: Votes) -> Choice:
    """Raises `BadInput`, with the reason, if no rule can work."""
    reference = team.reference()
    errors = share(
        *(team.sum_by_row(each.sum((1, 2))) for each in (team.wrong(reference), team.answers != ABSTAINED))
    )
    if errors is None:
        raise BadInput("Every reply was discarded; see the red flags, and fix the prompt or max_tokens.")
    if errors.value >= 0.5 and team.gold is None:
        raise BadInput(
            f"{errors.value:.0%} of the votes differ from their step's commonest answer, so agreement "
            "cannot show who is right; pass --gold, or add voters."
        )
    if errors.value >= 0.5:
        raise BadInput(
            f"The team is wrong in {errors.value:.0%} of its votes, and voting needs under half; "
            "use a better model or prompt, or smaller steps."
        )
    if task.kind.independent:
        rules = _row_rules(team.seats, team.rounds)
        options = dict(zip(rules, under_rules(team, reference, rules), strict=True))
        rule = _best(task, options, errors.value)
    else:
        rule, options = _planned(task, team, _stated(errors.high))
    outcome = options[rule]
    if not outcome.decided.any():
        raise BadInput(
            "No step would confirm, because too many replies are discarded; see the red flags for why."
        )
    # The oracle compares dissent with the stated rate, and a contested step, with its many rounds, has more.
    error_rate = _stated(max(errors.high, float(outcome.dissents.sum() / outcome.valid.sum())))
    if not task.kind.independent and error_rate > _stated(errors.high):
        rule, options = _planned(task, team, error_rate)
    return Choice(rule, options[rule], options, error_rate)


def predict(task: TaskFile, votes: Votes, outcome: ReplayResult) -> Prediction:
    """Predict the results on new rows, at least as many as were sampled. `votes` are those of all the voters."""
    less_accurate, more_undecided = _optimism(task, votes) if task.kind.independent else (0, 0)
    accuracy = max(outcome.accuracy - less_accurate, 0)
    undecided = min(outcome.undecided + more_undecided, 1)
    # The other rows vary as the sample does, which doubles the variance.
    rows = votes.row_count / 2
    return Prediction(exact(accuracy, float(outcome.decided.mean()) * rows), exact(undecided, rows))


def _optimism(task: TaskFile, votes: Votes) -> tuple[float, float]:
    """How much worse a team and a rule do on rows that had no part in choosing them."""
    folds = votes.row_of % FOLDS
    seen, unseen = [], []
    for fold in range(FOLDS if votes.row_count >= 2 * FOLDS else 0):
        team = votes.only_voters(pick_team(votes.only_steps(folds != fold)).members)
        with suppress(BadInput):
            choice = choose_rule(task, team.only_steps(folds != fold))
            held_out = team.only_steps(folds == fold)
            seen.append(choice.outcome)
            unseen += under_rules(held_out, held_out.reference(), [choice.rule])
    if not seen:
        return 0, 0
    inside, outside = (ReplayResult(*map(np.concatenate, zip(*each, strict=True))) for each in (seen, unseen))
    return max(inside.accuracy - outside.accuracy, 0), max(outside.undecided - inside.undecided, 0)


def _row_rules(seats: int, rounds: int) -> list[Rule]:
    """The candidate rules. None needs more rounds than were sampled."""
    # Half a vote under a whole number, so that a slight drift in the weights changes nothing.
    margins = {round(margin) for margin in np.geomspace(1, seats * rounds, MOST_LEADS)} | {seats}
    return [
        Rule(max(margin * ONE - ONE // 2, ONE), k * ONE, max_rounds, gives_up=True)
        for margin in sorted(margins)
        for k in RATIOS
        for max_rounds in range(-(-margin // seats), rounds + 1)
    ]


def needed_lead(task: TaskFile, error_rate: float) -> float:
    """In votes, for a row to meet `confidence` if errors are independent."""
    odds = (1 - error_rate) / max(error_rate, 1e-3)
    return math.log(
        task.kind.steps_per_reply / (1 - (task.settings.confidence or ROW_CONFIDENCE))
    ) / math.log(odds)


def _best(task: TaskFile, options: dict[Rule, ReplayResult], error_rate: float) -> Rule:
    """The most accurate within `max_undecided`, with the lead that `confidence` calls for if that fits."""
    allowed = max(task.settings.max_undecided, min(outcome.undecided for outcome in options.values()))
    rules = [rule for rule, outcome in options.items() if outcome.undecided <= allowed]
    least_lead = min(needed_lead(task, error_rate) * ONE, max(rule.lead for rule in rules))
    rules = [rule for rule in rules if rule.lead >= least_lead]
    enough = max(options[rule].accuracy for rule in rules) - ACCURACY_SLACK
    # Calls are counted per decided row, or a rule would look cheap for giving up early.
    return min(
        (rule for rule in rules if options[rule].accuracy >= enough),
        key=lambda rule: (
            round(options[rule].calls.sum() / max(options[rule].decided.sum(), 1e-9), 6),
            -rule.max_rounds,
            abs(rule.k - task.settings.k * ONE),
        ),
    )


def _planned(task: TaskFile, team: Votes, error_rate: float) -> tuple[Rule, dict[Rule, ReplayResult]]:
    """One wrong step spoils a sequential task. No sample shows risks that small, so the planner decides."""
    # A k near the odds of a right vote takes very many rounds to reach.
    k = max(min(task.settings.k, math.floor((1 - error_rate) / error_rate / 2)), 1)
    rule = plan(task.kind.steps, error_rate, team.seats, k, task.settings.confidence).rule
    rules = list(dict.fromkeys([rule, *(rule._replace(k=ratio * ONE) for ratio in RATIOS)]))
    return rule, dict(zip(rules, under_rules(team, team.reference(), rules), strict=True))


def _stated(error_rate: float) -> float:
    return min(math.ceil(error_rate * 1000) / 1000, HIGHEST_ERROR_RATE)
