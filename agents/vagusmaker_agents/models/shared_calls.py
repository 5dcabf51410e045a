"""One model call for all the steps that a reply answers, as it does the fields of a row."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import blake2s
from typing import Generic, TypeVar

from vagusmaker.kinds.base import Prompt

T = TypeVar("T")

# A row's last field may be asked two windows after its first, if the voter is slow.
KEPT_RESULTS = 4_096


@dataclass(slots=True)
class _Call(Generic[T]):
    future: asyncio.Future[T]
    waiters: int = 0


class SharedCalls(Generic[T]):
    """Those who ask for the same prompt and seed get the same result. It belongs to one event loop."""

    def __init__(self, kept: int = KEPT_RESULTS) -> None:
        self._kept = kept
        self._running: dict[bytes, _Call[T]] = {}
        self._results: OrderedDict[bytes, T] = OrderedDict()

    async def get(self, prompt: Prompt, seed: int, call: Callable[[], Awaitable[T]]) -> T:
        """A recent result, that of the call under way, or else that of `call`.

        A failure reaches all who wait for it, and is not kept. A call is cancelled when nobody waits for it.
        """
        key = blake2s(repr((prompt, seed)).encode()).digest()  # a prompt can be far longer than its reply
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key]
        shared = self._running.get(key)
        if shared is None or shared.future.done():
            shared = self._running[key] = _Call(asyncio.ensure_future(self._keep(key, call)))
        shared.waiters += 1
        try:
            return await asyncio.shield(shared.future)
        finally:
            shared.waiters -= 1
            if not shared.waiters:
                if self._running.get(key) is shared:
                    del self._running[key]
                if shared.future.cancel():
                    await asyncio.gather(shared.future, return_exceptions=True)

    async def _keep(self, key: bytes, call: Callable[[], Awaitable[T]]) -> T:
        result = self._results[key] = await call()
        if len(self._results) > self._kept:
            self._results.popitem(last=False)
        return result
