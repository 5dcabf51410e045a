"""Where a task stands: its money, its brake, its roster, and whatever it waits for."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.evidence.cids import from_digest
from vagusmaker.history import History
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT
from vagusmaker_cli.output import Output
from vagusmaker_cli.sponsor.listing import overview
from vagusmaker_cli.sponsor.results import logs_incomplete
from vagusmaker_cli.sponsor.splits import lay_out, resume_command, split_lines
from vagusmaker_cli.sponsor.words import amount, duration, moment, standing
from vagusmaker_runner.session import Session

Json = dict[str, Any]

# `MicroTaskManager.Departure`.
DEPARTURES = ("left", "evicted", "low reputation", "red-flagged")


def show_task(session: Session, task: Task, out: Output) -> None:
    view, now = task.view(), task.chain.now()
    data = overview(task, view)
    history, pay, departures = _read_logs(task, view)
    if (history.step, history.epoch, pay.total()) != (view.step, view.epoch, data["paid"]):
        raise logs_incomplete(task)

    roster = [
        _seat(task, view, voter, seat, now) | {"paid": pay[voter]}
        for seat, voter in enumerate(view.voters)
        if voter
    ]
    former = [
        {"voter": voter, "reason": reason, "paid": pay[voter]}
        for voter, reason in departures.items()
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
    sections = [_heading(task, view, data), _roster_table(task, out, roster, former, now)]

    running = not view.status.ended and view.safety is not Safety.SHUTDOWN
    idle = now - task.deployment.manager.read("idleSince", task.id, block=view.block)
    if running and view.status is Status.SPLIT:
        if history.latest is None or history.latest.first_step + len(history.latest.steps) != view.step + 1:
            raise logs_incomplete(task)
        data["split"] = lay_out(session, task, view, history.latest)
        sections.append("\n".join(split_lines(data["split"])))
    elif running and roster and idle >= task.terms.stall_time:
        data["stall"] = {"seconds": idle, "absent": _absent(view, history, roster)}
        sections.append(_stall_text(session, task, view, data["stall"]))

    steps = _next_steps(session, task, view, now)
    sections += [f"{why}\n  {command}" for why, command in steps]
    out.result(data | {"next": [command for _, command in steps]}, "\n\n".join(sections))


def _read_logs(task: Task, view: TaskView) -> tuple[History, Counter[str], dict[str, str]]:
    """The history, each account's pay, and why each voter last lost its seat."""
    history, pay, departures = History(task), Counter[str](), {}
    for event in task.events(last=view.block):
        history.apply(event)
        if event.name == "Paid":
            pay[event.args.account] += event.args.amount
        elif event.name == "SeatVacated":
            departures[event.args.voter] = DEPARTURES[event.args.reason]
    return history, pay, departures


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


def _heading(task: Task, view: TaskView, data: Json) -> str:
    money = [
        f"{amount(task.token, data[name])} {name}" for name in ("paid", "unspent", "refunded") if data[name]
    ]
    brake = f"{view.safety.name}, allowing {view.allowance}%"
    if 0 < view.allowance < 100:
        brake += f": at most {view.max_steps:,} steps a settlement, {view.gap} s apart"
    rows = {
        f"Task {task.id}": f"{standing(view)}; {view.step:,} of {task.terms.steps:,} steps decided",
        "Contract": data["contract"],
        "Sponsor": task.sponsor,
        "Relay": view.relay or "none: the seats vote directly",
        "Rule": f"lead {data['lead']:g}, k {data['k']:g}, at most {data['max_rounds']:,} rounds a step",
        "Token": task.terms.token,
        "Bounty": f"{amount(task.token, task.terms.bounty)}: {', '.join(money)}",
        "Brake": brake,
    }
    width = max(map(len, rows))
    return "\n".join(f"{name:{width}}  {value}" for name, value in rows.items())


def _roster_table(task: Task, out: Output, roster: Sequence[Json], former: Sequence[Json], now: int) -> str:
    total = sum(seat["weight"] for seat in roster)
    rows: list[Sequence[object]] = [
        (
            seat["seat"],
            seat["voter"],
            f"{seat['weight'] / total:.1%}",
            seat["reputation"],
            f"{duration(seat['expires_at'] - now)} left"
            if seat["capability"] == "valid"
            else seat["capability"],
            amount(task.token, seat["paid"]),
        )
        for seat in roster
    ]
    rows += [
        ("-", each["voter"], "-", "-", each["reason"], amount(task.token, each["paid"])) for each in former
    ]
    headers = ("Seat", "Voter", "Weight", "Reputation", "Capability", "Pay")
    return out.table(headers, rows).plain if rows else "The roster is empty."


def _absent(view: TaskView, history: History, roster: Sequence[Json]) -> list[Json]:
    """The seats that the chain has something against. It sees relayed votes only once they settle."""
    reasons = {seat["voter"]: "let its capability lapse" for seat in roster if seat["capability"] == "lapsed"}
    latest = history.latest
    if view.relay is None:
        turns = Counter(vote.args.seat for vote in history.votes)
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


def _stall_text(session: Session, task: Task, view: TaskView, stall: Json) -> str:
    lines = [f"The task has not moved from step {view.step:,} for {duration(stall['seconds'])}."]
    for each in stall["absent"]:
        evict = session.sponsor_command(task, "task", "evict", task.id, each["voter"])
        lines += [f"{each['voter']} {each['reason']}. If it will not return:", f"  {evict}"]
    if view.relay:
        lines.append(
            "The chain sees relayed votes only when they settle. Check that the relay runs: "
            "its log names the seats that do not answer."
        )
    return "\n".join(lines)


def _next_steps(session: Session, task: Task, view: TaskView, now: int) -> list[tuple[str, str]]:
    claim = session.sponsor_command(task, "claim")
    if view.status.ended:
        return [("Its answers:", session.command("task", "result", task.id))]
    if view.safety is Safety.SHUTDOWN:
        return [("It is shut down for good. Take back what is unspent:", claim)]
    if view.closes_at:
        when = f"ends {moment(view.closes_at, now)}" if view.closes_at > now else "is over"
        return [(f"Its grace period {when}. After that, take back what is unspent:", claim)]
    steps = []
    if not view.staffed:
        admit = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
        steps.append((f"It waits until {task.terms.min_seats} of its seats are filled. Admit voters:", admit))
    if view.safety is Safety.DANGER:
        steps.append(
            ("It is paused. Once the cause is dealt with, resume it:", resume_command(session, task))
        )
    return steps
