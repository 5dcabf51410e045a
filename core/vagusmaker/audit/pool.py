"""The part of an audit that only a pooled task has: one pass over the pool's logs, and its state at their end."""

import heapq
from typing import Any

from vagusmaker.audit.draws import DrawsReplay
from vagusmaker.audit.findings import Findings
from vagusmaker.audit.snapshot import at_one_block
from vagusmaker.audit.stakes import StakesReplay, StoredStakes
from vagusmaker.chain import events
from vagusmaker.chain.connection import Json
from vagusmaker.chain.pool import LABEL, Pool
from vagusmaker.chain.task import Task

_MONEY = (events.StakeChanged, events.Posted, events.Slashed, events.Finished, events.Claimed)
_DRAWS = (events.Seeded, events.Drawn, events.PassedOver, events.Abandoned)
_SEATS = (events.Summoned, events.Attended, events.Released)
_MANAGED = (events.SeatFilled, events.SeatVacated, events.RedFlagged, events.TaskEnded)


def check_pool(task: Task, pool: Pool, findings: Findings) -> Json:
    """Returns the summary's `pool`, as of the newest confirmed block."""
    parts, stakes = task.deployment, StakesReplay(pool, findings)
    draws = DrawsReplay(task, pool, stakes, findings)
    cursors = (
        pool.cursor(*_MONEY),
        pool.cursor(*_DRAWS, *_SEATS, first=task.created_block, task=task.id),
        parts.cursor([events.TaskCreated]),
        parts.cursor([events.Claimed], topic1=pool.address),
        parts.cursor(_MANAGED, task.created_block, task.id),
    )

    def follow(last: int) -> None:
        logs = (cursor.poll(last) for cursor in cursors)
        for event in heapq.merge(*logs, key=lambda event: (event.block, event.index)):
            findings.block = event.block
            stakes.apply(event)
            if isinstance(event, events.TaskEvent) and event.task_id == task.id:
                draws.apply(event)
        findings.block = last

    def read(block: int) -> tuple[StoredStakes, Any, Any]:
        follow(block)
        posting, drawn = (pool.contract.read(name, task.id, block=block) for name in ("postingOf", "drawsOf"))
        return stakes.read(block), posting, drawn

    findings.step = None
    # The long read comes first, so that the block is still recent when its state is asked for.
    follow(task.chain.safe_head())
    stored, posting, drawn = at_one_block(task, read)
    surplus = stakes.check(stored)
    draws.check(posting, drawn)
    # Anyone can deploy another pool, and be its only staker.
    listed = parts.manager.read("peripheryOf", LABEL) == pool.address
    return {"address": pool.address, "listed": listed, "surplus": surplus} | draws.summary()
