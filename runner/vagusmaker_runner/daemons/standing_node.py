"""A node that stays up: it serves each task that the pool, or the sponsor whom it follows, gives it a seat on."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from math import inf

from filelock import FileLock, Timeout

from vagusmaker.addresses import reach_of
from vagusmaker.answers.pattern import TOO_SLOW
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Token
from vagusmaker.chain.errors import ChainUnavailable, Refused, Reverted
from vagusmaker.chain.escrow import claim_from
from vagusmaker.chain.pool import Pool, pay_per_vote
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Status, Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import EvidenceUnavailable, Layered, Store, from_digest
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.endpoint import SHORT_PROMPT, EndpointModel
from vagusmaker_agents.scheduler import Health, until_first
from vagusmaker_agents.shared_model import DailyBudget, ModelShare, SharedModel
from vagusmaker_agents.unpaid import usual_limit
from vagusmaker_runner.daemons.node import NodeService, gas_budget
from vagusmaker_runner.daemons.node_setup import NodeSetup, gateway_of
from vagusmaker_runner.daemons.seats import PoolSeats, Seats
from vagusmaker_runner.invites import parse_relay_url
from vagusmaker_runner.monitor import Monitor

DAY = 86_400
# The seconds between looks at the chain.
INTERVAL = 2
# A task counts toward --max-tasks for this long after a model call. Idle ones do not, or anyone could fill a
# node with them. Beyond `MOST_SEATS`, the one that has stood still for longest makes room.
BUSY_SECONDS = 60
MOST_SEATS = 64
# A seat costs gas to keep. It is given up when its task stands still for a day or for so many summonses, and in
# the pool also when the task does not begin.
MOST_SUMMONSES = 10
START_SECONDS = 900
# A seat is given up when its model calls have all failed for this long. That, or the day's last call, is followed
# by a wait for the answers so far to be paid.
OUTAGE_SECONDS = 120
SETTLING_SECONDS = 180
# One task may have a quarter of the day's calls unpaid, or this many if that is more.
LEAST_CREDIT = 100
PROBE_SECONDS = 60
# A cap on calls bounds a bill only if their size is bounded too.
LONGEST_BILLED_PROMPT = 32_000
# The folder, in a task's journal, of the blocks that were fetched for it, and the most bytes that it may hold.
DATA = "data"
MOST_DATA = 2**30

# These say nothing about a task, and may pass.
_CHAIN_FAULTS = (ChainUnavailable, Refused)


class Unwanted(VagusError):
    """The node will not serve this task."""


class StandingNode:
    """Each task has a worker, a journal and a store of its own. They share the key and the model."""

    def __init__(self, setup: NodeSetup, endpoint: EndpointModel | None, budget: DailyBudget) -> None:
        settings, chain = setup.settings, setup.session.chain
        self._setup, self._settings, self._endpoint, self.budget = setup, settings, endpoint, budget
        # A summons must be answered within a minute, so the key never waits for confirmations. Whatever a
        # reorganization undoes is found undone on chain, and sent again.
        quick = Chain(chain.url, confirmations=0)
        quick.shared_lock = chain.shared_lock
        self.daily_gas = setup.daily_gas()
        self._sender = Sender(quick, setup.sender.account, self.daily_gas)
        self._seats, token = self._find_seats()
        self._tokens = {token.address: token}
        self._gas = gas_budget(setup, setup.standing_folder)
        is_counted = endpoint is None and settings.max_calls is not None
        self._model = SharedModel(
            LONGEST_BILLED_PROMPT if settings.may_bill else None, budget if is_counted else None
        )
        self.troubles = Health()
        self._workers: dict[int, asyncio.Task[None]] = {}
        # The tasks that wait for a worker, and those that the node means to serve.
        self._found: set[int] = set()
        self.served: set[int] = set()
        # Each task's step, and since when it has been there.
        self._steps: dict[int, tuple[int, float]] = {}
        self._public_only = True
        self._has_failed = endpoint is not None
        self._claim_at = 0.0
        self.given_up = 0

    async def run(self) -> None:
        """Until it is cancelled."""
        # Strangers' slow servers each hold a thread, and must leave enough for the other tasks.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * MOST_SEATS))
        self._public_only = await self._needs_guard()
        self._found = await asyncio.to_thread(self._seats.held)
        log.info("node started", voter=self._sender.address, seats=len(self._found))
        try:
            await until_first(
                self._repeat("chain", self._find_tasks),
                self._repeat("pool", self._answer),
                self._repeat("tending", lambda: asyncio.to_thread(self._seats.tend, self._would_serve)),
                self._repeat("claim", self._claim),
                self._watch_model(),
            )
        finally:
            for worker in self._workers.values():
                worker.cancel()
            await asyncio.gather(*self._workers.values(), return_exceptions=True)
            # The seats are kept for a restart, but a stopped node should be drawn for no more.
            with suppress(VagusError):
                await asyncio.to_thread(self._seats.answer, (), False)

    def _find_seats(self) -> tuple[Seats, Token]:
        session, address = self._setup.session, self._sender.address
        if not self._settings.pool:
            task = self._setup.task
            if Pool.of(task):
                raise BadInput(f"the pool draws the seats of task {task.id}; pass --pool instead of --follow")
            return Seats(task.deployment, task.sponsor, self._sender, self._settings.relay), task.token
        pool = Pool.listed(session.deployment)
        staker = pool.staker(address)
        if not (staker.stake or staker.seats):
            join = session.command(
                "pool", "join", "--stake", Decimal(pool.min_stake) / 10**pool.token.decimals
            )
            raise BadInput(
                f"{address} has no stake in the pool; run `{join}`, or name the right key with --key"
            )
        return PoolSeats(pool, self._sender), pool.token

    async def _needs_guard(self) -> bool:
        """A devnet that strangers can reach is guarded like any other chain."""
        chain, relay = self._setup.session.chain, self._settings.relay
        if self._settings.own_relay or (chain.is_devnet and await reach_of(chain.url) == "private"):
            return False
        if relay and await reach_of(relay) == "private":
            raise BadInput(
                "the invite's relay is at a private or local address; if you trust it, pass its URL as --relay"
            )
        return True

    async def _repeat(self, topic: str, work: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await work()
            except Exception as error:
                self.troubles.note(topic, _words(error))
            else:
                self.troubles.note(topic, None)
            await asyncio.sleep(INTERVAL)

    async def _find_tasks(self) -> None:
        self._found |= await asyncio.to_thread(self._seats.poll)
        self._workers = {task_id: worker for task_id, worker in self._workers.items() if not worker.done()}
        for task_id in sorted(self._found - self._workers.keys()):
            self._found.remove(task_id)
            self._workers[task_id] = asyncio.create_task(self._work(task_id))

    async def _answer(self) -> None:
        self.troubles.note("calls", None if self.budget.left_today() else self.budget.refusal)
        self.troubles.note("gas", self._lack_of_gas)
        is_available = not self.troubles.now.keys() & {"calls", "gas", "model"} and not self._is_busy
        await asyncio.to_thread(self._seats.answer, self.served.copy(), is_available)

    async def _watch_model(self) -> None:
        """At the start and after a failure, try a prompt of the node's own: a task's may be the cause."""
        while True:
            if self._endpoint and self._has_failed and "calls" not in self.troubles.now:
                try:
                    await self._endpoint.sample(Question(0, b""), SHORT_PROMPT, 0)
                except VagusError as error:
                    self.troubles.note("model", str(error))
                else:
                    self._has_failed = False
                    self.troubles.note("model", None)
                await asyncio.sleep(PROBE_SECONDS)
            await asyncio.sleep(INTERVAL)

    async def _claim(self) -> None:
        if time.monotonic() < self._claim_at:
            return
        manager = self._seats.deployment.manager
        self._claim_at = time.monotonic() + DAY
        for token in list(self._tokens.values()):
            try:
                if paid := await asyncio.to_thread(claim_from, manager, self._sender, token):
                    log.info("claimed pay", amount=paid, token=token.address)
            except Reverted as error:
                log.warning(
                    "the token refused to pay; the pay stays yours", token=token.address, reason=str(error)
                )
            except VagusError:
                self._claim_at = 0
                raise

    async def _work(self, task_id: int) -> None:
        """All that the node does about one seat. Whatever goes wrong here, the other tasks go on."""
        from structlog.contextvars import bind_contextvars

        bind_contextvars(task=task_id)
        is_over, topic = False, f"task {task_id}"
        while True:
            try:
                task = await asyncio.to_thread(Task, self._seats.deployment, task_id)
                is_over = is_over or await self._hold_seat(task)
                if is_over:
                    self._steps.pop(task_id, None)
                    self._seats.attended.pop(task_id, None)
                    await asyncio.to_thread(self._finish, task)
                    break
            # The chain or the disk has failed, and not the task.
            except Exception as error:
                self.troubles.note(topic, _words(error))
                await asyncio.sleep(INTERVAL)
            finally:
                self.served.discard(task_id)
        self.troubles.note(topic, None)

    async def _hold_seat(self, task: Task) -> bool:
        """True when the seat is gone or unwanted. Otherwise something has changed, and it has to begin again."""
        view = await asyncio.to_thread(task.view)
        if not self._is_seated(view):
            return True
        folder = await asyncio.to_thread(self._setup.folder_of, task)
        is_new = not folder.exists()
        spec = await asyncio.to_thread(self._seats.take, task)
        # What a stranger's spec links to is kept apart, so that it cannot name the home's other evidence.
        with closing(Journal(folder)) as journal, closing(EmbeddedStore(folder / DATA)) as data:
            self.troubles.note(f"task {task.id}", None)
            try:
                if is_new:
                    self._require_room()
                await asyncio.to_thread(self._require_terms, task, view)
                self.served.add(task.id)
                if spec:
                    data.put([(from_digest(task.terms.spec), spec)])
                await self._serve(task, journal, data)
            except _CHAIN_FAULTS:
                raise
            except Exception as error:
                self.given_up += 1
                log.warning("giving up the seat", reason=_words(error))
                return True
        return False

    async def _serve(self, task: Task, journal: Journal, data: Store) -> None:
        setup, announced = self._setup, self._seats.relay_url(task)
        url = announced and parse_relay_url(announced)
        if url and self._public_only and await reach_of(url) == "private":
            raise Unwanted("its relay is at a private or local address")
        relays = [GatewayStore(gateway_of(url), public_only=self._public_only)] if url else []
        store = Layered(data, *map(GatewayStore, self._settings.gateways), *relays)

        async def serve() -> None:
            if kind := await self._wait_for_kind(task, store):
                model, node_class = setup.model_for(kind, self._endpoint)
                credit = max(self.budget.per_day // 4, LEAST_CREDIT) if self._endpoint else inf
                unpaid = self._settings.max_unpaid or int(
                    min(usual_limit(task, task.terms.min_seats), credit)
                )
                with self._model.share(model, credit) as share:
                    node = node_class(
                        task, kind, self._sender, share, setup.session.store, journal, setup.max_tokens
                    )
                    direct = DirectVoter(node, self._gas) if self._gas else None
                    service = await asyncio.to_thread(
                        NodeService, node, url, direct, INTERVAL, unpaid, self._public_only
                    )
                    log.info("serving the task", kind=kind.name, steps=task.terms.steps)
                    await until_first(service.run(), self._supervise(service, share))

        async def until_moved() -> None:
            while self._seats.relay_url(task) == announced:
                await asyncio.sleep(INTERVAL)

        await until_first(serve(), until_moved())

    async def _wait_for_kind(self, task: Task, store: Store) -> Kind | None:
        """Until the seat is confirmed and the relay serves the spec. None if the seat is gone by then."""
        troubles, chain = Health(), task.chain
        seated_by = await asyncio.to_thread(chain.head)
        while self._is_seated(view := await asyncio.to_thread(task.view)):
            self._require_progress(task, view)
            try:
                kind = await asyncio.to_thread(task.kind, store)
            except EvidenceUnavailable as error:
                troubles.note("spec", f"{error}; waiting for the relay to serve it")
            else:
                if await asyncio.to_thread(self._is_confirmed, task, seated_by):
                    return kind
            await asyncio.sleep(INTERVAL)
        return None

    def _is_confirmed(self, task: Task, seated_by: int) -> bool:
        block = task.chain.safe_head()
        if block >= seated_by or block < task.created_block:
            return block >= seated_by
        return self._sender.address in task.at_one_block(task.chain.safe_head, task.view).voters

    async def _supervise(self, service: NodeService, share: ModelShare) -> None:
        """Until the seat is gone. Raises `Unwanted` when there is a reason to give it up."""
        keeper, node = service.keeper, service.node
        step, leave_at = keeper.view.step, inf
        while keeper.seat is not None:
            self._has_failed |= bool(share.failure)
            if keeper.view.step != step:
                step, share.unsettled = keeper.view.step, 0
            if share.failing_for > OUTAGE_SECONDS or not (self.budget.left_today() or share.calls):
                # Leaving voids the windows that would pay for the answers so far.
                leave_at = min(leave_at, time.monotonic() + SETTLING_SECONDS)
                if not node.journal.turns or time.monotonic() > leave_at:
                    raise Unwanted(share.failure or self.budget.refusal)
            else:
                leave_at = inf
            if keeper.cannot_renew:
                raise Unwanted("its capability has expired, and the node cannot pay the gas to renew it")
            if node.discards[TOO_SLOW]:
                raise Unwanted("its pattern takes so long to match that it holds up the other tasks")
            if node.distrust and keeper.has_reported:
                raise Unwanted(node.distrust)
            if keeper.over_limit and service.unpaid.lost > service.unpaid.unsettled:
                raise Unwanted(keeper.over_limit)
            self._require_mode(node.task, keeper.view)
            if sum(each.stat().st_size for each in (node.journal.folder / DATA).glob("*")) > MOST_DATA:
                raise Unwanted(f"its data takes over {MOST_DATA >> 30} GiB")
            self._require_progress(node.task, keeper.view)
            await asyncio.sleep(INTERVAL / 2)
        log.warning("the seat is lost")

    def _is_seated(self, view: TaskView) -> bool:
        return self._sender.address in view.voters and not view.status.ended

    def _would_serve(self, task: Task) -> bool:
        """Whether to pay for a stranger's first draw. A task with a relay has that to draw for it."""
        with suppress(Unwanted):
            self._require_pay(task, task.terms.min_seats)
            return bool(self._gas and self._gas.spent < self._gas.limit and not task.view().relay)
        return False

    @property
    def _is_busy(self) -> bool:
        return self._model.used_within(BUSY_SECONDS) >= self._settings.most_tasks

    @property
    def _lack_of_gas(self) -> str | None:
        return self.daily_gas.warning if self.daily_gas and self.daily_gas.is_low else None

    def _require_room(self) -> None:
        if reason := self._lack_of_gas:
            raise Unwanted(reason)
        if "calls" in self.troubles.now:
            raise Unwanted(self.budget.refusal)
        if self._is_busy:
            most = self._settings.most_tasks
            raise Unwanted(f"this node is busy with {most} tasks already; raise --max-tasks to serve more")

    def _require_terms(self, task: Task, view: TaskView) -> None:
        self._require_pay(task, max(task.terms.min_seats, sum(map(bool, view.voters))))
        self._require_mode(task, view)

    def _require_pay(self, task: Task, seats: int) -> None:
        if least := self._settings.min_pay:
            pay = pay_per_vote(task.terms._replace(min_seats=seats), task.rule)
            if pay < least * 10**task.token.decimals:
                raise Unwanted(f"a vote pays {task.token.show(pay)}, and --min-pay is {least:f}")

    def _require_mode(self, task: Task, view: TaskView) -> None:
        if not (view.relay or self._gas):
            raise Unwanted(
                "it is in direct mode, where each vote costs gas; pass --gas-budget COINS to allow that"
            )
        if view.relay and not self._seats.relay_url(task):
            raise Unwanted("its relay has no URL")

    def _require_progress(self, task: Task, view: TaskView) -> None:
        """By this process's own watch, since the task may have been waiting for this very node."""
        step, since = self._steps.get(task.id, (-1, 0.0))
        if view.step != step:
            self._steps[task.id] = view.step, time.monotonic()
            self._seats.attended.pop(task.id, None)
            return
        has_begun = view.step or view.status is Status.SPLIT or not self._settings.pool
        if time.monotonic() > since + (DAY if has_begun else START_SECONDS):
            raise Unwanted(
                "it has not moved for a day" if has_begun else "it has not begun in a quarter of an hour"
            )
        if self._seats.attended[task.id] >= MOST_SUMMONSES:
            raise Unwanted(f"it has not moved for {MOST_SUMMONSES} summonses, each of which costs gas")
        if len(self._steps) > MOST_SEATS and since == min(each for _, each in self._steps.values()):
            del self._steps[task.id]
            raise Unwanted(f"of this node's {MOST_SEATS} tasks, it has stood still for longest")

    def _finish(self, task: Task) -> None:
        self._seats.release(task)
        folder = self._setup.folder_of(task)
        # The journal is what keeps a node from answering a turn twice, so it stays while the task might go on.
        is_settled = task.at_one_block(
            lambda: max(task.chain.safe_head(), task.created_block), task.view
        ).status.ended
        shutil.rmtree(folder if is_settled else folder / DATA, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()
        self._tokens.setdefault(task.terms.token, task.token)
        if task.chain.is_devnet:  # elsewhere a claim costs real gas
            self._claim_at = 0
        log.info("done with the task")


def _words(error: Exception) -> str:
    return str(error) if isinstance(error, VagusError | OSError) else repr(error)


async def run_standing_node(setup: NodeSetup, monitor: Monitor) -> None:
    """Until it is cancelled."""
    setup.standing_folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(setup.standing_folder / "lock", timeout=0).acquire()
    except Timeout:
        raise BadInput("another node of this home is serving with that key; stop that node first") from None
    with lock:
        budget = DailyBudget(setup.standing_folder, setup.settings.calls_a_day)
        async with setup.endpoint(budget) as endpoint:
            node = StandingNode(setup, endpoint, budget)
            setup.remember()
            monitor.troubles = lambda: node.troubles.now
            monitor.gauge("tasks", "The tasks that the node serves now", lambda: len(node.served))
            monitor.counter("seats_given_up", "Seats that it would not serve", lambda: node.given_up)
            monitor.counter("model_calls", "Calls to a real model, across restarts", lambda: budget.used)
            if gas := node.daily_gas:
                monitor.gauge("gas_today_wei", "Paid today for all but direct votes", lambda: gas.spent)
            await node.run()
