"""A deployed contract: reading it, building calls for a Sender, and naming the cause when a call reverts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from vagusmaker.chain.abi import Abi, Undecodable, checksummed, shipped_abi
from vagusmaker.chain.artifacts import Artifact, load_artifact
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.errors import Refused, Reverted
from vagusmaker.errors import BadInput

MAX_BOUNTY = 2**128 - 1
OUT_OF_GAS = re.compile(r"out ?of ?gas|gas required exceeds", re.IGNORECASE)
REVERTED = re.compile(r"revert|VM Exception|EVM error|invalid opcode", re.IGNORECASE)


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


class Token(Contract):
    def __init__(self, chain: Chain, address: str) -> None:
        super().__init__(chain, load_artifact("IERC20Metadata"), address)

    @cached_property
    def decimals(self) -> int:
        try:
            return int(self.read("decimals"))
        except (Reverted, BadInput):
            raise BadInput(
                f"{self.address} is not an ERC-20 token with decimals(); check the address"
            ) from None

    @cached_property
    def symbol(self) -> str:
        """ERC-20 leaves it optional."""
        try:
            return str(self.read("symbol"))[:16]
        except (Reverted, BadInput):
            return "tokens"

    def balance(self, account: str) -> int:
        return int(self.read("balanceOf", account))

    def to_units(self, amount: Decimal) -> int:
        if not (amount.is_finite() and amount > 0 and abs(amount.adjusted()) < 80):
            raise BadInput(f"{amount} is not a valid amount; use a number above 0")
        units = Fraction(amount) * 10**self.decimals
        if units.denominator != 1:
            raise BadInput(f"{self.symbol} has {self.decimals} decimals, and {amount} has more; round it")
        if units > MAX_BOUNTY:
            raise BadInput(f"{amount} {self.symbol} is more than a task can hold; use a smaller bounty")
        return int(units)

    def show(self, units: int) -> str:
        whole, fraction = divmod(units, 10**self.decimals)
        digits = f".{fraction:0{self.decimals}}".rstrip("0").rstrip(".")
        return f"{whole:,}{digits} {self.symbol}"


def execute(chain: Chain, method: str, params: Sequence[Any], abi: Abi | None) -> str:
    """Requests eth_call or eth_estimateGas, and raises Reverted if the contract rejected the call."""
    try:
        return str(chain.request(method, params))
    except Refused as refusal:
        if data := _revert_data(refusal.data):
            raise _explain(data, abi) from None
        if OUT_OF_GAS.search(str(refusal)):
            raise Reverted("OutOfGas") from None
        if REVERTED.search(str(refusal)):
            raise Reverted("Unknown") from None
        raise


def _revert_data(data: Any) -> bytes:
    # Hardhat nests it under "data", Ganache's estimate under "result"; the others return it directly.
    if isinstance(data, dict):
        return _revert_data(data.get("data") or data.get("result"))
    is_hex = isinstance(data, str) and re.fullmatch(r"0x([0-9a-fA-F]{2})*", data)
    return from_hex(data) if is_hex else b""


def _explain(data: bytes, abi: Abi | None) -> Reverted:
    error = (abi.errors.get(data[:4]) if abi else None) or shipped_abi().errors.get(data[:4])
    if error:
        with suppress(Undecodable):
            return Reverted(error.name, error.inputs.decode(data[4:]))
    return Reverted("Unknown", (data,))
