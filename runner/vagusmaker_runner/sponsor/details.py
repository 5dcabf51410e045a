"""A task's current state: its money, its brake, its roster, and whatever it waits for."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.evidence.cids import from_digest
from vagusmaker.history import History
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT
from vagusmaker_runner import Json
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.overview import logs_incomplete, overview
from vagusmaker_runner.sponsor.splits import lay_out


class TaskDetails(NamedTuple):
    # What `task show --json` prints, and the view and the chain's time that it describes.
    data: Json
    view: TaskView
    now: int
    # The commands in `data["next"]`, by name.
    commands: dict[str, str]


def task_details(session: Session, task: Task) -> TaskDetails:
    view, now = task.view(), task.chain.now()
    data = overview(task, view)
    history = History(task).fold(task.events(last=view.block))
    if (history.step, history.epoch, history.pay.total()) != (view.step, view.epoch, data["paid"]):
        raise logs_incomplete(task)

    roster = [
        _seat(task, view, voter, seat, now) | {"paid": history.pay[voter]}
        for seat, voter in enumerate(view.voters)
        if voter
    ]
    former = [
        {"voter": voter, "reason": reason.label, "paid": history.pay[voter]}
        for voter, reason in history.departures.items()
        if voter not in view.voters
    ]
    data |= {
        "spec": from_digest(task.terms.spec),
        "lead": task.rule.lead / ONE,
        "k": task.rule.k / ONE,
        "max_rounds": task.rule.max_rounds,
        "brake": view.allowance,
        "closes_at": view.closes_at or None,
        "roster": roster,
        "former": former,
        "split": None,
        "stall": None,
    }

    running = not view.status.ended and view.safety is not Safety.SHUTDOWN
    idle = now - task.deployment.manager.read("idleSince", task.id, block=view.block)
    if running and view.status is Status.SPLIT:
        if history.latest is None or history.latest.first_step + len(history.latest.steps) != view.step + 1:
            raise logs_incomplete(task)
        data["split"] = lay_out(session, task, view, history.latest)
    elif running and roster and idle >= task.terms.stall_time:
        data["stall"] = {"seconds": idle, "absent": _absent(view, history, roster)}

    commands = _next_commands(session, task, view)
    return TaskDetails(data | {"next": [*commands.values()]}, view, now, commands)


def _seat(task: Task, view: TaskView, voter: str, seat: int, now: int) -> Json:
    parts = task.deployment
    expires_at = parts.capabilities.read("capabilityOf", task.id, voter, block=view.block).expires_at
    capability = "valid" if expires_at > now else "lapsed"
    return {
        "seat": seat,
        "voter": voter,
        "weight": view.weights[seat],
        "reputation": parts.reputation.read("reputationOf", voter, block=view.block),
        "capability": "void" if view.safety is Safety.SHUTDOWN else capability,
        "expires_at": expires_at,
    }


def _absent(view: TaskView, history: History, roster: Sequence[Json]) -> list[Json]:
    """The seats that seem to hold the task up. The chain sees relayed votes only once they settle."""
    reasons = {seat["voter"]: "let its capability lapse" for seat in roster if seat["capability"] == "lapsed"}
    latest = history.latest
    if view.relay is None:
        turns = Counter(vote.seat for vote in history.votes)
        most = max(turns.values(), default=1)
        for seat in roster:
            if turns[seat["seat"]] < most:
                reasons[seat["voter"]] = f"has voted in {turns[seat['seat']]} of this step's {most} rounds"
    elif latest and latest.window:
        last_round = latest.steps[-1].to_rounds(len(latest.voters), latest.signers)[-1]
        for voter, turn in zip(latest.voters, last_round, strict=True):
            if turn is ABSENT and voter and voter in view.voters:
                reasons[voter] = "was missing from the last round that settled"
    return [{"voter": voter, "reason": reason} for voter, reason in reasons.items()]


def _next_commands(session: Session, task: Task, view: TaskView) -> dict[str, str]:
    if view.status.ended:
        return {"result": session.command("task", "result", task.id)}
    if view.safety is Safety.SHUTDOWN or view.closes_at:
        return {"claim": session.sponsor_command(task, "claim")}
    commands = {}
    if not view.staffed:
        commands["admit"] = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
    if view.safety is Safety.DANGER:
        commands["resume"] = resume_command(session, task.id)
    return commands
