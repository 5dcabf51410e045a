"""A task's current state: its money, its brake, its roster, and whatever it waits for, such as a split step."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import from_digest
from vagusmaker.history import History, Settlement
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.outcomes import long_answers
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Turn
from vagusmaker_runner import Json
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import (
    answer_text,
    as_line,
    best_kind,
    from_line,
    logs_incomplete,
    read_answer,
)


def latest_tasks(deployment: Deployment, last: int | None) -> list[tuple[Task, TaskView]]:
    """The `last` newest tasks, or with None all of them, oldest first."""
    if last is not None and last < 1:
        raise BadInput(f"cannot list the last {last} tasks; ask for 1 or more")
    numbers = range(1, deployment.manager.read("taskCount") + 1)
    tasks = (Task(deployment, number) for number in numbers[-(last or 0) :])
    return [(task, task.view()) for task in tasks]


def overview(task: Task, view: TaskView) -> Json:
    """`step` is the next one to decide, and so the number decided."""
    return {
        "contract": task.deployment.manager.address,
        "task": task.id,
        "status": view.status.name.lower(),
        "state": view.safety.name,
        "step": view.step,
        "steps": task.terms.steps,
        "sponsor": task.sponsor,
        "payer": task.payer,
        "relay": view.relay,
        "token": task.terms.token,
        "bounty": task.terms.bounty,
        "paid": task.terms.bounty - view.unspent - view.refunded,
        "unspent": view.unspent,
        "refunded": view.refunded,
    }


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
        "version": task.deployment.version,
        "seats_may_go_direct": task.terms.seats_may_go_direct,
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
        data["split"] = _lay_out_split(session, task, view, history.latest)
    elif running and roster and idle >= task.terms.stall_time:
        data["stall"] = {"seconds": idle, "absent": _absent(view, history, roster)}

    commands = _next_commands(session, task, view, now)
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


def refund_commands(session: Session, task: Task, view: TaskView, now: int) -> dict[str, str]:
    """For a task that is cancelled or shut down. There is a `resume` if a pause holds up its grace period."""
    is_paused = view.safety is Safety.DANGER and view.status is Status.OPEN
    is_held = is_paused and task.deployment.version > 1 and view.closes_at > now
    resume = {"resume": resume_command(session, task.id)} if is_held else {}
    return resume | {"claim": session.sponsor_command(task, "claim")}


def _next_commands(session: Session, task: Task, view: TaskView, now: int) -> dict[str, str]:
    if view.status.ended:
        return {"result": session.command("task", "result", task.id)}
    if view.safety is Safety.SHUTDOWN or view.closes_at:
        return refund_commands(session, task, view, now)
    commands = {}
    if not (view.staffed or task.pool):
        commands["admit"] = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
    if view.safety is Safety.DANGER:
        commands["resume"] = resume_command(session, task.id)
    return commands


def _lay_out_split(session: Session, task: Task, view: TaskView, settlement: Settlement) -> Json:
    """The last step of `settlement`: its question, and every answer, the heaviest first."""
    kind, _ = best_kind(task, session.store)
    question = task.question(kind, view.step, view.state) if kind else Question(view.step, view.state)
    rounds = settlement.steps[-1].to_rounds(len(settlement.voters), settlement.signers)
    turns: dict[Turn, Counter[int]] = defaultdict(Counter)
    for each_round in rounds:
        for seat, turn in enumerate(each_round):
            if settlement.voters[seat]:
                turns[turn][seat] += 1

    def backing(seats: Counter[int]) -> Json:
        """`share` is these turns' part of the weight of all turns."""
        weights = settlement.weights
        weight = sum(weights[seat] * count for seat, count in seats.items())
        voters = [
            {"seat": seat, "voter": settlement.voters[seat], "votes": count, "weight": weights[seat]}
            for seat, count in sorted(seats.items())
        ]
        share = weight / (sum(weights) * len(rounds))
        return {"votes": seats.total(), "weight": weight, "share": share, "voters": voters}

    texts = long_answers(settlement, question, kind, session.store) if kind else {}
    candidates = [
        _candidate(session, task, kind, question, word, texts.get(word) or settlement.text(word))
        | backing(seats)
        for word, seats in turns.items()
        if word
    ]
    return {
        "step": view.step,
        "rounds": len(rounds),
        "question": _describe(kind, question),
        "candidates": sorted(candidates, key=lambda candidate: -candidate["weight"]),
        "abstained": backing(turns[ABSTAINED]),
        "absent": backing(turns[ABSENT]),
        "roster_weight": sum(settlement.weights),
        "reopen": session.sponsor_command(task, "task", "reopen", task.id, "--step", view.step),
    }


def _candidate(
    session: Session, task: Task, kind: Kind | None, question: Question, word: bytes, answer: bytes
) -> Json:
    if is_hashed(word) and answer == word:
        problem = "The chain holds only this long answer's hash. To read it, pass --gateway or --ipfs."
        return {"answer": "0x" + word.hex(), "command": None, "problem": problem}
    text = answer_text(kind, answer)
    line = as_line(text)
    if kind is None:
        return {"answer": text, "command": None, "problem": "Only the task's own kind can read this answer."}
    if not _reads_back(kind, question, line, word):
        return {"answer": text, "command": None, "problem": "This is not an answer that the task allows."}
    start = ("task", "resolve", task.id)
    if line.startswith("-"):
        command = f"{session.sponsor_command(task, *start, '--step', question.step)} -- {shlex.quote(line)}"
    else:
        command = session.sponsor_command(task, *start, line, "--step", question.step)
    return {"answer": text, "command": command, "problem": None}


def _reads_back(kind: Kind, question: Question, line: str, word: bytes) -> bool:
    """A seat can sign any bytes, so a command is offered only if it would record exactly those bytes."""
    try:
        return to_word(read_answer(kind, question, from_line(line.strip()))) == word
    except BadInput:
        return False


def _describe(kind: Kind | None, question: Question) -> str | None:
    try:
        return kind.describe(question) if kind else None
    except VagusError:
        return None
