"""The tasks that a row of a program starts. asyncio would let a `sys.exit` in one end the whole event loop."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# Those of the row that the running task belongs to. The tasks that it starts inherit this.
current: ContextVar["Branches | None"] = ContextVar("branches", default=None)


class Branches:
    has_any = False

    def watch(self) -> None:
        """The tasks that the running one starts, and theirs. The loop's other tasks are made as before."""
        current.set(self)
        loop = asyncio.get_running_loop()
        if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
            loop.set_task_factory(_TaskFactory(factory or _plain_task))


class _TaskFactory:
    def __init__(self, make: Callable[..., asyncio.Future[Any]]) -> None:
        self._make = make

    def __call__(self, loop: asyncio.AbstractEventLoop, code: Any, /, **options: Any) -> asyncio.Future[Any]:
        if not (branches := current.get()):
            return self._make(loop, code, **options)
        branches.has_any = True
        task = self._make(loop, _without_exit(code), **options)
        # A task that is cancelled before it starts never awaits its code, and Python would warn of that.
        task.add_done_callback(lambda _: code.close())
        return task


def _plain_task(loop: asyncio.AbstractEventLoop, code: Any, **options: Any) -> asyncio.Task[Any]:
    return asyncio.Task(code, loop=loop, **options)


async def _without_exit(code: Any) -> Any:
    try:
        return await code
    except SystemExit as stop:
        error = RuntimeError(f"the program called sys.exit({stop.code!r})")
        raise error.with_traceback(stop.__traceback__) from None
