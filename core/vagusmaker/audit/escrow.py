"""Reconciling the escrow. All the tasks in one token share it, so this reads the money logs of them all."""

from collections import Counter

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.audit.snapshot import Snapshot
from vagusmaker.chain.events import Claimed, Paid, TaskCreated, TaskEnded
from vagusmaker.chain.task import Task


def check_escrow(task: Task, snapshot: Snapshot, findings: Findings) -> int:
    """Returns what the escrow holds beyond what it owes: anyone can send it tokens."""
    token = task.terms.token
    sponsors: dict[int, str] = {}
    owed: Counter[str] = Counter()
    tasks = held = 0
    for event in task.deployment.events_of(TaskCreated, Paid, TaskEnded, Claimed, last=snapshot.view.block):
        match event:
            case TaskCreated():
                tasks += 1
                if event.terms.token == token:
                    sponsors[event.task_id] = event.sponsor
                    held += event.terms.bounty
            case Paid() if event.task_id in sponsors:
                owed[event.account] += event.amount
            case TaskEnded() if event.task_id in sponsors:
                owed[sponsors[event.task_id]] += event.refund
            case Claimed() if event.token == token:
                # A claim takes all that is owed. Other creation code could have stored a credit with no log.
                if event.amount != (earned := owed.pop(event.account, 0)):
                    findings.block = event.block
                    fault = f"{event.account} claimed {event.amount:,} units, but was owed {earned:,}"
                    findings.fail(Check.MONEY, fault)
                held -= event.amount

    findings.block = snapshot.view.block
    findings.compare(Check.LOGS, "the number of tasks", tasks, snapshot.tasks)
    for account, claimable in sorted(snapshot.claimable.items()):
        findings.compare(Check.MONEY, f"what {account} can claim", owed[account], claimable)
    if snapshot.balance is None:
        findings.unavailable([Check.MONEY], f"the token at {token} does not report the escrow's balance")
        return 0
    if snapshot.balance < held:
        findings.fail(Check.MONEY, f"the escrow owes {held:,} units, but holds only {snapshot.balance:,}")
    return snapshot.balance - held
