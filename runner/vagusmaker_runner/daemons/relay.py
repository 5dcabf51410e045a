"""The relay daemon: it settles windows, and waits through pauses, stalls and outages."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from functools import cache, partial
from math import inf
from pathlib import Path

from vagusmaker.chain.pool import Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Status, Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import copy_all
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import Block, EvidenceUnavailable, Store, from_digest
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.network.server import RelayServer, Served
from vagusmaker_agents.network.transport import SocketTransport
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.pool_keeper import PoolKeeper
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_agents.scheduler import Finished, Scheduler, waiting_reason
from vagusmaker_runner import Json
from vagusmaker_runner.daemons.program import ProgramRequest, RelayedProgram
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.progress import Say
from vagusmaker_runner.run.roster import can_decide, can_do_without
from vagusmaker_runner.session import Session

# After its task ends, the relay stays until a follower has been silent this long, or for the longest time.
LINGER_SECONDS = 15
LONGEST_LINGER_SECONDS = 900
# A pooled task that has stalled for this long, or for one deadline, goes on as far as the contracts allow.
WRITE_OFF_SECONDS = 120


class PublicBlocks(EmbeddedStore):
    """The copy of one task's blocks that anyone may fetch. Writes reach the relay's own store too, and reads never do.

    That store may hold other tasks. A seat can name any CID as its proof, so a list of the CIDs that this task
    mentions would not keep them private.
    """

    def __init__(self, folder: Path, store: Store) -> None:
        super().__init__(folder)
        self._store = store

    def publish(self, cid: str) -> None:
        """Copy from the relay's store every block under `cid`."""
        try:
            self.get(cid)
        except EvidenceUnavailable:
            copy_all(self._store, cid, super().put)

    def put(self, blocks: Iterable[Block]) -> None:
        blocks = list(blocks)
        self._store.put(blocks)
        super().put(blocks)


class RelayService(Scheduler):
    """Create it in the event loop that runs it."""

    def __init__(
        self,
        task: Task,
        kind: Kind,
        sender: Sender,
        store: Store,
        interval: float | None = None,
        feed: Feed | None = None,
        server: RelayServer | None = None,
        say: Say = log.info,
    ) -> None:
        super().__init__(task, interval)
        self.view, self._reading = task.view(), asyncio.Lock()
        self.transport = SocketTransport(task.deadline, kind.steps_per_reply)
        self.transport.set_roster(self.view.voters)
        self.server = server or RelayServer()
        self.server.tasks[task.id] = Served(task, sender.account, self.transport, store)
        pool = Pool.of(task)
        self._keeper = PoolKeeper(pool, task, sender, say) if pool else None
        self._can_decide = cache(partial(can_decide, task, task.terms.min_seats))
        self.relay = Relay(task, kind, sender, self.transport, store, self._may_spare if pool else None, feed)
        self.windows = 0
        # The voters without whom the work has stalled.
        self._needed: list[str] = []
        # Since when it has, with the roster of this epoch.
        self._stalled_at, self._stalled_epoch = inf, 0
        self._say = say

    async def run(self, host: str, port: int, on_listening: Callable[[int], None] = lambda _: None) -> None:
        """Until the task ends, and whoever copies its evidence has had the last of it."""
        async with self.server.listening(host, port) as bound:
            log.info("relay listening", host=host, port=bound, task=self.task.id, step=self.view.step)
            on_listening(bound)
            await self.serve()
            until = time.monotonic() + LONGEST_LINGER_SECONDS
            while time.monotonic() < min(self.server.followed_at + LINGER_SECONDS, until):
                await asyncio.sleep(self._interval)
        log.info("task ended", status=self.view.status.name.lower(), steps=self.view.step)

    async def serve(self) -> None:
        """The work itself, on a port that is open already."""
        # A window can take minutes, during which a new seat's node must be let in, or a seat be replaced.
        await self._run(
            "settling", self._repeat("chain", self._watch, (1 if self._keeper else 5) * self._interval)
        )
        if self._keeper and self.view.status.ended:
            await self._attempt("chain", partial(self._keeper.finish, self.view))

    async def _watch(self) -> None:
        view = await self._read_task()
        if view.status in (Status.CANCELLED, Status.SHUTDOWN):
            raise Finished
        if self._keeper and not view.status.ended:
            await self._keeper.keep(view, self.transport.connected, self._needed)
            await self._read_task()  # the nodes that it has just drawn are about to connect

    def _awaited(self) -> list[str]:
        """The pool's seats that are not connected, and will soon be or be replaced."""
        missing = self.transport.seats.keys() - self.transport.connected - self.relay.written_off
        return sorted(filter(self._keeper.awaits, missing)) if self._keeper else []

    def _may_spare(self, voters: Collection[str]) -> bool:
        return not self._awaited() and self._can_decide(len(voters))

    async def _read_task(self) -> TaskView:
        # One at a time, or an older view could overtake a newer one and disconnect a new seat.
        async with self._reading:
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
        if not reason and self._keeper and (not view.staffed or self._awaited()):
            reason = f"it waits for {', '.join(self._awaited()) or 'the pool to draw its seats'}"
        self.troubles.note("task", reason)
        return not reason

    def _rest(self) -> None:
        self.relay.rest()

    async def _after_window(self, view: TaskView, result: Result) -> None:
        self.windows += result is Result.SETTLED
        self._needed = self.relay.absent if result is Result.STALLED else []
        if result is Result.SETTLED or view.epoch != self._stalled_epoch:
            self._stalled_at, self._stalled_epoch = inf, view.epoch
        if result is not Result.STALLED:
            self.troubles.note("stall", None)
            return
        absences = self.relay.absences("its answers or ballots cannot be used")
        absent = ", ".join(f"{voter} ({why})" for voter, why in absences.items())
        absent = absent or "the sponsor to admit voters"
        self.troubles.note("stall", f"step {view.step} waits for {absent}")
        if self._stalled_at == inf:
            self._stalled_at = time.monotonic()
            if self._keeper and view.staffed:
                self._say(f"Task {self.task.id} waits for {absent}.")
        elif not self._write_off(waited := time.monotonic() - self._stalled_at):
            self._after_stall(absent, waited)
        await asyncio.sleep(self._interval)
        # Otherwise the first seats to return would go on without the rest, and could leave rows undecided.
        await self.transport.wait_for_open_requests()

    def _write_off(self, waited: float) -> bool:
        """Nobody can evict a pool's seat that answers its summonses, so the others must do without it."""
        task, written_off = self.task, self.relay.written_off
        new = sorted(set(self.relay.absent) - written_off)
        if not (self._keeper and new) or waited < min(task.deadline, WRITE_OFF_SECONDS):
            return False
        if not can_do_without(task, len(written_off) + len(new)):
            return False
        written_off.update(new)
        self._say(f"Task {task.id} goes on without {', '.join(new)}, as far as the other seats can decide.")
        return True

    def _after_stall(self, absent: str, waited: float) -> None:
        """Called while nothing more can be done about a stall. A daemon waits."""


async def run_relay(
    session: Session,
    task: Task,
    sender: Sender,
    host: str,
    port: int,
    monitor: Monitor,
    request: ProgramRequest | None = None,
) -> tuple[TaskView, Json]:
    """Returns the task as it ended, and what its program gave, if it has one."""
    view = task.view()
    program = request and RelayedProgram(session, task, request)
    if task.terms.open_ended and not (program or view.status.ended):
        raise BadInput(
            f"task {task.id} gets its questions from a program; pass its task file as --program TASK.yaml"
        )
    if not view.status.ended and view.relay not in (None, sender.address):
        raise BadInput(
            f"the relay of task {task.id} is {view.relay}, not {sender.address}; name its key with --key"
        )
    session.remember_chain()
    if view.status.ended:
        return view, await program.run(session.store, None) if program else {}

    with closing(PublicBlocks(session.journal_folder(task, "relay"), session.store)) as blocks:
        try:
            # A contract has no store, so it has the pool log its spec.
            if (pool := Pool.of(task)) and (spec := pool.state(task.id, task.created_block).spec):
                session.store.put([(from_digest(task.terms.spec), spec)])
            await asyncio.to_thread(blocks.publish, from_digest(task.terms.spec))
        except EvidenceUnavailable as error:
            raise BadInput(
                f"this home lacks the task's spec or data ({error}); "
                "pass --ipfs or --gateway, or import the sponsor's CAR file with `vagusmaker task import-evidence`"
            ) from None

        async def serve(feed: Feed | None) -> None:
            service = RelayService(task, task.kind(blocks), sender, blocks, feed=feed)
            _measure(service, monitor)
            await service.run(host, port)

        found = await (program.run(blocks, serve) if program else serve(None))
        return await asyncio.to_thread(task.view), found or {}


def _measure(service: RelayService, monitor: Monitor) -> None:
    transport, server = service.transport, service.server
    monitor.troubles = lambda: service.troubles.now
    monitor.gauge("step", "The steps that are settled", lambda: service.view.step)
    monitor.gauge(
        "polled_step",
        "The steps that are decided, settled or not",
        lambda: max(service.view.step, service.relay.step),
    )
    monitor.gauge("seats", "Filled seats", lambda: sum(voter is not None for voter in service.view.voters))
    monitor.gauge("connected_seats", "Seats whose node is connected", lambda: len(transport.connected))
    monitor.gauge("absent_seats", "Seats that are not waited for", lambda: len(transport.behind))
    monitor.gauge("strangers", "Connections that have proved nothing yet", lambda: len(server.strangers))
    monitor.counter("refused_connections", "Closed for breaking the protocol", lambda: server.refused)
    monitor.counter("windows", "Settled windows", lambda: service.windows)
