"""Limits on the relay's connections, so that one client cannot crowd out the others."""

import asyncio
import time
from collections import Counter

from websockets.asyncio.connection import Connection
from websockets.frames import Frame, Opcode
from websockets.protocol import Event, State

from vagusmaker_agents.network.handshake import HANDSHAKE_SECONDS

MAX_STRANGERS = 128
REQUESTS_PER_SECOND = 500
# A dead peer is noticed within the sum of these, which is less than the default deadline.
PING_SECONDS = 10
PONG_SECONDS = 20
_SPARE_FRAMES = 100


class TokenBucket:
    def __init__(self, per_second: float, burst: int) -> None:
        self._gap = 1 / per_second
        self._slack = burst * self._gap
        self._free_at = 0.0

    def take(self) -> float:
        """Take a token, and return the seconds to wait before using it."""
        now = time.monotonic()
        self._free_at = max(self._free_at, now - self._slack) + self._gap
        return max(self._free_at - now, 0)


class FrameLimit(Connection):
    """Pings, pongs and fragments never reach our message handling, so their rate is limited here."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._frames = TokenBucket(1, _SPARE_FRAMES)
        super().connection_made(transport)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode is not Opcode.BINARY and self._frames.take():
            self.transport.abort()
        else:
            super().process_event(event)

    def eof_received(self) -> None:
        was_open = self.state is not State.CONNECTING
        super().eof_received()
        # Nobody will read what is left to send, and Python 3.11 fails to abort a transport that has sent it.
        if was_open:
            self.transport.abort()


class Strangers:
    """The connections that have not authenticated yet. Each is closed after a timeout, or to make room."""

    def __init__(self) -> None:
        self._waiting: dict[Connection, tuple[str, asyncio.TimerHandle]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, connection: Connection) -> None:
        host = (connection.remote_address or ("",))[0]
        timer = asyncio.get_running_loop().call_later(HANDSHAKE_SECONDS, self._cut_off, connection)
        self._waiting[connection] = host, timer
        # Close the busiest host's oldest connection. Refusing new ones would let idle ones keep nodes out.
        if len(self._waiting) > MAX_STRANGERS:
            [(busiest, _)] = Counter(host for host, _ in self._waiting.values()).most_common(1)
            self._cut_off(next(each for each, (host, _) in self._waiting.items() if host == busiest))

    def discard(self, connection: Connection) -> None:
        if waiting := self._waiting.pop(connection, None):
            waiting[1].cancel()

    def cut_off_all(self) -> None:
        for connection in list(self._waiting):
            self._cut_off(connection)

    def _cut_off(self, connection: Connection) -> None:
        self.discard(connection)
        connection.transport.abort()
