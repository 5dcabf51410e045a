import pytest

from tests.support.chains import take_back
from tests.support.shortcuts import read_logs
from vagusmaker.chain import endpoint, logs
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.logs import LogCursor
from vagusmaker.errors import VagusError


@pytest.fixture
def events(funder, probe):
    return [event for number in range(12) for event in funder.send(probe.call("add", number % 3)).events]


def read(chain, probe, events, **filters):
    return list(read_logs(chain, [probe], events[0].block, events[-1].block, **filters))


@pytest.mark.parametrize("program", ["anvil", "ganache", "hardhat"])
def test_filters(chain, funder, probe, events):
    other = funder.deploy(probe.artifact, 0)
    (foreign,) = funder.send(other.call("add", 1)).events
    (blob,) = funder.send(probe.call("emitBlob", 3)).events
    everything = [*events, blob]

    assert read(chain, probe, everything) == everything
    assert read(chain, probe, everything, names=["Blob"]) == [blob]
    assert read(chain, probe, everything, topic1=funder.address) == [blob]
    assert read(chain, probe, everything, topic1=0) == events[::3]
    assert read(chain, probe, everything, topic1=[1, 2]) == [each for each in events if each.args.task_id]
    assert read(chain, probe, everything, topic1=[]) == []
    assert list(read_logs(chain, [other, probe], events[-1].block, blob.block)) == [events[-1], foreign, blob]


@pytest.mark.parametrize("status", [None, 413, 504])
def test_a_capped_range_only_makes_it_slower(proxy, probe, events, status):
    proxy.cap_log_range(4, status)
    assert read(Chain(proxy.url), probe, events) == events


def test_a_rate_limit_only_makes_it_slower(proxy, probe, events):
    proxy.rate_limit(every=2)
    proxy.cap_log_range(6)
    assert read(Chain(proxy.url), probe, events) == events


def test_a_block_that_cannot_be_read_is_an_error_and_not_a_gap(proxy, probe, events):
    chain = Chain(proxy.url, attempts=1)
    proxy.refuse("no", "eth_getLogs")
    with pytest.raises(Refused):
        read(chain, probe, events)
    proxy.heal()
    proxy.rewrite_result("eth_getLogs", lambda _: None)
    with pytest.raises(ChainUnavailable):
        read(chain, probe, events)
    proxy.heal()
    proxy.rewrite_result("eth_getLogs", lambda found: [{**log, "data": "0x01"} for log in found])
    with pytest.raises(VagusError, match=f"Counted log in block {events[0].block} is malformed"):
        read(chain, probe, events)


def test_repeated_removed_and_shuffled_logs(proxy, probe, events):
    def muddle(found):
        return [{**found[0], "logIndex": "0x9", "removed": True}, *reversed(found), *found]

    proxy.rewrite_result("eth_getLogs", muddle)
    assert read(Chain(proxy.url), probe, events) == events


def test_the_range_widens_over_quiet_blocks(chain, proxy, probe, monkeypatch):
    monkeypatch.setattr(logs, "FIRST_SPAN", 1)
    first = chain.head()
    chain.request("anvil_mine", [62])
    assert list(read_logs(Chain(proxy.url), [probe], first, first + 62)) == []
    assert proxy.calls["eth_getLogs"] == 6


def test_oversized_answers_are_read_in_pages(proxy, funder, probe, monkeypatch):
    blobs = [funder.send(probe.call("emitBlob", 200_000)).events[0] for _ in range(6)]
    monkeypatch.setattr(endpoint, "MAX_ANSWER_BYTES", 1_000_000)
    assert read(Chain(proxy.url), probe, blobs) == blobs
    assert blobs[0].args.data == bytes(200_000)
    assert proxy.calls["eth_getLogs"] > 3


def test_a_cursor_gives_each_confirmed_event_once_without_a_filter(proxy, funder, probe, events):
    chain = Chain(proxy.url, confirmations=2)
    cursor = LogCursor(chain, [probe], events[0].block)
    assert next(cursor.poll()) == events[0]
    assert list(cursor.poll()) == events[1:-2]
    assert list(cursor.poll()) == []

    funder.send(probe.call("add", 1))
    restarted = LogCursor(chain, [probe], cursor.next_block)
    assert list(cursor.poll()) == list(restarted.poll()) == [events[-2]]
    assert not any("Filter" in method for method in proxy.calls)


def test_a_cursor_never_sees_what_a_shallow_reorg_undid(chain, funder, probe):
    cursor = LogCursor(Chain(chain.url, confirmations=2), [probe], chain.head())
    snapshot = chain.request("evm_snapshot")
    funder.send(probe.call("add", 1))
    assert list(cursor.poll()) == []
    take_back(chain, snapshot)
    funder.send(probe.call("add", 2))
    chain.request("anvil_mine", [2])
    assert [event.args.task_id for event in cursor.poll()] == [2]


def test_a_cursor_finds_the_limit_and_notices_when_it_is_lifted(chain, proxy, probe):
    first = chain.head()
    chain.request("anvil_mine", [300])
    cursor = LogCursor(Chain(proxy.url), [probe], first)
    proxy.cap_log_range(3)
    assert list(cursor.poll(first + 149)) == []
    assert proxy.calls["eth_getLogs"] <= 50 + 7
    proxy.heal()
    assert list(cursor.poll(first + 299)) == []
    assert proxy.calls["eth_getLogs"] <= 50 + 7 + 20
