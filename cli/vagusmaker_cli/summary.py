"""The audited summary of a task, with which `demo`, `run` and `audit` all end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vagusmaker.audit import AuditReport, Check, Finding, Verdict, audit_task
from vagusmaker.chain.task import Task
from vagusmaker.evidence.cids import RAW, from_digest
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_cli.output import Output
from vagusmaker_runner.text import one_line

LONGEST_NAME = 40
COMMONEST_REASONS = 3


class Summary(NamedTuple):
    data: dict[str, Any]
    text: str


def summarize(task: Task, store: Store) -> Summary:
    graded = isinstance(chain_kind(task), Hanoi)
    wrong = 0

    def grade(states: Sequence[bytes], moves: Sequence[bytes]) -> None:
        nonlocal wrong
        wrong += sum(move[:3] != best_move(state) for state, move in zip(states, moves, strict=True))

    data = _data(task, audit_task(task, store, grade if graded else None))
    if graded:
        data["wrong_steps"] = wrong
    parts = (_heading(task, data), _voters(task, data), _checks(data))
    return Summary(data, "\n\n".join(parts))


def _data(task: Task, report: AuditReport) -> dict[str, Any]:
    totals, snapshot = report.totals, report.snapshot
    view = snapshot.view if snapshot else task.view()
    reputations = {voter: each.points for voter, each in snapshot.standings.items()} if snapshot else {}
    return {
        "contract": task.deployment.manager.address,
        "task": task.id,
        "block": view.block,
        "status": view.status.name.lower(),
        "state": view.safety.name,
        "steps": totals.steps,
        "undecided": totals.undecided,
        "resolved": totals.resolved,
        "votes": totals.votes,
        "dissenting_votes": totals.dissenting_votes,
        "red_flags": totals.red_flags,
        "discarded_replies": totals.discards.total() if totals.bundles else None,
        "discard_reasons": dict(totals.discards.most_common()),
        "left_out_answers": totals.left_out,
        "left_out_dissents": totals.left_out_dissents,
        "unsigned_turns": totals.unsigned_turns,
        "simulated": SimulatedModel.name in totals.models,
        "token": task.terms.token,
        "bounty": task.terms.bounty,
        "paid": totals.paid,
        "relay_pay": totals.relay_pay,
        "refunded": totals.refunded,
        "gas_used": totals.gas_used,
        "root": snapshot and f"0x{snapshot.root.hex()}",
        "logs_digest": report.logs_digest,
        "checkpoint": totals.checkpoint and from_digest(totals.checkpoint, RAW),
        "voters": [
            {"address": address, "seated": address in view.voters, "reputation": reputations.get(address)}
            | vars(voter)
            for address, voter in totals.voters.items()
        ],
        "checks": {check.value: finding._asdict() for check, finding in report.checks.items()},
        "audit_ok": report.ok,
    }


def _heading(task: Task, data: dict[str, Any]) -> str:
    show, gas, steps = task.token.show, data["gas_used"], data["steps"]
    lines = {
        "Steps": _figures(
            f"{steps:,} of {task.terms.steps:,}",
            "wrong_steps" in data and f"{data['wrong_steps']:,} wrong",
            data["undecided"] and f"{data['undecided']:,} undecided",
            data["resolved"] and f"{data['resolved']:,} resolved by a person",
        ),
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
    return "\n".join([title, *(f"  {label:<10} {one_line(text)}" for label, text in lines.items() if text)])


def _figures(*figures: object) -> str:
    return ", ".join(figure for figure in figures if isinstance(figure, str))


def _discards(data: dict[str, Any]) -> str:
    if data["discarded_replies"] is None:
        return ""
    reasons = list(data["discard_reasons"].items())[:COMMONEST_REASONS]
    why = ", ".join(f"{count:,} {reason[:LONGEST_NAME]}" for reason, count in reasons)
    return f"{data['discarded_replies']:,} replies" + (f" ({why})" if why else "")


def _voters(task: Task, data: dict[str, Any]) -> str:
    rows = [
        (
            voter["address"],
            (voter["model"] or "-")[:LONGEST_NAME],
            f"{voter['right']:,}",
            f"{voter['wrong']:,}",
            task.token.show(voter["pay"]),
            f"{voter['reputation']}"
            + (" (red-flagged)" if voter["red_flags"] else "" if voter["seated"] else " (no seat)"),
        )
        for voter in data["voters"]
    ]
    if data["relay_pay"]:
        rows.append(("the relay", "", "", "", task.token.show(data["relay_pay"]), ""))
    return Output().table(("Voter", "Model", "Right", "Wrong", "Pay", "Reputation"), rows).plain


def _checks(data: dict[str, Any]) -> str:
    findings = {Check(name): Finding(**fields) for name, fields in data["checks"].items()}
    verdicts = {finding.status for finding in findings.values()}
    if Verdict.FAILED in verdicts:
        verdict = "FAILED"
    elif not data["audit_ok"]:
        verdict = "incomplete"
    else:
        verdict = (
            "passed on chain, with evidence unavailable" if Verdict.UNAVAILABLE in verdicts else "passed"
        )
    width = max(map(len, verdicts))
    lines = [f"  {check:<10} {each.status:<{width}}  {describe(each)}" for check, each in findings.items()]
    if findings[Check.EVIDENCE].status is Verdict.UNAVAILABLE:
        lines.append("Evidence that is not at hand can come from --gateway URL or --ipfs API.")
    return "\n".join([f"Audit at block {data['block']:,}: {verdict}", *lines])


def describe(finding: Finding) -> str:
    place = _figures(
        finding.step is not None and f"step {finding.step}",
        finding.block is not None and f"block {finding.block}",
    )
    return one_line(f"{place}: {finding.detail}" if place else finding.detail)
