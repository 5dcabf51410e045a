"""Following one task: its tone, folded over its logs, and its current condition."""

from collections.abc import Callable
from typing import NamedTuple

from vagusmaker.chain import events
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.history import History
from vagusmaker.protocol.tone import Expected, Reading, Settled, Tone, after_settlement, reading
from vagusmaker_oracle.clock import Clock
from vagusmaker_oracle.turn_counts import count_turns


class SafetyRecord(NamedTuple):
    """What `ANSState` holds for one scope."""

    state: Safety
    vti: int
    by_guardian: bool
    paused_at: int
    read_at: int
    # The block that the latest reading described.
    read_block: int
    resumed_block: int

    @classmethod
    def read(cls, deployment: Deployment, scope: int, block: int | None = None) -> "SafetyRecord":
        tone = deployment.ans.read("toneOf", scope, block=block)
        return cls(
            Safety(tone.state),
            tone.vti,
            tone.by_guardian,
            tone.paused_at,
            tone.read_at,
            tone.next_block - 1,
            tone.resumed_block,
        )


class TaskCondition(NamedTuple):
    held: SafetyRecord
    split: bool
    cancelled: bool
    # When the stall clock started. None while it does not run.
    idle_since: int | None


class Follower:
    def __init__(self, task: Task) -> None:
        self.task = task
        terms = task.terms
        self._tone = Tone(Expected(terms.steps, terms.error_rate, terms.max_undecided))
        self._history = History(task)
        self._cursor = task.cursor()
        self._seated_block: int | None = None
        self._flagged_block: int | None = None
        self.condition: TaskCondition

    def catch_up(self, block: int, between_events: Callable[[], None]) -> bool:
        """Returns False once the task has ended or is shut down. After an outage it resumes where it stopped."""
        task, parts = self.task, self.task.deployment
        stored = parts.manager.read("getTask", task.id, block=block)
        status = Status(stored.progress.status)
        if status.ended:
            return False
        held = SafetyRecord.read(parts, task.id, block)
        if held.state is Safety.SHUTDOWN:
            return False

        for event in self._cursor.poll(block):
            self._apply(event)
            between_events()
        if self._flagged_block is not None:
            flag = Settled(task.chain.block_time(self._flagged_block), {}, 0, red_flags=1)
            self._tone, self._flagged_block = after_settlement(self._tone, flag), None

        idle_since = None
        # A cancelled task cannot stall, and a pause would keep its last window from landing.
        if self._seated_block is not None and not stored.closes_at:
            idle_since = parts.manager.read("idleSince", task.id, block=block)
            if not stored.settlements:  # until the work starts, the sponsor may still be gathering voters
                idle_since = max(idle_since, task.chain.block_time(self._seated_block))
        self.condition = TaskCondition(held, status is Status.SPLIT, bool(stored.closes_at), idle_since)
        return True

    def reading(self, now: int, clock: Clock, system: SafetyRecord) -> Reading:
        held, split, _, since = self.condition
        # Nothing can settle in a pause, so the stall clock stands still.
        until = min([now, *(each.paused_at for each in (held, system) if each.state is Safety.DANGER)])
        unseen = 0 if since is None else clock.unseen(since, until)
        idle = 0 if since is None else max(until - since - unseen, 0)
        found = reading(self._tone, now, now - idle, self.task.terms.stall_time, split)
        return found._replace(inputs=found.inputs | {"step": self._history.step, "unseen": unseen})

    def _apply(self, event: events.Event) -> None:
        history = self._history
        history.apply(event)
        match event:
            case events.Settled() if (settlement := history.latest) and not settlement.resolved:
                settled = count_turns(settlement, history.step - settlement.first_step)
                self._tone = after_settlement(self._tone, settled)
            case events.RedFlagged():
                self._flagged_block = event.block
            case events.SeatFilled() if sum(map(bool, history.seats)) >= self.task.terms.min_seats:
                self._seated_block = event.block
            case events.StateChanged(state=Safety.SAFE):
                self._tone, self._flagged_block = Tone(self._tone.expected), None
