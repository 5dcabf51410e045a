"""Why a task or the system is in its safety state, from its logs and the oracle's evidence."""

from collections import deque
from typing import NamedTuple

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Signalled, StateChanged, ToneRead
from vagusmaker.chain.task import Safety
from vagusmaker.chain.types import SignalSource
from vagusmaker.evidence.cids import from_digest
from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store
from vagusmaker_oracle.follower import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.text import one_line

LONGEST_WORDS = 300
LATEST_SIGNALS = 5


class PauseCause(NamedTuple):
    words: str
    evidence: str | None = None


def find_cause(
    deployment: Deployment, store: Store, scope: int, held: SafetyRecord, first_block: int
) -> PauseCause:
    if held.state is Safety.SAFE:
        if not held.vti:
            return PauseCause("The oracle has posted no sign of trouble.")
        readings = deployment.events_of(ToneRead, first=held.read_block + 1, topic1=scope)
        return read_cause(store, next(e for e in readings if e.observed_block == held.read_block).evidence)

    *_, change = deployment.events_of(StateChanged, first=max(held.resumed_block, first_block), topic1=scope)
    if held.state is Safety.SHUTDOWN or held.by_guardian:
        return PauseCause(who_stopped(deployment, held.state, change.by))
    # Heartbeats may have come since, so take the reading that caused the pause, not the latest.
    readings = deployment.events_of(ToneRead, first=change.block, last=change.block, topic1=scope)
    return read_cause(store, next(e for e in readings if e.tx_hash == change.tx_hash).evidence)


def who_stopped(deployment: Deployment, state: Safety, by: str) -> str:
    """For a pause or a shutdown that no reading caused."""
    if by == deployment.reflex.address:
        return "Red flags from a third of the roster's weight shut it down."
    if state is Safety.SHUTDOWN:
        return f"The governor {by} shut it down."
    return f"{by} paused it, as a guardian or the governor."


def latest_signals(deployment: Deployment, task_id: int, first_block: int) -> list[Json]:
    """The latest signals from the reflex and the seats. The oracle's signals are left out."""
    events = deployment.events_of(Signalled, first=first_block, topic1=task_id)
    return [
        {
            "source": e.source.name.lower(),
            "account": e.account,
            "block": e.block,
            "evidence": from_digest(e.evidence),
        }
        for e in deque((e for e in events if e.source is not SignalSource.ORACLE), maxlen=LATEST_SIGNALS)
    ]


def read_cause(store: Store, evidence: bytes) -> PauseCause:
    """The oracle's own words for a reading."""
    cid = from_digest(evidence)
    try:
        words = get_document(store, cid).get("words")
    except EvidenceUnavailable:
        words = (
            "The oracle's reasons are not in this home. "
            "Pass --ipfs or --gateway, or run `vagusmaker oracle --once`."
        )
    except EvidenceInvalid:
        words = "The oracle's evidence is invalid."
    if not (isinstance(words, str) and words.strip()):
        words = "The oracle's evidence gives no reason."
    return PauseCause(one_line(words[:LONGEST_WORDS]), cid)
