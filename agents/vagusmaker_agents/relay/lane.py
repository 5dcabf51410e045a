"""The relay's way to each seat: what it has been asked, what waits to be asked, and how quick it is."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush
from statistics import median_low
from typing import Protocol

from vagusmaker.kinds.base import Question
from vagusmaker.protocol.window import Window
from vagusmaker_agents.node import SignedBallot
from vagusmaker_agents.relay.step import Step

# A voter's answer for each round, or None if it gave none.
Answered = list[bytes] | None
Pending = asyncio.Future[Answered]

RECENT_REQUESTS = 9


class Transport(Protocol):
    """A transport applies the deadline to each request. The relay checks whatever comes back."""

    deadline: float
    # The voters that are failing to answer or to sign, and why.
    absences: dict[str, str]

    def room(self, voter: str) -> int:
        """How many open turns keep the voter's model busy."""

    def ask(self, voter: str, question: Question, attempt: int, rounds: range) -> Answered | Pending:
        """The answers if they are known at once, and otherwise a future."""

    def withdraw(self, voter: str, pending: Pending) -> None:
        """The future soon ends: with the answers if they were on their way, and otherwise with None."""

    async def sign(self, voters: Mapping[int, str], window: Window) -> dict[int, SignedBallot]:
        """The ballots of those that sign, by seat."""


@dataclass(slots=True)
class Request:
    pending: Pending
    turns: int
    sent_at: float
    is_withdrawn: bool = False


@dataclass(slots=True)
class Lane:
    """A seat gets only as many questions as it has room for, so the relay still chooses what it does next."""

    seat: int
    voter: str
    requests: dict[Step, Request] = field(default_factory=dict)
    turns: int = 0
    # A heap of the steps that wait for room: whether each is decided already, and its number.
    queue: list[tuple[bool, int]] = field(default_factory=list)
    _queued: set[tuple[bool, int]] = field(default_factory=set)
    # The seconds that this seat has kept each undecided step waiting.
    delays: dict[Step, float] = field(default_factory=dict)
    # How long its latest answers took, and whether that is far longer than the others'.
    _taken: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_REQUESTS))
    is_slow: bool = False
    _heard_at: float = 0

    @property
    def usual_seconds(self) -> float:
        """A median, since the first answer may have waited for the node to connect or its model to load."""
        return median_low(self._taken or [0])

    @property
    def seconds(self) -> float:
        """A seat that has gone silent is as slow as its silence is long."""
        return max(self.usual_seconds, time.monotonic() - self._heard_at if self.requests else 0)

    def push(self, number: int, is_decided: bool) -> None:
        if (is_decided, number) not in self._queued:
            self._queued.add((is_decided, number))
            heappush(self.queue, (is_decided, number))

    def pop(self) -> tuple[bool, int]:
        self._queued.remove(self.queue[0])
        return heappop(self.queue)

    def unqueue(self, numbers: range) -> None:
        self.queue = sorted(waiting for waiting in self.queue if waiting[1] not in numbers)
        self._queued = set(self.queue)

    def open(self, step: Step, pending: Pending, turns: int) -> None:
        now = time.monotonic()
        if not self.requests:
            self._heard_at = now
        self.requests[step] = Request(pending, turns, now)
        self.turns += turns

    def close(self, step: Step) -> Request:
        request, self._heard_at = self.requests.pop(step), time.monotonic()
        self.turns -= request.turns
        taken = self._heard_at - request.sent_at
        # A request that ended without an answer shows only that the answer would have taken longer.
        if request.pending.result() or taken > self.usual_seconds:
            self._taken.append(taken)
        return request
