"""The audited summary of a task, with which `demo`, `run` and `audit` all end."""

from collections.abc import Callable, Sequence

from vagusmaker.audit import audit_task
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import RAW, Store, from_digest
from vagusmaker.kinds.base import is_simulated_model
from vagusmaker_runner import Json

# Given some states and the answer that was decided at each, returns how many of the answers are wrong.
Grade = Callable[[Sequence[bytes], Sequence[bytes]], int]


def summarize(
    task: Task, store: Store, grade: Grade | None = None, *, deployment: Deployment | None = None
) -> Json:
    """Audit the task, and return what `audit --json` prints. With `grade`, that includes `wrong_steps`.

    `deployment` is the newest one, as for `audit_task`.
    """
    wrong: list[int] = []
    on_steps = (lambda states, answers: wrong.append(grade(states, answers))) if grade else None
    report = audit_task(task, store, on_steps, deployment=deployment)
    totals, snapshot = report.totals, report.snapshot
    view = snapshot.view if snapshot else task.view()
    reputations = {voter: each.points for voter, each in snapshot.standings.items()} if snapshot else {}
    return {
        "contract": task.deployment.manager.address,
        "task": task.id,
        "block": view.block,
        "status": view.status.name.lower(),
        "state": view.safety.name,
        "payer": task.payer,
        "pool": report.pool,
        "steps": totals.steps,
        "undecided": totals.undecided,
        "resolved": totals.resolved,
        "rulings": report.rulings,
        "samples": report.samples,
        "votes": totals.votes,
        "dissenting_votes": totals.dissenting_votes,
        "red_flags": totals.red_flags,
        "discarded_replies": totals.discards.total() if totals.bundles else None,
        "discard_reasons": dict(totals.discards.most_common()),
        "left_out_answers": totals.left_out,
        "left_out_dissents": totals.left_out_dissents,
        "unsigned_turns": totals.unsigned_turns,
        "confirmed_by_absence": totals.confirmed_by_absence,
        "simulated": any(map(is_simulated_model, totals.models)),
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
        **({"wrong_steps": sum(wrong)} if grade else {}),
    }
