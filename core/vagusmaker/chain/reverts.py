"""Running a call without sending it, and naming the cause when it reverts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vagusmaker.chain.abi import Abi, Undecodable, shipped_abi
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.errors import Refused, Reverted

OUT_OF_GAS = re.compile(r"out ?of ?gas|gas required exceeds", re.IGNORECASE)
REVERTED = re.compile(r"revert|VM Exception|EVM error|invalid opcode", re.IGNORECASE)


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
