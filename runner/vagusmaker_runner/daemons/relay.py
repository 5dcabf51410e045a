"""Running a relay until its task ends."""

import asyncio
from contextlib import closing

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceUnavailable, from_digest
from vagusmaker_agents.network.public_blocks import PublicBlocks
from vagusmaker_agents.network.relay_service import RelayService
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import Session


async def run_relay(
    session: Session, task: Task, sender: Sender, host: str, port: int, monitor: Monitor
) -> TaskView:
    """Returns the task as it ended."""
    view = task.view()
    if not view.status.ended and view.relay not in (None, sender.address):
        raise BadInput(
            f"the relay of task {task.id} is {view.relay}, not {sender.address}; name its key with --key"
        )
    session.remember_chain()
    if view.status.ended:
        return view

    with closing(PublicBlocks(session.journal_folder(task, "relay"), session.store)) as blocks:
        try:
            await asyncio.to_thread(blocks.stock, from_digest(task.terms.spec))
        except EvidenceUnavailable as error:
            raise BadInput(
                f"this home lacks the task's spec or data ({error}); "
                "pass --ipfs or --gateway, or import the sponsor's CAR file with `vagusmaker task import-evidence`"
            ) from None
        service = RelayService(
            task, task.kind(blocks), sender, blocks, interval=1 if task.chain.is_devnet else 3
        )
        _measure(service, monitor)
        await service.run(host, port)
        return service.view


def _measure(service: RelayService, monitor: Monitor) -> None:
    transport, server = service.transport, service.server
    monitor.troubles = lambda: service.troubles.now
    monitor.gauge("step", "The steps that are settled", lambda: service.view.step)
    monitor.gauge("polled_step", "The steps that are decided, settled or not", lambda: service.relay.step)
    monitor.gauge("seats", "Filled seats", lambda: sum(voter is not None for voter in service.view.voters))
    monitor.gauge("connected_seats", "Seats whose node is connected", lambda: len(transport.connected))
    monitor.gauge("absent_seats", "Seats that are not waited for", lambda: len(transport.behind))
    monitor.gauge("strangers", "Connections that have proved nothing yet", lambda: len(server.strangers))
    monitor.counter("refused_connections", "Closed for breaking the protocol", lambda: server.refused)
    monitor.counter("windows", "Settled windows", lambda: service.windows)
