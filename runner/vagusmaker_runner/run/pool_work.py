"""Relaying a task for the strangers that the pool has seated."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TYPE_CHECKING

from vagusmaker.chain.budget import BudgetSpent
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.events import Shortage
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.evidence.store import from_digest
from vagusmaker.kinds.base import Pass
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.relay import Result
from vagusmaker_agents.scheduler import RETRY_SECONDS, Finished, until_first
from vagusmaker_runner.daemons.relay import PublicBlocks, RelayService
from vagusmaker_runner.local_network import PULSE_SECONDS
from vagusmaker_runner.progress import OnPulse, Pulse
from vagusmaker_runner.run.work import Work

if TYPE_CHECKING:
    from vagusmaker_runner.run.pool_job import PoolJob

# How long a run waits for the chain, or for seats that the pool will not replace. It outlasts two summonses.
PATIENCE_SECONDS = 240

_SHORTAGES = {
    Shortage.SEED: "nobody drew its seats within 256 blocks",
    Shortage.STAKERS: "the pool has no more voters for its empty seats",
    Shortage.REPLACEMENTS: "it has lost more seats than the pool replaces",
}


class PoolWork(Work):
    job: "PoolJob"

    def __init__(self, job: "PoolJob", job_pass: Pass, task: Task) -> None:
        super().__init__(job, job_pass, task)
        blocks = PublicBlocks(job.session.journal_folder(task, "relay"), job.session.store)
        self.store = job.worker.resources.enter_context(closing(blocks))
        blocks.publish(from_digest(task.terms.spec))

    async def _get_votes(self) -> None:
        job, task, desk = self.job, self.task, self._desk
        service = _RunRelay(self, desk.feed if desk else None, (desk or self.follower).catch_up)
        with self._progress(service.view.step) as on_pulse:
            try:
                await until_first(service.serve(), service.report(on_pulse))
            except BudgetSpent as error:
                self.obstacles = [str(error)]
                if not any(service.view.voters):
                    self.obstacles.append("its seats must be drawn within 256 blocks, or the fee is lost")
        if shortage := (await asyncio.to_thread(job.pool.state, task.id)).shortage:
            self.obstacles = [
                f"{_SHORTAGES[shortage]}, so the pool has cancelled it. The unspent bounty is refunded, and the "
                "draw's fee is not. Run the same command to draw again, or first lower --seats or raise `bounty`"
            ]


class _RunRelay(RelayService):
    """A pause, a split, an error or a long stall ends it, where the daemon would wait."""

    def __init__(self, work: PoolWork, feed: Feed | None, on_settled: Callable[[], None]) -> None:
        job = work.job
        super().__init__(work.task, work.kind, job.payer, work.store, None, feed, job.server, job.say)
        self._work, self._on_settled = work, on_settled
        self._failing_since: dict[str, float] = {}

    async def report(self, on_pulse: OnPulse) -> None:
        while True:
            on_pulse(Pulse(max(self.view.step, self.relay.step), None, self.view.allowance))
            await asyncio.sleep(PULSE_SECONDS)

    async def _may_work(self, view: TaskView) -> bool:
        if not view.takes_votes:
            raise Finished
        if view.relay != self.relay.sender.address:
            self._work.obstacles = ["its payer has named another relay"]
            raise Finished
        return await super()._may_work(view)

    async def _after_window(self, view: TaskView, result: Result) -> None:
        if result is Result.SETTLED:
            await asyncio.to_thread(self._on_settled)
        await super()._after_window(view, result)

    def _after_stall(self, absent: str, waited: float) -> None:
        work, job = self._work, self._work.job
        if self.view.closes_at:
            work.obstacles = ["it is cancelled, so its seats take no new questions"]
            raise Finished
        if waited > PATIENCE_SECONDS:
            work.obstacles = [
                f"the other seats cannot go on without {absent}, and the pool replaces no seat that answers its "
                f"summons. Unless the fault is that nodes cannot reach {job.url}, cancel the task and draw new seats"
            ]
            work.cures = [job.session.sponsor_command(self.task, "task", "cancel", self.task.id)]
            raise Finished

    async def _attempt(self, topic: str, work: Callable[[], Awaitable[object]]) -> bool:
        try:
            await work()
        except (ChainUnavailable, Refused) as error:
            if not self._failing_since:
                self._work.job.say(f"Waiting for the chain: {error}.")
            if time.monotonic() - self._failing_since.setdefault(topic, time.monotonic()) > PATIENCE_SECONDS:
                raise
            await asyncio.sleep(RETRY_SECONDS)
            return False
        self._failing_since.pop(topic, None)
        return True
