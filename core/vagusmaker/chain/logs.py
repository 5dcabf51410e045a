"""Reading events in chain order, a page at a time, from endpoints that limit what they serve."""

import json
import os
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from vagusmaker.chain.abi import Abi, Undecodable, checksummed
from vagusmaker.chain.connection import Chain, Json, from_hex
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.events import Event
from vagusmaker.errors import VagusError

FIRST_SPAN = 64
PAGE_BYTES = 4 << 20
LOG_OVERHEAD = 600  # bytes of JSON around each log's data
PAGES_BEFORE_PROBING = 64
# If an endpoint refuses ranges this wide, it is cheaper to fetch all logs once than to filter on each pass.
NARROW_SPAN = 1024

Topic = int | str | bytes
# A filter on an indexed argument: one value, any of several values, or None for no filter.
Topics = Topic | Sequence[Topic] | None


def decode_log(log: Json, abi: Abi) -> Event | None:
    """None if the ABI has no such event. Raises Undecodable if it has, and the log does not fit."""
    topics = log["topics"]
    kind = abi.events.get((topics[0], len(topics))) if topics else None
    if kind is None:
        return None
    args = kind.decode(b"".join(map(from_hex, topics[1:])), from_hex(log["data"]))
    address = checksummed(log["address"])
    return kind.event_class(kind.name, args, address, *_position(log), log["transactionHash"])


class _Span:
    """How many blocks to request. It searches for the endpoint's limit, and occasionally tries a wider range."""

    def __init__(self) -> None:
        self.width = FIRST_SPAN
        # The widest range that was served, and the narrowest that was refused.
        self._served = 0
        self._refused: int | None = None
        self._pages = 0

    @property
    def is_narrow(self) -> bool:
        return self._refused is not None and self._refused <= NARROW_SPAN

    def refuse(self, span: int) -> None:
        self._refused = span
        if self._served >= span:
            self._served = 0
        self.width = (self._served + span) // 2

    def serve(self, span: int, size: int) -> None:
        self._served, self._pages = max(self._served, span), self._pages + 1
        if self._refused and span >= self._refused:
            self._refused = None
        if size > PAGE_BYTES:
            self.width = max(span * PAGE_BYTES // size, 1)
        elif size < PAGE_BYTES // 2:
            if self._refused is None:
                self.width = max(self.width, span * 2)
            elif self._pages % PAGES_BEFORE_PROBING:
                self.width = min(self.width * 2, (self._served + self._refused) // 2)
            else:
                self.width = self._refused


class LogCursor:
    """Follows the contracts' events from block `first`. Save `next_block` to resume after a restart.

    It polls ranges of blocks, because nodes forget filters. `names` picks events, and `topic1` the
    value (or any of the values) of their first indexed argument, as `topic2` does for the second. One thread
    polls a cursor.
    """

    def __init__(
        self,
        chain: Chain,
        contracts: Sequence[Contract],
        first: int,
        *,
        names: Sequence[str] | None = None,
        topic1: Topics = None,
        topic2: Topics = None,
    ) -> None:
        self.next_block = first
        self._chain = chain
        self._abis = {contract.address.lower(): contract.abi for contract in contracts}
        self._topics = _topic_filter(contracts, names, [topic1, topic2])
        self._last_returned = (-1, -1)
        self._span = _Span()

    def poll(self, last: int | None = None) -> Iterator[Event]:
        """The events not yet returned, up to block `last`, which defaults to the safe head."""
        last = self._chain.safe_head() if last is None else last
        while self.next_block <= last:
            logs, end = self._page(last)
            for log in sorted(logs, key=_position):
                position = _position(log)
                if log.get("removed") or position <= self._last_returned:
                    continue
                event = self._decode(log)
                self._last_returned, self.next_block = position, position[0]
                if event:
                    yield event
            self.next_block = end + 1

    def _page(self, last: int) -> tuple[list[Json], int]:
        """The logs of as many blocks as the endpoint will serve, and the last block that they cover."""
        if not self._abis or [] in self._topics:
            return [], last  # to a node, an empty list means "any"
        shared = _shared.get()
        if shared and not shared.covers(self):
            shared = None
        while True:
            if shared and (shared.pages or self._span.is_narrow):
                logs, end = shared.page(self.next_block)
                end = min(end, last)
                return [log for log in logs if self._wants(log, end)], end
            span = min(self._span.width, last - self.next_block + 1)
            end = self.next_block + span - 1
            query = {
                "address": list(self._abis),
                "topics": self._topics,
                "fromBlock": hex(self.next_block),
                "toBlock": hex(end),
            }
            try:
                logs = self._chain.request("eth_getLogs", [query], attempts=3 if span > 1 else None)
            except (Refused, ChainUnavailable):
                # Too wide a range shows as any error code, a 5xx or a time-out.
                if span == 1:
                    raise
                self._chain.head()  # raises if the chain is simply down
                self._span.refuse(span)
                continue
            if not isinstance(logs, list):
                raise ChainUnavailable(
                    f"the chain at {self._chain.label} sent an invalid reply to eth_getLogs; try again"
                )
            self._span.serve(span, size=sum(len(log["data"]) + LOG_OVERHEAD for log in logs))
            return [log for log in logs if self.next_block <= _position(log)[0] <= end], end

    def _wants(self, log: Json, end: int) -> bool:
        """The filter that a node would have applied."""
        topics = log["topics"]
        return (
            self.next_block <= _position(log)[0] <= end
            and log["address"].lower() in self._abis
            and len(topics) >= len(self._topics)
            and all(
                wanted is None or topic in wanted for topic, wanted in zip(topics, self._topics, strict=False)
            )
        )

    def _decode(self, log: Json) -> Event | None:
        abi = self._abis.get(log["address"].lower())
        try:
            return decode_log(log, abi) if abi else None
        except Undecodable as error:
            raise VagusError(
                f"a {error} log in block {_position(log)[0]} is malformed; pass another endpoint with --rpc"
            ) from None


class _SharedPages:
    """All the logs of some contracts up to the safe head, fetched once and kept in a file."""

    def __init__(self, source: LogCursor, file: IO[bytes]) -> None:
        self._source = source
        self._file = file
        self._blocks = range(source.next_block, source._chain.safe_head() + 1)
        # Each page's last block, and where it starts in the file.
        self.pages: list[tuple[int, int]] = []

    def covers(self, cursor: LogCursor) -> bool:
        source = self._source
        return (
            cursor is not source
            and cursor._chain is source._chain
            and cursor._abis.keys() <= source._abis.keys()
            and cursor.next_block in self._blocks
        )

    def page(self, block: int) -> tuple[list[Json], int]:
        """The logs of the page that holds this block, and its last block."""
        while self._source.next_block <= block:
            logs, end = self._source._page(self._blocks[-1])
            self.pages.append((end, self._file.seek(0, os.SEEK_END)))
            self._file.write(json.dumps(logs).encode() + b"\n")
            self._source.next_block = end + 1
        end, offset = self.pages[bisect_left(self.pages, (block, 0))]
        self._file.seek(offset)
        return json.loads(self._file.readline()), end


_shared: ContextVar[_SharedPages | None] = ContextVar("shared", default=None)


@contextmanager
def shared_pages(chain: Chain, contracts: Sequence[Contract], first: int) -> Iterator[None]:
    """For several passes over the same blocks. If the endpoint allows only narrow ranges, each is fetched once."""
    with tempfile.TemporaryFile() as file:
        outer = _shared.set(_SharedPages(LogCursor(chain, contracts, first), file))
        try:
            yield
        finally:
            _shared.reset(outer)


def _position(log: Json) -> tuple[int, int]:
    return int(log["blockNumber"], 16), int(log["logIndex"], 16)


def _topic_filter(
    contracts: Sequence[Contract], names: Sequence[str] | None, arguments: list[Topics]
) -> list[list[str] | None]:
    kinds = [kind for contract in contracts for kind in contract.abi.events.values()]
    if unknown := set(names or ()) - {kind.name for kind in kinds}:
        raise ValueError(f"none of the contracts emits {sorted(unknown)}")
    while arguments and arguments[-1] is None:
        arguments.pop()
    events = sorted({kind.topic for kind in kinds if names is None or kind.name in names})
    return [events, *map(_words, arguments)]


def _words(values: Topics) -> list[str] | None:
    return None if values is None else [*map(_word, [values] if isinstance(values, Topic) else values)]


def _word(value: Topic) -> str:
    if isinstance(value, bytes):
        return "0x" + value.ljust(32, b"\0").hex()
    return f"0x{int(value, 16) if isinstance(value, str) else value:064x}"
