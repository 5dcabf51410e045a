"""A relay's life: settle windows while it may, and wait through everything else."""

import asyncio
from collections.abc import Callable

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.network.health import Health, until_first
from vagusmaker_agents.network.server import RelayServer
from vagusmaker_agents.network.transport import SocketTransport
from vagusmaker_agents.relay.relay import Relay, Result


def waiting_reason(view: TaskView) -> str | None:
    """Why a task that has not ended takes no votes."""
    if view.safety is Safety.SHUTDOWN:
        return "the task is shut down; earned pay can still be claimed"
    if view.status is Status.SPLIT:
        return f"step {view.step} is split, and waits for the sponsor to resolve or reopen it"
    if view.safety is Safety.DANGER:
        return "the task is paused until a person resumes it; `vagusmaker safety status` says why"
    return None


class RelayService:
    """Made in the event loop that runs it. `interval` is the time between looks at an idle chain."""

    def __init__(self, task: Task, kind: Kind, sender: Sender, store: Store, interval: float = 1) -> None:
        self._task = task
        self._interval = interval
        self.view = task.view()
        self.troubles = Health()
        self.transport = SocketTransport(task.deadline)
        self.transport.set_roster(self.view.voters)
        self.server = RelayServer(task, sender.account, self.transport, store)
        self.relay = Relay(task, kind, sender, self.transport, store)
        self.windows = 0

    async def run(self, host: str, port: int, on_listening: Callable[[int], None] = lambda _: None) -> None:
        """Until the task ends."""
        async with self.server.listening(host, port) as bound:
            log.info("relay listening", host=host, port=bound, task=self._task.id, step=self.view.step)
            on_listening(bound)
            # A window can take minutes, during which a new seat's node must be let in.
            await until_first(self._work(), self.troubles.repeat("chain", self._look, 5 * self._interval))
        log.info("task ended", status=self.view.status.name.lower(), steps=self.view.step)

    async def _work(self) -> None:
        while not self.view.status.ended:
            await self.troubles.attempt("settling", self._settle)

    async def _look(self) -> TaskView:
        head = await asyncio.to_thread(self._task.chain.head)
        if head != self.view.block:
            view = await asyncio.to_thread(self._task.view, head)
            self.transport.set_roster(view.voters)
            self.view = view
        return self.view

    async def _settle(self) -> None:
        view = await self._look()
        if view.status.ended:
            return
        reason = waiting_reason(view)
        if not reason and view.relay != self.relay.sender.address:
            mode = f"has the relay {view.relay}" if view.relay else "is in direct mode"
            reason = f"the task {mode}; only its sponsor can hand it back"
        self.troubles.note("task", reason)
        if reason:
            await asyncio.sleep(self._interval)
            return

        result = await self.relay.settle_window(view)
        self.windows += result is Result.SETTLED
        self.troubles.note("stall", self._stall(view) if result is Result.STALLED else None)
        if result is Result.STALLED:
            await asyncio.sleep(self._interval)
            # Or the first seats to return would go on without the rest, and could leave rows undecided.
            await self.transport.hear_out()

    def _stall(self, view: TaskView) -> str:
        absences = self.transport.absences
        absent = [f"{voter} ({absences.get(voter, 'it is left out for now')})" for voter in self.relay.absent]
        return f"step {view.step} waits for {', '.join(absent) or 'the sponsor to admit voters'}"
