"""The pool's client, on the pool that a devnet is deployed with."""

from dataclasses import replace

import pytest
from eth_account import Account

from tests.support.chains import users_chain
from tests.support.shortcuts import transfer
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Call
from vagusmaker.chain.events import Shortage, Status
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import LABEL, SUMMONS_TIME, Pool, pay_per_vote
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_runner.deployments import ROLES, deploy_once, mint_test_usdc
from vagusmaker_runner.home import Home

URL = "wss://relay.example"


class Market:
    """Three stakers, and a payer with an offer of two seats."""

    def __init__(self, funder, folder):
        self.payer, self.store = funder, EmbeddedStore(folder / "store")
        roles = {role: [funder.address] for role in ROLES}
        self.pool = pool = Pool.listed(deploy_once(Home(folder), funder, roles, None, None))
        self.voters = {}
        for _ in range(3):
            voter = Sender(funder.chain, Account.create())
            transfer(funder, voter.address, 10**18)
            mint_test_usdc(voter, pool.token, pool.min_stake)
            pool.join(voter, pool.min_stake)
            self.voters[voter.address] = voter
        rule = Rule(3 * ONE, ONE, 3)
        self.offer = Offer(Hanoi(3), rule, pool.token, 10**6, funder.address, [], 0.1, planned_seats=2)
        mint_test_usdc(funder, pool.token, 10**7)

    def post(self, **changes):
        offer = replace(self.offer, **changes)
        return self.pool.post(
            self.payer, offer, offer.terms(self.pool.rules_for(offer.kind), self.store), URL
        )


@pytest.fixture
def market(funder, tmp_path):
    return Market(funder, tmp_path)


@pytest.mark.parametrize("program", ["anvil", "ganache"])
def test_a_task_is_drawn_replaced_and_given_up_and_the_stakes_come_back(market, chain):
    pool, payer = market.pool, market.payer
    task = market.post()
    assert (task.sponsor, task.payer, Pool.of(task).address) == (pool.address, payer.address, pool.address)
    assert pool.tasks_of(payer.address) == [task.id]
    assert pool.is_due(task.id)
    foreseen = pool.would_draw(task.id)
    state = pool.draw(payer, task.id)
    assert state.drawn == foreseen == list(task.view().voters)
    assert (state.url, state.relay, state.fee, task.view().staffed) == (URL, payer.address, pool.fee(2), True)
    assert not pool.tend(payer, task.id)

    awake, dead = (market.voters[each] for each in state.drawn)
    assert pool.summon(payer, task.id, awake.address) and pool.summon(payer, task.id, dead.address)
    assert not pool.summon(payer, task.id, dead.address)
    assert pool.attend(awake, task.id) and not pool.attend(awake, task.id)
    assert list(pool.state(task.id).summoned) == [dead.address]
    head = chain.head()
    assert not pool.is_due(task.id) and chain.head() == head
    # Time passes, and no block shows it.
    chain.request("evm_increaseTime", [SUMMONS_TIME + 1])
    assert pool.tend(awake, task.id)
    state = pool.state(task.id)
    assert (state.replacements, state.held, state.summoned) == (1, list(task.view().voters), {})
    assert (pool.seats_of(awake.address), pool.seats_of(dead.address)) == ([task.id], [])
    assert pool.stakes() == dict.fromkeys(state.held, pool.min_stake)

    awake.send(pool.deployment.manager.call("leaveSeat", task.id))
    assert pool.tend(awake, task.id)
    state = pool.state(task.id)
    assert (state.shortage, state.finished, task.view().status) == (Shortage.STAKERS, True, Status.CANCELLED)
    assert (pool.claim(payer), pool.claim(payer)) == (market.offer.bounty, 0)

    for voter in market.voters.values():
        pool.leave(voter)
    chain.skip(pool.leave_delay)
    assert [pool.withdraw(voter) for voter in market.voters.values()] == [pool.min_stake] * 3
    assert pool.token.balance(pool.address) == pool.burned() == pool.fee(2)


def test_what_the_pool_would_refuse_is_refused_in_words_before_anything_is_spent(market, sender):
    pool, least = market.pool, market.pool.least_bounty(market.offer)
    balance = pool.token.balance(market.payer.address)
    for changes, words in [
        ({"bounty": least - 1}, "raise `bounty`"),
        ({"planned_seats": 4}, "wait for more voters"),
        ({"planned_seats": 33}, "1 to 32 seats"),
        ({"relay_share": 1}, "no pay"),
        ({"bounty": balance}, "draw's fee of 0.2 USDC"),
    ]:
        with pytest.raises(BadInput, match=words):
            market.post(**changes)
    for amount, words in [(pool.min_stake - 1, "at least 100 USDC"), (pool.min_stake, "fund it")]:
        with pytest.raises(BadInput, match=words):
            pool.join(sender, amount)
    assert pool.token.balance(market.payer.address) == balance

    task = market.post(bounty=least)
    assert pay_per_vote(task.terms, task.rule) == pool.least_pay
    market.payer.send(task.sponsor_call("cancel"))
    assert pool.draw(market.payer, task.id).refund == least


def test_a_listed_contract_that_other_code_created_is_not_taken_for_the_pool(market, chain, funder):
    deployment, runtime = market.pool.deployment, chain.code(market.pool.address)
    # PUSH2 size, DUP1, PUSH1 10, PUSH0, CODECOPY, PUSH0, RETURN: it leaves the pool's code behind.
    forger = bytes.fromhex(f"61{len(runtime):04x}80600a5f395ff3") + runtime
    forged = chain.receipt(funder.send(Call(None, forger)).tx_hash)["contractAddress"]
    assert chain.code(forged) == runtime
    for address in (forged, funder.deploy(load_artifact("TestUSDC")).address):
        funder.send(deployment.manager.call("setPeriphery", LABEL, address))
        with pytest.raises(BadInput, match="lists no pool"):
            Pool.listed(deployment)


def test_a_devnet_that_makes_its_own_blocks_is_given_no_more(chain):
    with users_chain("anvil", "--block-time", "2") as url:
        timed = Chain(url)
        timed.request("evm_increaseTime", [60])
        assert chain.mines_on_demand and not timed.mines_on_demand and not timed.tick()


def test_a_post_outlasts_another_home_that_takes_its_allowance(market, monkeypatch):
    pool, payer, send = market.pool, market.payer, market.payer.send

    def approve_and_lose_it(call):
        receipt = send(call)
        monkeypatch.undo()
        send(pool.token.call("approve", pool.address, 0))
        return receipt

    monkeypatch.setattr(payer, "send", approve_and_lose_it)
    assert [market.post().id] == pool.tasks_of(payer.address)
