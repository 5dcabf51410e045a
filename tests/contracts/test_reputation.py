"""ReputationToken, with figures worked out by hand from the design's formula."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import ILLEGAL_MOVE, OUTSIDERS, SPONSOR, STRANGER, VOTERS, agreed
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.protocol.reputation import DAY, WEIGHT_UNIT, Standing, after_votes, roster_weights, weight_of

VOTER = VOTERS[0]
TOKEN_ID = int(VOTER, 16)
LOW_REPUTATION = 2


def standing(bench):
    return bench.reputation.standingOf(VOTER)[:2]


def work_a_day(bench, right, wrong):
    bench.give_past(VOTER, right, wrong)
    bench.anvil.skip(DAY)


def red_flag(bench):
    bench.skip(0)
    bench.create(disks=3, relay=None).vote(0, ILLEGAL_MOVE)


def test_a_new_voter_has_500_under_a_cap_of_1000_and_no_token(bench):
    assert (bench.reputation.reputationOf(VOTER), standing(bench)) == (500, (500, 1000))
    with reverts("ERC721NonexistentToken"):
        bench.reputation.locked(TOKEN_ID)


@pytest.mark.parametrize(
    ("right", "wrong", "points"),
    [
        (1, 0, 512),
        (0, 1, 470),
        (10, 2, 557),
        (0, 17, 0),
        (860_000, 140_000, 1000),
        (800_000, 200_000, 833),
        (600_000, 400_000, 0),
    ],
)
def test_record_follows_the_formula(bench, right, wrong, points):
    assert bench.give_past(VOTER, right, wrong).events("ReputationUpdated") == [
        (VOTER, 0, right, wrong, points)
    ]
    assert bench.reputation.reputationOf(VOTER) == after_votes(Standing(), right, wrong, 0).points == points


def test_record_passes_over_a_seat_without_votes(bench):
    assert not bench.give_past(VOTER, 0, 0).logs


def test_record_and_slash_are_for_one_contract_each(bench):
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            bench.reputation.record(1, [caller], [9], [0], by=caller)
        with reverts("Unauthorized", caller):
            bench.reputation.slash(1, VOTER, by=caller)


def test_the_token_is_minted_once_and_locked(bench):
    assert bench.give_past(VOTER, 1, 0).events("Locked") == [(TOKEN_ID,)]
    assert not bench.give_past(VOTER, 1, 0).events("Locked")
    assert (bench.reputation.ownerOf(TOKEN_ID), bench.reputation.locked(TOKEN_ID)) == (VOTER, True)


def test_the_token_is_soulbound(bench):
    bench.give_past(VOTER, 1, 0)
    bench.reputation.setApprovalForAll(STRANGER, True, by=VOTER)
    for caller in (VOTER, STRANGER):
        for function, *data in [("transferFrom",), ("safeTransferFrom",), ("safeTransferFrom", b"")]:
            with reverts("Soulbound"):
                getattr(bench.reputation, function)(VOTER, STRANGER, TOKEN_ID, *data, by=caller)


def test_nobody_can_mint_a_voters_token_by_transferring_it(bench):
    for owner in (NOBODY, VOTER):
        with reverts("ERC721NonexistentToken"):
            bench.reputation.transferFrom(owner, STRANGER, TOKEN_ID, by=STRANGER)


def test_a_contract_that_takes_no_tokens_cannot_refuse_a_penalty(bench):
    bench.give_past(bench.hanoi.address, 0, 1)
    assert bench.reputation.balanceOf(bench.hanoi.address) == 1


def test_supports_erc_165_721_and_5192(bench):
    interfaces = ["01ffc9a7", "80ac58cd", "b45a3c0e", "ffffffff"]
    assert [bench.reputation.supportsInterface(bytes.fromhex(each)) for each in interfaces] == [1, 1, 1, 0]


@pytest.mark.parametrize(("right", "wrong", "cap"), [(90, 10, 1005), (89, 10, 1000), (0, 1, 1000)])
def test_the_cap_rises_after_a_day_that_is_90_percent_right(bench, right, wrong, cap):
    work_a_day(bench, right, wrong)
    bench.give_past(VOTER, 10**6, 0)
    assert standing(bench) == (cap, cap)


def test_the_cap_counts_days_of_work_not_settlements_or_idle_days(bench):
    for _ in range(3):
        bench.give_past(VOTER, 100, 0)
    bench.anvil.skip(30 * DAY)
    bench.give_past(VOTER, 10**6, 0)
    assert standing(bench) == (1005, 1005)


def test_the_cap_stops_at_2000_and_a_red_flag_resets_it(bench):
    expected = Standing()
    for _ in range(203):
        expected = after_votes(expected, 1000, 0, bench.anvil.now)
        work_a_day(bench, 1000, 0)
    assert standing(bench) == expected[:2] == (2000, 2000)
    # The roster has room for the highest weight there is.
    assert bench.create([*VOTERS[1:8], VOTER]).view.weights[::-1] == roster_weights([2000] + [500] * 7)
    red_flag(bench)
    assert standing(bench) == (1000, 1000)
    bench.give_past(VOTER, 1000, 0)
    assert standing(bench) == (1000, 1000)


def test_a_red_flag_stops_at_zero(bench):
    bench.give_past(VOTER, 0, 15)
    red_flag(bench)
    assert standing(bench) == (0, 1000)


def dissent_once(task, agreeing=0):
    return task.submit([task.step([b"b"] + [b"a"] * 4), *agreed(b"a") * agreeing])


def test_a_voter_loses_the_seat_that_it_falls_under_100_on_and_no_other(bench):
    bench.give_past(VOTER, 0, 12)
    task, other = bench.create(5), bench.create(5)
    dissent_once(task)
    assert (standing(bench)[0], task.seats[0]) == (110, 0)
    assert dissent_once(task).events("SeatVacated") == [(task.id, VOTER, 0, LOW_REPUTATION)]
    assert (standing(bench)[0], task.seats[0], other.seats[0]) == (80, 1, 0)


def test_a_voter_at_exactly_100_keeps_its_seat(bench):
    red_flag(bench)
    bench.give_past(VOTER, 0, 9)
    task = bench.create(5)
    dissent_once(task)
    assert (standing(bench)[0], task.seats[0]) == (100, 0)


def test_a_readmitted_voter_weighs_as_100_and_stays_while_it_climbs(bench):
    bench.give_past(VOTER, 0, 16)
    task = bench.create(5)
    dissent_once(task)
    bench.manager.admit(task.id, [VOTER], by=SPONSOR)
    assert (standing(bench)[0], task.view.weights[0]) == (0, weight_of(100))
    dissent_once(task, agreeing=3)
    assert (standing(bench)[0], task.seats[0]) == (29, 0)
    dissent_once(task)
    assert task.seats[0] == 1


@pytest.mark.parametrize(
    ("points", "weighs_as"),
    [
        ([1000, 200, None, 500], [WEIGHT_UNIT, WEIGHT_UNIT, 0, WEIGHT_UNIT]),
        ([1000, 20, 20, 20], [weight_of(100) * 3 // 2, *[weight_of(100)] * 3]),
        ([1000, 20, 1000, 20], [weight_of(100) * 2, weight_of(100)] * 2),
        ([1000, 500, 500, 500, 200], [*map(weight_of, [1000, 500, 500, 500, 200])]),
    ],
    ids=["three seats", "one over a third", "two over a third", "none over a third"],
)
def test_roster_weights(bench, points, weighs_as):
    pasts = {1000: (1000, 0), 500: (0, 0), 200: (0, 10), 20: (0, 16), None: (0, 0)}
    for voter, each in zip(VOTERS, points, strict=False):
        bench.give_past(voter, *pasts[each])
    voters = [voter if each else NOBODY for voter, each in zip(VOTERS, points, strict=False)]
    assert list(bench.reputation.rosterWeights(voters)) == roster_weights(points) == weighs_as
