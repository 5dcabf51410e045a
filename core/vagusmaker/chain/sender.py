"""Sending transactions from one key, and topping it up for gas on a devnet."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import rlp  # type: ignore[import-untyped]
from eth_account.signers.local import LocalAccount

from vagusmaker.chain.abi import Abi, Undecodable, checksummed, shipped_abi
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.chain.budget import GasBudget
from vagusmaker.chain.connection import Chain, Json, from_hex
from vagusmaker.chain.contract import Call, Contract, execute
from vagusmaker.chain.delivery import NO_MONEY, Delivery, Market, no_money, nonce_at
from vagusmaker.chain.errors import ChainUnavailable, OutOfGasMoney, Refused, Reverted
from vagusmaker.chain.events import E, Event
from vagusmaker.chain.logs import decode_log
from vagusmaker.errors import BadInput
from vagusmaker.keys import is_dev_key
from vagusmaker.protocol.answers import keccak

TRANSACTION_GAS_CAP = 1 << 24  # EIP-7825
ESTIMATES = 3
FRESH_SECONDS = 2.0
# The first five accounts play the roles, and a person is likeliest to use them too, so they pay last.
FIRST_SOURCE = 5
# Small, so that ten accounts of 1,000 coins can pay for tens of thousands of keys.
SMALLEST_GIFT = 10**17
RECEIPT_SECONDS = 60


@dataclass(frozen=True)
class Receipt:
    tx_hash: str
    block: int
    gas_used: int
    events: tuple[Event, ...]  # from every contract that ran

    def events_of(self, cls: type[E], contract: Contract) -> list[E]:
        """Only what `contract` logged: a token or a rules contract can log an event that looks like ours."""
        return [each for each in self.events if isinstance(each, cls) and each.address == contract.address]


class Sender:
    """Sends each call exactly once, and returns when it has its confirmations. Threads may share it.

    On a devnet, an account that cannot pay for gas is topped up. With a `budget`, a transaction that could cost
    more than is left raises BudgetSpent, and a stuck one is repriced only within it.

    A transaction not mined within `stuck_after` seconds is replaced. After `patience` seconds without
    progress `send` raises ChainUnavailable; sending the same call again resumes that transaction.
    """

    def __init__(self, chain: Chain, account: LocalAccount, budget: GasBudget | None = None) -> None:
        if not chain.is_devnet and is_dev_key(account.address):
            raise BadInput(
                f"{account.address} is a publicly known development key, and {chain.label} is not a "
                "devnet; make your own with `vagusmaker keys new`"
            )
        self.chain = chain
        self.account = account
        self.budget = budget
        self.address: str = account.address
        self.stuck_after = 2.0 if chain.is_devnet else 45.0
        self.patience = 60.0 if chain.is_devnet else 900.0
        self._market: Market | None = None
        self._unfinished: Delivery | None = None

    def estimate(self, call: Call, extra_gas: int = 0) -> int:
        """The gas to send the call with: the chain's estimate, and a margin. Raises Reverted."""
        market = self._read_market()
        # Ganache estimates far more slowly than it calls, and gas that is not used is not paid for.
        # A budget, though, must have room for the whole limit.
        is_unlimited = self.chain.dev_client == "ganache" and not (call.value or self.budget)
        if is_unlimited and top_up(self.chain, self.address, market):
            self._dry_run("eth_call", call, market.gas_limit)
            return market.gas_limit
        try:
            needed = int(self._dry_run("eth_estimateGas", call), 16)
        except Reverted as error:
            if not error.may_lack_gas:
                raise
            # Under Amsterdam new state may take gas beyond the cap, but Hardhat looks there only when told to.
            try:
                needed = int(self._dry_run("eth_estimateGas", call, market.gas_limit), 16)
            except Refused:
                raise error from None
        # An estimate above the cap shows that this chain allows more.
        most = TRANSACTION_GAS_CAP if needed <= TRANSACTION_GAS_CAP else market.gas_limit
        return min(needed * 5 // 4 + extra_gas, most, market.gas_limit)

    def send(self, call: Call, gas: int | None = None, *, extra_gas: int = 0) -> Receipt:
        """Raises Reverted: before anything is sent, unless `gas` is given, which skips the trial run."""
        receipt = self._transact(call, gas, extra_gas)
        events = tuple(filter(None, (_event(log, call) for log in receipt["logs"])))
        block, gas_used = int(receipt["blockNumber"], 16), int(receipt["gasUsed"], 16)
        return Receipt(receipt["transactionHash"], block, gas_used, events)

    def deploy(self, artifact: Artifact, *args: Any) -> Contract:
        abi = Abi(artifact.abi)
        receipt = self._transact(Call(None, artifact.bytecode + abi.constructor.encode(args), abi=abi))
        return Contract(self.chain, artifact, receipt["contractAddress"])

    def address_at(self, nonce: int) -> str:
        """The address of the contract that this key deploys with that nonce."""
        return created_address(self.address, nonce)

    def settled_nonce(self) -> int:
        """The next nonce, once this key has no pending transactions. A killed command may have left some."""
        deadline = time.monotonic() + self.patience
        while nonce_at(self.chain, self.address, "pending") > (
            mined := nonce_at(self.chain, self.address, "latest")
        ):
            if time.monotonic() > deadline:
                raise ChainUnavailable(
                    f"an earlier transaction of {self.address} is still pending on {self.chain.label}; "
                    "run the same command again once it is mined"
                )
            time.sleep(0.5)
        return mined

    def _transact(self, call: Call, gas: int | None = None, extra_gas: int = 0) -> Json:
        with self.chain.turn(self.address):
            try:
                return self._land(call, gas, extra_gas)
            except OutOfGasMoney:
                if not top_up(self.chain, self.address):
                    raise
            return self._land(call, gas, extra_gas)

    def _land(self, call: Call, gas: int | None, extra_gas: int) -> Json:
        # Others' transactions can land between our estimate and ours, and make it cost more: the vote
        # that confirms a step does more work. A failed transaction changed nothing, so estimate again.
        for _ in range(ESTIMATES if gas is None else 1):
            delivery, receipt = self._deliver(call, gas, extra_gas)
            if int(receipt["status"], 16):
                return receipt
        raise self._replay(delivery, receipt)

    def _deliver(self, call: Call, gas: int | None, extra_gas: int) -> tuple[Delivery, Json]:
        delivery = self._unfinished
        if not (delivery and delivery.call == call):
            market = self._read_market()
            gas = min(gas, market.gas_limit) if gas else self.estimate(call, extra_gas)
            delivery = Delivery(self.chain, self.account, call, gas, market, self.stuck_after, self.budget)
        self._unfinished = None
        try:
            receipt = delivery.finish(self.patience)
        except ChainUnavailable:
            self._unfinished = delivery
            raise
        if self._market:
            self._market = self._market._replace(block=int(receipt["blockNumber"], 16))
        return delivery, receipt

    def _read_market(self) -> Market:
        if self._market is None or time.monotonic() - self._market.read_at >= FRESH_SECONDS:
            self._market = Market.read(self.chain)
        return self._market

    def _dry_run(self, method: str, call: Call, gas: int | None = None) -> str:
        params = [self._request(call, gas), "latest"]
        try:
            return execute(self.chain, method, params, call.abi)
        except Reverted:
            # On an idle devnet the call ran in the past, where a waiting time may not have been over.
            if not self.chain.mines_on_demand:
                raise
            self.chain.tick()  # it may mine nothing, because someone else has since the call
        except Refused as refusal:
            raise no_money(self.chain, self.address) if NO_MONEY.search(str(refusal)) else refusal from None
        return execute(self.chain, method, params, call.abi)

    def _replay(self, delivery: Delivery, receipt: Json) -> Reverted:
        """Why a transaction failed. Receipts do not say, so run it again."""
        request = self._request(delivery.call, delivery.gas)
        cause = Reverted("Unknown")
        for block in (receipt["blockNumber"], "latest"):  # a node may have pruned the older state
            try:
                execute(self.chain, "eth_call", [request, block], delivery.call.abi)
            except Reverted as reverted:
                cause = reverted
            except Refused:
                continue
            break
        # When an inner call runs out of gas, its caller reverts without data and with a little left.
        if cause.name == "Unknown" and int(receipt["gasUsed"], 16) > delivery.gas * 0.9:
            return Reverted("OutOfGas")
        return cause

    def _request(self, call: Call, gas: int | None) -> Json:
        request = {"from": self.address, "data": "0x" + call.data.hex(), "value": hex(call.value)}
        return request | ({"to": call.to} if call.to else {}) | ({"gas": hex(gas)} if gas else {})


def created_address(creator: str, nonce: int) -> str:
    return checksummed("0x" + keccak(rlp.encode([from_hex(creator), nonce]))[12:].hex())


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


def _event(log: Json, call: Call) -> Event | None:
    own = call.abi if checksummed(log["address"]) == call.to else None
    with suppress(Undecodable):  # a token or a rules contract may log anything
        return decode_log(log, own or shipped_abi())
    return None
