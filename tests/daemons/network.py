"""A relay and its nodes in this process, each with its own store, joined by real sockets on loopback."""

import asyncio
import inspect
from contextlib import AsyncExitStack, closing, suppress

import uvloop

from tests.support.tasks import create_task
from tests.support.waits import PATIENCE, until
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import Layered, from_digest
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.network.client import dial
from vagusmaker_agents.network.wire import greet_relay
from vagusmaker_agents.node import Node
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.daemons.node import NodeService
from vagusmaker_runner.daemons.node_setup import NodeSettings
from vagusmaker_runner.daemons.relay import PublicBlocks, RelayService

INTERVAL = 0.2


def make_task(session, kind=None, seats=3, rule=None, direct=False, **terms):
    """Seats voter0, voter1, ... The oracle's heartbeat releases the brake."""
    task = create_task(
        session, kind or Hanoi(3), rule or Rule(2 * ONE, ONE, 20), 100 * 10**6, seats, direct, **terms
    )
    oracle_of(session, task).tick()
    return task


def oracle_of(session, task):
    return Oracle(task.deployment, session.sender("oracle"), session.store, only=[task.id])


async def answers_of(transport, voter, question, rounds=range(1, 2)):
    pending = transport.ask(voter, question, 0, rounds)
    return pending and await pending


def in_event_loop(test):
    """Runs an async test, and then closes its `network`."""

    def run(**fixtures):
        async def main():
            async with asyncio.timeout(PATIENCE), fixtures.get("network") or AsyncExitStack():
                await test(**fixtures)

        uvloop.run(main())

    run.__signature__ = inspect.signature(test)
    return run


class Network(AsyncExitStack):
    def __init__(self, session, folder):
        super().__init__()
        self.session = session
        self.folder = folder
        self.url = None
        self.running = {}

    def create(self, *args, **kwargs):
        self.task = make_task(self.session, *args, **kwargs)
        self.kind = self.task.kind(self.session.store)
        return self.task

    def address(self, seat):
        return self.session.account(f"voter{seat}").address

    def start(self, key, work):
        self.running[key] = asyncio.create_task(work)
        self.push_async_callback(self.stop, key)

    async def stop(self, key):
        self.running[key].cancel()
        with suppress(asyncio.CancelledError):
            await self.running[key]

    async def finish(self, *services):
        await asyncio.gather(*(self.running[service] for service in services))

    async def relay(self, port=0, work=True, key="relay"):
        """Without `work` it only listens, and the test drives `transport` or `relay`."""
        shelf = self.enter_context(closing(PublicBlocks(self.folder / "shelf", self.session.store)))
        shelf.publish(from_digest(self.task.terms.spec))
        service = RelayService(self.task, self.kind, self.session.sender(key), shelf, INTERVAL)
        if work:
            ports = []
            self.start(service, service.run("127.0.0.1", port, ports.append))
            [self.port] = await until(lambda: ports)
        else:
            self.callback(service.relay.rest)
            self.port = await self.enter_async_context(service.server.listening("127.0.0.1", port))
        self.url = f"ws://127.0.0.1:{self.port}"
        return service

    async def bare_node(self, seat, model=None):
        """With a relay, the task's data comes from it."""
        folder = self.folder / f"node{seat}"
        sources = map(GatewayStore, NodeSettings(task=1, relay=self.url).sources)
        own = EmbeddedStore(folder)
        store = Layered(own, *sources) if self.url else Layered(own, self.session.store)
        self.callback(own.close)
        kind = await asyncio.to_thread(self.task.kind, store)
        journal = self.enter_context(closing(Journal(folder / "journal")))
        sender = self.session.sender(f"voter{seat}")
        return Node(self.task, kind, sender, model or SimulatedModel(kind, 0), store, journal)

    async def node(self, seat, model=None, direct=None, url=None, max_unpaid=None):
        node = await self.bare_node(seat, model)
        service = NodeService(node, url or self.url, direct and direct(node), INTERVAL, max_unpaid)
        self.start(service, service.run())
        return service

    async def connect(self):
        return await self.enter_async_context(dial(self.url))

    async def seated(self, seat):
        """A connection that has proved a seat's key, and its channel."""
        connection, account = await self.connect(), self.session.account(f"voter{seat}")
        relay = self.session.account("relay").address
        return connection, await greet_relay(connection, self.task, account, relay)
