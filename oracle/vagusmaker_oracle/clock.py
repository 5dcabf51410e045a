"""The chain's time, and the periods in which the oracle could not observe the chain."""

import time
from collections import deque
from itertools import pairwise

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.events import ToneRead

# A longer gap between two reads of the clock means that the process was suspended, or that a request hung.
DEVNET_MAX_GAP_SECONDS = 15
# Here one transaction can take a few blocks.
PUBLIC_MAX_GAP_SECONDS = 60
REMEMBERED_GAPS = 256
HEARTBEAT_SECONDS = 60
# About four hours of heartbeats. Each costs a request.
RECALLED = 256


class Clock:
    """Unobserved time does not count towards a stall. With `woke`, all time before the first `look` is unobserved."""

    def __init__(self, chain: Chain, woke: bool = False) -> None:
        self._chain = chain
        self._max_gap = DEVNET_MAX_GAP_SECONDS if chain.is_devnet else PUBLIC_MAX_GAP_SECONDS
        self._gaps: deque[tuple[int, int]] = deque(maxlen=REMEMBERED_GAPS)
        self._blind = woke
        self._seen = 0
        self._seen_on_wall: float | None = None

    def recall(self, deployment: Deployment) -> None:
        """Treat the periods with missed heartbeats as unobserved. Call this before the first `look`."""
        blocks: list[int] = []
        last, span = self._chain.head(), RECALLED
        while last >= deployment.first_block and len(blocks) < RECALLED:
            first = max(last - span, deployment.first_block)
            beats = deployment.events_of(ToneRead, first=first, last=last, topic1=SYSTEM)
            blocks[:0] = [beat.block for beat in beats]
            last, span = first - 1, span * 2
        spans = pairwise([*map(self._chain.block_time, blocks[-RECALLED:]), self._chain.now()])
        self._gaps.extend(
            (since, to) for since, to in spans if to - since > HEARTBEAT_SECONDS + self._max_gap
        )

    def look(self) -> int:
        # The wall clock, since a monotonic one stands still while a laptop sleeps. It is read on both sides
        # of the request, since the process may be suspended in the middle of it.
        before = time.time()
        now = self._chain.now()
        away = 0 if self._seen_on_wall is None else time.time() - self._seen_on_wall
        if self._blind:
            self._gaps.append((self._seen, now))
        elif away > self._max_gap:
            self._gaps.append((max(self._seen, now - round(away)), now))
        self._blind, self._seen, self._seen_on_wall = False, now, before
        return now

    def lose_sight(self) -> None:
        """Treat the time from the last `look` until the next as unobserved."""
        self._blind = True

    def unseen(self, start: int, end: int) -> int:
        return sum(max(min(end, to) - max(start, since), 0) for since, to in self._gaps)
