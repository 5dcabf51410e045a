"""Starting a coroutine at once, and paying for a task only if it has to wait.

A task for each model call would cost more than a simulated or stored reply does. Python 3.12 has
`asyncio.eager_task_factory` for this; we support 3.11, so we use the hooks in "Extending asyncio".
"""

import asyncio
from asyncio import Future, _enter_task, _leave_task
from collections.abc import Coroutine, Generator
from contextvars import copy_context
from typing import Any

IDLE_SECONDS = 1
_RETURNED: Any = object()


class EagerStarter:
    """Use it from inside a task. A coroutine that starts others needs a second starter for them."""

    def __init__(self) -> None:
        self._spare: _SpareTask | None = None

    def start(self, coroutine: Coroutine[Any, Any, None]) -> Future[None] | None:
        """None if the coroutine returns without waiting, and otherwise a future for its end or its error."""
        spare = self._spare
        if spare is None or spare.is_used:
            spare = self._spare = _SpareTask()
        loop, task = spare.loop, spare.task
        caller: Any = asyncio.current_task(loop)
        # Time-outs and cancel scopes attach to the current task, so that must be the one that will go on.
        _leave_task(loop, caller)
        _enter_task(loop, task)
        try:
            awaited = spare.context.run(next, coroutine.__await__(), _RETURNED)
        except Exception as error:
            failed = loop.create_future()
            failed.set_exception(error)
            return failed
        finally:
            _leave_task(loop, task)
            _enter_task(loop, caller)
        if awaited is _RETURNED:
            return None
        spare.adopt(coroutine, awaited)
        return task


class _SpareTask(Coroutine[Any, Any, Any]):
    """The body of a task that continues the coroutine it adopts, or ends if it gets none for a while."""

    def __init__(self) -> None:
        self.is_used = False
        self._coroutine: Coroutine[Any, Any, Any] | None = None
        # What the coroutine is waiting for, until the task has been told.
        self._awaited: Future[Any] | None = None
        self.loop, self.context = asyncio.get_running_loop(), copy_context()
        self.task = self.loop.create_task(self, context=self.context)
        # What the task waits for while it has no coroutine.
        self._idle: Future[None] | None = None

    def adopt(self, coroutine: Coroutine[Any, Any, Any], awaited: Future[Any] | None) -> None:
        self.is_used, self._coroutine, self._awaited = True, coroutine, awaited
        if awaited is not None:
            awaited._asyncio_future_blocking = False  # as a task does, so that others can await it too
        self._wake()

    def _wake(self) -> None:
        if self._idle and not self._idle.done():
            self._idle.set_result(None)

    def send(self, value: Any) -> Any:
        if self._coroutine is None:
            if self._idle or self.is_used:
                self.is_used = True
                raise StopIteration
            self._idle = self.loop.create_future()
            self.loop.call_later(IDLE_SECONDS, self._wake)
            return next(self._idle.__await__())
        awaited, self._awaited = self._awaited, None
        if awaited is None:
            return self._coroutine.send(value)
        awaited._asyncio_future_blocking = True
        return awaited

    def throw(self, error: Any, *_: Any) -> Any:
        self.is_used = True
        # Cancelling a task cancels what it waits for, which then wakes it.
        if self._coroutine is None or (self._awaited is not None and self._awaited.cancel()):
            return self.send(None)
        self._awaited = None
        return self._coroutine.throw(error)

    def close(self) -> None:
        if self._coroutine:
            self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        raise TypeError("this object cannot be awaited; await the asyncio task that runs it")
