"""The safety state of the system and its tasks, the reason for it, and what to do next."""

from dataclasses import asdict, dataclass, field

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.protocol import brake
from vagusmaker_oracle.follower import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.safety.causes import find_cause, latest_signals
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session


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
    """Of the system and one task, or with None, every task that has not ended."""
    parts = session.deployment
    tasks = [session.task(each) for each in ([task_id] if task_id else _unended(session))]
    heard_at = SafetyRecord.read(parts, SYSTEM).read_at
    silent = session.chain.now() - heard_at > parts.brake.read("ORACLE_SILENCE")
    system = _scope_status(session, SYSTEM, parts.first_block, silent)
    return {
        "system": asdict(system),
        "tasks": [asdict(_task_status(session, task, system, silent)) for task in tasks],
        "oracle": {"heard_at": heard_at, "silent": silent},
    }


def _unended(session: Session) -> list[int]:
    manager = session.deployment.manager
    ids = range(1, manager.read("taskCount") + 1)
    return [each for each in ids if not Status(manager.read("progressOf", each).progress.status).ended]


def _scope_status(session: Session, scope: int, first_block: int, silent: bool) -> ScopeStatus:
    parts = session.deployment
    held = SafetyRecord.read(parts, scope)
    state = Safety(parts.ans.read("stateOf", scope))
    # An idle devnet's latest block is in the past, where the oracle was not silent yet.
    allowance = min(parts.brake.read("allowanceOf", scope), brake.LEAST if silent else brake.FULL)
    why, evidence = find_cause(parts, session.store, scope, held, first_block)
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
    found = _scope_status(session, task.id, task.created_block, silent)
    status = task.view().status
    found.status = status.name.lower()
    found.signals = latest_signals(session.deployment, task.id, task.created_block)
    if status.ended:
        found.resumed_by, found.next = [], []
    elif found.state != Safety.SHUTDOWN.name:
        split = [session.command("task", "show", task.id)] if status is Status.SPLIT else []
        found.next = [*split, *found.next, *system.next]
        found.resumed_by = system.resumed_by or found.resumed_by
    return found
