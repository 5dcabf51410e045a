"""All that `calibrate` concludes from a sample, with what the whole task would cost."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Question, field_of
from vagusmaker.protocol.planning import Plan
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import TaskFile, TaskSettings
from vagusmaker_agents.calibration.cases import row_count
from vagusmaker_agents.calibration.choice import (
    Choice,
    Prediction,
    choose_rule,
    needed_lead,
    pick_team,
    predict,
)
from vagusmaker_agents.calibration.panel import Panel, choose_panel
from vagusmaker_agents.calibration.profiles import HardStep, Pair, Profile, hard_steps, pairs, profile
from vagusmaker_agents.calibration.replay import Comparison, Method, ReplayResult, compare
from vagusmaker_agents.calibration.samples import Row
from vagusmaker_agents.calibration.votes import Votes
from vagusmaker_agents.models.prices import Price
from vagusmaker_agents.models.prompts import estimate_tokens
from vagusmaker_agents.models.voters import VoterSettings


class Costs(NamedTuple):
    calls: int
    prompt_tokens: int
    reply_tokens: int
    # None without prices.
    money: float | None
    # What the voters earn, in the bounty's token.
    pay_per_call: float
    # Waiting for models, without the chain's time. None if a voter's latency is unknown.
    seconds: float | None


def prompt_tokens(kind: Kind, questions: Sequence[Question]) -> float:
    """An estimate of the mean, from the prompts' lengths."""
    return fmean(estimate_tokens(kind.whole_prompt(question)) for question in questions)


def task_costs(
    task: TaskFile,
    seats: Sequence[tuple[VoterSettings, Profile]],
    team: Votes,
    outcome: ReplayResult,
    prompt: float,
    prices: Mapping[str, Price],
) -> Costs:
    by_voter = outcome.rounds * team.calls.mean(2).T
    calls = [float(team.mean_by_row(each).mean()) * row_count(task.kind) for each in by_voter]
    used = [(voter, found, count) for (voter, found), count in zip(seats, calls, strict=True)]
    money = (count * float(prices[voter.name].of(prompt, found.tokens)) for voter, found, count in used)
    earned = float(task.settings.bounty) * (1 - task.settings.relay_share) * (1 - outcome.undecided)
    seconds = [
        # Samples with no record of their concurrency were taken at 4.
        count * found.latency / ((voter.concurrency or 4) if task.kind.independent else 1)
        for voter, found, count in used
        if found.latency is not None
    ]
    return Costs(
        calls=round(sum(calls)),
        prompt_tokens=round(sum(calls) * prompt),
        reply_tokens=round(sum(count * found.tokens for _, found, count in used)),
        money=sum(money) if prices else None,
        pay_per_call=earned / sum(calls),
        seconds=max(seconds) if len(seconds) == len(used) else None,
    )


class Advice(NamedTuple):
    # Keys of a task file.
    settings: dict[str, float]
    plan: Plan
    prediction: Prediction
    costs: Costs
    comparison: Comparison
    # The rules that no other beats in both accuracy and undecided share, by that share.
    frontier: dict[Rule, Method]
    # Or why none helps.
    panel: Panel | str
    # The suggested rule on the sample, for each field of an answer that has several.
    fields: dict[str, Method]


class Calibration(NamedTuple):
    has_gold: bool
    independent: bool
    rows: int
    steps: int
    rounds: int
    profiles: list[Profile]
    contributions: list[float]
    team: list[str]
    pairs: list[Pair]
    hard_steps: list[HardStep]
    # Or why no settings can work.
    advice: Advice | str
    # Whether the gold answers are a person's rulings, and so not a random sample.
    from_rulings: bool = False


def calibrate(
    task: TaskFile,
    voters: Sequence[VoterSettings],
    rows: Sequence[Row],
    prices: Mapping[str, Price],
    id_column: str = "id",
) -> Calibration:
    votes, steps = Votes.of(rows), list(chain.from_iterable(rows))
    members, contributions = pick_team(votes)
    reference = votes.only_voters(members).reference()
    profiles = [profile(voter, seat, steps, votes, reference) for seat, voter in enumerate(voters)]
    names = [voters[seat].name for seat in members]
    max_tokens = max(profiles[seat].max_tokens for seat in members)
    capped = votes.capped(max_tokens)
    team = capped.only_voters(members)

    advice: Advice | str
    try:
        choice = choose_rule(task, team)
        prediction = predict(task, capped, choice.outcome)
        # `error_rate` and `max_undecided` are upper bounds, so that chance alone does not alarm the oracle.
        settings = {"error_rate": choice.error_rate, **rule_keys(choice.rule)}
        if task.kind.independent:
            settings["max_undecided"] = math.ceil(prediction.undecided.high * 100) / 100
        settings["max_tokens"] = max_tokens
        revised = TaskSettings.model_validate(task.settings.model_dump() | settings)
        seats = [(voters[seat], profiles[seat]) for seat in members]
        prompt = prompt_tokens(task.kind, [row[0].case.question for row in rows])
        panel: Panel | str = "Only a task of independent rows can have one."
        if task.kind.independent:
            costs = np.array([float(prices[v.name].of(prompt, p.tokens)) if prices else 0 for v, p in seats])
            least = math.ceil(needed_lead(task, choice.error_rate))
            panel = choose_panel(names, team, choice.rule, least, costs if costs.any() else costs + 1)
        advice = Advice(
            settings=settings,
            plan=TaskFile(task.path, task.kind, revised).plan(len(members)),
            prediction=prediction,
            costs=task_costs(task, seats, team, choice.outcome, prompt, prices),
            comparison=compare(names, team, choice.outcome, task.kind.independent),
            frontier=_frontier(choice),
            panel=panel,
            fields=_by_field(
                [field_of(task.kind, step.case.question.step) for step in steps], choice.outcome
            ),
        )
    except BadInput as error:
        advice = str(error)
    return Calibration(
        has_gold=votes.gold is not None,
        independent=task.kind.independent,
        rows=votes.row_count,
        steps=votes.steps,
        rounds=votes.rounds,
        profiles=profiles,
        contributions=contributions,
        team=names,
        pairs=pairs([voter.name for voter in voters], votes, reference),
        hard_steps=hard_steps(task.kind, steps, team, id_column),
        advice=advice,
    )


def rule_keys(rule: Rule) -> dict[str, Any]:
    return {"lead": rule.lead / ONE, "k": rule.k / ONE, "max_rounds": rule.max_rounds}


def _by_field(names: list[str], outcome: ReplayResult) -> dict[str, Method]:
    parts = {
        name: ReplayResult(*np.array(outcome)[:, np.array(names) == name])
        for name in dict.fromkeys(names)
        if name
    }
    return {
        name: Method(part.accuracy, part.undecided, float(part.calls.mean())) for name, part in parts.items()
    }


def _frontier(choice: Choice) -> dict[Rule, Method]:
    methods = {
        rule: Method(outcome.accuracy, outcome.undecided, float(outcome.calls.mean()))
        for rule, outcome in choice.options.items()
    }
    frontier, best = {}, 0.0
    for rule, method in sorted(
        methods.items(), key=lambda item: (item[1].undecided, -item[1].accuracy, item[1].calls)
    ):
        if method.accuracy > best:
            frontier[rule], best = method, method.accuracy
    return frontier
