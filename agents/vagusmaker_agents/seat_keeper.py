"""What a node does between questions: follow the chain, renew its capability, and watch the relay."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Any, NamedTuple

from vagusmaker.chain.budget import BudgetSpent
from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.events import CapabilityGranted, Event, RelaySet, WindowSubmitted
from vagusmaker.chain.task import Safety, TaskView
from vagusmaker.evidence.documents import put_document
from vagusmaker.evidence.store import to_digest
from vagusmaker.history import settled_questions
from vagusmaker.kinds.base import Question
from vagusmaker.log import log
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.window import ABSENT, Window, seat_turns
from vagusmaker_agents.node import Node, Refusal
from vagusmaker_agents.unpaid import UnpaidWork

# A relay loses a node's trust by leaving out a tenth of its recent timely answers: at least this many, and from
# this many windows, since one broken connection can cost a whole window.
FEWEST_LEFT_OUT = 10
FEWEST_WINDOWS = 3
RECENT_ANSWERS = 10_000

# With one wrong vote to this many right, reputation settles at two thirds of its cap.
RIGHT_PER_WRONG = 3
# Arrears are the right answers that a relay has left out. At HIGH_ARREARS, a node stops signing ballots that
# would lower its reputation. It remembers at most MOST_ARREARS.
HIGH_ARREARS = 10
MOST_ARREARS = 30

# The shortest capability, under the hardest brake, lasts twice this.
RENEW_AHEAD = 180
# A node at its limit of unpaid work looks for a settlement this often, for this share of the deadline.
RECHECK_SECONDS = 0.5
PATIENCE_SHARE = 0.25


class Count(NamedTuple):
    """One seat's answers on the steps of a window. Worth is right answers less `RIGHT_PER_WRONG` for each wrong."""

    included: int
    included_worth: int
    timely_left_out: int
    left_out_worth: int


def count_answers(node: Node, window: Window, seat: int, signed: bool) -> Count:
    steps, dissents = seat_turns(window, seat)
    if not signed:
        dissents = {
            index: dict.fromkeys(range(1, rounds + 1), ABSENT) for index, (rounds, _) in enumerate(steps)
        }
    included = sum(rounds for rounds, _ in steps)
    included_worth = sum(rounds for rounds, shared in steps if shared != NO_ANSWER)
    absences: dict[int, list[int]] = {}
    for index, turns in dissents.items():
        if steps[index][1] != NO_ANSWER:
            included_worth -= len(turns) + RIGHT_PER_WRONG * sum(map(bool, turns.values()))
        if ABSENT in turns.values():
            absences[index] = [number for number, turn in turns.items() if turn is ABSENT]
            included -= len(absences[index])

    timely_left_out = left_out_worth = 0
    state = window.state
    for index, (_, shared) in enumerate(steps if absences else ()):
        step, confirmed = window.first_step + index, shared != NO_ANSWER
        if index in absences:
            entry = node.entry_in(window, index, state)
            timely_left_out += len(set(absences[index]).intersection(entry.timely))
            for answer in filter(None, map(entry.answers.get, absences[index] if confirmed else ())):
                left_out_worth += 1 if to_word(answer) == shared else -RIGHT_PER_WRONG
        if confirmed:
            state = node.kind.next_state(step, state, shared) or state
    return Count(included, included_worth, timely_left_out, left_out_worth)


class Fairness:
    """Two checks for a relay that leaves a node's answers out of its windows.

    The first detects a relay that asks for a node's answers and does not settle them. It counts only answers
    given in time, and ignores any that may have been left out through the node's own fault.

    A relay can provoke such faults, and a single window that holds only mistakes can cost a seat. So the second
    check, the arrears, counts every answer that was left out. It never reports the relay: it only withholds a
    ballot that would lower the node's reputation.
    """

    def __init__(self) -> None:
        self._offered = self._left_out = self._windows = 0
        self._arrears = 0.0

    def settle(self, count: Count) -> str | None:
        """Count a settled window. Returns the reason to distrust the relay, if there is one now."""
        self._arrears = min(max(self._arrears + count.left_out_worth - count.included / 9, 0), MOST_ARREARS)
        self._offered += count.included + count.timely_left_out
        self._left_out += count.timely_left_out
        self._windows += count.timely_left_out > 0
        enough = self._left_out >= FEWEST_LEFT_OUT and self._windows >= FEWEST_WINDOWS
        if enough and count.timely_left_out and 10 * self._left_out >= self._offered:
            return f"the relay left out {self._left_out} of this node's last {self._offered} timely answers"
        if self._offered > RECENT_ANSWERS:
            self._offered, self._left_out = self._offered // 2, self._left_out // 2
            # Only a window with nothing left out lowers this, or very large windows would never reach the limit.
            self._windows -= 0 if count.timely_left_out else (self._windows + 1) // 2
        return None

    def picks_mistakes(self, count: Count) -> bool:
        """Whether a ballot would cost reputation while right answers are being left out."""
        return count.included_worth < 0 and self._arrears + count.left_out_worth >= HIGH_ARREARS


class _Change(NamedTuple):
    view: TaskView
    capability: Any
    events: list[Event]


class SeatKeeper:
    """The task and the seat are read again at each new block, so a chain reorganization leaves nothing stale.

    A node that works for somebody else's relay has `unpaid`.
    """

    def __init__(self, node: Node, unpaid: UnpaidWork | None = None) -> None:
        self.node = node
        self.unpaid = unpaid
        # Why the last new question was refused, if it was over the limit of unpaid work.
        self.over_limit: str | None = None
        self._waiting = asyncio.Lock()
        self._fairness = Fairness()
        self._following = asyncio.Lock()
        self._followed_at = time.time()
        self.has_reported = False
        # Whether the capability has expired, and whether the account cannot pay the gas to renew it.
        self._lapsed = self._unfunded = False
        # The block at which the capability was last found fresh, and until when by the wall clock it stays so.
        self._fresh = (-1, 0.0)
        view, [capability] = _read_seats([node])
        self._take(view, capability)
        self._read_questions(node.task.created_block, self.view.block)
        node.journal.forget_before(self.view.step)

    @property
    def cannot_renew(self) -> bool:
        return self._lapsed and self._unfunded

    async def follow(self) -> None:
        await follow_together([self])

    async def keep_seat(self) -> None:
        """Renew the capability in time, and report a relay that has lost the node's trust."""
        block, until = self._fresh
        is_due = block != self.view.block or time.time() > until or self.node.distrust
        is_over = self.view.status.ended or self.view.safety is Safety.SHUTDOWN
        if is_due and self.seat is not None and not is_over:
            await asyncio.to_thread(self._keep_seat)

    def excuse(self) -> None:
        """Do not blame the relay if it leaves out the unsettled answers, since the node may be at fault."""
        for entry in self.node.journal.entries.values():
            entry.timely = ()

    async def check_question(self, question: Question, attempt: int, rounds: range) -> None:
        """Raises `Refusal` if a model call for this question would be wasted, or may never be paid for."""
        step = question.step
        if self.node.distrust:
            raise Refusal(self.node.distrust)
        if self.cannot_renew:
            raise Refusal("its capability has expired, and its account cannot pay the gas to renew it")
        if step < self.view.step:
            raise Refusal(f"step {step} is settled on chain already")
        if not (turns := self.node.new_turns(question, attempt, rounds)):
            return
        if self.view.closes_at:
            raise Refusal("the task is cancelled, so this node takes no new questions")
        if self._limit_refusal(step, turns) and not self.over_limit:
            await self._wait_for_settlement(step, turns)
        self.over_limit = self._limit_refusal(step, turns)
        if self.over_limit:
            raise Refusal(self.over_limit)

    def withdraw(self, question: Question, attempt: int, rounds: range) -> None:
        cancelled = self.node.withdraw(question, attempt, rounds)
        if self.unpaid:
            self.unpaid.withdraw(cancelled)

    async def check_window(self, window: Window, seat: int) -> None:
        """Raises `Refusal` if the window could wear the node's reputation down by including only its mistakes."""
        count = count_answers(self.node, window, seat, signed=True)
        if count.included_worth >= 0 and not window.last:
            return
        await self.follow()
        # Otherwise the relay could gather ballots for steps ahead, and later submit only the worst.
        if window.first_step > self.view.step:
            raise Refusal(f"the steps before {window.first_step} are not settled yet")
        if self._fairness.picks_mistakes(count):
            raise Refusal("the relay submits this node's mistakes, while its right answers are left out")

    def _limit_refusal(self, step: int, turns: int) -> str | None:
        if not self.unpaid:
            return None
        return self.unpaid.refusal(turns, sum(map(bool, self.view.voters)), step == self.view.step)

    async def _wait_for_settlement(self, step: int, turns: int) -> None:
        """The relay may know of a settlement that this node has yet to read."""
        until = time.monotonic() + self.node.task.deadline * PATIENCE_SHARE
        async with self._waiting:
            while self._limit_refusal(step, turns) and time.monotonic() < until:
                await self.follow()
                if self._limit_refusal(step, turns):
                    await asyncio.sleep(RECHECK_SECONDS)

    async def _catch_up(self, change: _Change | None) -> None:
        # By the wall clock, which goes on while a machine sleeps. The relay may have timed us out.
        was_away = time.time() - self._followed_at > max(0.75 * self.node.task.deadline, 5)
        self._followed_at = time.time()
        if was_away or self._lapsed:
            self.excuse()
        if not change:
            return
        view, capability, events = change
        for event in events:
            self._apply(event)
        before = self.view
        self._take(view, capability)
        if view.step > before.step:
            if self.unpaid:
                self.unpaid.settle(before, view)
            self.over_limit = None
            self.node.journal.forget_before(view.step)
        if self.unpaid:
            await asyncio.to_thread(self.unpaid.save)

    def _read_questions(self, first: int, last: int) -> None:
        """Note the questions that an open-ended task settled in these blocks."""
        if known := self.node.journal.settled_questions:
            for digests in settled_questions(self.node.task, first, last):
                known.add(digests)

    def _take(self, view: TaskView, capability: Any) -> None:
        self.view = view
        # None while the node holds no seat.
        self.seat: int | None = capability.seat if capability.held else None
        self.node.seat = self.seat or 0
        self.expires_at: int = capability.expires_at

    def _apply(self, event: Event) -> None:
        node = self.node
        if isinstance(event, RelaySet):
            self._fairness, node.distrust, self.has_reported = Fairness(), None, False
            self.excuse()
        elif isinstance(event, WindowSubmitted) and self.seat is not None and not node.distrust:
            signed = any(ballot.seat == self.seat for ballot in event.ballots)
            if signed and self.unpaid:
                self.unpaid.count_window(event.window, self.seat, self.view.weights)
            node.distrust = self._fairness.settle(count_answers(node, event.window, self.seat, signed))
            if node.distrust:
                log.error("stopped signing", reason=node.distrust)

    def _keep_seat(self) -> None:
        node, task, block = self.node, self.node.task, self.view.block
        now, capabilities = task.chain.now(), task.deployment.capabilities
        if now > self.expires_at - RENEW_AHEAD:
            # The block that this was read from may be older than the last renewal.
            self.expires_at = capabilities.read("capabilityOf", task.id, node.address).expires_at
        self._lapsed = now >= self.expires_at
        self._fresh = (block, time.time() + self.expires_at - RENEW_AHEAD - now)
        try:
            if now > self.expires_at - RENEW_AHEAD:
                receipt = node.sender.send(capabilities.call("renew", task.id))
                self.expires_at = receipt.events_of(CapabilityGranted, capabilities)[0].expires_at
                log.info("capability renewed", expires_at=self.expires_at)
            self._unfunded = False
            if node.distrust and not self.has_reported:
                report = {"task": task.id, "relay": self.view.relay, "reason": node.distrust}
                evidence = to_digest(put_document(node.store, report))
                node.sender.send(task.deployment.inbox.call("report", task.id, evidence))
                self.has_reported = True
        except (OutOfGasMoney, BudgetSpent):
            self._unfunded = True
            raise
        except Reverted as error:
            # The seat was lost in a block that the node has yet to read.
            if error.name not in ("NoCapability", "ShutDown"):
                raise


async def follow_together(keepers: Sequence[SeatKeeper]) -> None:
    """Catch up with the chain's confirmed blocks. The keepers are on one task, which is read once for them all."""
    async with AsyncExitStack() as stack:
        for keeper in keepers:
            await stack.enter_async_context(keeper._following)
        changes = await asyncio.to_thread(_read_changes, keepers)
        for keeper in keepers:
            await keeper._catch_up(changes.get(keeper))


def _read_seats(nodes: Sequence[Node]) -> tuple[TaskView, list[Any]]:
    """The task and each node's capability, at the latest confirmed block."""
    task = nodes[0].task
    read = task.deployment.capabilities.read
    return task.at_one_block(
        task.chain.safe_head,
        lambda block: (
            task.view(block),
            [read("capabilityOf", task.id, node.address, block=block) for node in nodes],
        ),
    )


def _read_changes(keepers: Sequence[SeatKeeper]) -> dict[SeatKeeper, _Change]:
    task = keepers[0].node.task
    head = task.chain.safe_head()
    if not (behind := [keeper for keeper in keepers if keeper.view.block != head]):
        return {}
    view, capabilities = _read_seats([keeper.node for keeper in behind])

    @cache
    def events_after(block: int, with_windows: bool) -> list[Event]:
        classes = (RelaySet, WindowSubmitted) if with_windows else (RelaySet,)
        return list(task.events_of(*classes, first=block + 1, last=view.block))

    changes = {}
    for keeper, capability in zip(behind, capabilities, strict=True):
        last = keeper.view
        moved = (view.settlements, view.epoch) != (last.settlements, last.epoch)
        # A node that holds no answers has nothing to count, however long it was away.
        events = events_after(last.block, bool(keeper.node.journal.entries)) if moved else []
        if view.step > last.step:
            keeper._read_questions(last.block + 1, view.block)
        changes[keeper] = _Change(view, capability, events)
    return changes
