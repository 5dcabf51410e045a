"""What a relay does for a task whose seats come from the pool: it draws them, and has the missing ones replaced."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import SeatVacated
from vagusmaker.chain.pool import SUMMONS_GAP, SUMMONS_TIME, Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Safety, Task, TaskView
from vagusmaker_agents.network.transport import GRACE_SECONDS

# How long a seat may be unconnected before it is summoned. The pool then gives it a minute to answer.
SUMMON_SECONDS = 10


@dataclass
class _Absence:
    since: float
    was_summoned: bool = False
    is_awaited: bool = True


class PoolKeeper:
    """Whatever must outlast a restart is on chain."""

    def __init__(self, pool: Pool, task: Task, sender: Sender, say: Callable[[str], None]) -> None:
        self._pool, self._task, self._sender, self._say = pool, task, sender, say
        # For each voter with a seat, the block at which it was first seen there.
        self._seen_at: dict[str, int] = {}
        self._absences: dict[str, _Absence] = {}
        self._block = task.created_block
        # The stakers in the draws whose names have not come up, and the counts of changes and names behind that.
        self._unnamed, self._counted_at = 0, (0, 0)

    def awaits(self, voter: str) -> bool:
        """Whether a seat that is not connected may yet connect or be replaced, so that the work should wait."""
        return voter not in self._absences or self._absences[voter].is_awaited

    async def keep(self, view: TaskView, connected: Collection[str], needed: Collection[str]) -> None:
        """`needed` are the voters without whom the work has stalled."""
        now, seated = time.monotonic(), [voter for voter in view.voters if voter]
        await self._note_roster(view)
        self._absences = {
            voter: self._absences.get(voter) or _Absence(now) for voter in seated if voter not in connected
        }
        for voter, absence in self._absences.items():
            # A node sees its seat only once that is confirmed.
            if view.block < self._seen_at[voter] + self._task.chain.confirmations:
                absence.since = now
        is_due = not view.staffed or view.closes_at or view.safety is Safety.SHUTDOWN
        is_late = view.relay == self._sender.address and any(
            now - absence.since > SUMMON_SECONDS for absence in self._absences.values()
        )
        if (is_due or is_late) and not await self.tend() and view.staffed:
            await asyncio.to_thread(self._summon, needed)

    async def tend(self) -> bool:
        return await asyncio.to_thread(self._pool.tend, self._sender, self._task.id)

    async def finish(self, view: TaskView) -> None:
        """Frees the seats' stakes. A short task can end before its last change of seats has been told."""
        await self._note_roster(view)
        await self.tend()

    async def _note_roster(self, view: TaskView) -> None:
        task, seated = self._task, [voter for voter in view.voters if voter]
        new = [voter for voter in seated if voter not in self._seen_at]
        if lost := self._seen_at.keys() - seated:
            vacated = task.events_of(SeatVacated, first=self._block, last=view.block)
            for event in await asyncio.to_thread(list, vacated):
                if event.voter in lost:
                    self._say(f"{event.voter} has lost its seat on task {task.id} ({event.reason.label}).")
        if new:
            self._say(f"Drawn for task {task.id}: {', '.join(new)}.")
        self._seen_at = {voter: self._seen_at.get(voter, view.block) for voter in seated}
        self._block = view.block

    def _summon(self, needed: Collection[str]) -> None:
        """A seat that cannot be replaced ends the task when it goes, so it is summoned only if it is needed."""
        pool, task = self._pool, self._task
        draws = {draw.voter: draw for draw in pool.contract.read("drawsOf", task.id)}
        used, most = pool.contract.read("replacementsOf", task.id)
        if (counts := (pool.contract.read("stakeLog")[0], len(draws))) != self._counted_at:
            named = sum(bool(pool.staker(voter).weight) for voter in draws)
            self._unnamed, self._counted_at = pool.in_draws()[0] - named, counts
        spare = min(most - used, self._unnamed)
        spare -= sum(draw.held and draw.summoned for draw in draws.values())
        for voter, absence in self._absences.items():
            draw, waited = draws[voter], time.monotonic() - absence.since
            is_wanted = not draw.summoned and (voter in needed or (spare > 0 and not absence.was_summoned))
            if is_wanted and waited > SUMMON_SECONDS and task.chain.now() > draw.summoned_at + SUMMONS_GAP:
                with suppress(Reverted):  # the task has ended meanwhile
                    if pool.summon(self._sender, task.id, voter):
                        absence.was_summoned, spare = True, spare - 1
                        self._say(
                            f"{voter} is not connected to task {task.id}. It is summoned on chain, and loses its "
                            "seat unless it answers within a minute."
                        )
            patience = SUMMON_SECONDS + SUMMONS_TIME if absence.was_summoned else GRACE_SECONDS
            absence.is_awaited = draw.summoned or (is_wanted and voter not in needed) or waited < patience
