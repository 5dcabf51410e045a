import json
import math
import random

import numpy as np
import pytest
from click.testing import CliRunner

from vagusmaker.errors import BadInput
from vagusmaker.protocol import odds
from vagusmaker.protocol.planning import plan
from vagusmaker.protocol.reputation import Standing, after_votes, roster_weights
from vagusmaker.protocol.rule import MAX_ROUNDS, ONE, Rule, Tally
from vagusmaker_cli.commands.plan import command

STEPS = 2**20 - 1


@pytest.mark.parametrize(
    ("settings", "votes", "wrong"),
    [
        ({"voters": 3, "error_rate": 0.0022, "lead": 3, "k": 1}, "3.02", 1.1e-8),
        ({"error_rate": 1 / 11, "wrong_answers": 2, "lead": 10}, "15.4", 1.3e-14),
        ({"error_rate": 0.2, "lead": 15, "k": 1}, "28.4", 3.0e-10),
        ({"error_rate": 0.2, "lead": 15, "k": 1, "absent": 1}, "37.8", 5.0e-13),
        ({"error_rate": 0.2, "lead": 15, "k": 1, "dishonest": 1}, "44.1", 9.1e-8),
        ({"voters": 3, "error_rate": 0.2, "lead": 1, "k": 1}, "3", 0.104),
    ],
)
def test_known_figures(settings, votes, wrong):
    planned = plan(STEPS, **settings)
    assert f"{planned.votes_per_step:.3g}" == votes
    assert planned.wrong_per_step == pytest.approx(wrong, rel=0.04, abs=0)
    assert planned.exact_failure_probability <= planned.failure_probability


@pytest.mark.parametrize(("error_rate", "k_min"), [(0.0022, 3), (0.0358, 6), (0.1839, 12), (0.3571, 29)])
def test_the_papers_k_min(error_rate, k_min):
    assert math.ceil(plan(STEPS, error_rate, k=1, confidence=0.95).lead) == k_min


def run_step(rng, rule, weights, error_rate, wrong_answers=1, dishonest=0, absent=0):
    """The confirmed answer or None, and every round's answers."""
    tally, rounds = Tally(rule, weights), []
    wrong = [b"wrong", b"other"][:wrong_answers]
    while len(rounds) < rule.max_rounds:
        honest = [
            rng.choice(wrong) if rng.random() < error_rate else b"right"
            for _ in range(len(weights) - dishonest - absent)
        ]
        rounds.append([None] * absent + [b"wrong"] * dishonest + honest)
        if answer := tally.add_round(rounds[-1]):
            return answer, rounds
    return None, rounds


@pytest.mark.parametrize(
    ("voters", "k", "lead", "seats"),
    [
        (3, 1, 2.5, {}),
        (2, 1.5, 2, {"wrong_answers": 2}),
        (5, 1, 1, {"absent": 1, "wrong_answers": 2}),
        (6, 1.2, 2, {"dishonest": 1, "wrong_answers": 2}),
    ],
)
def test_exact_figures_match_the_tally(voters, k, lead, seats):
    planned = plan(1, 0.33, voters, k, lead=lead, max_rounds=4, independent=True, **seats)
    rng, count = random.Random(1), 15_000
    steps = [run_step(rng, planned.rule, [1] * voters, 0.33, **seats) for _ in range(count)]
    wrong = sum(answer not in (None, b"right") for answer, _ in steps)
    split = sum(answer is None for answer, _ in steps)
    votes = sum(len(rounds) for _, rounds in steps) * (voters - seats.get("absent", 0))
    for seen, chance in ((wrong, planned.wrong_per_step), (split, planned.split_probability)):
        assert seen > 50
        assert abs(seen - count * chance) < 4 * math.sqrt(count * chance)
    assert votes / count == pytest.approx(planned.votes_per_step, rel=0.02)


@pytest.mark.parametrize(
    ("voters", "error_rate", "k", "absent", "rare_rate"),
    [
        (7, 0.2, 1, 0, 0.48),
        (7, 0.2, 1, 1, 0.38),
        *((n, 0.1, 4, away, 0.2) for n in (4, 7) for away in (0, 1)),
    ],
)
def test_max_rounds_holds_while_windows_of_one_step_scatter_the_weights(
    voters, error_rate, k, rare_rate, absent
):
    rule = plan(STEPS, error_rate, voters, k).rule
    rng, standings, rosters = random.Random(2), [Standing(1_000)] + [Standing()] * (voters - 1), []
    for _ in range(1_000):
        rosters.append(roster_weights([standing.points for standing in standings]))
        _, rounds = run_step(rng, rule, rosters[-1], error_rate, absent=absent)
        standings = [
            after_votes(standing, answers.count(b"right"), answers.count(b"wrong"), 0)
            for standing, answers in zip(standings, zip(*rounds, strict=True), strict=True)
        ]

    # Splits are too rare to count: draw errors at a rate that causes them, and weigh by likelihood.
    weights = np.array(rosters * 4)
    present = weights[:, absent:]
    errors = np.random.default_rng(3).random((rule.max_rounds, *present.shape)) < rare_rate
    wrong = (errors * present).sum(axis=2).cumsum(axis=0)
    rounds = np.arange(1, rule.max_rounds + 1)[:, None]
    right, missing = rounds * present.sum(axis=1) - wrong, rounds * weights[:, :absent].sum(axis=1)
    has_lead = (right - wrong - missing) * ONE >= rule.lead * weights.max(axis=1)
    split = ~(has_lead & (right >= k * wrong)).any(axis=0)
    likelihood = np.where(errors, error_rate / rare_rate, (1 - error_rate) / (1 - rare_rate)).prod(
        axis=(0, 2)
    )
    assert split.any()
    assert STEPS * (split * likelihood).mean() < 0.001


@pytest.mark.parametrize(
    "settings",
    [
        *({"steps": 2**disks - 1, "error_rate": 1 / 11, "wrong_answers": 2} for disks in (1, 3, 8, 20, 64)),
        *({"steps": STEPS, "error_rate": 0.1, "voters": voters} for voters in (1, 2, 3, 4, 5, 6, 7, 32)),
        *({"steps": 50, "error_rate": 0.1, "voters": voters, "independent": True} for voters in range(1, 8)),
        {"steps": STEPS, "error_rate": 0},
        {"steps": STEPS, "error_rate": 0, "voters": 1},
        {"steps": STEPS, "error_rate": 0.3571, "k": 1, "voters": 4},
        {"steps": STEPS, "error_rate": 0.2, "k": 1, "dishonest": 1, "absent": 1},
    ],
    ids=str,
)
def test_sensible_requests_meet_their_targets(settings):
    planned = plan(**settings)
    assert planned.exact_failure_probability <= planned.failure_probability <= 1 - planned.confidence + 1e-12
    assert planned.split_probability <= (0.01 if settings.get("independent") else 0.001)
    assert planned.rule.lead >= ONE
    assert 1 <= planned.max_rounds <= MAX_ROUNDS


def test_lead_and_k_round_up_to_four_places():
    assert plan(9, 0.01, k=1.1, lead=2.1, max_rounds=5).rule == Rule(21_000, 11_000, 5)
    assert plan(9, 0.01, lead=2.00001).rule.lead == 20_001


def test_a_liar_is_survived_when_planned_for():
    trusting, wary = plan(STEPS, 0.2, k=1), plan(STEPS, 0.2, k=1, dishonest=1)
    assert (trusting.survives_one_liar, wary.survives_one_liar) == (False, True)
    assert wary.lead > trusting.lead


def test_says_when_an_absence_or_the_error_rate_is_too_much():
    sound, weak = plan(STEPS, 0.2, k=1), plan(100, 0.4, voters=4, k=1)
    assert (sound.survives_one_absent, sound.keeps_seats) == (True, True)
    assert (weak.survives_one_absent, weak.keeps_seats) == (False, False)


def test_independent_rows_with_max_rounds_may_ask_for_any_k():
    planned = plan(198, 0.33, voters=6, lead=6, max_rounds=4, independent=True)
    assert planned.rule == Rule(6 * ONE, 4 * ONE, 4)
    assert planned.split_probability > 0.5


def test_merging_the_wrong_answers_overstates_risk_and_cost(monkeypatch):
    question = Rule(6 * ONE, ONE, 8), odds.Roster(3), 0.3
    spread, colliding = odds.final_odds(*question, spread=True), odds.final_odds(*question)
    monkeypatch.setattr(odds, "MOST_TALLIES", 20)
    merged = odds.final_odds(*question, spread=True)
    assert spread.votes < merged.votes
    assert spread.wrong < merged.wrong < colliding.wrong


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 0}, "number of steps"),
        ({"steps": 2**64}, "number of steps"),
        ({"voters": 0}, "number of voters"),
        ({"voters": 33}, "number of voters"),
        ({"dishonest": 7}, "dishonest seats"),
        ({"absent": -1}, "absent seats"),
        ({"wrong_answers": 0}, "wrong answers"),
        ({"max_rounds": MAX_ROUNDS + 1}, "max_rounds is"),
        *(({"error_rate": value}, "such as 0.1") for value in (-0.1, 20, math.nan)),
        *(({"k": value}, "k is") for value in (0.5, math.inf, math.nan)),
        *(({"lead": value}, "lead is") for value in (0, math.inf, math.nan)),
        *(({"confidence": value}, "confidence is") for value in (0, 1, 95, math.nan)),
        ({"error_rate": 0.5, "k": 1}, "cannot beat"),
        ({"dishonest": 4, "k": 1}, "cannot outvote"),
        ({"voters": 2, "absent": 1}, "cannot outvote"),
        ({"error_rate": 0.2}, "never be reached"),
        ({"error_rate": 0.2, "max_rounds": 4}, "never be reached"),
        ({"error_rate": 0.2, "independent": True}, "set max_rounds"),
        ({"dishonest": 1}, "never be reached"),
        ({"error_rate": 0.195}, "limit of 1,000 rounds"),
        ({"error_rate": 0.499999, "k": 1}, "limit of 1,000 rounds"),
        ({"lead": 15, "max_rounds": 2}, "needs 3 rounds"),
    ],
    ids=str,
)
def test_refusals_name_the_cause_and_a_cure(settings, cause):
    with pytest.raises(BadInput, match=f"^(?=.*; ).*{cause}"):
        plan(**{"steps": STEPS, "error_rate": 0.1} | settings)


def test_the_command(tmp_path):
    arguments = ["--steps", "1048575", "--error-rate", "0.2", "--k", "1", "--home", str(tmp_path)]
    text = CliRunner().invoke(command, arguments).stdout
    assert "assumes independent errors" in text
    assert "does not survive one lying seat" in text
    data = json.loads(CliRunner().invoke(command, [*arguments, "--dishonest", "1", "--json"]).stdout)
    planned = plan(STEPS, 0.2, k=1, dishonest=1)
    for key in ("lead", "max_rounds", "votes_per_step", "failure_probability", "survives_one_liar"):
        assert data[key] == getattr(planned, key)
