"""The words beside the progress bar: how far the work is, how fast it goes, and what holds it up."""

from collections import deque
from collections.abc import Sequence
from datetime import timedelta

from vagusmaker_agents.models.base import Load
from vagusmaker_runner.progress import Pulse

# Rates are those of the latest stretch of work that has at least this many seconds and steps.
RECENT_SECONDS = 30
RECENT_STEPS = 20
# A voter is named if its replies are waited for this many times as long as the quickest voter's.
BOTTLENECK = 1.5


class Pace:
    def __init__(self, first: int, total: int, now: float) -> None:
        self._total = total
        self._recent = deque([(now, Pulse(first, 0, 100))])

    def describe(self, pulse: Pulse, now: float) -> str:
        recent = self._recent
        if pulse.step > recent[-1][1].step:
            recent.append((now, pulse))
        while recent[0] != recent[-1] and (
            now - recent[1][0] >= RECENT_SECONDS and pulse.step - recent[1][1].step >= RECENT_STEPS
        ):
            recent.popleft()
        then, old = recent[0]
        seconds = max(now - then, 1e-9)
        rate = max(pulse.step - old.step, 0) / seconds
        left = timedelta(seconds=round(min((self._total - pulse.step) / rate, 1e9))) if rate else "?"
        replies = sum(voter.replies for voter in pulse.voters) - sum(voter.replies for voter in old.voters)

        parts = [f"{pulse.step:,}/{self._total:,} {pulse.unit}"]
        parts.append(
            _per_second(replies / seconds, "calls") if pulse.voters else _per_second(rate, pulse.unit)
        )
        parts.append(f"{left} left")
        if pulse.allowance < 100:
            parts.append(f"braked to {pulse.allowance}%")
        if slowest := _bottleneck(old.voters, pulse.voters):
            parts.append(f"bottleneck: {slowest}")
        return "  ".join(parts if pulse.vti is None else [*parts, f"VTI {pulse.vti}"])


def _bottleneck(before: Sequence[Load], now: Sequence[Load]) -> str | None:
    earlier = {voter.name: voter for voter in before}
    waits = {}
    for voter in now:
        old = earlier.get(voter.name, Load(voter.name))
        replies = voter.replies - old.replies
        # The work does not wait for a voter that it mostly goes on without.
        if replies > voter.withdrawn - old.withdrawn:
            waits[voter.name] = (voter.seconds - old.seconds) / replies
    slowest = max(waits, key=waits.__getitem__, default=None)
    return slowest if slowest and waits[slowest] > BOTTLENECK * min(waits.values()) else None


def _per_second(rate: float, unit: str) -> str:
    return f"{rate:,.{0 if rate >= 10 else 2}f} {unit}/s"
