"""Collecting what accounts are owed, in every token and every deployment that the home knows."""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import product

from vagusmaker.chain.contract import Call, Contract, Token, parse_address
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.escrow import claim_from
from vagusmaker.chain.events import Finished, Posted
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Safety, Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.keys import Keystore, dev_account
from vagusmaker_runner import Json
from vagusmaker_runner.run.roster import seat_accounts
from vagusmaker_runner.session import DEV_ROLES, Session
from vagusmaker_runner.task_index import index_tasks
from vagusmaker_runner.text import amount
from vagusmaker_runner.transactions import explained


@dataclass
class ClaimReport:
    accounts: list[str]
    claims: list[Json] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)
    # Cancelled tasks whose grace period has not ended.
    waiting: list[tuple[Task, TaskView]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # What the home's other keys are owed, by name. They need their passwords, so they are only listed.
    unclaimed: list[tuple[str, Token, int]] = field(default_factory=list)

    def to_json(self) -> Json:
        return {
            "claims": self.claims,
            "claimed": sum(each["amount"] for each in self.claims),
            "closed": self.closed,
            "waiting": [{"task": task.id, "closes_at": view.closes_at} for task, view in self.waiting],
            "failures": self.failures,
        }


def claim(session: Session, to: str | None, token: str | None) -> ClaimReport:
    """Close the tasks that are due a refund, then claim. A claim that fails does not stop the others."""
    recipient = None if to is None else session.address(to)
    senders = {sender.address: sender for sender in _claimants(session)}
    holdings = _holdings(session, senders, recipient, token)
    other_keys = Keystore(session.home.keys).list() if session.key is None else []
    report = ClaimReport(list(senders))
    for deployment, tasks, tokens, pool in holdings:
        manager, now = deployment.manager, session.chain.now()
        for task in tasks:
            view = task.view()
            if _can_close(task, view, now):
                with explained(session):
                    senders[task.payer].send(_closing(task))
                report.closed.append(task.id)
            elif view.closes_at and not view.status.ended:
                report.waiting.append((task, view))
        for each in tokens:
            for account, sender in senders.items():
                for escrow in filter(None, (manager, pool)):
                    _collect(escrow, each, sender, recipient or account, report)
            for key in other_keys:
                if key.address and (owed := manager.read("claimable", each.address, key.address)):
                    report.unclaimed.append((key.name, each, owed))
    return report


def claim_calls(session: Session, account: str, to: str | None, token: str | None) -> dict[str, Call]:
    """The calls by which a multisig does what `claim` does for a key."""
    recipient, now = account if to is None else session.address(to), session.chain.now()
    calls: dict[str, Call] = {}
    for deployment, tasks, tokens, pool in _holdings(session, [account], recipient, token):
        manager = deployment.manager
        closing = [task for task in tasks if _can_close(task, task.view(), now)]
        for task in closing:
            calls[f"Close task {task.id} at {manager.address}"] = _closing(task)
        for each, escrow in product(tokens, filter(None, (manager, pool))):
            own = (
                task
                for task in closing
                if task.terms.token == each.address and (task.pool is None) == (escrow is manager)
            )
            refunds = sum(view.unspent + view.refunded for view in map(Task.view, own))
            if owed := refunds + escrow.read("claimable", each.address, account):
                purpose = f"Claim {amount(each, owed)} ({each.address}) from {escrow.address}"
                calls[purpose] = escrow.call("claim", each.address, recipient)
    return calls


def _claimants(session: Session) -> list[Sender]:
    names = session.joined_keys() if session.key is None else [session.key]
    if names is None and session.chain.is_devnet:
        accounts = [*map(dev_account, DEV_ROLES.values()), *seat_accounts(session.home)]
        return [Sender(session.chain, account) for account in accounts]
    return [session.sender("sponsor", name) for name in names or ["default"]]


def _collect(escrow: Contract, token: Token, sender: Sender, to: str, report: ClaimReport) -> None:
    try:
        if paid := claim_from(escrow, sender, token, to):
            report.claims.append(
                {"account": sender.address, "token": token.address, "amount": paid, "to": to}
            )
    except Reverted as error:
        owed = escrow.read("claimable", token.address, sender.address)
        report.failures.append(
            f"the token {token.address} refused to pay {amount(token, owed)} to {to} ({error}); "
            "it stays yours, so try again later, or pass another address as --to"
        )
    except OutOfGasMoney as error:
        report.failures.append(str(error))


def _holdings(
    session: Session, sponsors: Container[str], to: str | None, token: str | None
) -> list[tuple[Deployment, list[Task], list[Token], Contract | None]]:
    """Each deployment, with the sponsors' tasks that hold their money, every task's token, and its pool.

    `to` may be none of those contracts.
    """
    only = None if token is None else parse_address(token)
    holdings = []
    for deployment in session.known_deployments():
        entries = [each for each in index_tasks(deployment) if only in (None, each.token)]
        tasks = [Task(deployment, each.id) for each in entries if each.sponsor in sponsors and not each.ended]
        tokens = [Token(session.chain, each) for each in dict.fromkeys(each.token for each in entries)]
        pool = Pool.find(deployment)
        if pool and any(each.sponsor == pool.address for each in entries):
            tasks += [Task(deployment, number) for number in _unfinished(pool, sponsors)]
        escrow = pool.contract if pool else None
        if to in {each.address for each in [*deployment.contracts, *tokens, escrow] if each}:
            raise BadInput(
                f"{to} is a contract that could never send the money on; pass another address as --to"
            )
        holdings.append((deployment, tasks, tokens, escrow))
    return holdings


def _unfinished(pool: Pool, payers: Container[str]) -> list[int]:
    """The payers' tasks whose refund the pool has yet to credit."""
    found: dict[int, None] = {}
    for event in pool.cursor(Posted, Finished).poll(pool.chain.head()):
        if isinstance(event, Posted) and event.payer in payers:
            found[event.task_id] = None
        elif isinstance(event, Finished):
            found.pop(event.task_id, None)
    return list(found)


def _closing(task: Task) -> Call:
    return task.pool.call("tend", task.id) if task.pool else task.deployment.manager.call("close", task.id)


def _can_close(task: Task, view: TaskView, now: int) -> bool:
    if view.status.ended:
        return bool(task.pool)
    # A task that lacks seats can settle no window, so it needs no grace period.
    is_idle = view.closes_at and not view.staffed and task.deployment.version > 1
    return view.safety is Safety.SHUTDOWN or bool(is_idle) or 0 < view.closes_at <= now
