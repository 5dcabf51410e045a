"""Getting one call into the chain exactly once.

A nonce can be used only once, so the call is resent and repriced with the same nonce as often as
necessary. It gets a new nonce only when confirmed blocks show that another
transaction used the old one.
"""

import re
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from eth_account.signers.local import LocalAccount

from vagusmaker.chain.budget import GasBudget
from vagusmaker.chain.connection import Chain, Json, from_hex
from vagusmaker.chain.contract import Call
from vagusmaker.chain.errors import ChainUnavailable, OutOfGasMoney, OverGasCap, Refused
from vagusmaker.errors import BadInput, VagusError

SALT_WEI = 1 << 20
TRANSFER_GAS = 21_000
MOST_RAISES = 10  # about three times the first offer, unless the market rate itself is higher
NO_MONEY = re.compile(r"insufficient (funds|balance)|enough funds", re.IGNORECASE)
# Refusals that go away after a wait, or with a higher fee or another nonce.
RETRYABLE = re.compile(
    r"nonce|\bknown|already|underpriced|replace|base ?fee|too low|pool is full", re.IGNORECASE
)
TOO_MUCH_GAS = re.compile(r"transaction gas cap|gas limit too high", re.IGNORECASE)
# An EIP-7702 account may have one transaction in the pool, and a node can be slow to see that it has left.
ONE_AT_A_TIME = re.compile(r"in-?flight|delegated", re.IGNORECASE)
TOO_LITTLE_GAS = re.compile(
    r"intrinsic gas|gas floor|floor data gas|requires at least \d+ gas", re.IGNORECASE
)


class Fees(NamedTuple):
    """What a transaction offers to pay, under EIP-1559."""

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


def next_nonce(chain: Chain, address: str) -> int:
    # A devnet mines at once, and builds a whole block to answer for "pending".
    return nonce_at(chain, address, "latest" if chain.is_devnet else "pending")


def nonce_at(chain: Chain, address: str, tag: str) -> int:
    return int(chain.request("eth_getTransactionCount", [address, tag]), 16)


class Delivery:
    def __init__(
        self,
        chain: Chain,
        account: LocalAccount,
        call: Call,
        gas: int,
        market: Market,
        stuck_after: float,
        budget: GasBudget | None,
    ) -> None:
        self.call = call
        self.gas = gas
        self._chain = chain
        self._account = account
        self._stuck_after = stuck_after
        self._budget, self._booked = budget, 0
        self._start(next_nonce(chain, account.address), market)

    def finish(self, patience: float) -> Json:
        """The receipt, once it has its confirmations. After ChainUnavailable it may be called again."""
        deadline, depth = time.monotonic() + patience, self._depth
        pause, longest_pause = 0.002, 0.1 if self._chain.is_devnet else 2.0
        while True:
            outage = None
            try:
                if receipt := self._advance():
                    if self._budget:
                        self._book(_cost(receipt))
                    return receipt
            except (ChainUnavailable, Refused) as error:
                if error is self._refusal:
                    raise
                outage = error
            if self._depth > depth:
                deadline, depth = time.monotonic() + patience, self._depth
            if time.monotonic() > deadline:
                cause = outage or self._refusal or "it is not confirmed yet"
                raise ChainUnavailable(f"transaction {self._hashes[-1]} may still go through, but {cause}")
            time.sleep(pause)
            pause = min(pause * 2, longest_pause)

    def _start(self, nonce: int, market: Market) -> None:
        self._nonce = nonce
        self._first_block = market.block
        self._hashes: list[str] = []
        self._may_be_pooled = False
        self._refusal: Refused | None = None
        self._lost_by: Json | None = None  # a block by which another transaction had used the nonce
        self._depth = 0
        fees = market.fees()
        self._book(0)  # an offer whose nonce another transaction took costs nothing
        if self._budget:
            self._budget.require(self.gas * fees.cap)
        self._offer(fees)

    def _book(self, wei: int) -> None:
        if self._budget and wei != self._booked:
            self._budget.book(wei - self._booked)
        self._booked = wei

    def _offer(self, fees: Fees) -> None:
        self._book(self.gas * fees.cap)
        self._fees = fees
        tx_hash, self._raw = self._sign(self.call, self._nonce, self.gas)
        self._hashes.append(tx_hash)
        self._offered_at = time.monotonic()
        self._unsent = True

    def _advance(self) -> Json | None:
        if self._unsent and not self._may_be_pooled:
            self._broadcast()
        if receipt := self._receipt():
            return receipt if self._is_confirmed(receipt) else None
        if (
            self._refusal
            and not (self._may_be_pooled or self._unsent)
            and (fatal := self._fatal(self._refusal))
        ):
            self._book(0)
            raise fatal

        chain, address = self._chain, self._account.address
        used = nonce_at(chain, address, "latest")
        if used > self._nonce:
            if self._was_overtaken():
                self._start(max(used, next_nonce(chain, address)), Market.read(chain))
            return None
        if time.monotonic() - self._offered_at > self._stuck_after:
            self._reprice()
            self._spend_nonces(used)
        if self._unsent and used == self._nonce and not self._would_run_twice():
            self._broadcast()
        return None

    def _broadcast(self) -> None:
        # Tried once: after a time-out, the receipt is the first thing to look for.
        self._unsent, self._refusal = False, None
        try:
            self._chain.request("eth_sendRawTransaction", [self._raw], attempts=1)
        except Refused as refusal:
            self._refusal = refusal  # not final: Hardhat refuses a transaction that it mined if it reverted
            self._unsent = bool(ONE_AT_A_TIME.search(str(refusal)))
            return
        except ChainUnavailable:
            self._unsent = True
        self._may_be_pooled = True

    def _would_run_twice(self) -> bool:
        """Ganache takes nonce 0 to mean "the next one", so it runs every copy of a key's first call."""
        if self._nonce > 0 or self._chain.dev_client != "ganache":
            return False
        return any(self._chain.request("eth_getTransactionByHash", [tx_hash]) for tx_hash in self._hashes)

    def _fatal(self, refusal: Refused) -> VagusError | None:
        if NO_MONEY.search(str(refusal)):
            return no_money(self._chain, self._account.address)
        if TOO_MUCH_GAS.search(str(refusal)):
            return OverGasCap(self._chain.label, self.gas)
        return refusal if TOO_LITTLE_GAS.search(str(refusal)) or not RETRYABLE.search(str(refusal)) else None

    def _receipt(self) -> Json | None:
        return next(filter(None, map(self._chain.receipt, reversed(self._hashes))), None)

    def _is_confirmed(self, receipt: Json) -> bool:
        if self._chain.confirmations == 0:
            return True
        number = int(receipt["blockNumber"], 16)
        return self._is_deep_enough(number) and self._is_canonical(number, receipt["blockHash"])

    def _is_deep_enough(self, number: int) -> bool:
        self._depth = self._chain.head() - number
        if self._depth < self._chain.confirmations:
            self._chain.tick()  # nothing else would ever add a block to an idle devnet
        return self._depth >= self._chain.confirmations

    def _is_canonical(self, number: int, block_hash: str) -> bool:
        return bool(self._chain.block(number)["hash"] == block_hash)

    def _was_overtaken(self) -> bool:
        """Whether another transaction has permanently taken our nonce.

        Only finding that transaction in a confirmed block proves it. A missing receipt does not, because receipts
        lag. Nor does a used nonce, because anvil counts a transaction before its block appears.
        """
        chain = self._chain
        block = self._lost_by or chain.block()
        number = int(block["number"], 16)
        if self._lost_by is None:
            if not self._is_nonce_taken_by(number):
                return False
            self._lost_by = block
        if chain.confirmations and not self._is_deep_enough(number):
            return False
        self._lost_by = None
        return self._is_canonical(number, block["hash"]) and self._receipt() is None

    def _is_nonce_taken_by(self, last: int) -> bool:
        chain, address = self._chain, self._account.address
        first = max(min(self._first_block, last) - chain.confirmations, 1)
        for number in range(last, first - 1, -1):
            for each in chain.block(number, in_full=True)["transactions"]:
                if each["from"].lower() == address.lower() and int(each["nonce"], 16) == self._nonce:
                    return each["hash"] not in self._hashes
        # Or it was taken before we began, and a replica that lagged gave it to us.
        return first <= last and nonce_at(chain, address, hex(first - 1)) > self._nonce

    def _reprice(self) -> None:
        """The node may have dropped the transaction, or found it too cheap."""
        market_rate = Market.read(self._chain).fees()
        fees = self._fees.raised(market_rate)
        may_pay = not self._budget or self._budget.allows(self.gas * fees.cap - self._booked)
        if may_pay and (len(self._hashes) <= MOST_RAISES or market_rate.cap > self._fees.cap * 9 // 8):
            self._offer(fees)
        else:
            self._offered_at, self._unsent = time.monotonic(), True

    def _spend_nonces(self, first: int) -> None:
        """Fill earlier lost or stuck nonces with empty transfers. Using one for the call could run it twice."""
        with suppress(Refused):
            for nonce in range(first, self._nonce):
                _, raw = self._sign(Call(self._account.address, b""), nonce, TRANSFER_GAS)
                self._chain.request("eth_sendRawTransaction", [raw])

    def _sign(self, call: Call, nonce: int, gas: int) -> tuple[str, str]:
        signed = self._account.sign_transaction(
            {
                "chainId": self._chain.chain_id,
                "nonce": nonce,
                "to": from_hex(call.to or "0x"),
                "value": call.value,
                "data": call.data,
                "gas": gas,
                "maxFeePerGas": self._fees.cap,
                "maxPriorityFeePerGas": self._fees.tip,
            }
        )
        return signed.hash.to_0x_hex(), signed.raw_transaction.to_0x_hex()


def _cost(receipt: Json) -> int:
    """Some rollups add a fee for data, which only the receipt shows."""
    return int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16) + int(
        receipt.get("l1Fee") or "0", 16
    )


def no_money(chain: Chain, address: str) -> OutOfGasMoney:
    return OutOfGasMoney(
        f"{address} cannot pay for this transaction and its gas on {chain.label}; "
        "send that address some of the chain's native coin, such as ETH"
    )
