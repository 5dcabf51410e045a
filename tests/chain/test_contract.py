from dataclasses import replace

import pytest
from eth_abi import encode

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract, parse_address
from vagusmaker.chain.errors import Reverted
from vagusmaker.errors import BadInput
from vagusmaker.keys import dev_account
from vagusmaker.protocol.answers import keccak

ADDRESS = dev_account(1).address


def test_outputs_are_plain_python_values(probe):
    output = probe.read("echo", [(ADDRESS.lower(), [1, 2], "é")])
    (entry,) = output.all_entries
    assert (entry.owner_address, entry.round_counts, entry.note, output.size) == (ADDRESS, (1, 2), "é", 1)
    assert probe.read("echo", output.all_entries) == output
    assert probe.read("count") == 0


def test_a_string_that_is_not_utf8_stops_no_reader(probe):
    assert probe.read("asText", b"a\xff") == "a\ufffd"


@pytest.mark.parametrize("program", ["ganache"])
def test_a_past_block_can_be_read(chain, funder, probe):
    block = funder.send(probe.call("add", 1)).block
    assert [probe.read("count", block=number) for number in (block - 1, block)] == [0, 1]
    assert (chain.code(probe.address, block - 2), chain.code(probe.address)) == (b"", probe.artifact.runtime)


@pytest.mark.parametrize("program", ["anvil", "ganache", "hardhat"])
def test_reverts_are_named_on_every_path(chain, funder, probe):
    paths = [
        lambda how: probe.read("fail", how),
        lambda how: funder.estimate(probe.call("fail", how)),
        lambda how: funder.send(probe.call("fail", how)),
        lambda how: funder.send(probe.call("fail", how), gas=100_000),
    ]
    causes = [("TooLarge", (7, probe.address)), ("Error", ("no entry",)), ("Panic", (0x12,)), ("Unknown", ())]
    for path in paths:
        for how, cause in enumerate(causes):
            with pytest.raises(Reverted) as raised:
                path(how)
            assert (raised.value.name, raised.value.arguments) == cause
    with pytest.raises(Reverted, match=r"TooLarge\(1001, "):
        funder.deploy(probe.artifact, 1001)


def test_an_error_that_bubbles_up_from_a_shipped_contract_is_named(probe):
    data = keccak(b"SafeERC20FailedOperation(address)")[:4] + encode(["address"], [ADDRESS])
    with pytest.raises(Reverted) as raised:
        probe.read("failWith", data)
    assert (raised.value.name, raised.value.arguments.token) == ("SafeERC20FailedOperation", ADDRESS)


def test_revert_data_that_nothing_explains_is_kept(probe):
    cut_short = next(iter(probe.abi.errors)) + b"\1"
    for data in (b"junk", cut_short):
        with pytest.raises(Reverted) as raised:
            probe.read("failWith", data)
        assert (raised.value.name, raised.value.arguments) == ("Unknown", (data,))


def test_an_address_without_the_contract_is_bad_input(chain, probe):
    with pytest.raises(BadInput, match="there is no Probe at"):
        Contract(chain, probe.artifact, ADDRESS).read("count")


def test_a_value_out_of_range_is_bad_input(probe):
    with pytest.raises(BadInput, match="function add is invalid"):
        probe.call("add", -1)


def test_overloads_are_told_apart_by_signature(chain, probe):
    twin = {"type": "function", "name": "fail", "inputs": [{"name": "", "type": "bool"}]}
    overloaded = Contract(chain, replace(probe.artifact, abi=[*probe.artifact.abi, twin]), probe.address)
    assert overloaded.call("fail(uint256)", 1) == probe.call("fail", 1)
    with pytest.raises(TypeError):
        overloaded.call("fail", 1)


def test_typed_addresses():
    assert {parse_address(text) for text in (ADDRESS.lower(), ADDRESS.upper(), f" {ADDRESS}\n")} == {ADDRESS}
    for text in (ADDRESS[:-1], ADDRESS[:-1] + "9", dev_account(1).key.to_0x_hex()):
        with pytest.raises(BadInput):
            parse_address(text)


@pytest.mark.parametrize("block_lags", [False, True])
def test_a_read_at_the_newest_block_never_shows_the_next(proxy, sender, probe, block_lags):
    seen = Contract(Chain(proxy.url), probe.artifact, probe.address)
    head = seen.chain.head()

    def as_anvil_does_while_it_mines(request, forward):
        sender.send(probe.call("add", 1))
        if block_lags:
            proxy.stale_heads(behind=1, times=1)
            proxy.rewrite_result("txpool_status", lambda pool: pool | {"pending": "0x1"}, times=1)
        return forward(request | {"params": [request["params"][0], "latest"]})

    proxy.intercept(as_anvil_does_while_it_mines, "eth_call", times=1)
    assert (seen.read("count", block=head), seen.read("count")) == (0, 1)


@pytest.mark.parametrize(
    "lag",
    ["block not found", "block 0x9 not found", "BlockOutOfRangeError: block height is 8 but requested was 9"],
)
def test_a_read_that_lags_is_asked_again(proxy, probe, lag):
    seen = Contract(Chain(proxy.url), probe.artifact, probe.address)
    proxy.refuse(lag, "eth_call", times=2)
    assert seen.read("count", block=seen.chain.head()) == 0
    proxy.refuse("BlockOutOfRangeError: block height is 9 but requested was 8", "eth_call", times=2)
    assert seen.read("count") == 0
