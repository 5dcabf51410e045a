"""A whole network in one process: nodes, relay and oracle, as `demo` and `run` use them.

They are the same classes that the daemons run. Only the transport differs.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.kinds.base import Kind
from vagusmaker_agents.direct import PATIENCE_SECONDS, DirectVoter
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.base import Model, ModelUnavailable
from vagusmaker_agents.node import Node
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_agents.relay.transport import LocalTransport
from vagusmaker_agents.sampler import MAX_TOKENS
from vagusmaker_agents.seat_keeper import SeatKeeper
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.progress import Pulse
from vagusmaker_runner.session import Session

ORACLE_SECONDS = 2
KEEPER_SECONDS = 4
PULSE_SECONDS = 0.2


class Seat(NamedTuple):
    sender: Sender
    model: Model
    max_tokens: int = MAX_TOKENS
    node_class: type[Node] = Node


class Stop(NamedTuple):
    """The task ended, is paused or split, or is stalled for want of the `absent` voters, each with its reason."""

    view: TaskView
    absent: dict[str, str]

    @property
    def stalled(self) -> bool:
        return self.view.takes_votes


class LocalNetwork:
    """With `need_all`, the work stops as soon as any seat is absent, or the roster changes."""

    def __init__(
        self, session: Session, task: Task, kind: Kind, seats: Sequence[Seat], need_all: bool = False
    ) -> None:
        self._task = task
        self._view = task.view()
        self._vti = 0
        self._need_all = need_all
        self.oracle = Oracle(
            task.deployment, session.sender("oracle"), session.store, only=[task.id], woke=True
        )
        with ExitStack() as stack:
            self.nodes = []
            for sender, model, max_tokens, node_class in seats:
                journal = stack.enter_context(closing(Journal(session.journal_folder(task, sender.address))))
                self.nodes.append(node_class(task, kind, sender, model, session.store, journal, max_tokens))
            self._keepers = [SeatKeeper(node) for node in self.nodes]
            self._transport = LocalTransport(self.nodes, self._keepers)
            self._relay = Relay(task, kind, session.sender("relay"), self._transport, session.store, need_all)
            self.close = stack.pop_all().close

    async def run(
        self,
        on_pulse: Callable[[Pulse], None] = lambda _: None,
        on_settled: Callable[[], None] = lambda: None,
    ) -> Stop:
        # After a long break the oracle has been silent and the capabilities have lapsed.
        await self._tend()
        try:
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(keeper.run(KEEPER_SECONDS)) for keeper in self._keepers]
                chores += [group.create_task(self._watch()), group.create_task(self._report(on_pulse))]
                absent = await self._work(on_settled)
                for chore in chores:
                    chore.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await asyncio.gather(*(node.stop() for node in self.nodes))
        await self._tend()
        on_pulse(self._pulse())
        return Stop(self._view, absent)

    async def _work(self, on_settled: Callable[[], None]) -> dict[str, str]:
        """Until the task takes no more votes, or stalls. Returns the absences behind a stall."""
        voters = [(node.address, DirectVoter(node)) for node in self.nodes]
        moved, roster = time.monotonic(), self._view.voters
        while (view := await self._look()).takes_votes:
            if self._need_all and view.voters != roster:
                return {}
            if view.relay:
                if await self._relay.settle_window(view) is Result.STALLED:
                    absences = self._transport.absences
                    return {
                        voter: absences.get(voter, "no node here holds its seat")
                        for voter in self._relay.absent
                    }
                await asyncio.to_thread(on_settled)
                if self._need_all:
                    # Real model calls cost money, so a pause must come before the next window's.
                    await asyncio.to_thread(self._read_tone)
                continue

            absent = {}
            for address, voter in voters:
                try:
                    if await voter.act(view):
                        moved = time.monotonic()
                        if voter.moved_task:
                            break
                except ModelUnavailable as error:
                    absent[address] = str(error)
            idle = time.monotonic() - moved
            if idle > PATIENCE_SECONDS + 2 and (
                len(absent) * 4 > len(voters) or idle > self._task.deadline + 10
            ):
                return absent
            await asyncio.sleep(0.5 if idle > 0.5 else 0)
        return {}

    async def _tend(self) -> None:
        await asyncio.to_thread(self._read_tone)
        for keeper in self._keepers:
            await keeper.tick()
        await self._look()

    async def _look(self) -> TaskView:
        self._view = await asyncio.to_thread(self._task.view)
        return self._view

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(ORACLE_SECONDS)
            await asyncio.to_thread(self._read_tone)

    def _read_tone(self) -> None:
        if reading := self.oracle.tick().get(self._task.id):
            self._vti = reading.vti

    async def _report(self, on_pulse: Callable[[Pulse], None]) -> None:
        while True:
            on_pulse(self._pulse())
            await asyncio.sleep(PULSE_SECONDS)

    def _pulse(self) -> Pulse:
        return Pulse(max(self._view.step, self._relay.step), self._vti, self._view.allowance)
