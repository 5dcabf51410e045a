"""The text of an audit: a task's summary, or one step in full."""

from collections import Counter
from functools import partial

from vagusmaker.audit import Check, Finding, Verdict
from vagusmaker.audit.polls import show_weight
from vagusmaker.audit.step import StepDetail
from vagusmaker.chain.events import Shortage
from vagusmaker.chain.task import Task
from vagusmaker_cli.output import Output, quoted
from vagusmaker_runner import Json
from vagusmaker_runner.text import amount, one_line

LONGEST_NAME = 40
COMMONEST_REASONS = 3
LONGEST_ANSWER = 40
MOST_RUNS = 10


def summary_text(task: Task, data: Json) -> str:
    samples = map(_sample, data["samples"])
    return "\n\n".join([_heading(task, data), _voters(task, data), *samples, _checks(data)])


def _heading(task: Task, data: Json) -> str:
    show, gas, steps = partial(amount, task.token), data["gas_used"], data["steps"]
    pool = data["pool"]
    lines = {
        "Paid by": data["payer"] + ("" if task.pool else ", who chose the seats"),
        **(_pool(task, pool) if pool else {}),
        "Steps": _figures(
            f"{steps:,} of {data.get('job_steps', task.terms.steps):,}",
            "wrong_steps" in data and f"{data['wrong_steps']:,} wrong",
            data["undecided"] and f"{data['undecided']:,} undecided",
            data["resolved"] and f"{data['resolved']:,} resolved by a person",
        ),
        "Rulings": data["rulings"] and _rulings(data["rulings"]),
        "Votes": _figures(
            f"{data['votes']:,}" + (" by simulated voters" if data["simulated"] else ""),
            f"{data['dissenting_votes']:,} dissenting",
            f"{data['red_flags']:,} red-flagged",
        ),
        "Left out": _figures(
            data["left_out_answers"]
            and f"{data['left_out_answers']:,} of the seats' valid answers recorded as absent "
            f"({data['left_out_dissents']:,} dissenting)",
            data["unsigned_turns"] and f"{data['unsigned_turns']:,} turns of seats with no ballot",
        ),
        "Doubtful": _doubtful(data["confirmed_by_absence"]),
        "Discarded": _discards(data),
        "Bounty": _figures(
            show(data["bounty"]), f"{show(data['paid'])} paid", f"{show(data['refunded'])} refunded"
        ),
        "Gas": gas and _figures(f"{gas:,}", steps and f"{gas // steps:,} a step"),
        "Root": data["root"],
        "Proof CID": next((voter["proof"] for voter in data["voters"] if voter["proof"]), None),
    }
    state = "" if data["state"] == "SAFE" else f", in {data['state']}"
    title = f"Task {task.id} at {data['contract']}: {data['status']}{state}"
    if len(tasks := data.get("tasks", ())) > 1:
        covers = "The totals and the audit cover" if "job_steps" in data else "The audit covers"
        title += f"\n{covers} all of its job's tasks: {_runs(set(tasks))}."
    if others := set(data.get("doubtful_tasks", ())) - {task.id}:
        title += f"\nSome steps confirmed only because turns were missing. To see them, audit task {_runs(others)}."
    for roster in data.get("rosters", ()) if pool else ():
        if roster["task"] != task.id and (note := _other_roster(roster, data)):
            title += f"\nTask {roster['task']} {note}."
    return "\n".join([title, *(f"  {label:<10} {one_line(text)}" for label, text in lines.items() if text)])


def _pool(task: Task, pool: Json) -> dict[str, str]:
    show, reasons = partial(amount, task.token), Counter(seat["reason"] for seat in pool["lost_seats"])
    lost = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
    return {
        "Pool": pool["address"]
        + ("" if pool["listed"] else ", which is NOT the one that the deployment lists"),
        "Seats": _figures(
            f"{pool['seats']} from {pool['stakers']:,} stakers with {show(pool['stake'])}",
            f"for a fee of {show(pool['fee'])}",
            pool["passed_over"] and f"{pool['passed_over']} passed over",
        ),
        "Replaced": f"{pool['replacements']} of at most {pool['max_replacements']}"
        + (f" (seats lost: {lost})" if lost else ""),
        "Slashed": ", ".join(f"{show(units)} from {voter}" for voter, units in pool["slashed"].items()),
        "Given up": Shortage[pool["shortage"].upper()].label if pool["shortage"] else "",
    }


def _other_roster(roster: Json, data: Json) -> str:
    """What a reader of a pooled task should know of the seats of another task of its job."""
    pool = roster["pool"]
    if not (pool and pool["address"] == data["pool"]["address"]):
        return "did not get its seats from this pool"
    if roster["payer"] != data["payer"]:
        return f"was paid for by {roster['payer']}, and had {pool['replacements']} of its seats replaced"
    return f"had {pool['replacements']} of its seats replaced" if pool["replacements"] else ""


def _figures(*figures: object) -> str:
    return ", ".join(figure for figure in figures if isinstance(figure, str))


def _rulings(rulings: Json) -> str:
    return _figures(
        rulings["steps"] and f"{rulings['steps']:,} by the sponsor",
        rulings["steps"] and f"{rulings['overruled']:,} against a confirmed answer",
        rulings["changed"] and f"{rulings['changed']:,} changed afterwards",
        *(f"not read from {address}, which was listed but is unknown code" for address in rulings["unread"]),
    )


def _sample(sample: Json) -> str:
    size, tasks = sample["size"], sample["tasks"]
    lines = [
        f"Sample {sample['number']}, announced in block {sample['block']:,}: {size:,} of {sample['population']:,} "
        f"rows, from {'task' if len(tasks) == 1 else 'tasks'} {_runs(set(tasks))}"
    ]
    if sample["problem"]:
        lines.append(f"It gives no accuracy: {one_line(sample['problem'])}.")
    elif sample["unanswered"]:
        lines.append(f"It gives no accuracy: {sample['unanswered']:,} of the drawn rows are not answered.")
    else:
        low, high = sample["accuracy_interval"]
        lines.append(
            f"By the sponsor's rulings, {sample['right']:,} of {size:,} are right: {sample['accuracy']:.1%}, "
            f"with a 95% interval of {low:.1%} to {high:.1%}."
        )
    if (covered := sample["covered_steps"]) is not None:
        lines.append(f"It was drawn from {covered:,} of the {sample['confirmed_steps']:,} confirmed steps.")
    if sample["ruled_before"]:
        lines.append(f"{sample['ruled_before']:,} of the drawn rows had a ruling before the draw.")
    if sample["changed"]:
        first = "" if sample["unanswered"] else f" The first rulings gave {sample['first_accuracy']:.1%}."
        lines.append(f"The sponsor changed its ruling on {sample['changed']:,} of the drawn rows.{first}")
    return "\n  ".join(lines)


def _doubtful(runs: list[list[int]]) -> str:
    if not runs:
        return ""
    count = sum(last - first + 1 for first, last in runs)
    named = ", ".join(f"{first}" if first == last else f"{first}-{last}" for first, last in runs[:MOST_RUNS])
    rest = ", and more that --json lists" if len(runs) > MOST_RUNS else ""
    steps = "step" if count == 1 else "steps"
    return f"{count:,} {steps} confirmed only because turns were missing: {steps} {named}{rest}"


def _discards(data: Json) -> str:
    if data["discarded_replies"] is None:
        return ""
    reasons = list(data["discard_reasons"].items())[:COMMONEST_REASONS]
    why = ", ".join(f"{count:,} {reason[:LONGEST_NAME]}" for reason, count in reasons)
    return f"{data['discarded_replies']:,} replies" + (f" ({why})" if why else "")


def _voters(task: Task, data: Json) -> str:
    rows = [
        (
            voter["address"],
            (voter["model"] or "-")[:LONGEST_NAME],
            f"{voter['right']:,}",
            f"{voter['wrong']:,}",
            amount(task.token, voter["pay"]),
            f"{voter['reputation']}"
            + (" (red-flagged)" if voter["red_flags"] else "" if voter["seated"] else " (no seat)"),
        )
        for voter in data["voters"]
    ]
    if data["relay_pay"]:
        rows.append(("the relay", "", "", "", amount(task.token, data["relay_pay"]), ""))
    return Output.table(("Voter", "Model", "Right", "Wrong", "Pay", "Reputation"), rows).plain


def _checks(data: Json) -> str:
    findings = {Check(name): Finding(**fields) for name, fields in data["checks"].items()}
    verdicts = {finding.status for finding in findings.values()}
    answers, program = data.get("answers", {}), data.get("program", {})
    if Verdict.FAILED in verdicts or answers.get("fault") or program.get("fault"):
        verdict = "FAILED"
    elif not data["audit_ok"]:
        verdict = "incomplete"
    else:
        verdict = (
            "passed on chain, with evidence unavailable" if Verdict.UNAVAILABLE in verdicts else "passed"
        )
    width = max(map(len, verdicts))
    lines = [f"  {check:<10} {each.status:<{width}}  {describe(each)}" for check, each in findings.items()]
    for name, found, describe_match in (
        ("answers", answers, _matching_answers),
        ("program", program, _matching_program),
    ):
        if found:
            status = "failed" if found["fault"] else "passed"
            lines.append(
                f"  {name:<10} {status:<{width}}  {one_line(found['fault'] or describe_match(found))}"
            )
    if findings[Check.EVIDENCE].status is Verdict.UNAVAILABLE:
        lines.append("To fetch the evidence that this home lacks, pass --gateway URL or --ipfs API.")
    return "\n".join([f"Audit at block {data['block']:,}: {verdict}", *lines])


def _matching_answers(answers: Json) -> str:
    return _figures(
        f"{answers['rows'] - answers['unanswered']:,} rows of {answers['file']} match the chain",
        answers["unanswered"] and f"and {answers['unanswered']:,} say that they are pending or skipped",
    )


def _matching_program(program: Json) -> str:
    rows = ", ".join(f"{count:,} {status}" for status, count in program["rows"].items())
    result = f"; its result is {program['result']}" if program.get("result") is not None else ""
    return (
        f"the job's {program['steps']:,} steps decide all {program['questions']:,} questions of {program['file']} "
        f"(rows: {rows}){result}"
    )


def describe(finding: Finding) -> str:
    place = _figures(
        finding.step is not None and f"step {finding.step}",
        finding.block is not None and f"block {finding.block}",
    )
    return one_line(f"{place}: {finding.detail}" if place else finding.detail)


def step_text(detail: StepDetail) -> str:
    answer = "" if detail.answer is None else f", {one_line(detail.answer)}"
    question = "The question is unavailable without the task's spec."
    parts = [
        f"Task {detail.task}, step {detail.step}: {detail.status}{answer}\nState {detail.state}",
        question if detail.question is None else quoted(detail.question),
        *(part for poll in detail.polls for part in _poll(poll)),
    ]
    if detail.proof:
        parts.append(_proof(detail.proof))
    elif not detail.polls or detail.why != detail.polls[-1]["why"]:
        parts.append(detail.why)
    parts += [
        f"The sponsor ruled {one_line(each['answer'])} in block {each['block']}, transaction {each['transaction']}"
        + ("" if each is detail.rulings[-1] else ", and later replaced that")
        for each in detail.rulings
    ]
    return "\n\n".join(parts)


def _poll(poll: Json) -> list[str]:
    heading = (
        f"{poll['mode'].capitalize()} in block {poll['block']}, attempt {poll['attempt']}, "
        f"transaction {poll['transaction']}\n{poll['why']}"
    )
    if not poll["rounds"]:
        return [heading]
    return [heading, _seats(poll["seats"]), _race(poll), *filter(None, [_replies(poll["replies"])])]


def _seats(seats: list[Json]) -> str:
    rows = [
        (
            seat["seat"],
            seat["voter"],
            show_weight(seat["weight"]),
            (seat["model"] or "-")[:LONGEST_ANSWER],
            seat["proofs"][-1] if seat["evidence"] == "found" else seat["evidence"],
        )
        for seat in seats
    ]
    return Output.table(("Seat", "Voter", "Weight", "Model", "Evidence"), rows).plain


def _race(poll: Json) -> str:
    header = ("Round", *(f"Seat {seat['seat']}" for seat in poll["seats"]), "Leader", "Margin")
    rows = [
        (
            each["round"],
            *map(_turn, each["turns"]),
            _short(each["totals"][0]["answer"]) if each["totals"] else "-",
            f"{show_weight(each['margin'])} of {show_weight(poll['needed'])}",
        )
        for each in poll["rounds"]
    ]
    return Output.table(header, rows).plain


def _turn(turn: Json) -> str:
    if turn["answer"] is None:
        return f"({turn['turn']})"
    return _short(turn["answer"]) + (" (illegal)" if turn["turn"] == "illegal" else "")


def _short(answer: str) -> str:
    return answer if len(answer) <= LONGEST_ANSWER else answer[: LONGEST_ANSWER - 3] + "..."


def _replies(replies: list[Json]) -> str:
    """Each different reply once, under the turns that gave it."""
    same: dict[tuple[str, str | None], list[Json]] = {}
    for reply in replies:
        same.setdefault((reply["text"], reply["discarded"]), []).append(reply)
    blocks = []
    for (text, reason), group in same.items():
        seats, rounds = (_runs({reply[key] for reply in group}) for key in ("seat", "round"))
        label = "Reply" if reason is None else f"Discarded ({one_line(reason)})"
        blocks.append(f"{label} x{len(group)}, seat {seats}, round {rounds}:\n{quoted(text)}")
    return "\n".join(blocks)


def _runs(numbers: set[int]) -> str:
    """As in "0-3 5"."""
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return " ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _proof(proof: Json) -> str:
    verdict = "accepted" if proof["accepted"] else "REFUSED"
    lines = [
        f"  {name:<8} {proof[name]}"
        for name in ("contract", "decision", "question", "answer", "leaf")
        if name in proof
    ]
    lines += [f"  sibling  {node}" for node in proof["siblings"]]
    heading = f"Merkle proof, {verdict} by verifyStep at block {proof['block']}"
    return "\n".join([heading, *lines, f"  root     {proof['root']}"])
