"""A node's connection to the task's relay. The node dials out, so it works behind NAT."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from functools import partial

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.uri import parse_uri

from vagusmaker.addresses import connect_publicly
from vagusmaker.errors import VagusError
from vagusmaker.evidence.documents import links_in
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable
from vagusmaker.kinds.base import Question
from vagusmaker.log import log
from vagusmaker.protocol.window import InvalidWindow, Window
from vagusmaker.retry import RetryPolicy
from vagusmaker_agents.eager import EagerStarter
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.network import wire
from vagusmaker_agents.network.wire import HANDSHAKE_SECONDS, Answers, Ask, BadMessage, Channel
from vagusmaker_agents.node import USUAL_CONCURRENCY, Node, Refusal
from vagusmaker_agents.scheduler import Health, until_first
from vagusmaker_agents.seat_keeper import SeatKeeper

# The longest pause is well within the time that a relay gives a node to connect.
RECONNECT = RetryPolicy((0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 4), endless=True)
# A reply's fields, other than the data of its blocks, take less than this.
_FRAMING_BYTES = 2**13

# The ways in which a connection to the relay can fail.
FAILURES = (OSError, WebSocketException, BadMessage)


class _Connection(wire.FrameLimit, ClientConnection):
    pass


class _Dial(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Never follow a redirect: a node connects only to the URL that it was given."""
        return exc


class _PublicDial(_Dial):
    async def create_connection(self) -> ClientConnection:
        return await connect_publicly(parse_uri(self.uri).host, self._connect_to)

    async def _connect_to(self, address: str) -> ClientConnection:
        # The certificate is still checked against the URL's own host.
        self.connection_kwargs["host"] = address
        return await super().create_connection()


def dial(url: str, public_only: bool = False) -> connect:
    """With `public_only`, it connects to no private or local address."""
    return (_PublicDial if public_only else _Dial)(
        url,
        create_connection=_Connection,
        proxy=None,
        user_agent_header=None,
        max_size=wire.MAX_REQUEST_BYTES,
        open_timeout=HANDSHAKE_SECONDS,
        close_timeout=1,
        **wire.SOCKET_OPTIONS,
    )


class RelayClient:
    def __init__(
        self, node: Node, keeper: SeatKeeper, url: str, troubles: Health, public_only: bool = False
    ) -> None:
        self._node = node
        self._keeper = keeper
        self._dial = partial(dial, url, public_only)
        self._troubles = troubles
        # After the node misses a request, the relay sends it one question without waiting for the answer.
        self._is_behind = False
        self._has_linked_data = node.kind.open_ended or any(links_in(node.kind.spec()))
        self._fetching = asyncio.Lock()
        # The seconds that a message takes there and back, and when each turn within that time was answered.
        self._round_trip = 0.0
        self._answered: deque[float] = deque()
        self.connected = False
        self.requests = 0
        self.ballots = 0

    async def run(self) -> None:
        """Stay connected for as long as the node has a seat and the task has a relay."""
        failures = 0
        while True:
            relay, reason, dialled_at = self._keeper.view.relay, None, time.monotonic()
            if relay and self._keeper.seat is not None:
                try:
                    await self._connect_and_serve(relay)
                except FAILURES as error:
                    reason = explain_failure(error)
            is_new = reason and "relay" not in self._troubles.now
            if not (is_new and await asyncio.to_thread(self._has_ended)):
                self._troubles.note("relay", reason)
            lasted = time.monotonic() - dialled_at > HANDSHAKE_SECONDS + RECONNECT.pauses[-1]
            failures = 0 if lasted or not reason else failures + 1
            await asyncio.sleep(RECONNECT.pause(failures + 1))

    def _has_ended(self) -> bool:
        """A relay stops when its task does, which the node would otherwise learn only from a confirmed block."""
        with suppress(VagusError):
            return self._node.task.view().status.ended
        return False

    async def _connect_and_serve(self, relay: str) -> None:
        node = self._node
        async with self._dial() as connection:
            greeted_at = time.monotonic()
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                channel = await wire.greet_relay(connection, node.task, node.sender.account, relay)
            self._round_trip = (time.monotonic() - greeted_at) / 2
            self.connected = True
            self._troubles.note("relay", None)
            log.info("connected to the relay", relay=relay)
            try:
                await until_first(self._serve(connection, channel), self._until_replaced(relay))
            finally:
                self.connected = False
                self._fall_behind()

    async def _until_replaced(self, relay: str) -> None:
        while self._keeper.view.relay == relay:
            await asyncio.sleep(0.5)

    async def _serve(self, connection: ClientConnection, channel: Channel) -> None:
        async def respond(request: wire.Request) -> None:
            response = await self._respond(request)
            unanswered.pop(request.id, None)
            channel.send(response)
            if connection.paused:
                with suppress(OSError):
                    await connection.drain()

        starter = EagerStarter()
        working: dict[int, asyncio.Future[None]] = {}
        unanswered: dict[int, Ask] = {}
        try:
            while True:
                request = channel.open(await connection.recv(), *wire.FROM_RELAY)
                self.requests += 1
                self._round_trip = connection.latency or self._round_trip
                if isinstance(request, wire.Withdraw):
                    if (ask := unanswered.pop(request.id, None)) and working[ask.id].cancel():
                        self._keeper.withdraw(*_unpack(ask))
                        channel.send(wire.Withdrawn(ask.id))
                    continue
                if len(working) >= 2 * wire.MAX_OPEN_REQUESTS or request.id in working:
                    raise BadMessage("the relay sent too many requests at once, or the same one twice")
                if isinstance(request, Ask):
                    unanswered[request.id] = request
                if task := starter.start(respond(request)):
                    working[request.id] = task
                    task.add_done_callback(partial(working.pop, request.id))
        finally:
            # Their model calls go on, and reach the journal.
            for task in working.values():
                task.cancel()

    async def _respond(self, request: wire.Request) -> wire.Response:
        """The relay learns the kind of a fault. Its details, such as paths and hosts, stay in the node's log."""
        topic = "answering" if isinstance(request, Ask) else "signing"
        try:
            response = await (self._answer(request) if isinstance(request, Ask) else self._sign(request))
        except (Refusal, InvalidWindow) as error:
            self._troubles.note(topic, f"refused the relay: {error}")
            return wire.Declined(request.id, str(error)[: wire.MAX_REASON_CHARACTERS])
        # No request may crash the node, whatever error a model or an installed kind raises.
        except Exception as error:
            self._fall_behind()
            self._troubles.note(topic, str(error) if isinstance(error, VagusError | OSError) else repr(error))
            return wire.Declined(request.id, _public_reason(error))
        self._troubles.note(topic, None)
        return response

    async def _answer(self, ask: Ask) -> Answers:
        node, asked_at = self._node, time.monotonic()
        question, attempt, rounds = _unpack(ask)
        if self._has_linked_data:
            # The prompt may have to download its row, which must not block the event loop.
            async with self._fetching:
                with suppress(ValueError):
                    await asyncio.to_thread(node.kind.whole_prompt, question)
        # Nothing may wait between the check and the start of the turns, or many could pass the limit together.
        await self._keeper.check_question(question, attempt, rounds)
        started, queued = time.monotonic(), node.open_turns + len(rounds)
        answers = await node.answer(question, attempt, rounds)
        room = min(self._room(len(answers)), timely_room(node, queued, time.monotonic() - started))
        if time.monotonic() - asked_at > node.task.deadline:
            self._fall_behind()
        elif self._is_behind:
            self._is_behind = False
            self._keeper.excuse()
        return Answers(ask.id, tuple(answers), room)

    def _room(self, turns: int) -> int:
        """The model's room, and as many turns again as it finishes while a message goes there and back."""
        now = time.monotonic()
        self._answered.extend([now] * turns)
        while self._answered[0] < now - self._round_trip:
            self._answered.popleft()
        return min(self._node.room + len(self._answered), wire.MAX_ROOM)

    async def _sign(self, request: wire.Sign) -> wire.Signed:
        window = Window(*request.window)
        await self._keeper.check_window(window, request.seat)
        ballot, blocks = await self._node.sign(window, request.seat)
        if sum(len(data) for _, data in blocks) > wire.MAX_REPLY_BYTES - _FRAMING_BYTES:
            raise VagusError("a window's evidence is too large to send; lower --max-tokens")
        self.ballots += 1
        return wire.Signed(request.id, ballot.proof, ballot.signature, tuple(blocks))

    def _fall_behind(self) -> None:
        self._is_behind = True
        self._keeper.excuse()


def timely_room(node: Node, queued: int, seconds: float) -> int:
    """The open turns that finish within half the deadline, given that `queued` of them took so many seconds.

    A model that takes one call at a time would otherwise be given a queue that outlasts the deadline.
    """
    least = (getattr(node.model, "stated_concurrency", None) or USUAL_CONCURRENCY) * node.kind.steps_per_reply
    return max(int(queued * node.task.deadline / 2 / max(seconds, 0.001)), least)


def _unpack(ask: Ask) -> tuple[Question, int, range]:
    return (
        Question(ask.step, ask.state, ask.previous, ask.digest),
        ask.attempt,
        range(ask.first_round, ask.last_round + 1),
    )


def _public_reason(error: Exception) -> str:
    if isinstance(error, ModelUnavailable):
        return "its model is unavailable"
    if isinstance(error, EvidenceUnavailable | EvidenceInvalid):
        return "it cannot get the task's data"
    return "it hit an error, which its own log explains"


def explain_failure(error: Exception) -> str:
    match error:
        case ConnectionClosed() if error.rcvd and error.rcvd.reason:
            return f"the relay closed the connection: {error.rcvd.reason}"
        case ConnectionClosed():
            return "the connection to the relay broke"
        case InvalidStatus():
            return (
                f"the relay's URL answers HTTP {error.response.status_code}; "
                f"check it, and that the relay speaks protocol version {wire.VERSION}"
            )
        case BadMessage():
            return f"{error}; check the relay's URL"
    return f"cannot reach the relay ({str(error) or 'it timed out'})"
