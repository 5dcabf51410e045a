"""A daemon's current problems, and which errors it retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from vagusmaker.errors import VagusError
from vagusmaker.log import log

REPEAT_SECONDS = 60
RETRY_SECONDS = 2


class Health:
    """A problem is logged when it starts, once a minute while it lasts, and when it is over."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}
        self._logged_at: dict[str, float] = {}

    def note(self, topic: str, reason: str | None) -> None:
        """A reason of None means that the topic has no problem."""
        if reason is None:
            if self.now.pop(topic, None):
                log.info("trouble is over", topic=topic)
            return
        if topic not in self.now or time.monotonic() - self._logged_at[topic] > REPEAT_SECONDS:
            self._logged_at[topic] = time.monotonic()
            log.warning("trouble", topic=topic, reason=reason)
        self.now[topic] = reason

    async def attempt(self, topic: str, work: Callable[[], Awaitable[object]]) -> bool:
        """Whether the work succeeded. Outages and a lack of funds or disk space may pass, so they are only noted."""
        try:
            await work()
        except (VagusError, OSError) as error:
            self.note(topic, str(error))
            await asyncio.sleep(RETRY_SECONDS)
            return False
        self.note(topic, None)
        return True


async def until_first(*works: Awaitable[object]) -> None:
    """Run them together until one ends, and cancel the others. Raises the error of the first to fail."""
    tasks = [asyncio.ensure_future(work) for work in works]
    ended: asyncio.Queue[asyncio.Future[object]] = asyncio.Queue()
    for task in tasks:
        task.add_done_callback(ended.put_nowait)
    try:
        (await ended.get()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
