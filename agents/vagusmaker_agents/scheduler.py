"""The loops that drive nodes and a relay, whether they share one process or each have their own."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import VagusError
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_agents.seat_keeper import SeatKeeper, follow_together

REPEAT_SECONDS = 60
RETRY_SECONDS = 2


class Health:
    """A daemon's problems. Each is logged when it starts, once a minute while it lasts, and when it is over."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}
        self._logged_at: dict[str, float] = {}

    def note(self, topic: str, reason: str | None) -> None:
        """A reason of None means that the topic has no problem."""
        if reason is None:
            if self.now.pop(topic, None):
                log.info("the problem has cleared", topic=topic)
            return
        if topic not in self.now or time.monotonic() - self._logged_at[topic] > REPEAT_SECONDS:
            self._logged_at[topic] = time.monotonic()
            log.warning("trouble", topic=topic, reason=reason)
        self.now[topic] = reason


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


class Finished(Exception):
    """Raised by a scheduler's policy to end the run."""


class Scheduler(ABC):
    """Drives the parts of a task that are in this process: nodes, a relay, or both.

    Each node follows the chain and renews its capability. One more loop moves the task on, by a window or by
    direct votes. A subclass supplies the parts and the policy: a daemon waits through a pause, a stall or an
    outage, and a local run stops. `interval` is the seconds between reads of an idle chain, if not the usual.
    """

    relay: Relay

    def __init__(
        self,
        task: Task,
        interval: float | None,
        keepers: Sequence[SeatKeeper] = (),
        direct_voters: Sequence[DirectVoter] = (),
    ) -> None:
        self.task = task
        self.troubles = Health()
        self._interval = self._keeper_interval = interval or (1 if task.chain.is_devnet else 3)
        self._keepers = keepers
        self._direct_voters = direct_voters

    async def _run(self, topic: str, *chores: Awaitable[object]) -> None:
        """Until the policy raises `Finished`, or a chore ends. Errors of the main loop go under `topic`."""
        loops = [self._repeat("capability", each.keep_seat, self._keeper_interval) for each in self._keepers]
        if self._keepers:
            loops.append(
                self._repeat("chain", partial(follow_together, self._keepers), self._keeper_interval)
            )
        try:
            with suppress(Finished):
                await until_first(*loops, *chores, self._repeat(topic, self._advance, 0))
        finally:
            self._rest()
            await asyncio.gather(*(keeper.node.stop() for keeper in self._keepers))

    async def _repeat(self, topic: str, work: Callable[[], Awaitable[object]], interval: float) -> None:
        while True:
            if await self._attempt(topic, work):
                await asyncio.sleep(interval)

    async def _advance(self) -> None:
        view = await self._read_task()
        may_work = await self._may_work(view)
        if may_work and view.relay:
            await self._after_window(view, await self.relay.settle_window(view))
            return
        self._rest()
        await (self._vote_directly(view) if may_work else asyncio.sleep(self._interval))

    async def _vote_directly(self, view: TaskView) -> None:
        has_voted, absent = False, {}
        for voter in self._direct_voters:
            try:
                if await voter.act(view):
                    has_voted = True
                    if voter.moved_task:
                        break
            except ModelUnavailable as error:
                absent[voter.address] = str(error)
        self._after_direct_votes(has_voted, absent)
        if not has_voted:
            await asyncio.sleep(self._interval / 2)

    # The policy.

    @abstractmethod
    async def _read_task(self) -> TaskView:
        """The view of the task to work from."""

    @abstractmethod
    async def _may_work(self, view: TaskView) -> bool:
        """Whether to settle a window or vote now. If not, the scheduler waits and reads the task again."""

    def _rest(self) -> None:  # noqa: B027
        """Called when no window is to follow. A relay must then stop polling ahead."""

    async def _after_window(self, view: TaskView, result: Result) -> None:  # noqa: B027
        """Called after each window, whether it settled, must be cut again or stalled."""

    def _after_direct_votes(self, has_voted: bool, absent: dict[str, str]) -> None:
        """`absent` holds the reason for each voter whose model failed. By default that is an error."""
        if absent:
            raise ModelUnavailable("; ".join(absent.values()))

    async def _attempt(self, topic: str, work: Callable[[], Awaitable[object]]) -> bool:
        """Whether the work succeeded. Outages and a lack of funds or disk space may pass, so they are only noted."""
        try:
            await work()
        except (VagusError, OSError) as error:
            self.troubles.note(topic, str(error))
            await asyncio.sleep(RETRY_SECONDS)
            return False
        self.troubles.note(topic, None)
        return True


def waiting_reason(view: TaskView) -> str | None:
    """Why a task that has not ended accepts no votes."""
    if view.safety is Safety.SHUTDOWN:
        return "the task is shut down; earned pay can still be claimed"
    if view.status is Status.SPLIT:
        return f"step {view.step} is split, and waits for the sponsor to resolve or reopen it"
    if view.safety is Safety.DANGER:
        return "the task is paused until a person resumes it; `vagusmaker safety status` says why"
    return None
