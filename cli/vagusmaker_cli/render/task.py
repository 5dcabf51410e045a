"""The text of the commands that manage tasks: `task`, `claim`, `safety status` and --calldata."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from rich.text import Text

from vagusmaker.chain.contract import Call, Token
from vagusmaker.chain.task import CANCEL_GRACE, Safety, Status, Task, TaskView
from vagusmaker.protocol import brake
from vagusmaker_cli.output import Output, quoted
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import as_line
from vagusmaker_runner.sponsor.claims import ClaimReport
from vagusmaker_runner.sponsor.details import TaskDetails, refund_commands
from vagusmaker_runner.text import aligned, amount, scope_name
from vagusmaker_runner.transactions import status_words

SIGNAL_WORDS = {"reflex": "was red-flagged", "seat": "reported trouble"}


def task_table(tasks: Sequence[tuple[Task, TaskView]]) -> Text | str:
    # Each token's decimals and symbol are then read once.
    tokens = {task.terms.token: task.token for task, _ in tasks}
    rows = [
        (
            task.id,
            standing(view),
            f"{view.step:,} of {task.terms.steps:,}",
            sum(map(bool, view.voters)),
            amount(tokens[task.terms.token], task.terms.bounty),
            task.payer + " (pool)" * bool(task.pool),
        )
        for task, view in tasks
    ]
    table = Output.table(("Task", "Status", "Steps", "Seats", "Bounty", "Sponsor"), rows)
    return table if rows else "There are no tasks. Make one with `vagusmaker task create`."


def task_text(session: Session, task: Task, details: TaskDetails) -> str:
    data, view, now, commands = details
    sections = [_heading(task, view, data), _roster_table(task, data["roster"], data["former"], now)]
    if data["split"]:
        sections.append("\n".join(_split_lines(data["split"])))
    if data["stall"]:
        sections.append(_stall_text(session, task, view, data["stall"]))
    if "claim" in commands:
        return "\n\n".join([*sections, refund_text(session, task, view)])
    reasons = {
        "result": "To print its answers:",
        "admit": f"It waits until {task.terms.min_seats} of its seats are filled. Admit voters:",
        "resume": "It is paused. Once the cause is fixed, resume it:",
    }
    return "\n\n".join([*sections, *(f"{reasons[name]}\n  {command}" for name, command in commands.items())])


def refund_text(session: Session, task: Task, view: TaskView) -> str:
    """When the sponsor of a task that is cancelled or shut down gets the unspent bounty, and how."""
    now = session.chain.now()
    commands = refund_commands(session, task, view, now)
    if view.safety is Safety.SHUTDOWN:
        wait = f"Task {task.id} is permanently shut down. Its sponsor can now claim"
    elif view.closes_at <= now:
        wait = f"The grace period of task {task.id} is over. Its sponsor can now claim"
    elif "resume" in commands:
        wait = (
            f"Task {task.id} is paused, and its grace period stands still in a pause. The period ends at most "
            f"{CANCEL_GRACE // 60} minutes after the task is resumed, or else {moment(view.closes_at, now)}. "
            f"To resume it:\n  {commands['resume']}\nAfter the grace period, its sponsor can claim up to"
        )
    else:
        wait = (
            f"The grace period of task {task.id} ends {moment(view.closes_at, now)}. Steps can still be "
            "confirmed until then.\nAfter that, its sponsor can claim up to"
        )
    return f"{wait} {amount(task.token, view.unspent)}:\n  {commands['claim']}"


def _heading(task: Task, view: TaskView, data: Json) -> str:
    money = [
        f"{amount(task.token, data[name])} {name}" for name in ("paid", "unspent", "refunded") if data[name]
    ]
    brake = f"{view.safety.name}, allowing {view.allowance}%"
    if 0 < view.allowance < 100:
        brake += f": at most {view.max_steps:,} steps a settlement, {view.gap} s apart"
    may = "may" if task.terms.seats_may_go_direct else "may not"
    relay = f"{view.relay}; if it falls silent, the seats {may} switch to direct mode"
    rows = {
        f"Task {task.id}": f"{standing(view)}; {view.step:,} of {task.terms.steps:,} steps decided",
        "Contract": f"{data['contract']}, version {data['version']}",
        "Sponsor": f"{task.payer}, through the pool at {task.sponsor}" if task.pool else task.sponsor,
        "Relay": relay if view.relay else "none: the seats vote directly",
        "Rule": f"lead {data['lead']:g}, k {data['k']:g}, at most {data['max_rounds']:,} rounds a step",
        "Token": task.terms.token,
        "Bounty": f"{amount(task.token, task.terms.bounty)}: {', '.join(money)}",
        "Brake": brake,
    }
    return aligned(rows)


def _roster_table(task: Task, roster: Sequence[Json], former: Sequence[Json], now: int) -> str:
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
    return Output.table(headers, rows).plain if rows else "The roster is empty."


def _split_lines(split: Json) -> list[str]:
    def backing(title: str, group: Json) -> list[str]:
        return [
            "",
            f"{title}  ({group['votes']:,} of the turns, {group['share']:.1%} of the weight)",
            *(
                f"  seat {each['seat']:<2} {each['voter']}  {each['votes']:,} at a weight of "
                f"{each['weight'] / split['roster_weight']:.1%}"
                for each in group["voters"]
            ),
        ]

    question = (
        split["question"]
        or "(The task's spec is not in this home. To see the question, pass --gateway or --ipfs.)"
    )
    lines = [
        f"Step {split['step']:,} is split after {split['rounds']:,} rounds. The question:",
        quoted(question.rstrip()),
    ]
    for candidate in split["candidates"]:
        lines += backing(f"Answer: {as_line(candidate['answer'])}", candidate)
        lines.append(f"  {candidate['command'] or candidate['problem']}")
    for name in ("abstained", "absent"):
        lines += backing(name.title(), split[name]) if split[name]["votes"] else []
    return [*lines, "", "You may resolve it with any legal answer, or ask again:", f"  {split['reopen']}"]


def _stall_text(session: Session, task: Task, view: TaskView, stall: Json) -> str:
    lines = [f"The task has not moved from step {view.step:,} for {duration(stall['seconds'])}."]
    for each in stall["absent"]:
        evict = session.sponsor_command(task, "task", "evict", task.id, each["voter"])
        cure = (
            "The relay summons it if it is not connected."
            if task.pool
            else f"If it will not return, evict it:\n  {evict}"
        )
        lines.append(f"{each['voter']} {each['reason']}. {cure}")
    if view.relay:
        lines.append(
            "The chain sees relayed votes only when they settle. Check that the relay runs: "
            "its log names the seats that do not answer."
        )
    return "\n".join(lines)


def claims_text(session: Session, report: ClaimReport) -> str:
    lines = []
    if not (report.claims or report.failures):
        who = report.accounts[0] if len(report.accounts) == 1 else "this home's accounts"
        lines.append(f"There is nothing to claim for {who} on {session.chain.label}.")
    lines += [f"Closed task {task}." for task in report.closed]
    lines += [refund_text(session, task, view) for task, view in report.waiting]
    for claim in report.claims:
        paid = amount(Token(session.chain, claim["token"]), claim["amount"])
        sent = "" if claim["to"] == claim["account"] else f", sent to {claim['to']}"
        lines.append(f"Claimed {paid} for {claim['account']}{sent}.")
    for name, token, owed in report.unclaimed:
        lines.append(
            f"The key {name} is owed {amount(token, owed)}: {session.command('claim', '--key', name)}"
        )
    return "\n".join(lines) or "Nothing was claimed."


def status_text(session: Session, status: Json) -> str:
    silence = max(session.chain.now() - status["oracle"]["heard_at"], 0)
    oracle = f"The oracle last posted {silence:,} s ago."
    if status["oracle"]["silent"] and status["system"]["state"] != "SHUTDOWN":
        oracle += f" Until it posts again, all work is slowed to {brake.LEAST}%. Start it:"
        oracle += f"\n  {session.command('oracle')}"
    return "\n\n".join([*map(_scope, [status["system"], *status["tasks"]]), oracle])


def _scope(scope: Json) -> str:
    name = scope_name(scope["task"]).capitalize() + (f" ({scope['status']})" if scope["status"] else "")
    lines = [f"{name}: {scope['state']}, VTI {scope['vti']}, brake {scope['allowance']}%", scope["why"]]
    if 0 < scope["allowance"] < brake.FULL:
        lines.append(f"Settlements are limited to {scope['max_steps']:,} steps each, {scope['gap']} s apart.")
    if scope["evidence"]:
        lines.append(f"Evidence: {scope['evidence']}")
    for signal in scope["signals"]:
        what = f"{signal['account']} {SIGNAL_WORDS[signal['source']]}"
        lines.append(f"Block {signal['block']:,}: {what}, with evidence {signal['evidence']}")
    if scope["resumed_by"]:
        first = "Once the split step is settled, the" if scope["status"] == "split" else "The"
        lines.append(f"{first} {' or the '.join(scope['resumed_by'])} may resume it:")
    return "\n  ".join([*lines, *(f"  {command}" for command in scope["next"])])


def print_calls(out: Output, chain_id: int, calls: Call | Mapping[str, Call]) -> None:
    """One call, or several for a multisig to make in this order, each under its purpose."""
    if isinstance(calls, Call):
        data, text = _fields(calls), aligned(_fields(calls))
    else:
        data = {"calls": [{"purpose": purpose} | _fields(call) for purpose, call in calls.items()]}
        text = "\n\n".join(f"{purpose}:\n{aligned(_fields(call))}" for purpose, call in calls.items())
    out.result(data | {"chain_id": chain_id}, text or "There is no call to make.")


def _fields(call: Call) -> Json:
    return {"to": call.to, "value": call.value, "data": "0x" + call.data.hex()}


def moment(time: int, now: int) -> str:
    """A chain time that is still to come."""
    return f"at {datetime.fromtimestamp(time, UTC):%H:%M:%S} UTC, in {duration(time - now)}"


def duration(seconds: int) -> str:
    minutes, seconds = divmod(max(seconds, 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def standing(view: TaskView) -> str:
    """The status, with whatever else holds the task up."""
    words = [status_words(view.status)]
    if view.status is Status.FAILED:
        words.append("out of steps")
    if not view.status.ended:
        words += {Safety.SAFE: [], Safety.DANGER: ["paused"], Safety.SHUTDOWN: ["shut down"]}[view.safety]
        words += ["being cancelled"] if view.closes_at else []
    return ", ".join(words)
