"""Running blocking steps, such as requests to the chain, without blocking the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import ParamSpec, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Worker:
    """One thread that runs steps in order, and closes `resources` after the last.

    A step that has begun is finished even if its caller is cancelled, so that Ctrl-C cannot come between a
    transaction and the home's record of it, or stop a devnet that a step is still using.
    """

    def __init__(self) -> None:
        self.resources = ExitStack()
        self._thread = ThreadPoolExecutor(1)

    async def run(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(step, *args, **kwargs))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        closed = self._thread.submit(self.resources.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))
