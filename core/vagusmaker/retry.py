"""When to try again, and how long to pause first. The same policy serves blocking and async code."""

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, TypeVar

from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_exception_type

T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]


class TryAgain(Exception):
    """A temporary failure.

    `wait` is the seconds that the server asked for, and `stretch` multiplies the policy's own pause. A failure
    that is `free` uses up no retry.
    """

    def __init__(self, cause: str, wait: float = 0, stretch: float = 1, free: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        self.stretch = stretch
        self.free = free


class RetryPolicy(NamedTuple):
    """One retry after each of `pauses`, in seconds. Then the last error is raised as it is."""

    pauses: Sequence[float]
    # Repeat the last pause, and never give up.
    endless: bool = False

    def call(self, attempt: Callable[[], T], on: Errors = TryAgain) -> T:
        return Retrying(**self._rules(on))(attempt)

    async def call_async(self, attempt: Callable[[], Awaitable[T]], on: Errors = TryAgain) -> T:
        # Setting tenacity up costs as much as a request, so it is brought in only after a failure.
        try:
            return await attempt()
        except on as error:
            unseen = [error]

        async def awaited() -> T:
            if unseen:
                raise unseen.pop()
            return await attempt()

        return await AsyncRetrying(**self._rules(on))(awaited)

    def pause(self, failures: int) -> float:
        """The pause after this many failures in a row, with jitter so that clients do not retry together."""
        pauses = self.pauses[: max(failures, 1)]
        return pauses[-1] * random.uniform(0.75, 1.25) if pauses else 0

    def _rules(self, on: Errors) -> dict[str, Any]:
        failures = 0

        def count(state: RetryCallState) -> None:
            nonlocal failures
            failures += not _advice(state).free

        return {
            "retry": retry_if_exception_type(on),
            "after": count,
            "wait": lambda state: _advice(state).wait + _advice(state).stretch * self.pause(failures),
            "stop": lambda _: failures > len(self.pauses) and not self.endless,
            "reraise": True,
        }


def retry_after(value: str) -> float | None:
    """The seconds that a Retry-After header asks for. It holds either seconds or a date."""
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def _advice(state: RetryCallState) -> TryAgain:
    error = state.outcome.exception() if state.outcome else None
    return error if isinstance(error, TryAgain) else TryAgain("")
