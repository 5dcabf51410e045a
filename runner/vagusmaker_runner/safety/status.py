"""The safety state of the system and its tasks, its cause in the logs and the evidence, and what to do next."""

from collections import deque
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.events import Signalled, SignalSource, StateChanged, ToneRead
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.protocol import brake
from vagusmaker_oracle.survey import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import lineage
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.task_index import unended_tasks
from vagusmaker_runner.text import one_line

LONGEST_WORDS = 300
LATEST_SIGNALS = 5


@dataclass
class ScopeStatus:
    """`state` is the one that applies, which for a task may be the system's."""

    task: int | None
    state: str
    vti: int
    why: str
    evidence: str | None
    allowance: int
    max_steps: int
    gap: int
    status: str | None = None
    signals: list[Json] = field(default_factory=list)
    resumed_by: list[str] = field(default_factory=list)
    next: list[str] = field(default_factory=list)


def safety_status(session: Session, task_id: int | None) -> Json:
    """Of the system and one task, or with None, every task that has not ended.

    `system` and `oracle` are those of that task's deployment, or else of the latest.
    """
    if task_id:
        return _deployment_status(session, session.task(task_id).deployment, [task_id])
    latest, *earlier = lineage(session.deployment)
    status = _deployment_status(session, latest, unended_tasks(latest))
    for each in earlier:
        # An earlier release can still add tasks there, under numbers that the successor uses too.
        numbers = [number for number in unended_tasks(each) if latest.task_home(number) is each]
        status["tasks"][:0] = _deployment_status(session, each, numbers)["tasks"]
    return status


def _deployment_status(session: Session, parts: Deployment, numbers: list[int]) -> Json:
    heard_at = SafetyRecord.read(parts, SYSTEM).read_at
    silent = session.chain.now() - heard_at > parts.brake.read("ORACLE_SILENCE")
    system = _scope_status(session, parts, SYSTEM, parts.first_block, silent)
    return {
        "system": asdict(system),
        "tasks": [asdict(_task_status(session, Task(parts, each), system, silent)) for each in numbers],
        "oracle": {"heard_at": heard_at, "silent": silent},
    }


def _scope_status(
    session: Session, parts: Deployment, scope: int, first_block: int, silent: bool
) -> ScopeStatus:
    held = SafetyRecord.read(parts, scope)
    state = Safety(parts.ans.read("stateOf", scope))
    # An idle devnet's latest block is in the past, where the oracle was not silent yet.
    allowance = min(parts.brake.read("allowanceOf", scope), brake.LEAST if silent else brake.FULL)
    why, evidence = find_cause(session, scope, held, first_block)
    limits = (allowance, brake.max_steps(allowance), brake.gap(allowance) if allowance else 0)
    found = ScopeStatus(scope or None, state.name, held.vti, why, evidence, *limits)
    if state is Safety.SHUTDOWN:
        found.next = [session.command("claim")]
    elif held.state is Safety.DANGER:
        found.resumed_by = ["governor"] if scope == SYSTEM or held.by_guardian else ["sponsor", "governor"]
        found.next = [resume_command(session, scope)]
    if held.state < state:
        found.why = f"The whole system is {'paused' if state is Safety.DANGER else 'shut down'}."
    return found


def _task_status(session: Session, task: Task, system: ScopeStatus, silent: bool) -> ScopeStatus:
    found = _scope_status(session, task.deployment, task.id, task.created_block, silent)
    status = task.view().status
    found.status = status.name.lower()
    found.signals = latest_signals(task.deployment, task.id, task.created_block)
    if status.ended:
        found.resumed_by, found.next = [], []
    elif found.state != Safety.SHUTDOWN.name:
        split = [session.command("task", "show", task.id)] if status is Status.SPLIT else []
        found.next = [*split, *found.next, *system.next]
        found.resumed_by = system.resumed_by or found.resumed_by
    return found


class PauseCause(NamedTuple):
    words: str
    evidence: str | None = None


def find_cause(session: Session, scope: int, held: SafetyRecord, first_block: int) -> PauseCause:
    """Each deployment has a SYSTEM scope, and for that `first_block` is the one of the deployment that is meant."""
    by_block = {each.first_block: each for each in lineage(session.deployment)}
    deployment, store = session.deployment.task_home(scope) if scope else by_block[first_block], session.store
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
        return "It was shut down because voters with a third of the voting weight signed illegal answers."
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
