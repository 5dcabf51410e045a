"""The relay's view of its seats: who is connected, who is waited for, and what each has been asked."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from vagusmaker.kinds.base import Question
from vagusmaker.log import log
from vagusmaker.protocol.window import Ballot, Window
from vagusmaker_agents.network import wire
from vagusmaker_agents.network.wire import Answers, Ask, Channel, Declined, Request, Response, Sign, Signed
from vagusmaker_agents.node import USUAL_CONCURRENCY, SignedBallot
from vagusmaker_agents.relay.lane import Pending

# How long a node has to connect: after the relay starts, after it gets its seat, and after it drops out.
GRACE_SECONDS = 20
# The least time between two questions to a seat that is behind.
PROBE_SECONDS = 1
# A timer that fires this late shows that the relay itself was suspended.
_OVERSLEPT_SECONDS = 1


@dataclass(slots=True)
class _Call:
    request: Request
    # It gets the answers or the `Signed`, or None once the relay has stopped waiting.
    response: asyncio.Future[Any]
    timer: asyncio.TimerHandle = field(init=False)
    is_late: bool = False
    is_withdrawn: bool = False


@dataclass(slots=True)
class _Seat:
    voter: str
    room: int
    link: Channel | None = None
    # It is not waited for until it connects anew, or answers a question within the deadline.
    behind: bool = False
    probed_at: float = -PROBE_SECONDS
    grace: asyncio.TimerHandle | None = None
    calls: dict[int, _Call] = field(default_factory=dict)


class SocketTransport:
    """A `Transport` over the connections that a server passes to it. It belongs to the loop that it is made in."""

    def __init__(self, deadline: float, steps_per_reply: int) -> None:
        self.deadline = deadline
        # A node states its own room with each answer.
        self._first_room = 2 * USUAL_CONCURRENCY * steps_per_reply
        self._grace = min(deadline, GRACE_SECONDS)
        self._loop = asyncio.get_running_loop()
        self.seats: dict[str, _Seat] = {}
        self._ids = count()
        self.absences: dict[str, str] = {}

    @property
    def connected(self) -> list[str]:
        return [seat.voter for seat in list(self.seats.values()) if seat.link]

    @property
    def behind(self) -> list[str]:
        return [seat.voter for seat in list(self.seats.values()) if seat.behind]

    def set_roster(self, voters: Iterable[str | None]) -> None:
        seated = {voter for voter in voters if voter}
        for voter in self.seats.keys() - seated:
            seat = self.seats.pop(voter)
            if seat.link:
                seat.link.close(f"{voter} holds no seat")
            self._end_grace(seat)
            self._drop_calls(seat)
            self.absences.pop(voter, None)
        for voter in seated - self.seats.keys():
            self.seats[voter] = _Seat(voter, self._first_room)
            self._start_grace(self.seats[voter], "its node has not connected")

    def attach(self, voter: str, link: Channel) -> None:
        seat = self.seats.get(voter)
        if seat is None:
            raise wire.BadMessage(f"{voter} holds no seat")
        if seat.link:
            self._lose(seat).close("another node has connected with the same key")
        seat.link = link
        self._end_grace(seat)
        self._catch_up(seat)
        for call in seat.calls.values():
            link.send(call.request)

    def detach(self, voter: str, link: Channel, reason: str) -> None:
        seat = self.seats.get(voter)
        if seat and seat.link is link:
            self._lose(seat)
            self._start_grace(seat, f"its connection ended: {reason}")

    def receive(self, voter: str, link: Channel, response: Response) -> None:
        """A node speaks only when asked, and once, so it needs no rate limit."""
        seat = self.seats.get(voter)
        call = seat.calls.get(response.id) if seat and seat.link is link else None
        if not (seat and call and _fits(call, response)):
            raise wire.BadMessage("the node answered a request that the relay is not waiting for")
        del seat.calls[response.id]
        if isinstance(response, Answers):
            seat.room = response.room
            self._finish(call, list(response.answers))
            if seat.behind and not call.is_late:
                self._catch_up(seat)
            return
        self._finish(call, response if isinstance(response, Signed) else None)
        if isinstance(response, Declined):
            self._fall_behind(seat, f"it declined: {response.reason}")

    def room(self, voter: str) -> int:
        return seat.room if (seat := self.seats.get(voter)) else 1

    def ask(self, voter: str, question: Question, attempt: int, rounds: range) -> Pending | None:
        seat, request = self.seats.get(voter), Ask(next(self._ids), *question, attempt, rounds[0], rounds[-1])
        if seat and not seat.behind:
            return self._call(seat, request, self.deadline)
        if seat and seat.link and not seat.calls and self._loop.time() > seat.probed_at + PROBE_SECONDS:
            seat.probed_at = self._loop.time()
            self._call(seat, request, self.deadline)
        return None

    def withdraw(self, voter: str, pending: Pending) -> None:
        seat = self.seats.get(voter)
        call = (
            next((call for call in seat.calls.values() if call.response is pending), None) if seat else None
        )
        if seat and call:
            call.is_withdrawn = True
            if seat.link:
                seat.link.send(wire.Withdraw(call.request.id))
            else:
                self._finish(seat.calls.pop(call.request.id), None)

    async def sign(self, voters: Mapping[int, str], window: Window) -> dict[int, SignedBallot]:
        waits = {}
        for number, voter in voters.items():
            # A seat whose model is down can still sign for what it said before.
            if (seat := self.seats.get(voter)) and (seat.link or not seat.behind):
                request = Sign(next(self._ids), number, window)
                waits[number] = self._call(seat, request, self._grace if seat.behind else self.deadline)
        return {
            number: SignedBallot(Ballot(number, signed.proof, signed.signature), list(signed.blocks))
            for number, wait in waits.items()
            if wait and isinstance(signed := await wait, Signed)
        }

    async def wait_for_open_requests(self) -> None:
        """Give the seats that are behind a moment to answer what they have been asked."""
        if waits := [call.response for seat in self.seats.values() for call in seat.calls.values()]:
            await asyncio.wait(waits, timeout=self._grace)

    def _call(self, seat: _Seat, request: Request, seconds: float) -> asyncio.Future[Any] | None:
        if len(seat.calls) >= wire.MAX_OPEN_REQUESTS:
            self._fall_behind(seat, "it has too many unanswered requests")
            return None
        call = seat.calls[request.id] = _Call(request, self._loop.create_future())
        call.timer = self._loop.call_later(seconds, self._expire, seat, call, seconds)
        if seat.link:
            seat.link.send(request)
        return call.response

    def _expire(self, seat: _Seat, call: _Call, seconds: float) -> None:
        if self._overslept(call.timer):
            call.timer = self._loop.call_later(seconds, self._expire, seat, call, seconds)
            return
        call.is_late = True
        self._finish(call, None)
        self._fall_behind(seat, f"it missed the deadline of {seconds:g} s")
        if not seat.link:
            del seat.calls[call.request.id]

    def _finish(self, call: _Call, response: list[bytes] | Signed | None) -> None:
        call.timer.cancel()
        if not call.response.done():
            call.response.set_result(response)

    def _lose(self, seat: _Seat) -> Channel:
        """Remove the seat's connection. Requests that are still awaited are kept for its next one."""
        link, seat.link = seat.link, None
        assert link
        for call in list(seat.calls.values()):
            if call.is_late or call.is_withdrawn:
                self._finish(seat.calls.pop(call.request.id), None)
        return link

    def _drop_calls(self, seat: _Seat) -> None:
        for call in seat.calls.values():
            self._finish(call, None)
        seat.calls.clear()

    def _start_grace(self, seat: _Seat, reason: str) -> None:
        def give_up() -> None:
            if seat.grace and self._overslept(seat.grace):
                self._start_grace(seat, reason)
            else:
                self._drop_calls(seat)
                self._fall_behind(seat, reason)

        seat.grace = self._loop.call_later(self._grace, give_up)

    def _end_grace(self, seat: _Seat) -> None:
        if seat.grace:
            seat.grace.cancel()

    def _overslept(self, timer: asyncio.TimerHandle) -> bool:
        return self._loop.time() - timer.when() > _OVERSLEPT_SECONDS

    def _fall_behind(self, seat: _Seat, reason: str) -> None:
        if not seat.behind:
            log.warning("seat is absent", voter=seat.voter, reason=reason)
        seat.behind = True
        self.absences[seat.voter] = reason

    def _catch_up(self, seat: _Seat) -> None:
        if seat.behind:
            log.info("seat has caught up", voter=seat.voter)
        seat.behind = False
        self.absences.pop(seat.voter, None)


def _fits(call: _Call, response: Response) -> bool:
    request = call.request
    if isinstance(response, wire.Withdrawn):
        return call.is_withdrawn
    if isinstance(response, Answers):
        rounds = len(response.answers)
        return isinstance(request, Ask) and rounds == request.last_round - request.first_round + 1
    return isinstance(response, Declined) or isinstance(request, Sign)
