"""Paying for gas: what a transaction offers under EIP-1559, and topping up accounts on a devnet."""

import secrets
import time
from typing import NamedTuple

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import Refused
from vagusmaker.errors import BadInput

SALT_WEI = 1 << 20
# The first five accounts play the roles, and a person is likeliest to use them too, so they pay last.
FIRST_SOURCE = 5
# Small, so that ten accounts of 1,000 coins can pay for tens of thousands of keys.
SMALLEST_GIFT = 10**17
RECEIPT_SECONDS = 60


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
    def max_cost(self) -> int:
        """The most that one transaction can cost, in wei."""
        return self.gas_limit * (2 * self.base_fee + self.tip + SALT_WEI)

    def fees(self) -> Fees:
        # The cap is a limit and not a price, so a few random wei cost nothing. They give equal calls
        # different hashes: one can never be taken for the other, whatever nonce a stale node reports.
        return Fees(self.tip, 2 * self.base_fee + self.tip + secrets.randbelow(SALT_WEI))


def top_up(chain: Chain, address: str, market: Market | None = None) -> bool:
    """Returns whether the account can now pay for any transaction. Only a devnet has accounts to pay from."""
    if not chain.is_devnet:
        return False
    enough = 2 * (market or Market.read(chain)).max_cost
    if chain.balance(address) >= enough:
        return True
    try:
        accounts = chain.request("eth_accounts")
    except Refused:
        return False
    gift = max(2 * enough, SMALLEST_GIFT)
    for source in accounts[FIRST_SOURCE:] + accounts[:FIRST_SOURCE]:
        if chain.balance(source) > 2 * gift and _pay(chain, source, address, gift):
            return True
    return False


def _pay(chain: Chain, source: str, to: str, wei: int) -> bool:
    try:
        with chain.turn(source):
            tx_hash = chain.request("eth_sendTransaction", [{"from": source, "to": to, "value": hex(wei)}])
            deadline = time.monotonic() + RECEIPT_SECONDS
            while not (receipt := chain.receipt(tx_hash)) and time.monotonic() < deadline:
                time.sleep(0.005)
    except Refused:  # the account is locked, or somebody else has just sent from it
        return False
    return receipt is not None and int(receipt["status"], 16) == 1
