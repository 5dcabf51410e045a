from concurrent.futures import ThreadPoolExecutor

import pytest
from eth_account import Account

from tests.support.proxy import error, result
from tests.support.shortcuts import next_address, transfer
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.errors import OutOfGasMoney, Refused, Reverted
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.keys import dev_account
from vagusmaker_agents.submission import send_with_gas

every_program = pytest.mark.parametrize("program", ["anvil", "ganache", "hardhat"])


@every_program
def test_deploying_sending_and_paying(chain, sender, probe):
    addresses = [next_address(sender), next_address(sender, 1)]
    first, second = sender.deploy(probe.artifact, 0), sender.deploy(probe.artifact, 5)
    assert [first.address, second.address] == addresses

    receipt = sender.send(second.call("add", 9))
    (event,) = receipt.events
    assert (event.name, event.address, event.block) == ("Counted", second.address, chain.head())
    assert event.args._asdict() == {"task_id": 9, "from_": sender.address, "new_count": 6}
    assert 21_000 < receipt.gas_used < 60_000
    assert chain.receipt(receipt.tx_hash)["type"] == "0x2"

    payee = Account.create().address
    transfer(sender, payee, 123)
    assert chain.balance(payee) == 123


def test_a_call_that_would_revert_is_never_sent(chain, sender, probe):
    with pytest.raises(Reverted):
        sender.send(probe.call("fail", 0))
    assert next_nonce(chain, sender.address) == 0


def test_a_given_gas_limit_skips_the_trial_run(proxy, sender, probe):
    counted = Sender(Chain(proxy.url), sender.account)
    counted.send(probe.call("add", 1), gas=100_000)
    assert proxy.calls["eth_estimateGas"] == proxy.calls["eth_call"] == 0
    counted.send(probe.call("add", 1))
    assert (proxy.calls["eth_estimateGas"], proxy.calls["eth_sendRawTransaction"]) == (1, 2)


@every_program
def test_an_account_without_money_is_told_so(proxy, funder, probe):
    proxy.hide_accounts()
    poor = Sender(Chain(proxy.url), Account.create())
    call = probe.call("add", 1)
    for attempt in (
        lambda: poor.send(call),
        lambda: poor.send(call, 90_000),
        lambda: transfer(poor, call.to, 1),
    ):
        with pytest.raises(OutOfGasMoney, match=poor.address):
            attempt()

    transfer(funder, poor.address, 10**15)  # enough for this call, and not for a whole block's gas
    with pytest.raises(Reverted, match="TooLarge"):
        poor.send(probe.call("fail", 0))
    poor.send(call)
    assert probe.read("count") == 1


@every_program
def test_a_devnet_gives_gas_money_to_whoever_sends(chain, probe):
    for gas in (None, 90_000):
        poor = Sender(chain, Account.create())
        poor.send(probe.call("add", 1), gas)
        assert 0 < chain.balance(poor.address) < 10**18
    assert probe.read("count") == 2


def test_gas_money_comes_from_the_next_account_when_one_is_dry_or_locked(proxy, probe):
    proxy.rewrite_result("eth_accounts", lambda own: [Account.create().address] * 8 + own[6:])
    proxy.refuse("authentication needed: password or unlock", "eth_sendTransaction", times=1)
    Sender(Chain(proxy.url), Account.create()).send(probe.call("add", 1))
    assert (probe.read("count"), proxy.calls["eth_sendTransaction"]) == (1, 2)


def test_no_other_chain_is_asked_for_gas_money(proxy, probe):
    proxy.rewrite_result("web3_clientVersion", lambda _: "Geth")
    with pytest.raises(OutOfGasMoney):
        Sender(Chain(proxy.url), Account.create()).send(probe.call("add", 1))
    assert proxy.calls["eth_accounts"] == 0


def test_a_ganache_cli_that_is_too_old_is_named(proxy):
    proxy.rewrite_result("web3_clientVersion", lambda _: "EthereumJS TestRPC/v2.13.2/ethereum-js")
    with pytest.raises(BadInput, match="npm install -g ganache"):
        Chain(proxy.url)


@every_program
def test_too_little_gas_is_named(sender, probe):
    call = probe.call("add", 1)
    for starved in (call, probe.call("forward", call.to, call.data)):
        with pytest.raises(Reverted, match="OutOfGas"):
            sender.send(starved, gas=30_000)
    with pytest.raises(Refused):
        sender.send(call, gas=100)
    sender.send(call)
    assert probe.read("count") == 1


@pytest.mark.parametrize(("extra_gas", "transactions"), [(0, 2), (300_000, 1)])
def test_a_call_that_gets_dearer_after_its_estimate_lands(
    proxy, funder, sender, probe, extra_gas, transactions
):
    def make_dearer(estimate):
        funder.send(probe.call("setBurden", 10))
        return estimate

    proxy.rewrite_result("eth_estimateGas", make_dearer, times=1)
    Sender(Chain(proxy.url), sender.account).send(probe.call("add", 1), extra_gas=extra_gas)
    assert (probe.read("count"), proxy.calls["eth_sendRawTransaction"]) == (1, transactions)


@pytest.mark.parametrize("guess", [100, 30_000])
@pytest.mark.parametrize(("client", "transactions"), [("anvil", 2), ("Geth", 1)])
def test_a_guess_that_is_too_low_gives_way_to_the_estimate(proxy, sender, probe, client, transactions, guess):
    proxy.rewrite_result("web3_clientVersion", lambda _: client)
    send_with_gas(Sender(Chain(proxy.url, confirmations=0), sender.account), probe.call("add", 1), guess)
    assert (probe.read("count"), proxy.calls["eth_sendRawTransaction"]) == (1, transactions)


def test_an_estimate_above_ethereums_cap_keeps_its_margin(proxy, sender, probe):
    def as_hardhat_under_amsterdam(request, _):
        if "gas" in request["params"][0]:
            return result(request, hex(20_000_000))
        return error(request, "Transaction ran out of gas")

    proxy.intercept(as_hardhat_under_amsterdam, "eth_estimateGas")
    distant = Sender(Chain(proxy.url), sender.account)
    assert distant.estimate(probe.call("add", 1)) == 25_000_000
    proxy.refuse("Transaction gas limit exceeds transaction gas cap of 16777216", "eth_sendRawTransaction")
    with pytest.raises(Reverted, match="transactionGasCap: false"):
        send_with_gas(distant, probe.call("add", 1), 100_000)


def test_a_call_that_turns_bad_after_its_estimate_is_sent_once(proxy, funder, sender, probe):
    def close(estimate):
        funder.send(probe.call("closeFor", 1000))
        return estimate

    proxy.rewrite_result("eth_estimateGas", close, times=1)
    with pytest.raises(Reverted, match="TooEarly"):
        Sender(Chain(proxy.url), sender.account).send(probe.call("enter"))
    assert proxy.calls["eth_sendRawTransaction"] == 1


def test_confirmations_arrive_on_an_idle_devnet(chain, sender, probe):
    receipt = Sender(Chain(chain.url, confirmations=1), sender.account).send(probe.call("add", 1))
    assert chain.head() > receipt.block


def test_senders_of_one_key_never_share_a_nonce(proxy, sender, probe):
    senders = [Sender(Chain(proxy.url), sender.account) for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda each: each.send(probe.call("add", 1)), senders * 6))
    assert sorted(receipt.events[0].args.new_count for receipt in receipts) == list(range(1, 25))
    assert proxy.calls["eth_sendRawTransaction"] == 24


def test_a_development_key_is_refused_on_any_other_chain(proxy):
    proxy.rewrite_result("eth_chainId", lambda _: "0x1")
    chain = Chain(proxy.url)
    Sender(chain, Account.create())
    with pytest.raises(BadInput, match="development key"):
        Sender(chain, dev_account(3))
