"""How many requests are in flight at once: as many as a voter's `concurrency` says, or as many as help.

Two limits are found. A server's is shared by its voters, and follows its throughput. A voter's own follows the
requests that are turned away, since providers set their rate limits for each model and key.
"""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import fmean
from weakref import WeakValueDictionary

FIRST = 8
MOST = 256
# Twice the requests in flight must bring this much more throughput.
GAIN = 1.1
# A limit is measured on as many requests as it allows, within these bounds.
FEWEST_MEASURED, MOST_MEASURED = 12, 64
# More are measured while the latency is less certain than this share.
NOISE = 0.12
# The rest count as no slower than these, so that a tail neither delays nor sways a decision.
FINISHED_SHARE = 0.8
# In measurements, between two trials of another limit.
LONGEST_REST = 16
TOLERATED_SHARE = 0.1
# A request may take this many times as long as the slowest recent reply, since a trial can double the latency.
PATIENCE = 3


@dataclass(eq=False, slots=True)
class Request:
    """Whoever sends it notes how it ended. One that failed otherwise, or was withdrawn, says nothing of the load."""

    started: float
    # How long the reply took.
    seconds: float | None = None
    is_answered: bool = False
    is_turned_away: bool = False


class ServerLimit:
    """Tries twice or half the limit, goes on while that is better, and otherwise returns and rests.

    Throughput is the requests in flight divided by their latency. Only neighbouring measurements are compared, so
    rows that grow longer are not taken for a queue.
    """

    def __init__(self) -> None:
        self.value = FIRST
        self._factor, self._throughput = 2.0, 0.0
        # During a trial: the limit before it, and its throughput.
        self._before: tuple[int, float] | None = None
        self._rest, self._next_rest = 0, 1
        # The requests still to pass over, and then to measure.
        self._unsettled = self._wanted = 0
        self._move_to(FIRST)

    def start(self, request: Request, in_flight: int) -> None:
        self._unsettled -= 1
        # A limit that is not reached is not measured, so it does not grow.
        if self._unsettled < 0 and in_flight > 0.75 * self.value and self._wanted:
            self._wanted -= 1
            self._running.add(request)

    def end(self, request: Request, now: float, least: int, timeout: float) -> None:
        if request not in self._running:
            return
        self._running.remove(request)
        if request.seconds is None:
            self._wanted += 1
            return
        self._finished.append(request.seconds)
        count = len(self._finished) + len(self._running)
        if self._wanted or len(self._finished) < FINISHED_SHARE * count:
            return
        seconds = sorted(self._finished + [now - each.started for each in self._running])
        longest = seconds[math.ceil(FINISHED_SHARE * count) - 1]
        # The clock may be no finer than a millisecond.
        seconds = [min(each, longest) + 0.001 for each in seconds]
        mean = fmean(seconds)
        if mean > timeout and self.value > least:  # only a queue makes replies so late
            self._before, self._factor = None, 0.5
            self._move_to(max(self.value // 2, least))
        elif count < MOST_MEASURED and fmean((each / mean - 1) ** 2 for each in seconds) / count > NOISE**2:
            self._wanted = FEWEST_MEASURED
        else:
            self._move_to(self._next(self.value / mean, least))

    def _next(self, throughput: float, least: int) -> int:
        last, self._throughput = self._throughput, throughput
        if self._before:
            (home, before), self._before = self._before, None
            if throughput < before * GAIN ** math.log2(self.value / home):
                self._factor = 1 / self._factor
                self._rest, self._next_rest = self._next_rest - 1, min(2 * self._next_rest, LONGEST_REST)
                self._throughput = before
                return home
            self._next_rest = 1
        elif throughput < last / 2:  # latency has jumped: measure it once it is steady, and try less
            self._factor, self._rest = 0.5, 1
        if self._rest:
            self._rest -= 1
            return self.value
        trial = min(max(round(self.value * self._factor), least), MOST)
        if trial == self.value:
            self._factor, self._rest = 1 / self._factor, LONGEST_REST
        else:
            self._before = self.value, throughput
        return trial

    def _move_to(self, value: int) -> None:
        # The requests that fill a larger limit meet a queue that is still growing.
        self._unsettled = max(value - self.value, 0)
        self.value = value
        self._wanted = min(max(value, FEWEST_MEASURED), MOST_MEASURED)
        self._running: set[Request] = set()
        self._finished: list[float] = []


class VoterLimit:
    """Halves when more than a few requests are turned away, and otherwise creeps back up."""

    def __init__(self) -> None:
        self.value = MOST
        self._cut_at = -math.inf
        self._answered = self._turned_away = 0

    def end(self, request: Request, now: float, allowed: int) -> None:
        if request.started <= self._cut_at:
            return
        self._answered += request.is_answered
        self._turned_away += request.is_turned_away
        enough = max(allowed, FEWEST_MEASURED)
        if self._turned_away > TOLERATED_SHARE * enough + 1:
            self.value, self._cut_at = max(allowed // 2, 1), now
        elif self._answered >= enough:
            self.value = min(self.value + 1 + self.value // 8, MOST)
        else:
            return
        self._answered = self._turned_away = 0


class Slots:
    """A fair semaphore whose size may change. Leaving its queue takes no longer when the queue is long."""

    def __init__(self, has_room: Callable[[int], bool], on_free: Callable[[], None] | None = None) -> None:
        self.taken = 0
        self._has_room = has_room
        self._on_free = on_free or self._admit_all
        self._queue: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    async def __aenter__(self) -> None:
        if not self._queue and self._has_room(self.taken):
            self.taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            self._queue.pop(turn, None)
            if not turn.cancelled():  # it was admitted in the same moment
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.taken -= 1
        self._on_free()

    def admit_one(self) -> bool:
        while self._queue and self._has_room(self.taken):
            turn, _ = self._queue.popitem(last=False)
            if not turn.cancelled():
                turn.set_result(None)
                self.taken += 1
                return True
        return False

    def _admit_all(self) -> None:
        while self.admit_one():
            pass


class _Server:
    def __init__(self) -> None:
        self.limit = ServerLimit()
        # Each voter's requests, starting with the voter that was served longest ago.
        self.voters: list[Slots] = []
        # When the latest replies were asked for, and how long they took.
        self.recent: deque[tuple[float, float]] = deque(maxlen=32)

    @property
    def in_flight(self) -> int:
        return sum(voter.taken for voter in self.voters)

    def deadline(self, started: float, timeout: float) -> float:
        """The queue at a server is of our own making, so time spent in it does not count toward the time-out."""
        turn = max([started, *(asked + seconds for asked, seconds in self.recent if asked <= started)])
        return max(
            turn + timeout, started + PATIENCE * max((seconds for _, seconds in self.recent), default=0)
        )

    def admit(self) -> None:
        """The voter with the fewest in flight goes first, or a slow one would come to hold every slot."""
        while voter := next(filter(Slots.admit_one, sorted(self.voters, key=lambda each: each.taken)), None):
            self.voters.remove(voter)
            self.voters.append(voter)


_servers: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], _Server] = WeakValueDictionary()


class Throttle:
    """One voter's. A call holds one of `calls` through its retries, so that trouble slows the whole voter down."""

    def __init__(self, server: str, concurrency: int | None, timeout: float) -> None:
        self._address, self._fixed, self._timeout = server, concurrency, timeout
        self._own = VoterLimit()
        self._server = _Server()
        self.calls = Slots(lambda taken: taken < self.limit)
        self._requests = Slots(self._has_room, lambda: self._server.admit())

    @property
    def limit(self) -> int:
        return self._fixed or min(self._own.value, self._server.limit.value)

    @asynccontextmanager
    async def request(self) -> AsyncIterator[Request]:
        """Waits until a request may be sent. Raises `TimeoutError` if the block then takes too long."""
        loop = asyncio.get_running_loop()
        if self._fixed:
            request = Request(loop.time())
            async with asyncio.timeout(self._timeout):
                yield request
            request.seconds = loop.time() - request.started
            return

        if self._requests not in self._server.voters:
            self._server = _servers.setdefault((loop, self._address), self._server)
            self._server.voters.append(self._requests)
        server = self._server
        timer: asyncio.TimerHandle

        def check_time() -> None:
            nonlocal timer
            left = server.deadline(request.started, self._timeout) - loop.time()
            if left > 0.01:
                timer = loop.call_later(left, check_time)
            else:
                request.is_turned_away = True
                deadline.reschedule(0)

        async with self._requests, asyncio.timeout(None) as deadline:
            request, timer = Request(loop.time()), loop.call_later(self._timeout, check_time)
            server.limit.start(request, server.in_flight)
            try:
                yield request
            finally:
                timer.cancel()
                now = loop.time()
                if request.is_answered:
                    request.seconds = now - request.started
                    server.recent.append((request.started, request.seconds))
                # One request more than a server works on keeps it busy while a reply travels.
                server.limit.end(request, now, max(len(server.voters), 2), self._timeout)
                share = -(-server.limit.value // max(len(server.voters), 1))
                self._own.end(request, now, min(self._own.value, max(share, self._requests.taken)))

    def close(self) -> None:
        if self._requests in self._server.voters:
            self._server.voters.remove(self._requests)

    def _has_room(self, taken: int) -> bool:
        # Every voter may have one, so that a voter whose requests hang cannot shut out the others.
        return not taken or (taken < self._own.value and self._server.in_flight < self._server.limit.value)
