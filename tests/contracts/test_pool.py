"""A pooled task, from its posting to its refund. It has 10 steps of 1,000 units, of which the relay takes 100."""

from hashlib import sha256

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    FUNDS,
    GOVERNOR,
    GUARDIAN,
    ILLEGAL_MOVE,
    OUTSIDERS,
    PROOF,
    RELAY,
    SPONSOR,
    STRANGER,
    VOTERS,
    agreed,
)
from tests.contracts.pool import DELAY, LEAST_PAY, MIN_STAKE, SEAT_FEE, STAKERS, URL, deploy_pool, fund
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.events import Departure, Shortage
from vagusmaker.chain.pool import SUMMONS_GAP, SUMMONS_TIME, max_replacements, pay_per_vote
from vagusmaker.chain.rulings import LABEL
from vagusmaker.chain.task import CANCEL_GRACE, Status
from vagusmaker.protocol.answers import NO_ANSWER, keccak, to_word
from vagusmaker.protocol.rule import MAX_SEATS, ONE
from vagusmaker.protocol.window import StepVotes

STAKES = dict(zip(STAKERS, [2500, 9000, 1000, 4000, 1001, 7000, 3000, 5500, 2000], strict=False))
BOUNTY = 10_000


@pytest.fixture
def market(market):
    market.join(*STAKES.values())
    return market


def named(receipt, event):
    return [each.voter for each in receipt.events(event)]


def cheat(task, seat=0):
    voter = task.view.voters[seat]
    task.submit([StepVotes(1, NO_ANSWER, [(1, seat, to_word(ILLEGAL_MOVE))])])
    return voter


def assert_abandoned(market, task, shortage):
    """The payer has the bounty back at once, and not the fee."""
    receipt = market.tend(task)
    assert receipt.events("Abandoned") == [(task.id, shortage)] and not receipt.events("Drawn")
    assert (market.pool.postingOf(task.id).shortage, task.view.status) == (shortage, Status.CANCELLED)
    assert (market.refund_of(SPONSOR), market.pool.burned()) == (BOUNTY, SEAT_FEE * task.terms.min_seats)
    assert not any(draw.held for draw in market.pool.drawsOf(task.id))
    assert_nothing_due(market, task)


def assert_nothing_due(market, task):
    with reverts("NothingDue", task.id):
        market.tend(task)


def test_posting_takes_the_bounty_burns_the_fee_and_logs_what_a_node_needs(market):
    before = market.token.balanceOf(SPONSOR)
    task = market.offer(3, block=b"spec", spec=sha256(b"spec").digest())
    fee, seed_block = 3 * SEAT_FEE, market.anvil.block + 1
    posted = (task.id, SPONSOR, 3, fee, seed_block, sum(STAKES.values()), False, b"spec")
    assert task.created.events("Posted") == [posted]
    assert task.created.events("RelayAnnounced") == [(task.id, RELAY, URL)]
    assert (before - market.token.balanceOf(SPONSOR), market.pool.burned()) == (BOUNTY + fee, fee)
    assert (task.stored.sponsor, task.view.voters) == (market.pool.address, [])
    assert (market.pool.payerOf(task.id), market.pool.payerOf(task.id + 1)) == (SPONSOR, NOBODY)


def test_posting_refuses_another_token_another_spec_no_seats_and_too_many(market):
    with reverts("WrongToken", STRANGER):
        market.offer(token=STRANGER)
    with reverts("WrongSpec"):
        market.offer(block=b"spec")
    with reverts("BadTerms", "minSeats"):
        market.offer(0)
    market.offer(9)
    market.pool.setAway(True, by=STAKERS[0])
    with reverts("TooFewStakers", 8, 9):
        market.offer(9)


@pytest.mark.parametrize(("lead", "share"), [(3 * ONE, 34), (3 * ONE + 1, 67)])
def test_the_least_pay_is_for_each_vote_that_the_lead_needs_after_the_relays_part(market, lead, share):
    with reverts("PayTooLow", LEAST_PAY - 1, LEAST_PAY):
        market.offer(lead=lead, bounty=10 * share - 1)
    task = market.offer(lead=lead, bounty=10 * share)
    assert pay_per_vote(task.terms, task.rule) == LEAST_PAY


def test_a_task_that_the_pool_did_not_post_is_not_its_business(market):
    task = market.create()
    for function, *args in [
        ("tend",),
        ("summon", VOTERS[0]),
        ("cancel",),
        ("setRelay", RELAY, URL),
    ]:
        with reverts("NotPooled", task.id):
            getattr(market.pool, function)(task.id, *args, by=SPONSOR)


def test_the_draw_waits_for_a_block_after_the_posting_and_then_anyone_makes_it(market):
    task = market.offer()
    assert not market.pool.foresee(task.id)
    assert_nothing_due(market, task)
    order = market.order(task, STAKES)[:3]
    market.anvil.mine(1)
    assert list(market.pool.foresee(task.id)) == order
    assert named(market.tend(task), "Drawn") == task.view.voters == order
    assert [market.pool.stakerOf(voter).seats for voter in order] == [1, 1, 1]
    assert not market.pool.foresee(task.id)
    assert_nothing_due(market, task)


def test_tasks_in_flight_each_draw_from_the_stakes_of_their_own_posting(market):
    stakes, tasks = dict(STAKES), []
    # The newcomers dwarf the others, and the sixteenth staker deepens the tree.
    for voter in [*VOTERS[9:17], STAKERS[0], STAKERS[8]]:
        tasks.append((market.offer(len(stakes), bounty=10**6), dict(stakes)))
        fund(market.token, market.pool, voter)
        market.pool.join(10**9, by=voter)
        stakes[voter] = stakes.get(voter, 0) + 10**9
    market.anvil.mine(1)
    for task, then in reversed(tasks):
        assert named(market.tend(task), "Drawn") == market.order(task, then)


def test_points_on_the_edges_of_spans_go_to_the_right_staker(market):
    """With stakes of one and two units, every point is on an edge."""
    settings = (market.token.address, 1, DELAY, 0, 0, [])
    market.pool = market.deploy("Pool", market.manager.address, settings)
    stakes = dict(zip(STAKERS, [1, 2, 1, 1, 2, 1, 1], strict=False))
    for person in (SPONSOR, *stakes):
        fund(market.token, market.pool, person)
    market.join(*stakes.values())
    for _ in range(3):
        task = market.drawn(7)
        assert task.view.voters == market.order(task, stakes)


def test_a_whale_takes_one_seat_and_does_not_slow_the_draw_of_the_rest(market):
    market.pool.join(FUNDS // 2, by=STAKERS[4])
    voters = market.drawn(9).view.voters
    assert voters[0] == STAKERS[4] and sorted(voters) == sorted(STAKES)


@pytest.mark.parametrize("how", ["away", "leaving", "back with less"])
def test_a_staker_whose_stake_is_gone_is_passed_over_and_uses_a_replacement(market, how):
    for voter in STAKES:
        market.pool.join(1, by=voter)
    task = market.drawn(1)
    first, gone, second, *_ = market.order(task, {voter: stake + 1 for voter, stake in STAKES.items()})
    if how == "away":
        market.pool.setAway(True, by=gone)
    else:
        market.pool.startLeaving(by=gone)
    if how == "back with less":
        market.anvil.skip(DELAY)
        market.pool.withdraw(by=gone)
        market.pool.join(STAKES[gone], by=gone)
    market.manager.leaveSeat(task.id, by=first)
    receipt = market.tend(task)
    assert (named(receipt, "PassedOver"), named(receipt, "Drawn")) == ([gone], [second])
    assert (market.pool.replacementsOf(task.id).used, market.pool.stakerOf(gone).seats) == (2, 0)


def test_driving_stakers_out_of_the_draws_gets_a_task_no_further_down_its_order(market):
    task = market.offer(1)
    market.anvil.mine(1)
    *gone, last = market.order(task, STAKES)[: 1 + max_replacements(1)]
    for voter in gone:
        market.pool.setAway(True, by=voter)
    assert market.pool.foresee(task.id) == (last,)
    market.pool.setAway(True, by=last)
    assert not market.pool.foresee(task.id)
    assert_abandoned(market, task, Shortage.REPLACEMENTS)


def test_a_seed_lasts_256_blocks_and_a_payer_that_lets_it_lapse_gets_no_other(market):
    task = market.offer()
    market.anvil.mine(256)
    with market.anvil.undone():
        assert len(named(market.tend(task), "Drawn")) == 3
        # Replacements use the seed that the first draw kept.
        market.manager.leaveSeat(task.id, by=task.view.voters[0])
        assert named(market.tend(task), "Drawn") == market.order(task, STAKES)[3:4]
    market.anvil.mine(1)
    assert_abandoned(market, task, Shortage.SEED)


def test_a_payer_that_cancels_a_draw_that_it_dislikes_loses_the_fee(market):
    task = market.offer()
    market.pool.cancel(task.id, by=SPONSOR)
    assert not market.tend(task).events("Drawn")
    assert (market.refund_of(SPONSOR), market.pool.burned()) == (BOUNTY, 3 * SEAT_FEE)


def test_lost_seats_stop_the_votes_and_are_replaced_in_order_until_none_may_be(market):
    task = market.drawn(4)
    order = market.order(task, STAKES)
    assert market.pool.replacementsOf(task.id) == (0, max_replacements(4)) == (0, 4)
    for leavers, drawn in [(order[1:2], order[4:5]), ([order[0], order[4], order[3]], order[5:8])]:
        for voter in leavers:
            market.manager.leaveSeat(task.id, by=voter)
        with reverts("TooFewSeats"):
            task.submit(agreed(b"a"))
        receipt = market.tend(task)
        assert (set(named(receipt, "Released")), named(receipt, "Drawn")) == (set(leavers), drawn)
    assert market.pool.replacementsOf(task.id) == (4, 4) and task.stored.progress.staffed
    market.manager.leaveSeat(task.id, by=order[2])
    assert_abandoned(market, task, Shortage.REPLACEMENTS)


def test_a_task_fills_all_its_empty_seats_or_none(market):
    task = market.drawn(8)
    for voter in task.view.voters[:2]:
        market.manager.leaveSeat(task.id, by=voter)
    assert_abandoned(market, task, Shortage.STAKERS)


def test_a_seat_that_ignores_a_summons_for_a_minute_is_replaced_and_keeps_its_stake(market):
    task = market.drawn()
    silent, *_ = order = market.order(task, STAKES)
    receipt = market.pool.summon(task.id, silent, by=RELAY)
    assert receipt.events("Summoned") == [(task.id, silent, market.anvil.now + SUMMONS_TIME)]
    market.skip(SUMMONS_TIME - 1)
    assert_nothing_due(market, task)
    market.skip(1)
    assert market.tend(task).events("SeatVacated") == [(task.id, silent, 0, Departure.EVICTED)]
    assert task.view.voters == [order[3], *order[1:3]]
    staker = market.pool.stakerOf(silent)
    assert (staker.stake, staker.seats, staker.away) == (STAKES[silent], 0, True)
    assert market.pool.drawsOf(task.id)[0][:3] == (silent, False, False)
    assert not market.pool.attend([task.id], by=silent).logs
    with reverts("NotDrawn", silent):
        market.pool.summon(task.id, silent, by=RELAY)


def test_a_flood_of_summonses_is_answered_at_once_and_takes_no_live_node_out_of_the_draws(market):
    pool, voter = market.pool, STAKERS[0]
    pool.join(FUNDS // 2, by=voter)
    ignored, *served = tasks = [market.drawn(1) for _ in range(4)]
    for task in tasks:
        pool.summon(task.id, voter, by=SPONSOR)
    assert len(pool.attend([99, *(task.id for task in served)], by=voter).events("Attended")) == 3
    market.skip(SUMMONS_TIME)
    for task in served:
        assert_nothing_due(market, task)
    assert named(market.tend(ignored), "Released") == [voter]
    assert not pool.stakerOf(voter).away


def test_a_seat_that_attends_cannot_be_evicted_or_summoned_without_end(market):
    pool, task = market.pool, market.drawn()
    voter, other, _ = task.view.voters
    assert not pool.attend([task.id], by=voter).logs
    pool.summon(task.id, voter, by=SPONSOR)
    summoned_at = market.anvil.now
    assert pool.attend([task.id], by=voter).events("Attended") == [(task.id, voter)]
    market.skip(SUMMONS_GAP - 1)
    assert_nothing_due(market, task)
    with reverts("SummonedLately", summoned_at):
        pool.summon(task.id, voter, by=other)
    market.skip(1)
    pool.summon(task.id, voter, by=other)
    # A second summons would put off the first one's deadline.
    market.skip(SUMMONS_GAP)
    with reverts("SummonedLately"):
        pool.summon(task.id, voter, by=other)
    assert pool.postingOf(task.id).summonses == 2


def test_no_stranger_summons_and_only_a_seat_is_summoned(market):
    task = market.drawn()
    voter, _, _, unseated, *_ = market.order(task, STAKES)
    for sender in (STRANGER, GOVERNOR, unseated):
        with reverts("Unauthorized", sender):
            market.pool.summon(task.id, voter, by=sender)
    with reverts("NotDrawn", unseated):
        market.pool.summon(task.id, unseated, by=RELAY)


def test_a_seat_that_answers_a_summons_by_leaving_stays_in_the_draws(market):
    task = market.drawn()
    voter = task.view.voters[0]
    market.pool.summon(task.id, voter, by=RELAY)
    market.manager.leaveSeat(task.id, by=voter)
    market.skip(SUMMONS_TIME)
    assert named(market.tend(task), "Released") == [voter]
    assert not market.pool.stakerOf(voter).away


def test_a_red_flag_burns_the_least_stake_once_even_from_a_leaver(market):
    # Other rules of the same code count as allowed.
    task = market.drawn(disks=3, rules=market.deploy("HanoiRules").address)
    market.pool.startLeaving(by=task.view.voters[0])
    cheater = cheat(task)
    market.anvil.skip(DELAY)
    with reverts("StillSeated"):
        market.pool.withdraw(by=cheater)
    assert market.tend(task).events("Slashed") == [(task.id, cheater, MIN_STAKE)]
    market.ans.shutDown(task.id, by=GOVERNOR)
    assert not market.tend(task).events("Slashed")
    assert market.pool.stakerOf(cheater).stake == STAKES[cheater] - MIN_STAKE
    assert market.pool.burned() == 3 * SEAT_FEE + MIN_STAKE


def test_a_slash_takes_no_more_than_there_is_and_a_small_stake_leaves_the_draws(market):
    voter, tasks = STAKERS[4], [market.drawn(9, disks=3) for _ in range(2)]
    amounts = []
    for task in tasks:
        cheat(task, task.view.voters.index(voter))
        amounts += [each.amount for each in market.tend(task).events("Slashed")]
        assert market.pool.inDraws() == (8, sum(STAKES.values()) - 1001)
    assert amounts == [MIN_STAKE, 1]


def test_a_red_flag_under_other_rules_costs_only_the_seat(market):
    task = market.drawn(relay=None)
    voter = task.view.voters[0]
    assert task.vote(0, b"a", next_state=PROOF).events("RedFlagged")
    assert named(market.tend(task), "Released") == [voter]
    assert market.pool.stakerOf(voter).stake == STAKES[voter]


def test_each_payer_gets_its_own_refund_and_the_seats_are_paid_by_the_manager(market):
    other = STAKERS[-1]
    done, cancelled = market.drawn(bounty=BOUNTY + 9), market.drawn(by=other)
    voters = done.view.voters
    done.submit(agreed(*[b"a"] * 10))
    market.pool.cancel(cancelled.id, by=other)
    market.skip(CANCEL_GRACE)
    market.manager.close(cancelled.id, by=STRANGER)
    receipt = market.tend(done)
    assert (receipt.events("Finished"), named(receipt, "Released")) == ([(done.id, 9)], voters)
    assert market.tend(cancelled).events("Finished") == [(cancelled.id, BOUNTY)]
    for payer, refund in [(SPONSOR, 9), (other, BOUNTY)]:
        assert market.pool.claim(market.token.address, payer, by=payer).events("Claimed")[0].amount == refund
    assert [market.owed(voter) for voter in voters] == [3000] * 3
    assert market.token.balanceOf(market.pool.address) == sum(STAKES.values()) + market.pool.burned()


def test_a_cancelled_task_keeps_its_roster_through_its_grace(market):
    task = market.drawn()
    market.pool.summon(task.id, task.view.voters[0], by=RELAY)
    market.pool.cancel(task.id, by=SPONSOR)
    market.ans.pause(task.id, by=GUARDIAN)
    market.skip(60)
    market.ans.resume(task.id, by=GOVERNOR)
    market.skip(CANCEL_GRACE - 1)
    assert_nothing_due(market, task)
    task.submit(agreed(b"a"))
    market.skip(1)
    assert market.tend(task).events("Finished") == [(task.id, 9000)]


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_shutdown_frees_the_stakes_and_the_bounty(market, is_drawn):
    task = market.drawn() if is_drawn else market.offer()
    market.ans.shutDown(SYSTEM, by=GOVERNOR)
    assert len(market.tend(task).events("Released")) == 3 * is_drawn
    assert (task.view.status, market.refund_of(SPONSOR)) == (Status.SHUTDOWN, BOUNTY)


def test_only_the_payer_acts_for_the_sponsor_and_nobody_shapes_the_roster(market):
    pool, task = market.pool, market.drawn()
    calls = [("resolve", 0, b"a"), ("reopen", 0), ("cancel",), ("resume",), ("setRelay", STRANGER, URL)]
    for sender in set(OUTSIDERS) - {SPONSOR}:
        for function, *args in calls:
            with reverts("Unauthorized", sender):
                getattr(pool, function)(task.id, *args, by=sender)
    for function, argument in [("admit", [STRANGER]), ("evict", task.view.voters[0])]:
        with reverts("Unauthorized", SPONSOR):
            getattr(market.manager, function)(task.id, argument, by=SPONSOR)

    task.split()
    assert pool.reopen(task.id, 0, by=SPONSOR).events("StepReopened")
    task.split()
    assert pool.resolve(task.id, 0, b"a", by=SPONSOR).events("StepResolved") == [
        (task.id, 0, pool.address, b"a")
    ]
    market.post(task.id, 100)
    market.skip(60)
    pool.resume(task.id, by=SPONSOR)
    task.submit(agreed(b"b"))


def test_a_new_url_keeps_the_epoch_and_a_new_relay_does_not(market):
    pool, task = market.pool, market.drawn()
    epoch = task.view.epoch
    for sender in (SPONSOR, RELAY):
        assert pool.setRelay(task.id, RELAY, "ws://b", by=sender).events("RelayAnnounced")[0].url == "ws://b"
    with reverts("Unauthorized", STRANGER):
        pool.setRelay(task.id, RELAY, "ws://b", by=STRANGER)
    assert task.view.epoch == epoch
    pool.setRelay(task.id, STRANGER, URL, by=SPONSOR)
    assert (task.stored.relay, task.view.epoch) == (STRANGER, epoch + 1)


def test_only_the_payer_rules_on_a_pooled_task(market):
    rulings = market.deploy("Rulings", market.manager.address)
    market.manager.setPeriphery(LABEL, rulings.address, by=GOVERNOR)
    task = market.drawn(independent=True)
    task.submit(agreed(b"a"))
    with reverts("Unauthorized", RELAY):
        rulings.rule([(task.id, 0, b"b")], by=RELAY)
    assert rulings.rule([(task.id, 0, b"b")], by=SPONSOR).events("Ruled")
    assert rulings.announce([task.id], PROOF, 1, 1, by=SPONSOR).events("TaskSampled")


def test_a_token_cannot_enter_the_pool_again_while_it_tends(market):
    token = market.deploy("ReentrantToken")
    market.pool = pool = deploy_pool(market, token, [SPONSOR, VOTERS[0]])
    market.join(MIN_STAKE)
    first, second = (market.offer(1, token=token.address) for _ in range(2))
    pool.cancel(first.id, by=SPONSOR)
    token.arm(pool.address, pool.calldata("tend", second.id), by=STRANGER)
    market.tend(first)
    assert token.answer() == keccak(b"ReentrancyGuardReentrantCall()")[:4]


def test_the_fullest_roster_is_drawn_and_wound_up_within_a_transactions_gas(market):
    for voter in VOTERS[9:]:
        fund(market.token, market.pool, voter)
        market.pool.join(MIN_STAKE, by=voter)
    task = market.drawn(MAX_SEATS, bounty=10**6)
    for voter in task.view.voters:
        market.pool.summon(task.id, voter, by=RELAY)
    market.skip(SUMMONS_TIME)
    receipt = market.tend(task)
    assert len(receipt.events("Released")) == MAX_SEATS and receipt.events("Finished")
