"""The relay daemon's scheduler: it settles windows, and waits through pauses, stalls and outages."""

import asyncio
from collections.abc import Callable

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.network.server import RelayServer
from vagusmaker_agents.network.transport import SocketTransport
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_agents.scheduler import Finished, Scheduler, waiting_reason


class RelayService(Scheduler):
    """Create it in the event loop that runs it."""

    def __init__(self, task: Task, kind: Kind, sender: Sender, store: Store, interval: float = 1) -> None:
        super().__init__(task, interval)
        self.view = task.view()
        self.transport = SocketTransport(task.deadline)
        self.transport.set_roster(self.view.voters)
        self.server = RelayServer(task, sender.account, self.transport, store)
        self.relay = Relay(task, kind, sender, self.transport, store)
        self.windows = 0

    async def run(self, host: str, port: int, on_listening: Callable[[int], None] = lambda _: None) -> None:
        """Until the task ends."""
        async with self.server.listening(host, port) as bound:
            log.info("relay listening", host=host, port=bound, task=self.task.id, step=self.view.step)
            on_listening(bound)
            # A window can take minutes, during which a new seat's node must be let in.
            await self._run("settling", self._repeat("chain", self._read_task, 5 * self._interval))
        log.info("task ended", status=self.view.status.name.lower(), steps=self.view.step)

    async def _read_task(self) -> TaskView:
        head = await asyncio.to_thread(self.task.chain.head)
        if head != self.view.block:
            self.view = await asyncio.to_thread(self.task.view, head)
            self.transport.set_roster(self.view.voters)
        return self.view

    async def _may_work(self, view: TaskView) -> bool:
        if view.status.ended:
            raise Finished
        reason = waiting_reason(view)
        if not reason and view.relay != self.relay.sender.address:
            mode = f"has the relay {view.relay}" if view.relay else "is in direct mode"
            reason = f"the task {mode}; only its sponsor can assign it to this relay"
        self.troubles.note("task", reason)
        return not reason

    async def _after_window(self, view: TaskView, result: Result) -> None:
        self.windows += result is Result.SETTLED
        if result is not Result.STALLED:
            self.troubles.note("stall", None)
            return
        absent = ", ".join(
            f"{voter} ({why})" for voter, why in self.relay.absences("it is left out for now").items()
        )
        self.troubles.note("stall", f"step {view.step} waits for {absent or 'the sponsor to admit voters'}")
        await asyncio.sleep(self._interval)
        # Otherwise the first seats to return would go on without the rest, and could leave rows undecided.
        await self.transport.wait_for_open_requests()
