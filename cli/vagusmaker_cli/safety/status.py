"""`safety status`: how the system and its tasks stand, why, and what to do."""

from dataclasses import asdict, dataclass, field

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.protocol import brake
from vagusmaker_cli.output import Output
from vagusmaker_cli.safety.pauses import resume_command, scope_name
from vagusmaker_oracle.follower import SafetyRecord
from vagusmaker_runner.safety.causes import Signal, find_cause, latest_signals
from vagusmaker_runner.session import Session

SIGNAL_WORDS = {"reflex": "was red-flagged", "seat": "reported trouble"}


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
    signals: list[Signal] = field(default_factory=list)
    resumed_by: list[str] = field(default_factory=list)
    next: list[str] = field(default_factory=list)


def show_status(session: Session, out: Output, task_id: int | None) -> None:
    parts = session.deployment
    tasks = [session.task(each) for each in ([task_id] if task_id else _unended(session))]
    held = SafetyRecord.read(parts, SYSTEM)
    silence = max(session.chain.now() - held.read_at, 0)
    silent = silence > parts.brake.read("ORACLE_SILENCE")
    system = _standing(session, SYSTEM, parts.first_block, silent)
    standings = [_task_standing(session, task, system, silent) for task in tasks]

    oracle = f"The oracle was last heard {silence:,} s ago."
    if silent and held.state is not Safety.SHUTDOWN:
        oracle += f" Its silence brakes all work to {brake.LEAST}%. Start it:\n  {session.command('oracle')}"
    blocks = [_describe(each) for each in (system, *standings)]
    out.result(
        {
            "system": _as_json(system),
            "tasks": [_as_json(each) for each in standings],
            "oracle": {"heard_at": held.read_at, "silent": silent},
        },
        "\n\n".join([*blocks, oracle]),
    )


def _unended(session: Session) -> list[int]:
    manager = session.deployment.manager
    ids = range(1, manager.read("taskCount") + 1)
    return [each for each in ids if not Status(manager.read("progressOf", each).progress.status).ended]


def _standing(session: Session, scope: int, first_block: int, silent: bool) -> ScopeStatus:
    parts = session.deployment
    held = SafetyRecord.read(parts, scope)
    state = Safety(parts.ans.read("stateOf", scope))
    # An idle devnet's latest block is in the past, where the oracle was not silent yet.
    allowance = min(parts.brake.read("allowanceOf", scope), brake.LEAST if silent else brake.FULL)
    why, evidence = find_cause(parts, session.store, scope, held, first_block)
    limits = (allowance, brake.max_steps(allowance), brake.gap(allowance) if allowance else 0)
    standing = ScopeStatus(scope or None, state.name, held.vti, why, evidence, *limits)
    if state is Safety.SHUTDOWN:
        standing.next = [session.command("claim")]
    elif held.state is Safety.DANGER:
        standing.resumed_by = ["governor"] if scope == SYSTEM or held.by_guardian else ["sponsor", "governor"]
        standing.next = [resume_command(session, scope)]
    if held.state < state:
        standing.why = f"The whole system is {'paused' if state is Safety.DANGER else 'shut down'}."
    return standing


def _task_standing(session: Session, task: Task, system: ScopeStatus, silent: bool) -> ScopeStatus:
    standing = _standing(session, task.id, task.created_block, silent)
    status = task.view().status
    standing.status = status.name.lower()
    standing.signals = latest_signals(session.deployment, task.id, task.created_block)
    if status.ended:
        standing.resumed_by, standing.next = [], []
    elif standing.state != Safety.SHUTDOWN.name:
        split = [session.command("task", "show", task.id)] if status is Status.SPLIT else []
        standing.next = [*split, *standing.next, *system.next]
        standing.resumed_by = system.resumed_by or standing.resumed_by
    return standing


def _as_json(standing: ScopeStatus) -> dict[str, object]:
    return asdict(standing) | {"signals": [signal._asdict() for signal in standing.signals]}


def _describe(standing: ScopeStatus) -> str:
    name = scope_name(standing.task or SYSTEM).capitalize()
    lines = [
        f"{name}{f' ({standing.status})' if standing.status else ''}: "
        f"{standing.state}, VTI {standing.vti}, brake {standing.allowance}%",
        standing.why,
    ]
    if 0 < standing.allowance < brake.FULL:
        lines.append(
            f"A settlement holds at most {standing.max_steps:,} steps, {standing.gap} s after the last."
        )
    if standing.evidence:
        lines.append(f"Evidence: {standing.evidence}")
    for source, account, block, evidence in standing.signals:
        lines.append(f"Block {block:,}: {account} {SIGNAL_WORDS[source]}, with evidence {evidence}")
    if standing.resumed_by:
        first = "Once the split step is settled, the" if standing.status == "split" else "The"
        lines.append(f"{first} {' or the '.join(standing.resumed_by)} may resume it:")
    return "\n  ".join([*lines, *(f"  {command}" for command in standing.next)])
