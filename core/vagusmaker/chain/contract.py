"""A deployed contract: reading it, and building calls for a Sender."""

import re
from dataclasses import dataclass, field
from typing import Any

from vagusmaker.chain.abi import Abi, Undecodable, checksummed
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.reverts import execute
from vagusmaker.errors import BadInput


@dataclass(frozen=True)
class Call:
    """What a transaction asks for. With no `to`, it deploys `data`. `abi` names its errors and events."""

    to: str | None
    data: bytes = field(repr=False)
    value: int = 0
    abi: Abi | None = field(default=None, compare=False, repr=False)


class Contract:
    def __init__(self, chain: Chain, artifact: Artifact, address: str) -> None:
        self.chain = chain
        self.artifact = artifact
        self.address = parse_address(address)
        self.abi = Abi(artifact.abi)

    def __repr__(self) -> str:
        return f"{self.artifact.name}({self.address})"

    def read(self, function: str, *args: Any, block: int | None = None) -> Any:
        """Call a view function. Structs and multiple outputs are returned as namedtuples with snake_case fields.

        If the node has pruned the state of `block`, this reads its latest state, except within `at_one_block`.
        """
        request = {"to": self.address, "data": "0x" + self.call(function, *args).data.hex()}
        answer = self.chain.read_state(
            block, lambda tag: execute(self.chain, "eth_call", [request, tag], self.abi)
        )
        try:
            outputs = self.abi.function(function, len(args)).outputs.decode(from_hex(answer))
        except Undecodable:
            raise BadInput(
                f"there is no {self.artifact.name} at {self.address} on {self.chain.label}; "
                "check the address and the RPC URL"
            ) from None
        return outputs[0] if len(outputs) == 1 else outputs

    def call(self, function: str, *args: Any) -> Call:
        signature = self.abi.function(function, len(args))
        return Call(self.address, signature.selector + signature.inputs.encode(args), abi=self.abi)


def parse_address(text: str) -> str:
    """The checksummed form of an address that a person may have typed."""
    text = text.strip()
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", text):
        # Not quoted, because a private key is an easy thing to paste here.
        raise BadInput("that is not an address; an address is 0x followed by 40 hexadecimal digits")
    address, digits = checksummed(text.lower()), text[2:]
    if digits not in (address[2:], digits.lower(), digits.upper()):
        raise BadInput(f"the address {text} fails its checksum; check it for a typo")
    return address
