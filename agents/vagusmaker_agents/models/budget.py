"""Limits on model calls and their cost that hold across restarts, and what each voter has used."""

import asyncio
import errno
import fcntl
import json
import math
import os
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from vagusmaker.errors import VagusError, require_format
from vagusmaker.files import draft_of
from vagusmaker_agents.models.base import OutOfCalls, Tokens
from vagusmaker_agents.models.prices import Price, dollars
from vagusmaker_agents.models.prompts import BYTES_PER_TOKEN
from vagusmaker_agents.models.voters import VoterSettings

FORMAT_VERSION = 1
# A count outlives its process as soon as it is written. A power cut can lose the calls of this long.
_SYNC_SECONDS = 1
_SYNCS = ThreadPoolExecutor(1)
_read_price = cache(Price.read)


class Usage(NamedTuple):
    calls: int
    # Tokens, by the server's own counts, and their cost in dollars. The costs are None without a price.
    prompt: int
    reply: int
    cost: Decimal | None
    # Those of `calls` that lack a count or a reply, and the cost of the tokens that `cost` therefore misses.
    uncounted: int
    estimated_cost: Decimal | None


class _Count(NamedTuple):
    calls: int = 0
    prompt: int = 0
    reply: int = 0
    uncounted: int = 0
    estimated_prompt: int = 0
    estimated_reply: int = 0


class _File(BaseModel):
    version: int
    used: int
    id: str = ""
    rejected: dict[str, list[str]] = Field(default_factory=dict)
    # By voter: a `_Count`, and the last price, which still applies after the voter is renamed or leaves.
    voters: dict[str, tuple[int, int, int, int, int, int]] = Field(default_factory=dict)
    prices: dict[str, str] = Field(default_factory=dict)


@dataclass
class _Seen:
    """A voter's counted calls in this process, from which its others are estimated."""

    size: int = 0
    prompt: int = 0
    longest_reply: int = 0
    # A server may add a system prompt of its own.
    most_added: int = 64


@dataclass(eq=False)
class Call:
    """One request. `CallBudget.call` makes it, and whoever sends it notes how it ended."""

    voter: str
    # The prompt's bytes.
    size: int
    worst: Tokens
    # The dollars held for it until the file counts it.
    held: Decimal = Decimal(0)
    # What the file counts for it.
    count: _Count = field(default_factory=_Count)
    # The server's counts, the reply's bytes if one came, and whether it was an error that is not billed.
    tokens: Tokens = field(default_factory=Tokens)
    reply_size: int | None = None
    is_free: bool = False


class CallBudget:
    """Calls counted in the file at `path`, which models, threads and processes can share.

    The file is locked and overwritten in place, once for all the calls that start or end in one turn of the event
    loop. An object belongs to one loop, and for `max_cost` the voters must share one.
    """

    def __init__(self, path: Path, limit: int | None, max_cost: Decimal | None = None) -> None:
        self.limit = limit
        self.max_cost = max_cost
        self.path = path
        self._sync_at = 0.0
        self._prices: dict[str, str] = {}
        self._seen: defaultdict[str, _Seen] = defaultdict(_Seen)
        # Calls wait in order, so that cheap ones cannot keep a costly one out.
        self._queue, self._ended = asyncio.Lock(), asyncio.Event()
        self._under_way, self._held = 0, Decimal(0)
        # What the file is to count for these calls.
        self._unwritten: dict[Call, _Count] = {}

    @property
    def used(self) -> int:
        return self._read().used

    @property
    def id(self) -> str:
        """It changes when the file is deleted and the count starts again. A file of release 0.1.0 has none."""
        return self._read().id or self.path.stem

    def set_prices(self, voters: Iterable[VoterSettings]) -> None:
        """These voters' prices replace those in the file, also for the tokens already counted."""
        self._prices |= {voter.name: str(voter.price or "") for voter in voters}

    def usage(self) -> dict[str, Usage]:
        """By voter's name."""
        saved, usage = self._read(), {}
        for name, (calls, prompt, reply, uncounted, *estimated) in saved.voters.items():
            price = _read_price(text) if (text := saved.prices.get(name)) else None
            cost, estimate = (price.of(prompt, reply), price.of(*estimated)) if price else (None, None)
            usage[name] = Usage(calls, prompt, reply, cost, uncounted, estimate)
        return usage

    def rejected(self, model: str) -> list[str]:
        """The parameters that this model's server has rejected."""
        return self._read().rejected.get(model, [])

    def reject(self, model: str, parameter: str) -> None:
        with self._change() as saved:
            saved.rejected[model] = sorted({parameter, *saved.rejected.get(model, [])})

    @asynccontextmanager
    async def call(self, voter: VoterSettings, size: int, max_tokens: int) -> AsyncIterator[Call]:
        """Waits until the most that a call can cost fits in `max_cost`, and holds that much until it ends."""
        seen = self._seen[voter.name]
        # Some providers let reasoning run past `max_tokens`.
        call = Call(voter.name, size, Tokens(size + seen.most_added, max(max_tokens, seen.longest_reply)))
        most = voter.price.of(*call.worst) if voter.price and self.max_cost is not None else None
        if most:
            await self._wait_for_room(voter.name, most)
            call.held = most
            self._held += most
            self._under_way += 1
        try:
            try:
                yield call
            finally:
                if call.count.calls:
                    self._unwritten[call] = self._final_count(call)
            await asyncio.sleep(0)
        finally:
            if most:
                self._held -= call.held
                self._under_way -= 1
                self._ended.set()
            self._write(call)

    async def spend(self, call: Call) -> None:
        """Count a call at its worst just before it is sent, so that a crash can waste it but never pass a limit."""
        self._unwritten[call] = _Count(1, 0, 0, 1, *call.worst)
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            self.refund(call)
            raise
        self._write(call)
        if not call.count.calls:
            raise OutOfCalls(f"all {self.limit:,} model calls are spent; raise --max-calls to continue")
        self._held -= call.held
        call.held = Decimal(0)

    def refund(self, call: Call) -> None:
        """Uncount a call that no model worked on."""
        self._unwritten[call] = _Count()
        self._write(call)

    async def _wait_for_room(self, voter: str, most: Decimal) -> None:
        assert self.max_cost is not None
        async with self._queue:
            while True:
                spent = sum((each.cost or 0) + (each.estimated_cost or 0) for each in self.usage().values())
                if spent + self._held + most <= self.max_cost:
                    return
                if not self._under_way:
                    raise OutOfCalls(
                        f"{dollars(spent)} of {dollars(self.max_cost)} is spent, and the next call to {voter} "
                        f"could cost {dollars(most)}; raise --max-cost to continue"
                    )
                self._ended.clear()
                await self._ended.wait()

    def _final_count(self, call: Call) -> _Count:
        if call.is_free:
            return _Count(1)
        seen, (prompt, reply) = self._seen[call.voter], call.tokens
        prompt_guess = reply_guess = 0.0
        if prompt:
            seen.size, seen.prompt = seen.size + call.size, seen.prompt + prompt
            seen.most_added = max(seen.most_added, prompt - call.size)
        else:
            prompt_guess = call.size * seen.prompt / seen.size if seen.size else call.size / BYTES_PER_TOKEN
        if reply:
            seen.longest_reply = max(seen.longest_reply, reply)
        elif call.reply_size is None:  # the server may have finished the reply, and billed it
            reply_guess = seen.longest_reply or call.worst.reply
        else:
            reply_guess = call.reply_size / BYTES_PER_TOKEN
        guesses = math.ceil(prompt_guess), math.ceil(reply_guess)
        return _Count(1, prompt, reply, int(any(guesses)), *guesses)

    def _write(self, own: Call) -> None:
        """Write every waiting count, unless another call has written this one's. A call past the limit is left out."""
        if own not in self._unwritten:
            return
        counts, written = self._unwritten.copy(), {}
        # If the write fails, each of the others tries again, and so gets the error too.
        del self._unwritten[own]
        with self._change() as saved:
            for call, count in counts.items():
                added = count.calls - call.count.calls
                if added <= 0 or self.limit is None or saved.used < self.limit:
                    saved.used += added
                    totals = zip(saved.voters.get(call.voter, _Count()), call.count, count, strict=True)
                    saved.voters[call.voter] = _Count(*[total - old + new for total, old, new in totals])
                    written[call] = count
        self._unwritten.clear()
        for call, count in written.items():
            call.count = count

    def _read(self) -> _File:
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return self._parse(file.read())
        except FileNotFoundError:
            return _File(version=FORMAT_VERSION, used=0)
        except OSError:
            return self._parse(b"")

    def _parse(self, content: bytes) -> _File:
        try:
            saved = _File.model_validate_json(content)
        except ValidationError:
            with suppress(ValueError, LookupError, TypeError):
                require_format(self.path, int(json.loads(content)["version"]), FORMAT_VERSION)
            raise VagusError(
                f"cannot read the count of model calls in {self.path}; delete it to count from 0"
            ) from None
        require_format(self.path, saved.version, FORMAT_VERSION)
        saved.prices |= self._prices
        return saved

    @contextmanager
    def _change(self) -> Iterator[_File]:
        try:
            file = self._open()
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                old = os.read(file, 65_536)
                yield (saved := self._parse(old))
                content = saved.model_dump_json().encode()
                if len(content) > len(old):  # a full disk must not cut the count short
                    old += b" " * len(content)
                    if os.write(file, b" " * len(content)) < len(content):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.pwrite(file, content.ljust(len(old)), 0)
            finally:
                os.close(file)
        except OSError as error:
            raise VagusError(
                f"cannot count model calls in {self.path}: {error.strerror}; "
                "check that its disk has free space and that you may write there"
            ) from error
        if time.monotonic() >= self._sync_at:
            self._sync_at = time.monotonic() + _SYNC_SECONDS
            _SYNCS.submit(self._sync)

    def _open(self) -> int:
        with suppress(FileNotFoundError):
            return os.open(self.path, os.O_RDWR)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            if not self.path.exists():
                with draft_of(self.path) as draft:
                    empty = _File(version=FORMAT_VERSION, used=0, id=secrets.token_hex(8))
                    # With room to spare, so that a count can grow without changing the file's size.
                    draft.write_text(empty.model_dump_json().ljust(1024))
        return os.open(self.path, os.O_RDWR)

    def _sync(self) -> None:
        with suppress(OSError), self.path.open("rb") as file:
            os.fsync(file.fileno())
