"""Counting logs against the counters that the contracts keep for the purpose."""

from collections import Counter
from hashlib import sha256

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.audit.snapshot import Snapshot
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.events import (
    CapabilityGranted,
    CapabilityRevoked,
    Event,
    ReputationSlashed,
    ReputationUpdated,
    StateChanged,
    ToneRead,
)


class LogDigest:
    """Tells whether two readings of a task's logs were the same."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, event: Event) -> Event:
        # Users compare digests across releases, so this text must not change.
        self._hash.update(
            f"Event(name={event.name!r}, args={event.args!r}, address={event.address!r}, "
            f"block={event.block}, index={event.index}, tx_hash={event.tx_hash!r})".encode()
        )
        return event

    def __str__(self) -> str:
        return f"0x{self._hash.hexdigest()}"


class LogCounts:
    def __init__(self) -> None:
        self.total = 0
        self._counts: Counter[str] = Counter()

    def add(self, event: Event) -> None:
        self.total += 1
        match event:
            case ToneRead() | StateChanged():
                self._counts[_tone(event.scope)] += 1
            case CapabilityGranted() | CapabilityRevoked():
                self._counts[_capability(event.holder)] += 1
            case ReputationUpdated() | ReputationSlashed():
                self._counts[_reputation(event.voter)] += 1
            case _:
                self._counts[event.name] += 1

    def check(self, snapshot: Snapshot, findings: Findings) -> None:
        view = snapshot.view
        stored = {
            "TaskCreated": 1,
            "WindowSubmitted": snapshot.windows,
            "VoteCast": snapshot.direct_votes,
            "Settled": view.settlements,
            "EpochAdvanced": view.epoch,
            "StepReopened": view.attempt,
            "RedFlagged": snapshot.red_flags,
            "Signalled": snapshot.signals,
            "TaskCancelled": int(view.closes_at > 0),
            "TaskEnded": int(view.status.ended),
        }
        stored |= {_tone(scope): tone.changes for scope, tone in snapshot.tones.items()}
        stored |= {_capability(voter): held.changes for voter, held in snapshot.capabilities.items()}
        stored |= {_reputation(voter): standing.changes for voter, standing in snapshot.standings.items()}
        for what, count in stored.items():
            findings.compare(Check.LOGS, f"the number of {what} logs", self._counts[what], count)


def _tone(scope: int) -> str:
    return f"the {'system' if scope == SYSTEM else 'task'}'s tone"


def _capability(holder: str) -> str:
    return f"{holder}'s capability"


def _reputation(voter: str) -> str:
    return f"{voter}'s reputation"
