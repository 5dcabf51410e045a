"""What a transaction offers to pay, under EIP-1559."""

import secrets
import time
from typing import NamedTuple

from vagusmaker.chain.connection import Chain
from vagusmaker.errors import BadInput

FRESH_SECONDS = 2.0
SALT_WEI = 1 << 20


class Fees(NamedTuple):
    tip: int
    cap: int

    def raised(self, market_rate: "Fees") -> "Fees":
        """Enough to replace a transaction that offered these fees: nodes require 10% more on both."""
        return Fees(max(self.tip * 9 // 8 + 1, market_rate.tip), max(self.cap * 9 // 8 + 1, market_rate.cap))


class Market(NamedTuple):
    """The gas limit and the fees of the latest block."""

    block: int
    gas_limit: int
    base_fee: int
    tip: int
    read_at: float

    @classmethod
    def read(cls, chain: Chain) -> "Market":
        block = chain.block()
        if block.get("baseFeePerGas") is None:
            raise BadInput(f"the chain at {chain.label} has no EIP-1559 fees; use a chain that supports them")
        number, gas_limit, base_fee = (int(block[key], 16) for key in ("number", "gasLimit", "baseFeePerGas"))
        tip = int(chain.request("eth_maxPriorityFeePerGas"), 16)
        return cls(number, gas_limit, base_fee, tip, time.monotonic())

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self.read_at < FRESH_SECONDS

    @property
    def max_cost(self) -> int:
        """The most that one transaction can cost, in wei."""
        return self.gas_limit * (2 * self.base_fee + self.tip + SALT_WEI)

    def fees(self) -> Fees:
        # The cap is a limit and not a price, so a few random wei cost nothing. They give equal calls
        # different hashes: one can never be taken for the other, whatever nonce a stale node reports.
        return Fees(self.tip, 2 * self.base_fee + self.tip + secrets.randbelow(SALT_WEI))
