"""What a node does between questions: follow the chain, renew its capability, and watch the relay."""

import asyncio
import time
from typing import Any

from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.events import CapabilityGranted, Event, RelaySet, WindowSubmitted
from vagusmaker.chain.task import Safety, TaskView
from vagusmaker.evidence.documents import put_document
from vagusmaker.evidence.store import to_digest
from vagusmaker.log import log
from vagusmaker.protocol.window import Window
from vagusmaker_agents.fairness import Fairness, count_answers
from vagusmaker_agents.node import Node, Refusal

# The shortest capability, under the hardest brake, lasts twice this.
RENEW_AHEAD = 180


class SeatKeeper:
    """The task and the seat are read again at each new block, so a chain reorganization leaves nothing stale."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._fairness = Fairness()
        self._following = asyncio.Lock()
        self._followed_at = time.time()
        self._reported = False
        # Whether the capability has expired, and whether the account cannot pay the gas to renew it.
        self._lapsed = self._unfunded = False
        # The block at which the capability was last found fresh, and until when by the wall clock it stays so.
        self._fresh = (-1, 0.0)
        self._take(*node.task.at_one_block(node.task.chain.safe_head, self._read))
        node.journal.forget_before(self.settled)

    @property
    def settled(self) -> int:
        return self.view.step

    @property
    def relay(self) -> str | None:
        return self.view.relay

    @property
    def ended(self) -> bool:
        return self.view.status.ended

    async def tick(self) -> None:
        await self.follow()
        await self.keep_seat()

    async def follow(self) -> None:
        """Catch up with the chain's confirmed blocks."""
        async with self._following:
            changes = await asyncio.to_thread(self._read_changes)
            # By the wall clock, which goes on while a machine sleeps. The relay may have timed us out.
            was_away = time.time() - self._followed_at > max(0.75 * self.node.task.deadline, 5)
            self._followed_at = time.time()
            if was_away or self._lapsed:
                self.excuse()
            if changes:
                view, capability, events = changes
                for event in events:
                    self._apply(event)
                settled = self.settled
                self._take(view, capability)
                if self.settled > settled:
                    self.node.journal.forget_before(self.settled)

    async def keep_seat(self) -> None:
        """Renew the capability in time, and report a relay that has lost the node's trust."""
        block, until = self._fresh
        is_due = block != self.view.block or time.time() > until or self.node.distrust
        if is_due and self.seat is not None and not self.ended and self.view.safety is not Safety.SHUTDOWN:
            await asyncio.to_thread(self._keep_seat)

    def excuse(self) -> None:
        """Do not blame the relay if it leaves out the unsettled answers, since the node may be at fault."""
        for entry in self.node.journal.entries.values():
            entry.timely = ()

    def check_question(self, step: int) -> None:
        """Raises `Refusal` if a model call for this step would be wasted."""
        if self.node.distrust:
            raise Refusal(self.node.distrust)
        if self._lapsed and self._unfunded:
            raise Refusal("its capability has expired, and its account cannot pay the gas to renew it")
        if step < self.settled:
            raise Refusal(f"step {step} is settled")

    async def check_window(self, window: Window, seat: int) -> None:
        """Raises `Refusal` if the window could wear the node's reputation down by including only its mistakes."""
        count = count_answers(self.node, window, seat, signed=True)
        if count.included_worth >= 0:
            return
        await self.follow()
        # Otherwise the relay could gather ballots for steps ahead, and later submit only the worst.
        if window.first_step > self.settled:
            raise Refusal(f"the steps before {window.first_step} are not settled yet")
        if self._fairness.picks_mistakes(count):
            raise Refusal("the window holds this node's mistakes, while its right answers are left out")

    def _read(self, block: int) -> tuple[TaskView, Any]:
        node, task = self.node, self.node.task
        capability = task.deployment.capabilities.read("capabilityOf", task.id, node.address, block=block)
        return task.view(block), capability

    def _read_changes(self) -> tuple[TaskView, Any, list[Event]] | None:
        task, last = self.node.task, self.view
        if task.chain.safe_head() == last.block:
            return None
        view, capability = task.at_one_block(task.chain.safe_head, self._read)
        moved = (view.settlements, view.epoch) != (last.settlements, last.epoch)
        # A node that holds no answers has nothing to count, however long it was away.
        classes = (RelaySet, WindowSubmitted) if self.node.journal.entries else (RelaySet,)
        events = task.events_of(*classes, first=last.block + 1, last=view.block) if moved else ()
        return view, capability, list(events)

    def _take(self, view: TaskView, capability: Any) -> None:
        self.view = view
        # None while the node holds no seat.
        self.seat: int | None = capability.seat if capability.held else None
        self.expires_at: int = capability.expires_at

    def _apply(self, event: Event) -> None:
        node = self.node
        if isinstance(event, RelaySet):
            self._fairness, node.distrust, self._reported = Fairness(), None, False
            self.excuse()
        elif isinstance(event, WindowSubmitted) and self.seat is not None and not node.distrust:
            signed = any(ballot.seat == self.seat for ballot in event.ballots)
            node.distrust = self._fairness.settle(count_answers(node, event.window, self.seat, signed))
            if node.distrust:
                log.error("stopped signing", reason=node.distrust)

    def _keep_seat(self) -> None:
        node, task, block = self.node, self.node.task, self.view.block
        now = task.chain.now()
        if now > self.expires_at - RENEW_AHEAD:
            # The block that this was read from may be older than the last renewal.
            self.expires_at = task.deployment.capabilities.read(
                "capabilityOf", task.id, node.address
            ).expires_at
        self._lapsed = now >= self.expires_at
        self._fresh = (block, time.time() + self.expires_at - RENEW_AHEAD - now)
        try:
            if now > self.expires_at - RENEW_AHEAD:
                receipt = node.sender.send(task.deployment.capabilities.call("renew", task.id))
                self.expires_at = receipt.events_of(CapabilityGranted, task.deployment.capabilities)[
                    0
                ].expires_at
                log.info("capability renewed", expires_at=self.expires_at)
            self._unfunded = False
            if node.distrust and not self._reported:
                report = {"task": task.id, "relay": self.relay, "reason": node.distrust}
                evidence = to_digest(put_document(node.store, report))
                node.sender.send(task.deployment.inbox.call("report", task.id, evidence))
                self._reported = True
        except OutOfGasMoney:
            self._unfunded = True
            raise
        except Reverted as error:
            # The seat was lost in a block that the node has yet to read.
            if error.name not in ("NoCapability", "ShutDown"):
                raise
