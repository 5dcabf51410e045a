"""The planner's figures for a pool, against the real tally and real draws."""

import json
import math
import random

import pytest
from click.testing import CliRunner
from scipy.stats import binom

from vagusmaker.errors import BadInput
from vagusmaker.protocol.capture import pool_risk
from vagusmaker.protocol.reputation import LAST_CAP, SEAT_FLOOR, roster_weights
from vagusmaker.protocol.rule import ONE, Rule, Tally
from vagusmaker_cli.commands.plan import command

RULE = Rule(3 * ONE, 4 * ONE, 4)


def winner(rule, reputations, equal, turns):
    tally = Tally(rule, roster_weights(reputations, equal))
    return next(filter(None, (tally.add_round(turns) for _ in range(rule.max_rounds))), None)


def powers(rule, reputations, equal, held):
    """Whether the first `held` seats block, decide, and decide when the others are left out."""
    rest = len(reputations) - held
    against = winner(rule, reputations, equal, [b"wrong"] * held + [b"right"] * rest)
    alone = winner(rule, reputations, equal, [b"wrong"] * held + [None] * rest)
    return against != b"right", against == b"wrong", alone == b"wrong"


def test_the_seats_are_the_fewest_that_the_tally_allows_whatever_the_reputations():
    rng = random.Random(1)
    for _ in range(400):
        seats, equal, rounds = rng.randint(1, 32), rng.random() < 0.5, rng.randint(1, 5)
        # A lead that the honest seats reach at any weights.
        rule = Rule(
            rng.randint(ONE, min(seats, 3) * rounds * ONE), rng.choice([ONE, 15_000, 4 * ONE]), rounds
        )
        risk = pool_risk(rule, seats, equal)
        needed = (risk.seats_to_block, risk.seats_to_decide, risk.seats_to_decide_as_relay)
        assert risk.one_seat_can_veto == (needed[0] == 1)
        for power, held in enumerate(needed):
            assert powers(rule, [LAST_CAP] * held + [SEAT_FLOOR] * (seats - held), equal, held)[power]
            worst = [LAST_CAP] * (held - 1) + [SEAT_FLOOR] * (seats - held + 1)
            mixed = ([rng.choice([SEAT_FLOOR, 500, LAST_CAP]) for _ in range(seats)] for _ in range(3))
            assert not any(powers(rule, each, equal, held - 1)[power] for each in (worst, *mixed))


@pytest.mark.parametrize(("equal", "needed"), [(True, (2, 6, 4)), (False, (1, 3, 2))])
def test_among_many_small_stakers_the_chances_are_binomial(equal, needed):
    risk = pool_risk(RULE, 7, equal, 0.2, replacements=3)
    assert (risk.seats_to_block, risk.seats_to_decide, risk.seats_to_decide_as_relay) == needed
    assert risk.block_probability == pytest.approx(binom.sf(needed[0] - 1, 7, 0.2))
    assert risk.decide_probability == pytest.approx(binom.sf(needed[1] - 1, 7, 0.2))
    assert risk.decide_as_relay_probability == pytest.approx(binom.sf(needed[2] - 1, 10, 0.2))


@pytest.mark.parametrize(("stakes", "exact"), [([10] * 8, True), ([40, 10, 10, 5, 5, 5, 3, 2], False)])
def test_in_a_small_pool_the_chance_is_that_of_draws_without_repeats(stakes, exact):
    rng, count, blocked = random.Random(2), 4000, 0
    for _ in range(count):
        left, held = list(stakes), 0
        for _ in range(7):
            [drawn] = rng.choices(range(len(left) + 1), [*left, 20])
            held += drawn == len(left)
            del left[drawn : drawn + 1]
        blocked += held >= 2
    chance, margin = pool_risk(RULE, 7, True, 0.2, stakes).block_probability, 4 * math.sqrt(0.25 / count)
    assert pool_risk(RULE, 7, True, 0.2).block_probability + margin < blocked / count < chance + margin
    assert not exact or blocked / count > chance - margin


def test_seats_that_the_honest_stakers_cannot_fill_are_hostile():
    assert pool_risk(RULE, 7, True, 0.001, [1] * 5).block_probability == pytest.approx(1)


@pytest.mark.parametrize("share", [0, 1, 10, -0.1, math.nan])
def test_a_share_must_be_a_fraction(share):
    with pytest.raises(BadInput, match=r"such as 0\.1"):
        pool_risk(RULE, 7, True, share)


def test_the_command(tmp_path):
    def run(*more):
        arguments = ["--steps", "100", "--error-rate", "0.02", "--independent", "--home", str(tmp_path)]
        return CliRunner().invoke(command, [*arguments, *more]).stdout

    assert "of the stake" not in run() and json.loads(run("--json"))["pool"] is None
    assert "one seat can veto" in run("--hostile-stake", "0.1", "--voters", "4")
    seven = json.loads(run("--hostile-stake", "0.1", "--json"))
    assert (seven["pool"]["one_seat_can_veto"], seven["weighted_pool"]["one_seat_can_veto"]) == (False, True)
    safer = ["--hostile-stake", "0.1", "--voters", "15", "--k", "1"]
    assert "10% of the stake" in run(*safer) and "veto" not in run(*safer)
    large, small = (json.loads(run(*safer, "--json", *more))["pool"] for more in ([], ["--stakers", "16"]))
    assert 0 < large["block_probability"] < small["block_probability"]
