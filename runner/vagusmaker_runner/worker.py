"""Where a coroutine's blocking steps run, such as requests to the chain, and how a signal stops them."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any, ParamSpec, Self, TypeVar

import uvloop

from vagusmaker.errors import BadInput
from vagusmaker_runner.signals import handled, stop_signals

P = ParamSpec("P")
T = TypeVar("T")

# Set inside `run_blocking`, to the signals that it handles.
_signals: ContextVar[list[signal.Signals] | None] = ContextVar("signals", default=None)


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` in a new event loop. Ctrl-C or SIGTERM cancels it, and a second one stops it at once."""
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        main.close()
        raise BadInput(
            "`run` cannot block inside an event loop, such as a notebook's; use `await api.arun(...)`"
        )
    signals = stop_signals()

    async def until_signalled() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def cancel(*_: object) -> None:
            if task is None or task.cancelling():
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(task.cancel)

        _signals.set(signals)
        with handled(signals, cancel):
            return await main

    try:
        return uvloop.run(until_signalled())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


class Worker:
    """Runs steps in order, and closes `resources` after the last.

    In someone else's event loop they run in one thread, where a step that has begun is finished even if its
    caller is cancelled. Under `run_blocking` they run in the calling thread, so that Ctrl-C interrupts them.
    """

    def __init__(self) -> None:
        self.resources = ExitStack()
        self._thread = ThreadPoolExecutor(1)

    async def run(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if (signals := _signals.get()) is None:
            return await asyncio.wrap_future(self._thread.submit(step, *args, **kwargs))
        await asyncio.sleep(0)  # a cancellation that is on its way arrives before the step, and not after it
        with handled(signals, signal.default_int_handler):
            return step(*args, **kwargs)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if _signals.get() is not None:
            self.resources.close()
            return
        closed = self._thread.submit(self.resources.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))
