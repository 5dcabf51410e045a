"""A connection to one chain: what kind it is, its head and its clock."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeVar

from vagusmaker.chain.endpoint import Endpoint
from vagusmaker.chain.errors import ChainUnavailable, Refused, StateGone
from vagusmaker.errors import BadInput

DEVNET_IDS = (1337, 31337)
DEVNET_CLIENTS = ("ganache", "anvil", "hardhat")
SAFE_CONFIRMATIONS = 12
ATTEMPTS = 9  # about 12 seconds of back-off in all
GREETING_SECONDS = 10.0
PUBLIC_SECONDS = 30.0
DEVNET_SECONDS = 300.0  # Ganache answers nobody while it runs a big transaction
MINING_TRIES = 10

Json = dict[str, Any]
T = TypeVar("T")

_turns: dict[tuple[int, str], threading.RLock] = {}
_checking: ContextVar[tuple["Chain", int] | None] = ContextVar("checking", default=None)


class Reads(Enum):
    """Which state is read when a read asks for a particular block."""

    RECENT = auto()  # that block's, or the latest if the node has pruned it
    EXACT = auto()  # that block's, or else StateGone is raised
    NEWEST = auto()


_reads: ContextVar[Reads] = ContextVar("reads", default=Reads.RECENT)


@contextmanager
def reading(reads: Reads) -> Iterator[None]:
    """Set how state is read. If these are nested, the outermost one applies."""
    outer = _reads.set(reads if _reads.get() is Reads.RECENT else _reads.get())
    try:
        yield
    finally:
        _reads.reset(outer)


class Chain:
    """Synchronous, and safe to share between threads.

    `timeout` is the wait for one answer in seconds, and `attempts` bounds the tries for one request.
    """

    def __init__(
        self,
        url: str,
        confirmations: int | None = None,
        *,
        timeout: float | None = None,
        attempts: int = ATTEMPTS,
    ) -> None:
        self.url = url.strip()
        probe = Endpoint(self.url, timeout or GREETING_SECONDS)
        self.label = probe.label
        self.chain_id, self.dev_client = _identify(probe)
        self.is_devnet = self.dev_client is not None
        self.is_local = self.is_devnet and probe.is_loopback
        self.confirmations = _depth(confirmations, default=0 if self.is_devnet else SAFE_CONFIRMATIONS)
        self.endpoint = Endpoint(self.url, timeout or (DEVNET_SECONDS if self.is_devnet else PUBLIC_SECONDS))
        self._attempts = attempts
        # Returns a re-entrant lock with that name, which is shared with other processes.
        self.shared_lock: Callable[[str], AbstractContextManager[object]] = nullcontext
        self._head = 0
        self._head_lock = threading.Lock()

    def request(self, method: str, params: Sequence[Any] = (), *, attempts: int | None = None) -> Any:
        """The result of a JSON-RPC request. Raises Refused, or ChainUnavailable after its retries."""
        return self.endpoint.request(method, params, attempts or self._attempts)

    @contextmanager
    def turn(self, address: str) -> Iterator[None]:
        """A re-entrant lock on a key. Hold it from reading the key's nonce until the transaction is sent."""
        address = address.lower()
        threads = _turns.setdefault((self.chain_id, address), threading.RLock())
        with threads, self.shared_lock(f"{self.chain_id}-{address}"):
            yield

    def head(self) -> int:
        """The newest block's number. It decreases only if the block that we saw last is really gone."""
        with self._head_lock:
            reported = int(self.request("eth_blockNumber"), 16)
            if reported >= self._head or self._find_block(hex(self._head)) is None:
                self._head = reported
            return self._head

    def safe_head(self) -> int:
        """The newest block that has its confirmations."""
        return max(self.head() - self.confirmations, 0)

    def block(self, number: int | None = None, *, in_full: bool = False) -> Json:
        """A block as the node returns it, the latest by default. Its transactions are hashes, unless `in_full`."""
        block = self._find_block(block_tag(number), in_full)
        if block is None:
            raise ChainUnavailable(f"the chain at {self.label} has no block {number} yet; try again later")
        return block

    def read_state(self, block: int | None, ask: Callable[[str], T]) -> T:
        """Call `ask` with the block tag to use for reading the state at `block`. See `Reads`."""
        if block is not None and _reads.get() is not Reads.NEWEST:
            try:
                return self.as_of(block, lambda: ask(hex(block)))
            except StateGone:
                if _reads.get() is Reads.EXACT:
                    raise
        return ask("latest")

    def newest_state_block(self) -> int:
        """The latest block whose state a read may have seen. anvil's state can be one block ahead of its head."""
        head = self.head()
        return head + 1 if self.dev_client == "anvil" and self._is_mined_past(head) else head

    def as_of(self, block: int | None, read: Callable[[], T]) -> T:
        """Call `read`, which reads the state at `block`, and call it again if anvil was mining meanwhile.

        While it mines, anvil returns the next block's state for its latest block. Nested calls share one check.
        """
        if (
            self.dev_client != "anvil"
            or block is None
            or block < self._head
            or _reads.get() is Reads.NEWEST
            or _checking.get() == (self, block)
        ):
            return read()
        outer = _checking.set((self, block))
        try:
            answer = read()
        finally:
            _checking.reset(outer)
        return read() if self._is_mined_past(block) else answer

    def block_time(self, number: int) -> int:
        return int(self.block(number)["timestamp"], 16)

    def now(self) -> int:
        """The chain's time. An idle devnet mines no blocks, so there it is the node's own clock."""
        return max(self._latest_time(), self._devnet_clock() if self.mines_on_demand else 0)

    @cached_property
    def mines_on_demand(self) -> bool:
        """Whether it is a devnet that makes no blocks of its own accord. Only anvil can say that it does."""
        return self.is_devnet and not (self.dev_client == "anvil" and self.request("anvil_getIntervalMining"))

    def tick(self) -> bool:
        """Bring an idle devnet's latest block up to the present. Returns whether it mined a block."""
        behind = self.mines_on_demand and self._latest_time() < (now := self._devnet_clock())
        if behind:
            self._mine_at(now)
        return behind

    def skip(self, seconds: int) -> None:
        """Move a devnet's clock forward."""
        if not self.is_devnet:
            raise BadInput(f"the chain at {self.label} is not a devnet, so its clock cannot be moved")
        until = self._latest_time() + seconds
        self.request("evm_increaseTime", [seconds], attempts=1)  # a retry could skip twice
        self._mine_at(until)

    def code(self, address: str, block: int | None = None) -> bytes:
        return from_hex(self.request("eth_getCode", [address, block_tag(block)]))

    def balance(self, address: str) -> int:
        return int(self.request("eth_getBalance", [address, "latest"]), 16)

    def receipt(self, tx_hash: str) -> Json | None:
        """A receipt as the node returns it, or None while the transaction is not in a block."""
        receipt: Json | None = self.request("eth_getTransactionReceipt", [tx_hash])
        if not (receipt and receipt.get("blockNumber")):
            return None
        # Otherwise a lagging replica could report a head from before our own transaction.
        with self._head_lock:
            self._head = max(self._head, int(receipt["blockNumber"], 16))
        return receipt

    def _find_block(self, tag: str, in_full: bool = False) -> Json | None:
        # One URL often hides several replicas, and the next may have what this one lacks.
        for pause in (0, 0.02, 0.05) if self.is_devnet else (0, 0.2, 0.5, 1, 2):
            time.sleep(pause)
            block: Json | None = self.request("eth_getBlockByNumber", [tag, in_full])
            if block is not None:
                return block
        return None

    def _is_mined_past(self, block: int) -> bool:
        # A transaction changes the state, a moment later its block appears, and only then does it leave the pool.
        for pause in (0, 0.005, 0.05, 0.2):
            time.sleep(pause)
            pooled = int(self.request("txpool_status")["pending"], 16)
            if self.head() > block:
                return True
            if not pooled:
                break
        return False

    def _latest_time(self) -> int:
        return int(self.block()["timestamp"], 16)

    def _mine_at(self, earliest: int) -> None:
        """Ganache answers a request to mine with the block that it is busy with, whose time was set before."""
        for _ in range(MINING_TRIES):
            self.request("evm_mine")
            if self.dev_client != "ganache" or self._latest_time() >= earliest:
                return

    def _devnet_clock(self) -> int:
        # All three development clients answer this with their whole offset from the wall clock.
        return int(time.time()) + int(str(self.request("evm_increaseTime", [0])), 0)


def block_tag(number: int | None) -> str:
    return "latest" if number is None else hex(number)


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text[2:])


def _identify(endpoint: Endpoint) -> tuple[int, str | None]:
    """The chain id, and the development client's name if this is a devnet."""
    try:
        chain_id = int(endpoint.request("eth_chainId", [], attempts=4), 16)
        version = endpoint.request("web3_clientVersion", [], attempts=4) if chain_id in DEVNET_IDS else ""
    except (ChainUnavailable, Refused) as error:
        raise BadInput(str(error)) from None
    except (TypeError, ValueError):
        raise BadInput(f"{endpoint.label} is not an Ethereum chain; check the URL") from None
    if str(version).startswith("EthereumJS TestRPC"):
        raise BadInput(
            f"{endpoint.label} is ganache-cli 6 or older, which cannot run the Shanghai EVM; get Ganache 7 "
            "with `npm uninstall -g ganache-cli && npm install -g ganache`, and start `ganache-cli` again"
        )
    return chain_id, next((name for name in DEVNET_CLIENTS if name in str(version).lower()), None)


def _depth(given: int | None, default: int) -> int:
    text = os.environ.get("VAGUSMAKER_CONFIRMATIONS", "").strip() if given is None else str(given)
    if text and not text.isdecimal():
        raise BadInput(
            f"confirmations (VAGUSMAKER_CONFIRMATIONS) must be a whole number of blocks, not {text!r}"
        )
    return int(text or default)
