"""The relay's port: nodes connect by WebSocket, and anyone may fetch the task's evidence."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from eth_account.signers.local import LocalAccount
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request as HttpRequest
from websockets.http11 import Response as HttpResponse
from websockets.protocol import State
from websockets.typing import Subprotocol

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import Store
from vagusmaker.log import log
from vagusmaker_agents.network.handshake import Channel, greet_node
from vagusmaker_agents.network.limits import (
    PING_SECONDS,
    PONG_SECONDS,
    REQUESTS_PER_SECOND,
    FrameLimit,
    Strangers,
    TokenBucket,
)
from vagusmaker_agents.network.messages import (
    MAX_GREETING_BYTES,
    MAX_REPLY_BYTES,
    RESPONSES,
    SUBPROTOCOL,
    BadMessage,
    Message,
    Welcome,
)
from vagusmaker_agents.network.transport import SocketTransport

# Failed handshakes are not logged, or anyone could flood the log with them.
_library_log = logging.getLogger(__name__)
_library_log.addFilter(lambda record: record.msg != "opening handshake failed")


class _Link:
    def __init__(self, connection: ServerConnection, channel: Channel) -> None:
        self._connection = connection
        self._channel = channel

    def send(self, message: Message) -> None:
        # This does not block, so a node that stops reading delays no other. Its open requests are limited.
        broadcast([self._connection], self._channel.seal(message))

    def close(self, reason: str) -> None:
        _hang_up(self._connection, reason)


class RelayServer:
    def __init__(self, task: Task, account: LocalAccount, transport: SocketTransport, blocks: Store) -> None:
        self._task = task
        self._account = account
        self._transport = transport
        self._blocks = blocks
        self._pace = TokenBucket(REQUESTS_PER_SECOND, REQUESTS_PER_SECOND)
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

        class Counted(FrameLimit, ServerConnection):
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
                subprotocols=[Subprotocol(SUBPROTOCOL)],
                origins=[None],
                compression=None,
                server_header=None,
                max_size=MAX_GREETING_BYTES,
                max_queue=4,
                ping_interval=PING_SECONDS,
                ping_timeout=PONG_SECONDS,
                logger=_library_log,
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
                _hang_up(connection, "the relay has stopped", CloseCode.GOING_AWAY)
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
                block = await asyncio.to_thread(self._blocks.get, cid)
        except VagusError:
            return connection.respond(HTTPStatus.NOT_FOUND, "This relay has no such block.\n")
        headers = {
            "Content-Type": "application/vnd.ipld.raw",
            "Content-Length": str(len(block)),
            "X-Content-Type-Options": "nosniff",
            "Connection": "close",
        }
        return HttpResponse(HTTPStatus.OK, HTTPStatus.OK.phrase, Headers(headers), block)

    async def _serve_node(self, connection: ServerConnection) -> None:
        voter = link = None
        try:
            voter, channel = await greet_node(connection, self._task, self._account, self._transport)
            self.strangers.discard(connection)
            connection.protocol.max_size = MAX_REPLY_BYTES
            link = _Link(connection, channel)
            link.send(Welcome())
            self._transport.attach(voter, link)
            log.info("node connected", voter=voter)
            while True:
                response = channel.open(await connection.recv(), *RESPONSES)
                self._transport.receive(voter, link, response)
        except BadMessage as error:
            self.refused += 1
            reason = str(error)
            _hang_up(connection, reason)
        except ConnectionClosed as closed:
            reason = str(closed)
        if voter and link:
            self._transport.detach(voter, link, reason)
            log.info("node disconnected", voter=voter, reason=reason)


def _hang_up(connection: ServerConnection, reason: str, code: int = CloseCode.POLICY_VIOLATION) -> None:
    """Send a close frame with the reason, and drop the connection without waiting for a reply."""
    if connection.state is State.OPEN and not connection.transport.is_closing():
        connection.protocol.fail(code, reason)
        connection.send_data()
    connection.transport.abort()
