"""What is concluded from a sample. The voters are simulated, with known rates."""

import json
import random
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from vagusmaker.kinds.base import Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.taskfile import TaskFile, TaskSettings
from vagusmaker_agents.calibration.cases import Case
from vagusmaker_agents.calibration.choice import pick_team
from vagusmaker_agents.calibration.findings import calibrate
from vagusmaker_agents.calibration.intervals import share
from vagusmaker_agents.calibration.replay import under_rules
from vagusmaker_agents.calibration.samples import SampledStep, SampledTurn, Try
from vagusmaker_agents.calibration.votes import PLAYS, Votes
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.prices import Price
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_cli.render.calibration import as_json, as_text


def turn(answer, tokens=10):
    return SampledTurn(answer, [Try(Reply("", tokens), 0.5, None if answer else "malformed")])


def erring(rate):
    return lambda chance, step: turn(b"wrong" if chance.random() < rate else b"right")


def fooled_by_every_fifth(chance, step):
    return erring(0.97 if step % 5 == 0 else 0.03)(chance, step)


def sample(voters, rows=150, gold=True, seed=0):
    chance = random.Random(seed)
    return [
        [
            SampledStep(
                Case(Question(step, NO_ANSWER), b"right" if gold else None),
                [[voter(chance, step) for _ in range(4)] for voter in voters],
            )
        ]
        for step in range(rows)
    ]


def findings(voters, independent=True, prices=None, **options):
    kind = SimpleNamespace(
        table_origin=None,
        steps=1000,
        steps_per_row=1,
        independent=independent,
        steps_per_reply=1,
        whole_prompt=lambda _: "x" * 384,
        show=bytes.decode,
    )
    task = TaskFile(Path(), kind, TaskSettings(bounty=Decimal(25)))
    roster = [VoterSettings(model=f"m{seat}", url="http://127.0.0.1/v1") for seat in range(len(voters))]
    found = calibrate(task, roster, sample(voters, **options), prices or {})
    json.dumps(as_json(found), allow_nan=False)
    return found


def test_an_interval_allows_for_the_samples_of_a_row_going_together():
    chance, turns = np.random.default_rng(0), np.full(100, 8)
    intervals = [share(8 * (chance.random(100) < 0.2), turns) for _ in range(100)]
    assert sum(each.low <= 0.2 <= each.high for each in intervals) >= 92
    scattered = share(chance.binomial(8, 0.2, 100), turns)
    assert scattered.high - scattered.low < (intervals[0].high - intervals[0].low) / 2


def test_no_errors_seen_is_not_no_errors():
    assert share(np.zeros(20), np.full(20, 4)).high == pytest.approx(0.168, abs=0.001)


@pytest.mark.parametrize("gives_up", [False, True])
def test_the_replay_agrees_with_the_protocols_tally(gives_up):
    def mixed(chance, step):
        return turn(chance.choices([b"right", b"wrong", b"other", b""], [7, 2, 1, 1])[0])

    votes, rule = Votes.of(sample([mixed] * 4, rows=30)), Rule(int(2.5 * ONE), 2 * ONE, 6, gives_up)
    (outcome,) = under_rules(votes, votes.gold, [rule])
    played = np.stack([each for each, _ in zip(votes.play(), range(6), strict=False)], 2)
    for row in range(30):
        words = [[[b"%d" % n if n >= 0 else b"" for n in turns] for turns in play] for play in played[row]]
        rounds, answers = zip(*(first_confirmation(rule, [1] * 4, play) for play in words), strict=True)
        expected = (sum(rounds), PLAYS - answers.count(NO_ANSWER), answers.count(b"%d" % votes.gold[row]))
        got = (outcome.rounds[row], outcome.decided[row], outcome.right[row])
        assert np.multiply(got, PLAYS) == pytest.approx(expected)


@pytest.mark.parametrize("gold", [True, False])
@pytest.mark.parametrize("good", [2, 5])
def test_the_team_leaves_out_coins_even_when_they_outnumber_it(gold, good):
    votes = Votes.of(sample([erring(0.5)] * 3 + [fooled_by_every_fifth] * good, gold=gold))
    assert pick_team(votes).members == list(range(3, 3 + good))


def test_the_team_leaves_out_a_voter_that_mostly_abstains():
    def mute(chance, step):
        return turn(b"right" if chance.random() < 0.3 else b"")

    assert pick_team(Votes.of(sample([erring(0.1), erring(0.15), mute]))).members == [0, 1]


def test_independent_errors_make_voting_worth_it():
    found = findings([erring(0.2)] * 5, prices={f"m{seat}": Price(1, 10) for seat in range(5)})
    assert found.advice.comparison.voting_worth_it
    assert max(abs(pair.kappa) for pair in found.pairs) < 0.1
    assert all(each.error_rate.low < 0.22 and each.error_rate.high > 0.18 for each in found.profiles)
    assert 0.2 <= found.advice.settings["error_rate"] < 0.25
    costs = found.advice.costs
    assert costs.money == pytest.approx(costs.calls * (100 * 1 + 10 * 10) / 1e6, rel=1e-3)
    assert costs.seconds == pytest.approx(costs.calls / 5 * 0.5 / 4, rel=1e-3)


def test_shared_errors_are_named_and_voting_is_not_worth_it():
    found = findings([fooled_by_every_fifth] * 3)
    assert min(pair.kappa for pair in found.pairs) > 0.7
    assert sorted(step.step for step in found.hard_steps) == list(range(0, 150, 5))
    assert found.hard_steps[0].wrong_answer == "wrong"
    assert found.advice.prediction.accuracy.high < 0.9
    assert "Voting is not worth it" in as_text(found)


def test_without_gold_nothing_is_called_accuracy():
    found = findings([fooled_by_every_fifth] * 3, gold=False)
    text = as_text(found)
    assert text.count("accuracy") == text.count("not accuracy") == 1
    assert found.advice.comparison.voting_worth_it is None


def test_predictions_hold_on_other_rows():
    def uneven(chance, step):
        return erring([0.02, 0.02, 0.05, 0.2, 0.45, 0.8][step % 6])(chance, step)

    advice = findings([uneven] * 4).advice
    others = Votes.of(sample([uneven] * 4, rows=600, seed=1))
    (outcome,) = under_rules(others, others.gold, [advice.plan.rule])
    accuracy, undecided = advice.prediction
    assert accuracy.low < outcome.accuracy < accuracy.high
    assert undecided.low < outcome.undecided < undecided.high <= advice.settings["max_undecided"]
    assert outcome.dissents.sum() / outcome.valid.sum() <= advice.settings["error_rate"]


def test_a_panel_of_the_cheapest_good_voters_is_suggested_and_its_saving_holds_on_other_rows():
    prices = {f"m{seat}": Price(1, 1) if seat > 3 else Price(9, 9) for seat in range(7)}
    found = findings([erring(0.06)] * 7, prices=prices)
    panel = found.advice.panel
    assert panel.order == ["m4", "m5", "m6", "m0", "m1", "m2", "m3"] and panel.size == 3
    assert panel.calls == pytest.approx(3 + (1 - 0.94**3) * panel.calls_without, rel=0.1)
    assert panel.more_wrong.value < 0.002 and panel.saving > 0.7
    assert "name m4, m5, m6 first" in as_text(found) and as_json(found)["panel"]["size"] == 3


def test_a_panel_is_never_only_voters_that_err_together():
    def fooled(chance, step):
        return erring(step % 25 == 0)(chance, step)

    panel = findings([fooled] * 3 + [erring(0.03)] * 6).advice.panel
    assert set(panel.order[: panel.size]) - {"m0", "m1", "m2"}


def test_a_panel_that_only_fits_the_sample_is_not_suggested():
    def blind(seat):
        # Each pair of neighbours is wrong together on one row, which no other row can foretell.
        return lambda chance, step: erring(step in (seat, (seat + 1) % 5))(chance, step)

    panel = findings([blind(seat) for seat in range(5)], rows=400).advice.panel
    assert panel.size == 3 and panel.more_wrong.value == 0 < panel.more_wrong.high


@pytest.mark.parametrize(
    ("voters", "reason"),
    [([erring(0.05)] * 2, "three or more"), ([erring(0.3)] * 4, "too many for a panel")],
)
def test_it_is_said_when_no_panel_helps(voters, reason):
    found = findings(voters)
    assert as_json(found)["panel"] is None
    assert "No panel helps" in as_text(found) and reason in as_text(found)


def test_max_tokens_cuts_long_replies_only_where_asking_again_helps():
    def rambles(chance, step):
        return turn(b"wrong", 600) if chance.random() < 0.2 else turn(b"right", chance.randrange(50, 100))

    def thinks_long_on_hard_rows(chance, step):
        return turn(b"wrong", chance.randrange(500, 600)) if step % 5 == 0 else turn(b"right", 80)

    found = findings([rambles] * 3)
    assert 90 <= found.advice.settings["max_tokens"] < 100
    assert found.profiles[0].error_by_length[-1].error_rate > 0.7
    assert findings([thinks_long_on_hard_rows] * 3).advice.settings["max_tokens"] >= 600


def test_a_sequential_task_gets_the_planners_lead_and_a_k_that_it_can_reach():
    advice = findings([erring(0.2)] * 5, independent=False, rows=40).advice
    assert advice.settings["k"] == 1
    assert advice.plan.failure_probability <= 0.001
    assert "max_undecided" not in advice.settings
    assert "independent rows" in advice.panel


@pytest.mark.parametrize(
    ("voter", "reason"), [(erring(0.7), "voting needs under half"), (lambda *_: turn(b""), "was discarded")]
)
@pytest.mark.parametrize("seats", [1, 3])
def test_hopeless_voters_get_a_reason_in_place_of_settings(voter, reason, seats):
    found = findings([voter] * seats, rows=30)
    assert as_json(found)["settings"] == {}
    assert reason in as_text(found)
    assert ("likelier" in as_text(found)) == (found.profiles[0].error_rate is not None)


def test_without_gold_an_even_split_calls_nobody_wrong():
    found = findings([erring(0), erring(1)], rows=20, gold=False)
    assert "pass --gold" in found.advice
    assert "wrong" not in found.advice
