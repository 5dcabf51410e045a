import runpy
from pathlib import Path

import libipld
import numpy as np
import pytest

from vagusmaker.protocol import brake
from vagusmaker.protocol.tone import Expected, SettledTurns, Tone, Turns, after_settlement, reading

# By path, because a dependency installs a package named `benchmarks`.
BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "tone.py"))
Scenario, readings, simulate = (BENCHMARK[name] for name in ("Scenario", "readings", "simulate"))

TEN_PERCENT = Expected(10**6, 100_000)


def window(dissents, steps=1_000, missing=None, **more):
    """Two rounds a step. `dissents` and `missing` give a share of each voter's turns."""
    seats = {}
    for voter, share in dissents.items():
        lacking = round(2 * steps * (missing or {}).get(voter, 0))
        seats[voter] = Turns(1, 2 * steps - lacking, round((2 * steps - lacking) * share), lacking)
    return SettledTurns(0, seats, steps, **more)


def everybody(share, voters="abcdefg"):
    return dict.fromkeys(voters, share)


def read(*settlements, expected=TEN_PERCENT, now=0, split=False):
    tone = Tone(expected)
    for settled in settlements:
        tone = after_settlement(tone, settled)
    return reading(tone, now, last_progress=0, stall_time=600, split=split)


@pytest.mark.parametrize(
    "scenario",
    [Scenario("paper", 3, 0.0022, 1), Scenario("default", 7, 1 / 11, 4, 2), Scenario("worst", 7, 0.2, 1)],
    ids=lambda scenario: scenario.name,
)
def test_healthy_runs_never_brake(scenario):
    steps = simulate(np.random.default_rng(1), scenario, scenario.error_rate, 30_000)
    assert max(readings(scenario.expected, steps, 1_024, False)) < brake.RELEASE
    assert max(readings(scenario.expected, steps.take(slice(4_000)), 1, False)) < brake.RELEASE


@pytest.mark.parametrize("size", [1, 1_024])
@pytest.mark.parametrize(("seats", "k"), [(7, 1), (7, 4), (3, 1), (3, 4), (1, 1)])
def test_a_doubled_error_rate_is_caught_within_two_full_windows(seats, k, size):
    scenario = Scenario("doubled", seats, 0.1, k)
    steps = simulate(np.random.default_rng(2), scenario, 0.2, 2_048)
    assert any(vti >= brake.DANGER for vti in readings(scenario.expected, steps, size, False))


def test_a_long_healthy_past_does_not_hide_trouble():
    result = read(*[window(everybody(0.05))] * 100, window(everybody(0.2)))
    assert (result.vti, result.cause) == (100, "errors")
    assert "10%" in result.words


def test_the_reading_clears_when_the_errors_do():
    assert read(*[window(everybody(0.3))] * 50, window(everybody(0.1))).vti == 0


@pytest.mark.parametrize("voters", ["ab", "abc", "abcdefg"])
def test_one_seat_cannot_trip_it(voters):
    assert read(*[window(everybody(0.1, voters) | {"a": 1})] * 20).vti == 0


def test_two_seats_can():
    assert read(window(everybody(0.1) | {"a": 1, "b": 1})).vti == 100


def test_an_evicted_liar_takes_its_dissents_along():
    lying = window(everybody(0.1) | {"a": 1})
    assert read(lying, window(everybody(0.1, "bcdefg"), steps=1)).vti == 0
    assert read(lying, window(everybody(0.1, "bcdefgh"), steps=1)).vti == 0


def test_a_new_seat_does_not_wipe_the_evidence():
    assert read(window(everybody(0.2)), window(everybody(0.2, "bcdefgh"), steps=1)).vti >= brake.DANGER


def test_a_run_of_hard_steps_is_not_a_doubled_rate():
    hard = window(everybody(0.2), steps=50)
    assert read(hard, expected=Expected(500, 20_000)).vti == 0


@pytest.mark.parametrize(
    ("planned", "healthy", "failing"), [(0, 0.001, 0.05), (250_000, 0.25, 0.4), (357_100, 0.36, 0.46)]
)
def test_rates_that_cannot_be_doubled(planned, healthy, failing):
    expected = Expected(10**6, planned)
    assert read(*[window(everybody(healthy))] * 5, expected=expected).vti == 0
    assert read(*[window(everybody(failing))] * 2, expected=expected).vti >= brake.DANGER


def test_any_stated_shares_give_a_reading():
    extreme = Expected(2**64 - 1, 10**6, 10_000)
    assert read(window(everybody(0.3), undecided=9), expected=extreme).vti == 0


def test_a_split_reads_100():
    result = read(split=True, now=10**6)
    assert (result.vti, result.cause) == (100, "split")


def test_a_stall_reaches_danger_at_the_stall_time():
    assert [read(now=now).vti for now in (-5, 300, 450, 599, 600, 10**6)] == [0, 0, 35, 69, 70, 100]
    assert read(now=600).cause == "stall"


def test_a_red_flag_brakes_for_a_minute():
    flagged = SettledTurns(100, {}, confirmed=0, red_flags=1)
    assert [read(flagged, window(everybody(0)), now=now).vti for now in (100, 159, 160)] == [40, 40, 0]


def test_missing_weight():
    def vti(absent, voters="abcdefg"):
        return read(window(everybody(0.1, voters), missing=everybody(1, absent))).vti

    assert vti("a") == vti("a", voters="abc") == 0
    assert brake.CALM < vti("abc") < vti("abcdefg") == 60


def test_turns_cut_short_by_a_direct_confirmation_are_not_missing():
    seats = dict.fromkeys("abcd", Turns(1, 1, 0, 0)) | dict.fromkeys("efg", Turns(1, 0, 0, 1))
    assert read(SettledTurns(0, seats, 1, direct=True)).vti == 0
    assert read(SettledTurns(0, seats, 1)).cause == "missing"


def rows(confirmed, undecided):
    return window(everybody(0), steps=confirmed, undecided=undecided)


@pytest.mark.parametrize(("count", "share", "undecided"), [(5, 0.2, 1), (198, 0.43, 85), (500, 0.06, 30)])
def test_a_truthful_undecided_share_passes_even_if_all_come_first(count, share, undecided):
    assert read(rows(0, undecided), expected=Expected(count, 100_000, round(share * 10_000))).vti == 0


def test_a_large_task_may_run_at_its_undecided_share():
    assert read(*[rows(800, 200)] * 1_000, expected=Expected(10**6, 100_000, 2_000)).vti == 0


@pytest.mark.parametrize(
    ("count", "settlements"),
    [(200, [rows(80, 60)]), (10**6, [rows(0, 140)]), (10**6, [rows(10**5, 0), rows(600, 400)])],
)
def test_a_clearly_exceeded_undecided_share_is_danger(count, settlements):
    result = read(*settlements, expected=Expected(count, 100_000, 2_000))
    assert result.vti >= brake.DANGER
    assert result.cause == "undecided"


def test_inputs_survive_dag_cbor():
    inputs = read(window(everybody(0.2), red_flags=1), expected=Expected(2**64 - 1, 100_000)).inputs
    assert libipld.decode_dag_cbor(libipld.encode_dag_cbor(inputs)) == inputs


def test_the_brake_holds_its_peak_until_a_reading_under_15():
    peak, allowances = 0, []
    for vti in (30, 31, 29, 50, 31, 15, 14, 20, 69):
        peak = brake.held_peak(peak, vti)
        allowances.append(brake.allowance(peak))
    assert allowances == [100, 98, 98, 54, 54, 54, 100, 100, 10]


def test_what_an_allowance_permits():
    limits = (brake.max_steps, brake.gap, brake.capability_lifetime)
    assert [limit(100) for limit in limits] == [1_024, 0, 3_600]
    assert [limit(brake.allowance(100)) for limit in limits] == [102, 10, 360]


def test_every_threshold_of_the_brake_changes_the_band():
    assert [vti for vti in range(1, 101) if brake.band(vti) != brake.band(vti - 1)] == [
        15,
        31,
        40,
        50,
        60,
        70,
    ]
