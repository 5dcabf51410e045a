"""Reading the tone of every task, and of the system, from the chain. Nothing here writes to it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.events import (
    EpochAdvanced,
    Settled,
    StateChanged,
    TaskCancelled,
    TaskEnded,
    ToneRead,
    scope_of,
)
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.task import Safety, Task
from vagusmaker.log import log
from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.tone import HIGHEST, Reading
from vagusmaker_oracle.clock import Clock
from vagusmaker_oracle.follower import Follower, SafetyRecord

# One of these small events comes with everything that can change a reading.
CHANGES = (Settled, EpochAdvanced, TaskCancelled, TaskEnded, StateChanged, ToneRead)
FEWEST_IN_TROUBLE = 2
RETRY_SECONDS = 30


class Unreadable(NamedTuple):
    reason: str
    retry_at: int


class Survey:
    """Follows every unended task, or `only` some and the `watched`. One thread at a time may use it."""

    def __init__(
        self, deployment: Deployment, clock: Clock, only: Sequence[int] | None, watched: Sequence[int]
    ) -> None:
        self._deployment = deployment
        self._chain = deployment.chain
        self._clock = clock
        self._watched = sorted(set(watched))
        # The tasks that the operator named, which must exist.
        self.named = {Task(deployment, task_id).id for task_id in {*(only or ()), *watched}}
        self._everything = only is None
        self._followers: dict[int, Follower] = {}
        self._changed: set[int] = set()
        self.unreadable: dict[int, Unreadable] = {}
        self._cursor: LogCursor | None = None
        self._block_hash = ""
        self.block = 0
        self.system: SafetyRecord

    def read(self, now: int, between_events: Callable[[], None] = lambda: None) -> dict[int, Reading]:
        """Each task's reading as of `self.block`, and under SYSTEM the system's, if it can be judged."""
        header = self._chain.block(self._chain.safe_head())
        if header["hash"] != self._block_hash:
            self._advance(int(header["number"], 16), header["hash"])
        if self._chain.confirmations:  # the later blocks are not read yet, so their time must not count
            now = int(header["timestamp"], 16)
        for task_id in sorted(self._changed):
            if task_id not in self.unreadable or now >= self.unreadable[task_id].retry_at:
                self._follow(task_id, now, between_events)
                between_events()

        readings = {
            task_id: follower.reading(now, self._clock, self.system)
            for task_id, follower in self._followers.items()
            if task_id not in self._changed
        }
        if self._everything or self._watched:
            readings[SYSTEM] = self._judge_system(readings)
        return readings

    def held(self, scope: int) -> SafetyRecord:
        """What the chain held at `self.block`, for a scope that has a reading."""
        return self.system if scope == SYSTEM else self._followers[scope].condition.held

    def _advance(self, block: int, block_hash: str) -> None:
        if self._cursor and block > self.block and self._chain.block(self.block)["hash"] == self._block_hash:
            for event in self._cursor.poll(block):
                self._changed.add(scope_of(event))
                if isinstance(event, StateChanged) and event.scope == SYSTEM:
                    self._changed.update(self._followers)
        else:
            if self._cursor:
                log.warning("the chain has reorganised, so all tasks are read again", block=self.block)
            self._start(block)
        if SYSTEM in self._changed:
            self.system = SafetyRecord.read(self._deployment, SYSTEM, block)
            self._changed.remove(SYSTEM)
        self.block, self._block_hash = block, block_hash

    def _start(self, block: int) -> None:
        parts = self._deployment
        if block < parts.first_block:
            raise ChainUnavailable("the deployment is not confirmed yet; wait for a few more blocks")
        existing = range(parts.manager.read("taskCount", block=block) + 1)
        scopes = None if self._everything else [SYSTEM, *self.named]
        self._changed = set(existing) if scopes is None else {each for each in scopes if each in existing}
        self._cursor = parts.cursor(CHANGES, block + 1, scopes)
        self._followers, self.unreadable, self.block, self._block_hash = {}, {}, block, ""

    def _follow(self, task_id: int, now: int, between_events: Callable[[], None]) -> None:
        try:
            if task_id not in self._followers:
                self._followers[task_id] = Follower(Task(self._deployment, task_id))
            if not self._followers[task_id].catch_up(self.block, between_events):
                del self._followers[task_id]
        except Exception as error:  # anyone can create a task, and none may keep the others from being read
            if isinstance(error, ChainUnavailable | Refused):
                self._chain.head()  # raises if the whole chain is down
            else:
                self._followers.pop(task_id, None)
            if task_id not in self.unreadable:
                log.warning("could not read a task", task=task_id, reason=repr(error))
            self.unreadable[task_id] = Unreadable(str(error), now + RETRY_SECONDS)
        else:
            self._changed.remove(task_id)
            self.unreadable.pop(task_id, None)

    def _judge_system(self, readings: dict[int, Reading]) -> Reading:
        running = [
            task_id
            for task_id in self._watched
            if task_id in self.unreadable
            or (task_id in readings and not self._followers[task_id].condition.cancelled)
        ]
        troubled = [each for each in running if each in readings and self._in_trouble(each, readings[each])]
        inputs: dict[str, int | str] = {"watched": _listed(running), "troubled": _listed(troubled)}
        if len(troubled) >= FEWEST_IN_TROUBLE and 2 * len(troubled) > len(running):
            words = (
                f"{len(troubled)} of the {len(running)} watched tasks are in trouble: {_listed(troubled)}."
            )
            return Reading(HIGHEST, "tasks", words, inputs)
        return Reading(0, "healthy", "No sign of trouble across the system.", inputs)

    def _in_trouble(self, task_id: int, reading: Reading) -> bool:
        held = self.held(task_id)
        if held.state is Safety.SAFE:
            return reading.vti >= DANGER
        # Whoever resumed the system knew of the tasks that were paused by then.
        return held.vti >= DANGER and held.read_block >= self.system.resumed_block


def _listed(task_ids: Sequence[int]) -> str:
    return ", ".join(map(str, task_ids))
