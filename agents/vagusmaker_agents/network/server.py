"""The relay's port: nodes connect by WebSocket, and anyone may fetch the task's evidence."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from math import inf
from typing import NamedTuple

from eth_account.signers.local import LocalAccount
from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request as HttpRequest
from websockets.http11 import Response as HttpResponse

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import RAW, EvidenceUnavailable, Store, cid_of
from vagusmaker.log import log
from vagusmaker_agents.network import wire
from vagusmaker_agents.network.transport import SocketTransport
from vagusmaker_agents.network.wire import HANDSHAKE_SECONDS, RESPONSES, BadMessage, greet_node, hang_up

MAX_STRANGERS = 128
REQUESTS_PER_SECOND = 500
# Whoever copies a task's evidence asks for this block, which keeps the relay up for a while after the task ends.
FOLLOWING = cid_of(b"following", RAW), b"following"

# Failed handshakes are not logged, or anyone could flood the log with them.
_library_log = logging.getLogger(__name__)
_library_log.addFilter(lambda record: record.msg != "opening handshake failed")


class Strangers(dict[ServerConnection, tuple[str, asyncio.TimerHandle]]):
    """The host and timer of each unauthenticated connection. It is closed after a timeout, or to make room."""

    def add(self, connection: ServerConnection) -> None:
        host = (connection.remote_address or ("",))[0]
        timer = asyncio.get_running_loop().call_later(HANDSHAKE_SECONDS, self._cut_off, connection)
        self[connection] = host, timer
        # Close the busiest host's oldest connection. Refusing new ones would let idle ones keep nodes out.
        if len(self) > MAX_STRANGERS:
            [(busiest, _)] = Counter(host for host, _ in self.values()).most_common(1)
            self._cut_off(next(each for each, (host, _) in self.items() if host == busiest))

    def discard(self, connection: ServerConnection) -> None:
        if waiting := self.pop(connection, None):
            waiting[1].cancel()

    def cut_off_all(self) -> None:
        for connection in list(self):
            self._cut_off(connection)

    def _cut_off(self, connection: ServerConnection) -> None:
        self.discard(connection)
        connection.transport.abort()


class Served(NamedTuple):
    task: Task
    account: LocalAccount
    transport: SocketTransport
    blocks: Store


class RelayServer:
    """It serves several tasks at once, as the passes of a program need."""

    def __init__(self) -> None:
        self.tasks: dict[int, Served] = {}
        # When someone who copies the evidence was last heard from.
        self.followed_at = -inf
        self._pace = wire.TokenBucket(REQUESTS_PER_SECOND, REQUESTS_PER_SECOND)
        self._queue = asyncio.Lock()
        # Blocks are read one at a time, so that downloads cannot use up the relay's worker threads.
        self._reading = asyncio.Lock()
        self.strangers = Strangers()
        # The connections that were closed for breaking the protocol.
        self.refused = 0

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[int]:
        """Yields the port, which the system picks if `port` is 0."""
        strangers = self.strangers

        class Counted(wire.FrameLimit, ServerConnection):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                strangers.add(self)

            def connection_lost(self, exc: Exception | None) -> None:
                strangers.discard(self)
                super().connection_lost(exc)

        try:
            server = await serve(
                self._serve_node,
                host,
                port,
                create_connection=Counted,
                process_request=self._route,
                origins=[None],
                server_header=None,
                max_size=wire.MAX_GREETING_BYTES,
                max_queue=4,
                logger=_library_log,
                **wire.SOCKET_OPTIONS,
            )
        except (OSError, UnicodeError) as error:
            raise BadInput(
                f"cannot listen on {host}:{port} ({error}); pass another --host or --port"
            ) from None
        try:
            yield next(iter(server.sockets)).getsockname()[1]
        finally:
            server.close()
            strangers.cut_off_all()
            for connection in list(server.handlers):
                hang_up(connection, "the relay has stopped", CloseCode.GOING_AWAY)
            await server.wait_closed()

    async def _route(self, connection: ServerConnection, request: HttpRequest) -> HttpResponse | None:
        # Closed connections do not count toward the rate limit, or a past flood would keep nodes waiting.
        async with self._queue:
            if connection.transport.is_closing():
                return connection.respond(HTTPStatus.REQUEST_TIMEOUT, "")
            await asyncio.sleep(self._pace.take())
        folder, found, cid = request.path.partition("?")[0].partition("/ipfs/")
        if not found or folder:
            return None
        try:
            async with self._reading:
                if connection.transport.is_closing():
                    return connection.respond(HTTPStatus.REQUEST_TIMEOUT, "")
                block = await asyncio.to_thread(self._block, cid)
        except VagusError:
            return connection.respond(HTTPStatus.NOT_FOUND, "This relay has no such block.\n")
        headers = {
            "Content-Type": "application/vnd.ipld.raw",
            "Content-Length": str(len(block)),
            "X-Content-Type-Options": "nosniff",
            "Connection": "close",
        }
        return HttpResponse(HTTPStatus.OK, HTTPStatus.OK.phrase, Headers(headers), block)

    def _block(self, cid: str) -> bytes:
        if cid == FOLLOWING[0]:
            self.followed_at = time.monotonic()
            return FOLLOWING[1]
        for served in list(self.tasks.values()):
            with suppress(EvidenceUnavailable):
                return served.blocks.get(cid)
        raise EvidenceUnavailable(f"no task has block {cid}")

    def _seated(self, hello: wire.Hello) -> Served:
        served = self.tasks.get(hello.task)
        if not served or served.task.deployment.domain != hello.domain:
            tasks = [
                f"task {task.id} at {task.deployment.manager.address}" for task, *_ in self.tasks.values()
            ]
            raise BadMessage(
                f"this relay serves only {tasks[0]}"
                if len(tasks) == 1
                else "this relay does not serve that task now"
            )
        if hello.voter not in served.transport.seats:
            raise BadMessage(f"{hello.voter} holds no seat")
        return served

    async def _serve_node(self, connection: ServerConnection) -> None:
        channel = None
        try:
            hello = wire.decode(await connection.recv(), wire.Hello)
            voter, (_, account, transport, _) = hello.voter, self._seated(hello)
            channel = await greet_node(connection, hello, account)
            self.strangers.discard(connection)
            connection.protocol.max_size = wire.MAX_REPLY_BYTES
            channel.send(wire.Welcome())
            transport.attach(voter, channel)
            log.info("node connected", voter=voter)
            while True:
                response = channel.open(await connection.recv(), *RESPONSES)
                transport.receive(voter, channel, response)
        except BadMessage as error:
            self.refused += 1
            reason = str(error)
            hang_up(connection, reason)
        except ConnectionClosed as closed:
            reason = str(closed)
        if channel:
            transport.detach(voter, channel, reason)
            log.info("node disconnected", voter=voter, reason=reason)
