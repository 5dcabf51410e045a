"""Whatever goes wrong on the way, a call runs exactly once."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.chains import take_back
from tests.support.proxy import FaultyProxy, HangUp
from tests.support.shortcuts import transfer
from tests.support.waits import wait_for
from tools.build import mock_artifact
from vagusmaker.chain.budget import BudgetSpent, GasBudget
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.delivery import SALT_WEI, Market, next_nonce
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.sender import Sender
from vagusmaker.keys import dev_account
from vagusmaker_runner.devnet.lifecycle import Devnet

SEND = "eth_sendRawTransaction"
every_program = pytest.mark.parametrize("program", ["anvil", "ganache", "hardhat"])


def timed_sender(chain, account, **waits):
    sender = Sender(chain, account)
    vars(sender).update(waits)
    return sender


@pytest.fixture
def unlucky(proxy, sender):
    return timed_sender(
        Chain(proxy.url, attempts=2, timeout=10), sender.account, stuck_after=0.3, patience=20
    )


def add_once(sender, probe):
    before = probe.read("count")
    receipt = sender.send(probe.call("add", 1))
    assert probe.read("count") == receipt.events[0].args.new_count == before + 1
    # A copy left waiting under a later nonce would run with the key's next transaction.
    transfer(Sender(probe.chain, sender.account), sender.address, 0)
    assert probe.read("count") == before + 1
    return receipt


def use_key_elsewhere(chain, account):
    """A transaction from another process, which shares no lock with ours."""
    fees = {"gas": 21_000, "maxFeePerGas": 10**11, "maxPriorityFeePerGas": 10**10}
    nonce = next_nonce(chain, account.address)
    signed = account.sign_transaction(
        {"chainId": chain.chain_id, "nonce": nonce, "to": account.address, **fees}
    )
    chain.request(SEND, [signed.raw_transaction.to_0x_hex()])


def before_first_send(proxy, action):
    def hook(request, forward):
        action()
        return forward(request)

    proxy.intercept(hook, SEND, times=1)


@every_program
def test_a_time_out_after_acceptance_with_receipts_lagging(proxy, unlucky, probe):
    proxy.time_out_after_forwarding()
    proxy.rewrite_result("eth_getTransactionReceipt", lambda _: None, times=5)
    add_once(unlucky, probe)


@every_program
def test_another_process_takes_the_nonce(chain, proxy, unlucky, probe):
    use_key_elsewhere(chain, unlucky.account)  # Ganache lets nonce 0 be used twice
    before_first_send(proxy, lambda: use_key_elsewhere(chain, unlucky.account))
    add_once(unlucky, probe)


def test_another_process_takes_the_nonce_of_a_dropped_transaction(chain, proxy, unlucky, probe):
    before_first_send(proxy, lambda: use_key_elsewhere(chain, unlucky.account))
    proxy.drop_transactions()
    add_once(unlucky, probe)


@pytest.mark.parametrize("program", ["anvil", "ganache"])
def test_a_replica_that_has_not_seen_our_block_is_no_reason_to_send_again(chain, proxy, unlucky, probe):
    old_block = chain.block()
    proxy.stale_heads(behind=1)
    proxy.rewrite_params("eth_getBlockByNumber", lambda params: [old_block["number"], params[1]], times=4)
    proxy.rewrite_result("eth_getTransactionReceipt", lambda _: None, times=8)
    add_once(unlucky, probe)


@pytest.mark.parametrize("program", ["anvil"])
def test_a_nonce_that_is_counted_before_its_block_appears_is_no_reason_to_send_again(
    chain, proxy, unlucky, probe
):
    use_key_elsewhere(chain, unlucky.account)
    old_block = chain.block()

    def as_anvil_does_while_it_mines(request, forward):
        number = request["params"][0]
        return forward(
            {**request, "params": [old_block["number"], *request["params"][1:]]}
            if number == "latest"
            else request
        )

    def count_the_new_block(params):
        return [params[0], "latest" if params[1] == old_block["number"] else params[1]]

    proxy.intercept(as_anvil_does_while_it_mines, "eth_getBlockByNumber", times=6)
    proxy.rewrite_params("eth_getTransactionCount", count_the_new_block)
    proxy.rewrite_result("eth_getTransactionReceipt", lambda _: None, times=8)
    add_once(unlucky, probe)


@pytest.mark.parametrize("program", ["ganache"])
def test_ganache_gets_no_second_copy_of_a_first_call_that_it_is_still_running(proxy, unlucky, probe):
    proxy.time_out_after_forwarding()
    proxy.rewrite_result("eth_getTransactionCount", lambda _: "0x0", times=3)
    proxy.rewrite_result("eth_getTransactionReceipt", lambda _: None, times=3)
    add_once(unlucky, probe)


def test_a_stale_nonce_does_not_pass_an_old_receipt_off_as_new(proxy, unlucky, probe):
    unlucky.send(probe.call("add", 1), gas=100_000)
    proxy.rewrite_result("eth_getTransactionCount", lambda _: "0x0", times=1)
    unlucky.send(probe.call("add", 1), gas=100_000)
    assert probe.read("count") == 2


def test_dropped_transactions(proxy, unlucky, probe):
    proxy.drop_transactions(times=2)
    add_once(unlucky, probe)


def test_rate_limits_and_stale_heads(proxy, unlucky, probe):
    proxy.http_error(429, SEND, times=3)
    proxy.rate_limit(every=3)
    proxy.stale_heads(behind=1)
    add_once(unlucky, probe)


@every_program
def test_an_offer_under_the_base_fee_is_raised(proxy, unlucky, probe):
    proxy.rewrite_result("eth_getBlockByNumber", lambda block: {**block, "baseFeePerGas": "0x0"}, times=1)
    proxy.rewrite_result("eth_maxPriorityFeePerGas", lambda _: "0x0", times=1)
    add_once(unlucky, probe)


def test_a_stuck_transaction_is_replaced_under_its_nonce(chain, proxy, unlucky, probe):
    hashes = []

    def mine_the_second(tx_hash):
        hashes.append(tx_hash)
        if len(hashes) == 2:
            chain.request("evm_mine")
            chain.request("evm_setAutomine", [True])
        return tx_hash

    proxy.rewrite_result(SEND, mine_the_second)
    chain.request("evm_setAutomine", [False])
    try:
        assert add_once(unlucky, probe).tx_hash == hashes[1] != hashes[0]
    finally:
        chain.request("evm_setAutomine", [True])


@pytest.mark.slow
def test_ganache_is_killed_just_after_accepting_and_comes_back(tmp_path):
    devnet = Devnet(tmp_path)
    with devnet.running("ganache") as url, FaultyProxy(url) as proxy, ThreadPoolExecutor() as pool:

        def kill(request, forward):
            forward(request)
            process = psutil.Process(devnet.status().pid)
            process.kill()
            process.wait()
            pool.submit(devnet.up, detach=False)
            raise HangUp

        sender = Sender(Chain(proxy.url), dev_account(0))
        probe = sender.deploy(mock_artifact("Probe"), 0)
        proxy.intercept(kill, SEND, times=1)
        add_once(sender, probe)


def test_a_call_sent_again_after_a_long_outage_takes_up_its_transaction(proxy, sender, probe):
    hasty = timed_sender(Chain(proxy.url, attempts=1), sender.account, patience=0.2)
    proxy.hang_up("eth_getTransactionReceipt")
    with pytest.raises(ChainUnavailable, match="may still go through"):
        hasty.send(probe.call("add", 1))
    proxy.heal()
    hasty.patience = 60
    hasty.send(probe.call("add", 1))
    assert probe.read("count") == 1
    add_once(hasty, probe)


@every_program
def test_a_chain_that_comes_back_without_our_earlier_transactions(chain, proxy, unlucky, probe):
    snapshot = chain.request("evm_snapshot")
    for _ in range(2):
        transfer(unlucky, unlucky.address, 0)
    before_first_send(proxy, lambda: take_back(chain, snapshot))
    proxy.drop_transactions()
    add_once(unlucky, probe)


@pytest.mark.parametrize("nonce_taken", [False, True])
def test_a_reorg_before_the_confirmation_depth(chain, proxy, sender, probe, nonce_taken):
    snapshot = chain.request("evm_snapshot")
    undone = []

    def reorg_once_then_mine(receipt):
        if receipt and not undone:
            undone.append(receipt)
            take_back(chain, snapshot)
            chain.request("anvil_mine", [3])
            if nonce_taken:
                use_key_elsewhere(chain, sender.account)
        chain.request("evm_mine")
        return receipt

    proxy.rewrite_result("eth_getTransactionReceipt", reorg_once_then_mine)
    receipt = add_once(
        timed_sender(Chain(proxy.url, confirmations=2), sender.account, stuck_after=0.3), probe
    )
    assert receipt.block > int(undone[0]["blockNumber"], 16)
    assert chain.head() >= receipt.block + 2


def test_an_account_that_may_have_one_transaction_in_flight_waits_and_sends_again(proxy, sender, probe):
    proxy.refuse("in-flight transaction limit reached for delegated accounts", SEND, times=3)
    add_once(timed_sender(Chain(proxy.url), sender.account, stuck_after=1000), probe)
    assert proxy.calls[SEND] == 4


def test_a_budget_counts_what_was_paid_and_refuses_what_may_not_fit(chain, proxy, unlucky, probe):
    budget = unlucky.budget = GasBudget(10**17, "ask for more")
    balances = []

    def take_the_nonce():
        before = chain.balance(unlucky.address)
        use_key_elsewhere(chain, unlucky.account)
        wait_for(lambda: chain.balance(unlucky.address) < before)
        balances.append(chain.balance(unlucky.address))

    before_first_send(proxy, take_the_nonce)
    unlucky.send(probe.call("add", 1))
    proxy.refuse("this is not allowed", SEND, times=1)
    with pytest.raises(Refused):
        unlucky.send(probe.call("add", 1))
    assert budget.spent == balances[0] - chain.balance(unlucky.address) > 0

    budget.limit = budget.spent + 1
    with pytest.raises(BudgetSpent, match="ask for more"):
        unlucky.send(probe.call("add", 1))
    assert (probe.read("count"), budget.spent) == (1, budget.limit - 1)


@pytest.mark.parametrize("program", ["ganache"])
def test_a_budget_need_not_hold_a_whole_block_on_ganache(sender, probe):
    sender.budget = GasBudget(Market.read(sender.chain).max_cost // 20, "")
    add_once(sender, probe)


def test_a_stuck_transaction_is_repriced_only_within_the_budget(chain, proxy, unlucky, probe):
    gas, sent = 100_000, []
    unlucky.budget = GasBudget(gas * (Market.read(chain).fees().cap + SALT_WEI), "")
    proxy.intercept(lambda request, forward: sent.append(request["params"][0]) or forward(request), SEND)
    proxy.drop_transactions(times=2)
    unlucky.send(probe.call("add", 1), gas=gas)
    assert len(sent) > 2 and len(set(sent)) == 1
