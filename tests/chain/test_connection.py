import socket
import time
import traceback

import pytest

from tests.support.chains import take_back
from tests.support.proxy import Http, result
from vagusmaker.chain.connection import SAFE_CONFIRMATIONS, Chain
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput

every_program = pytest.mark.parametrize("program", ["anvil", "ganache", "hardhat"])


@every_program
def test_a_devnet_is_recognised(chain, program):
    assert (chain.dev_client, chain.is_devnet, chain.is_local, chain.confirmations) == (
        program,
        True,
        True,
        0,
    )


@pytest.mark.parametrize(("method", "lie"), [("eth_chainId", "0x1"), ("web3_clientVersion", "Geth/v1.16")])
def test_any_other_chain_waits_for_confirmations_and_keeps_its_clock(proxy, method, lie):
    proxy.rewrite_result(method, lambda _: lie)
    chain = Chain(proxy.url)
    assert (chain.is_devnet, chain.is_local, chain.confirmations) == (False, False, SAFE_CONFIRMATIONS)
    assert chain.now() == chain.block_time(chain.head())
    assert not chain.tick()
    with pytest.raises(BadInput, match="not a devnet"):
        chain.skip(5)
    assert not any(name.startswith("evm_") for name in proxy.calls)


def test_confirmations_are_a_setting(chain, probe, sender, monkeypatch):
    monkeypatch.setenv("VAGUSMAKER_CONFIRMATIONS", "2")
    assert Chain(chain.url).safe_head() == chain.head() - 2
    assert Chain(chain.url, 0).safe_head() == chain.head()
    monkeypatch.setenv("VAGUSMAKER_CONFIRMATIONS", "-1")
    with pytest.raises(BadInput, match="whole number"):
        Chain(chain.url)


@pytest.mark.parametrize(
    "url", ["", "no scheme", "file:///tmp/x", "http://", "http://[", "http://a b", "http://:x"]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(BadInput, match="malformed"):
        Chain(url)


@pytest.mark.parametrize("silent", [False, True])
def test_a_dead_url_is_refused_without_showing_its_key(silent):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        place = f"127.0.0.1:{port.getsockname()[1]}"
        url = f"http://user:hidden1@{place}/v3/hidden2?key=hidden3"
        with pytest.raises(BadInput, match=f"http://{place} ") as raised:
            Chain(url, timeout=0.1)
    assert "hidden" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "answer", [Http(200, b"<html>"), Http(200, b"[]"), Http(401, b"bad\n\x1b[2J project-key")]
)
def test_a_server_that_is_no_chain_is_refused_in_one_line(proxy, answer):
    proxy.intercept(lambda *_: answer)
    with pytest.raises(BadInput) as raised:
        Chain(f"{proxy.url}/project-key")
    assert str(raised.value).isprintable()
    assert "project-key" not in str(raised.value)


@pytest.mark.parametrize(
    "fault",
    [
        lambda proxy: proxy.http_error(429, times=2),
        lambda proxy: proxy.http_error(503, times=2),
        lambda proxy: proxy.hang_up(times=2),
        lambda proxy: proxy.refuse("Rate limit exceeded", times=2, code=-32005),
        lambda proxy: proxy.time_out_after_forwarding("eth_blockNumber", seconds=30),
    ],
)
def test_passing_faults_are_retried(chain, proxy, fault):
    faulty = Chain(proxy.url, timeout=0.5)
    fault(proxy)
    assert faulty.head() == chain.head()
    assert proxy.calls["eth_blockNumber"] > 1


def test_retries_are_bounded_and_refusals_are_not_retried(proxy):
    chain = Chain(proxy.url, attempts=3)
    with pytest.raises(Refused):
        chain.request("eth_nonsense")
    proxy.http_error(429)
    with pytest.raises(ChainUnavailable, match="429"):
        chain.head()
    assert (proxy.calls["eth_nonsense"], proxy.calls["eth_blockNumber"]) == (1, 3)


def test_the_head_ignores_a_stale_replica_but_follows_a_reorg(proxy):
    chain = Chain(proxy.url)
    fork, snapshot = chain.head(), chain.request("evm_snapshot")
    chain.request("anvil_mine", [3])
    assert chain.head() == fork + 3

    proxy.stale_heads(behind=2)
    proxy.rewrite_result("eth_getBlockByNumber", lambda _: None, times=1)
    assert chain.head() == fork + 3

    proxy.heal()
    take_back(chain, snapshot)
    assert chain.head() == fork


@every_program
def test_time_passes_on_an_idle_devnet(chain, sender, probe):
    before = chain.now()
    sender.send(probe.call("closeFor", 500))
    head = chain.head()
    chain.request("evm_increaseTime", [600])
    assert 599 <= chain.now() - before < 660
    assert chain.head() == head

    sender.send(probe.call("enter"))

    chain.skip(100)
    start = chain.block_time(chain.head())
    assert 699 <= start - before < 760
    for _ in range(50):
        if chain.now() > start:
            break
        time.sleep(0.1)
    assert start < chain.now() < start + 60
    assert chain.tick()
    assert chain.block_time(chain.head()) > start


@pytest.mark.parametrize("program", ["ganache"])
def test_a_skip_reaches_a_block_although_ganache_was_busy_with_another(chain, proxy):
    chain.tick()
    before = chain.block_time(chain.head())
    proxy.intercept(lambda request, _: result(request, "0x0"), "evm_mine", times=1)
    Chain(proxy.url).skip(60)
    assert chain.block_time(chain.head()) >= before + 60


def test_a_wait_is_over_although_someone_else_mined_the_block_that_shows_it(chain, proxy, sender, probe):
    def mine_just_after(request, forward):
        refusal = forward(request)
        chain.skip(600)
        return refusal

    sender.send(probe.call("closeFor", 500))
    proxy.intercept(mine_just_after, "eth_estimateGas", times=1)
    assert Sender(Chain(proxy.url), sender.account).send(probe.call("enter")).block == chain.head()
