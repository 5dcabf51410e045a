"""Running a node until its task ends."""

import asyncio
from contextlib import closing

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.task import TaskView
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.network.health import Health
from vagusmaker_agents.network.node_service import NodeService
from vagusmaker_agents.node import Node
from vagusmaker_runner.daemons.gas import WEI_PER_COIN, GasBudget
from vagusmaker_runner.daemons.node_setup import NodeSetup
from vagusmaker_runner.daemons.settings import save_settings
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.monitor import Monitor


async def run_node(setup: NodeSetup, monitor: Monitor) -> TaskView:
    """Returns the task as it ended."""
    settings, session, task, sender, _ = setup
    if not task.view().status.ended:
        setup.require_seat()
    with closing(Journal(setup.folder)) as journal:
        async with setup.endpoint() as endpoint:
            _remember(setup)
            kind = await _wait_for_task(setup, monitor)
            if kind is None:
                return task.view()
            model = endpoint or setup.simulated(kind)
            node = Node(task, kind, sender, model, session.store, journal, setup.max_tokens)
            direct = _direct_voter(setup, node, monitor)
            service = NodeService(node, settings.relay, direct, interval=1 if task.chain.is_devnet else 3)
            _measure(setup, service, monitor)
            log.info("node started", task=task.id, voter=sender.address, model=model.name)
            await service.run()
            return service.keeper.view


def _remember(setup: NodeSetup) -> None:
    settings, session, task = setup.settings, setup.session, setup.task
    save_settings(session.home, settings)
    if settings.rpc or settings.invited_rpc:
        chain, contract = task.chain, task.deployment.manager.address
        session.remember(
            Invite.model_construct(
                chain_id=chain.chain_id, rpc=chain.url, contract=contract, task=task.id, relay=None
            )
        )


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
            troubles.note("chain", "the task's creation is not confirmed yet")
        except ChainUnavailable as error:
            troubles.note("chain", str(error))
        except (EvidenceUnavailable, EvidenceInvalid) as error:
            troubles.note("spec", f"{error}; waiting for the relay to serve it, or pass --gateway or --ipfs")
        await asyncio.sleep(1)


def _direct_voter(setup: NodeSetup, node: Node, monitor: Monitor) -> DirectVoter | None:
    if not setup.settings.gas_budget:
        return None
    home, limit = setup.session.home, int(setup.settings.gas_budget * WEI_PER_COIN)
    budget = GasBudget(
        home, f"{setup.folder.relative_to(home.path)}/gas", node.task.chain, node.address, limit
    )
    monitor.counter("gas_spent_wei", "Paid for direct votes, across restarts", lambda: budget.spent)
    return DirectVoter(node, budget.spending)


def _measure(setup: NodeSetup, service: NodeService, monitor: Monitor) -> None:
    node, keeper, client = service.node, service.keeper, service.client
    monitor.troubles = lambda: service.troubles.now
    monitor.gauge("step", "The steps that are settled", lambda: keeper.settled)
    monitor.gauge("seated", "1 while the node holds a seat", lambda: keeper.seat is not None)
    monitor.gauge("capability_expiry_seconds", "When the capability lapses", lambda: keeper.expires_at)
    monitor.gauge("open_questions", "Answered and not yet settled", lambda: len(node.journal.entries))
    monitor.counter("replies", "The model's replies", lambda: node.replies)
    monitor.counter("discards", "Discarded replies", lambda: node.discards, "reason")
    monitor.counter("model_calls", "Calls to a real model, across restarts", lambda: setup.calls.used)
    if client:
        monitor.gauge("connected", "1 while connected to the relay", lambda: client.connected)
        monitor.counter("ballots", "Signed ballots", lambda: client.ballots)
