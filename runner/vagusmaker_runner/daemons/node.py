"""The node daemon: it votes through the relay or directly, and waits through pauses and outages."""

import asyncio
from collections import Counter
from contextlib import closing
from pathlib import Path

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.task import TaskView
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.network.client import RelayClient
from vagusmaker_agents.network.transport import GRACE_SECONDS
from vagusmaker_agents.node import Node
from vagusmaker_agents.sampler import discard_advice
from vagusmaker_agents.scheduler import Health, Scheduler, waiting_reason
from vagusmaker_agents.seat_keeper import SeatKeeper
from vagusmaker_agents.unpaid import UnpaidWork
from vagusmaker_runner.daemons.gas import SavedGas
from vagusmaker_runner.daemons.node_setup import NodeSetup
from vagusmaker_runner.monitor import Monitor

# Discards are judged on at least this many new replies, and older ones count for less.
FEWEST_REPLIES = 8
_FADE = 0.8


def explain_discard(reason: str, kind: Kind | None, max_tokens: int) -> str:
    return f'"{reason}"; {discard_advice(reason, kind, max_tokens, "--max-tokens")}'


class NodeService(Scheduler):
    """Without `direct`, the node never pays for a vote."""

    def __init__(
        self,
        node: Node,
        relay_url: str | None,
        direct: DirectVoter | None = None,
        interval: float | None = None,
        max_unpaid: int | None = None,
        public_only: bool = False,
    ) -> None:
        self.node = node
        self.unpaid = UnpaidWork(node, max_unpaid)
        self.keeper = SeatKeeper(node, self.unpaid)
        super().__init__(node.task, interval, [self.keeper], [direct] if direct else [])
        self.client = (
            RelayClient(node, self.keeper, relay_url, self.troubles, public_only) if relay_url else None
        )
        self._direct = direct
        # Silence is counted in checks and not in seconds, so that a suspended node does not blame the relay.
        self._quiet_checks = self._heard = 0
        self._judged_replies, self._judged_discards = 0, Counter[str]()
        self._recent_replies, self._recent_discards = 0.0, Counter[str]()

    async def run(self) -> None:
        """Until the task's end is confirmed."""
        await self._run("direct", self._check_health(), *([self.client.run()] if self.client else []))
        log.info("task ended", status=self.keeper.view.status.name.lower(), steps=self.keeper.view.step)

    async def _read_task(self) -> TaskView:
        """Only a direct vote needs a newer view than the confirmed one."""
        is_voting = self._direct and self.keeper.seat is not None and not self.keeper.view.relay
        return await asyncio.to_thread(self.task.view) if is_voting else self.keeper.view

    async def _may_work(self, view: TaskView) -> bool:
        if not self._direct or self.keeper.seat is None:
            return False
        if self.keeper.view.relay and self._relay_is_silent() and await self._direct.switch():
            log.warning("switched the task to direct mode", reason="the relay is silent")
        return view.takes_votes and not view.relay

    async def _check_health(self) -> None:
        while not self.keeper.view.status.ended:
            self.troubles.note("task", self._obstacle())
            self.troubles.note("trust", self.node.distrust)
            self.troubles.note("unpaid", self.keeper.over_limit)
            self._check_discards()
            self._count_silence()
            await asyncio.sleep(self._interval)

    def _obstacle(self) -> str | None:
        view = self.keeper.view
        if self.keeper.seat is None:
            return f"{self.node.address} holds no seat; ask the sponsor to admit it"
        if view.takes_votes and view.relay and not self.client:
            return "the task has a relay, and this node has no URL for it; pass --relay URL"
        if view.takes_votes and not view.relay and not self._direct:
            return "the task is in direct mode, where each vote costs gas; pass --gas-budget COINS to vote"
        return waiting_reason(view)

    def _check_discards(self) -> None:
        node = self.node
        if node.replies - self._judged_replies < FEWEST_REPLIES:
            return
        self._recent_replies = _FADE * self._recent_replies + node.replies - self._judged_replies
        faded = Counter({reason: round(_FADE * count) for reason, count in self._recent_discards.items()})
        self._recent_discards = faded + (node.discards - self._judged_discards)
        self._judged_replies, self._judged_discards = node.replies, node.discards.copy()

        share, reason = min(self._recent_discards.total() / self._recent_replies, 1), None
        if share > 0.5:
            [(commonest, _)] = self._recent_discards.most_common(1)
            why = explain_discard(commonest, node.kind, node.max_tokens)
            reason = f"{share:.0%} of recent replies are discarded, most often as {why}"
        self.troubles.note("replies", reason)

    def _count_silence(self) -> None:
        heard = self.client.requests if self.client and not self.node.distrust else self._heard
        is_quiet = heard == self._heard and self.keeper.view.takes_votes
        self._quiet_checks, self._heard = self._quiet_checks + 1 if is_quiet else 0, heard

    def _relay_is_silent(self) -> bool:
        """A relay that still asks is waiting for absent seats, and direct votes would not bring those back."""
        deadline = self.node.task.deadline
        connected = self.client and self.client.connected
        patience = 2 * deadline if connected else min(deadline, GRACE_SECONDS)
        return self._quiet_checks * self._interval > patience


async def run_node(setup: NodeSetup, monitor: Monitor) -> TaskView:
    """Returns the task as it ended."""
    settings, session, task, sender = setup.settings, setup.session, setup.task, setup.sender
    if not task.view().status.ended:
        setup.require_seat()
    with closing(Journal(setup.folder)) as journal:
        async with setup.endpoint() as endpoint:
            setup.remember()
            kind = await _wait_for_task(setup, monitor)
            if kind is None:
                return task.view()
            model, node_class = setup.model_for(kind, endpoint)
            node = node_class(task, kind, sender, model, session.store, journal, setup.max_tokens)
            direct = _direct_voter(setup, node, monitor)
            service = NodeService(node, settings.relay, direct, max_unpaid=settings.max_unpaid)
            _measure(setup, service, monitor)
            log.info("node started", task=task.id, voter=sender.address, model=model.name)
            await service.run()
            return service.keeper.view


async def _wait_for_task(setup: NodeSetup, monitor: Monitor) -> Kind | None:
    """The relay, which serves the spec, may start after the node. None if the task ends first."""
    task, troubles = setup.task, Health()
    monitor.troubles = lambda: troubles.now or {"start": "it is still starting"}
    while True:
        try:
            if (await asyncio.to_thread(task.view)).status.ended:
                return None
            if await asyncio.to_thread(task.chain.safe_head) >= task.created_block:
                return await asyncio.to_thread(task.kind, setup.session.store)
            troubles.note("chain", "the transaction that created the task is not confirmed yet")
        except ChainUnavailable as error:
            troubles.note("chain", str(error))
        except (EvidenceUnavailable, EvidenceInvalid) as error:
            troubles.note("spec", f"{error}; waiting for the relay to serve it, or pass --gateway or --ipfs")
        await asyncio.sleep(1)


def gas_budget(setup: NodeSetup, folder: Path) -> SavedGas | None:
    coins = setup.settings.gas_budget
    return SavedGas(setup.session.home, folder / "gas", coins) if coins else None


def _direct_voter(setup: NodeSetup, node: Node, monitor: Monitor) -> DirectVoter | None:
    if not (budget := gas_budget(setup, setup.folder)):
        return None
    monitor.counter("gas_spent_wei", "Paid for direct votes, across restarts", lambda: budget.spent)
    return DirectVoter(node, budget)


def _measure(setup: NodeSetup, service: NodeService, monitor: Monitor) -> None:
    node, keeper, client, unpaid = service.node, service.keeper, service.client, service.unpaid
    monitor.troubles = lambda: service.troubles.now
    monitor.gauge("step", "The steps that are settled", lambda: keeper.view.step)
    monitor.gauge("seated", "1 while the node holds a seat", lambda: keeper.seat is not None)
    monitor.gauge("capability_expiry_seconds", "When the capability lapses", lambda: keeper.expires_at)
    monitor.gauge("open_questions", "Answered and not yet settled", lambda: len(node.journal.entries))
    monitor.gauge(
        "unpaid_answers", "Not settled, or settled without pay", lambda: unpaid.unsettled + unpaid.lost
    )
    monitor.counter("replies", "The model's replies", lambda: node.replies)
    monitor.counter("discards", "Discarded replies", lambda: node.discards, "reason")
    monitor.counter("model_calls", "Calls to a real model, across restarts", lambda: setup.calls.used)
    if client:
        monitor.gauge("connected", "1 while connected to the relay", lambda: client.connected)
        monitor.counter("ballots", "Signed ballots", lambda: client.ballots)
