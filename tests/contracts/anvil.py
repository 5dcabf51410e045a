"""A quick way to call contracts on a private anvil: as any account, on a clock that moves only when told."""

import json
import os
from collections import ChainMap
from contextlib import contextmanager
from functools import cache, partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tools.build import mock_artifact
from vagusmaker.chain import artifacts
from vagusmaker.chain.abi import Abi, checksummed, shipped_abi
from vagusmaker.chain.deployment import PARTS
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.logs import decode_log
from vagusmaker.protocol.reputation import DAY

GAS = 16_000_000
# A folder of artifacts to test in place of the shipped ones. tools/mutate.py sets it.
ARTIFACTS = "VAGUSMAKER_TEST_ARTIFACTS"


@cache
def artifact(name):
    for folder in filter(None, (os.environ.get(ARTIFACTS), artifacts.FOLDER)):
        if (path := Path(folder, f"{name}.json")).exists():
            return artifacts.Artifact.from_file(path)
    return mock_artifact(name)


@cache
def abi_of(name):
    return Abi(artifact(name).abi)


@contextmanager
def reverts(name, *arguments):
    """Expects this error and, if any are given, these arguments."""
    with pytest.raises(Reverted) as caught:
        yield
    assert caught.value.name == name
    assert not arguments or tuple(caught.value.arguments) == arguments


class Receipt:
    def __init__(self, fields):
        self.gas = int(fields["gasUsed"], 16)
        self.block = int(fields["blockNumber"], 16)
        self.created = fields["contractAddress"]
        self.logs = fields["logs"]

    def decoded(self):
        return [decode_log(log, shipped_abi()) for log in self.logs]

    def events(self, name):
        """The arguments of each event with this name."""
        topics = _topics(name)
        return [decode_log(log, shipped_abi()).args for log in self.logs if log["topics"][0] in topics]


class Anvil:
    """`now` is the time of the latest block, and of the next one too."""

    def __init__(self, url):
        self._connection = HTTPConnection(urlsplit(url).netloc)
        self.chain_id = int(self.request("eth_chainId"), 16)
        self.request("anvil_autoImpersonateAccount", True)
        self.request("anvil_setBlockTimestampInterval", 0)
        # Mining in the background can run a transaction again after it has been undone.
        self.request("evm_setAutomine", False)
        latest = self.request("eth_getBlockByNumber", "latest", False)
        self.now, self.block = int(latest["timestamp"], 16), int(latest["number"], 16)
        # Start at midnight, so that a seed meets the same changes of day in every run.
        self.skip(DAY - self.now % DAY)

    def request(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        self._connection.request("POST", "/", body, {"Content-Type": "application/json"})
        answer = json.loads(self._connection.getresponse().read())
        if "result" in answer:
            return answer["result"]
        if "revert" not in answer["error"]["message"]:
            raise RuntimeError(f"anvil refused {method}: {answer['error']}")
        raise _revert(answer["error"].get("data"))

    def call(self, to, data):
        return bytes.fromhex(self.request("eth_call", {"to": to, "data": "0x" + data.hex()}, "latest")[2:])

    def transact(self, sender, to, data, gas=GAS):
        """Mines the transaction even if it reverts."""
        fields = {
            "from": sender,
            "to": to,
            "data": "0x" + data.hex(),
            "gas": hex(gas),
            "gasPrice": hex(10**10),
        }
        sent = self.request("eth_sendTransaction", fields)
        self.request("evm_mine")
        receipt = self.request("eth_getTransactionReceipt", sent)
        self.block = int(receipt["blockNumber"], 16)
        if receipt["status"] != "0x1":
            raise _revert(self.request("ots_getTransactionError", sent))
        return Receipt(receipt)

    def deploy(self, sender, name, *args):
        code = artifact(name).bytecode + abi_of(name).constructor.encode(args)
        return checksummed(self.transact(sender, None, code).created)

    def fund(self, address):
        self.request("anvil_setBalance", address, hex(10**30))

    def skip(self, seconds):
        self.now += seconds
        self.request("evm_mine", self.now)
        self.block += 1

    def mine(self, blocks):
        self.request("anvil_mine", hex(blocks))
        self.block += blocks

    @contextmanager
    def undone(self):
        """Whatever happens inside is undone, the passing of time included."""
        snapshot, now, block = self.request("evm_snapshot"), self.now, self.block
        try:
            yield
        finally:
            assert self.request("evm_revert", snapshot)
            self.now, self.block = now, block


class Deployed:
    """`contract.name(*args)` reads, and `contract.name(*args, by=account)` sends a transaction."""

    def __init__(self, bench, name, address):
        self._bench = bench
        self.abi = abi_of(name)
        self.address = address

    def __getattr__(self, function):
        return partial(self._invoke, function)

    def calldata(self, function, *args):
        signature = self.abi.function(function, len(args))
        return signature.selector + signature.inputs.encode(args)

    def result(self, function, args, data):
        outputs = self.abi.function(function, len(args)).outputs.decode(data)
        return outputs[0] if len(outputs) == 1 else outputs

    def _invoke(self, function, *args, by=None, gas=GAS):
        if by:
            return self._bench.transact(self, function, args, by, gas)
        return self.result(
            function, args, self._bench.anvil.call(self.address, self.calldata(function, *args))
        )


@cache
def _topics(name):
    topics = {topic for (topic, _), event in shipped_abi().events.items() if event.name == name}
    assert topics, f"no contract has the event {name}"
    return topics


def _revert(text):
    data = bytes.fromhex((text or "0x")[2:])
    error = ChainMap(shipped_abi().errors, *(abi_of(name).errors for name in PARTS.values())).get(data[:4])
    return Reverted(error.name, error.inputs.decode(data[4:])) if error else Reverted("Unknown", (data,))
