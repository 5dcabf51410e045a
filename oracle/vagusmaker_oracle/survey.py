"""Reading the tone of every task, and of the system, from the chain. Nothing here writes to it."""

import struct
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from vagusmaker.chain import events
from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.history import History, Settlement
from vagusmaker.log import log
from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.tone import (
    HIGHEST,
    Expected,
    Reading,
    SettledTurns,
    Tone,
    Turns,
    after_settlement,
    reading,
)
from vagusmaker.protocol.window import MAX_RIVALS, pack_steps
from vagusmaker_oracle.clock import Clock

# One of these small events comes with everything that can change a reading.
CHANGES = (
    events.Settled,
    events.EpochAdvanced,
    events.TaskCancelled,
    events.TaskEnded,
    events.StateChanged,
    events.ToneRead,
)
FEWEST_IN_TROUBLE = 2
RETRY_SECONDS = 30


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


class Follower:
    """One task's tone, folded over its logs, and its current condition."""

    def __init__(self, task: Task) -> None:
        self.task = task
        terms = task.terms
        self._tone = Tone(Expected(terms.steps, terms.error_rate, terms.max_undecided))
        self._history = History(task)
        self._cursor = task.cursor()
        self._seated_block: int | None = None
        self._flagged_block: int | None = None
        self.held: SafetyRecord
        self.cancelled = self._split = False
        # When the stall clock started. None while it does not run.
        self._idle_since: int | None = None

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
            flag = SettledTurns(task.chain.block_time(self._flagged_block), {}, 0, red_flags=1)
            self._tone, self._flagged_block = after_settlement(self._tone, flag), None

        idle_since = None
        # A cancelled task cannot stall, and a pause would keep its last window from landing.
        if self._seated_block is not None and not stored.closes_at:
            idle_since = parts.manager.read("idleSince", task.id, block=block)
            if not stored.settlements:  # until the work starts, the sponsor may still be gathering voters
                idle_since = max(idle_since, task.chain.block_time(self._seated_block))
        self.held, self._idle_since = held, idle_since
        self.cancelled, self._split = bool(stored.closes_at), status is Status.SPLIT
        return True

    def reading(self, now: int, clock: Clock, system: SafetyRecord) -> Reading:
        held, since = self.held, self._idle_since
        # Nothing can settle in a pause, so the stall clock stands still.
        until = min([now, *(each.paused_at for each in (held, system) if each.state is Safety.DANGER)])
        unseen = 0 if since is None else clock.unseen(since, until)
        idle = 0 if since is None else max(until - since - unseen, 0)
        found = reading(self._tone, now, now - idle, self.task.terms.stall_time, self._split)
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


class Unreadable(NamedTuple):
    reason: str
    retry_at: int


class Survey:
    """Follows a deployment's own unended tasks, or `only` some and the `watched`. One thread at a time may use it."""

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

    @property
    def has_tasks(self) -> bool:
        return bool(self._followers or self._changed)

    def held(self, scope: int) -> SafetyRecord:
        """What the chain held at `self.block`, for a scope that has a reading."""
        return self.system if scope == SYSTEM else self._followers[scope].held

    def _advance(self, block: int, block_hash: str) -> None:
        if self._cursor and block > self.block and self._chain.block(self.block)["hash"] == self._block_hash:
            for event in self._cursor.poll(block):
                self._changed.add(events.scope_of(event))
                if isinstance(event, events.StateChanged) and event.scope == SYSTEM:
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
        existing = {SYSTEM, *range(parts.first_task, parts.manager.read("taskCount", block=block) + 1)}
        scopes = None if self._everything else [SYSTEM, *self.named]
        self._changed = existing if scopes is None else existing.intersection(scopes)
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
            if task_id in self.unreadable or (task_id in readings and not self._followers[task_id].cancelled)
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


def count_turns(settlement: Settlement, decided: int) -> SettledTurns:
    """Count each seat's turns without unpacking the steps. Only confirmed steps have dissents to count.

    The fold needs a time only for red flags, so it is 0.
    """
    window = settlement.window
    if window:
        width, steps, dissents = window.width, window.steps, window.dissents
    else:
        width, steps, _, dissents = pack_steps(settlement.steps)

    records = list(struct.iter_unpack(f">H{width}s", steps))
    no_answer = bytes(width)
    unconfirmed = {index for index, (_, answer) in enumerate(records) if answer == no_answer}
    rounds = sum(count for count, answer in records if answer != no_answer)
    confirmed = len(records) - len(unconfirmed)

    against: Counter[int] = Counter()
    missing: Counter[int] = Counter()
    for (seat, choice), count in _choices(dissents, unconfirmed).items():
        (against if choice <= MAX_RIVALS else missing)[seat] += count

    seats = {}
    for seat, (voter, weight) in enumerate(zip(settlement.voters, settlement.weights, strict=False)):
        if voter:
            absent = missing[seat] if seat in settlement.signers else rounds
            seats[voter] = Turns(weight, rounds - absent, against[seat], absent)
    return SettledTurns(0, seats, confirmed, decided - confirmed, direct=window is None)


def _choices(dissents: bytes, left_out: set[int]) -> Counter[tuple[int, int]]:
    """How often each seat made each choice. A dissent is a step, a round, a seat and a choice."""
    if not left_out:
        return Counter(zip(dissents[4::6], dissents[5::6], strict=True))
    records = struct.iter_unpack(">H2xBB", dissents)
    return Counter((seat, choice) for step, seat, choice in records if step not in left_out)
