"""Joining the pool, stepping out of its draws, and leaving it."""

import pytest
from eth_abi import encode

from tests.contracts.anvil import reverts
from tests.contracts.bench import FUNDS, SPONSOR, STRANGER, VOTERS
from tests.contracts.pool import DELAY, MIN_STAKE, deploy_pool
from vagusmaker.protocol.answers import WORD, keccak

ANN, BOB = VOTERS[:2]


def test_a_stake_must_reach_the_least_and_can_then_grow_by_any_amount(market):
    pool = market.pool
    for amount in (0, MIN_STAKE - 1):
        with reverts("StakeTooSmall", amount, MIN_STAKE):
            pool.join(amount, by=ANN)
    market.join(MIN_STAKE, 5000)
    assert pool.join(1, by=ANN).events("StakeChanged") == [(ANN, 1001, 1001, 0, False)]
    assert (pool.stakerOf(ANN), pool.stakerOf(BOB).number) == ((1001, 1, 0, 0, False), 2)
    assert (pool.inDraws(), market.token.balanceOf(pool.address)) == ((2, 6001), 6001)


@pytest.mark.parametrize("call", [("setAway", True), ("startLeaving",), ("withdraw",)])
def test_only_a_staker_can_step_out(market, call):
    with reverts("NotStaked", STRANGER):
        getattr(market.pool, call[0])(*call[1:], by=STRANGER)


def test_a_staker_that_is_away_is_out_of_the_draws_until_it_returns(market):
    pool = market.pool
    market.join(MIN_STAKE, 5000)
    seen = []
    for away in (True, True, False, False):
        pool.setAway(away, by=BOB)
        seen.append(pool.inDraws())
    assert seen == [(1, 1000), (1, 1000), (2, 6000), (2, 6000)]


def test_a_stake_comes_back_whole_after_exactly_the_delay_and_only_once(market):
    pool = market.pool
    market.join(5000)
    with reverts("CannotWithdrawYet", 0):
        pool.withdraw(by=ANN)
    pool.startLeaving(by=ANN)
    leaves_at = market.anvil.now + DELAY
    market.anvil.skip(DELAY - 1)
    # Neither of these restarts the delay, or puts the stake back in the draws.
    pool.startLeaving(by=ANN)
    pool.setAway(False, by=ANN)
    assert pool.inDraws() == (0, 0)
    with reverts("CannotWithdrawYet", leaves_at):
        pool.withdraw(by=ANN)
    market.anvil.skip(1)
    pool.withdraw(by=ANN)
    with reverts("NotStaked"):
        pool.withdraw(by=ANN)
    pool.claim(market.token.address, ANN, by=ANN)
    assert market.token.balanceOf(ANN) == FUNDS

    pool.join(MIN_STAKE, by=ANN)
    assert pool.stakerOf(ANN) == (MIN_STAKE, 1, 0, 0, False)


def test_joining_again_calls_off_leaving(market):
    market.join(5000)
    market.pool.startLeaving(by=ANN)
    market.pool.setAway(True, by=ANN)
    market.anvil.skip(DELAY)
    market.pool.join(0, by=ANN)
    assert market.pool.inDraws() == (1, 5000)
    with reverts("CannotWithdrawYet", 0):
        market.pool.withdraw(by=ANN)


def test_a_seat_holds_a_stake_past_its_delay_but_the_voter_can_always_give_it_up(market):
    market.join(5000)
    task = market.drawn(1)
    task.split()
    market.pool.startLeaving(by=ANN)
    market.anvil.skip(DELAY)
    market.manager.leaveSeat(task.id, by=ANN)
    with reverts("StillSeated", 1):
        market.pool.withdraw(by=ANN)
    market.pool.tend(task.id, by=ANN)
    market.pool.withdraw(by=ANN)
    assert (market.refund_of(ANN), market.refund_of(SPONSOR)) == (5000, task.terms.bounty)


def test_the_logs_of_stakes_are_counted_and_chained(market):
    receipts = [
        market.pool.join(5000, by=ANN),
        market.pool.startLeaving(by=ANN),
        market.pool.setAway(True, by=ANN),
    ]
    digest, types = bytes(WORD), ["bytes32", "address", "uint256", "uint256", "uint256", "bool"]
    for receipt in receipts:
        digest = keccak(encode(types, (digest, *receipt.events("StakeChanged")[0])))
    assert market.pool.stakeLog() == (3, digest)


def test_a_token_that_takes_a_fee_cannot_be_staked(market):
    pool = deploy_pool(market, market.deploy("FeeToken"), [ANN])
    with reverts("FeeOnTransfer", 5000, 4950):
        pool.join(5000, by=ANN)
