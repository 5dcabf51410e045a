"""Collecting what accounts are owed, in every token and every deployment that the home knows."""

from collections.abc import Iterator, Sequence
from typing import Any

from vagusmaker.chain.contract import Call, parse_address
from vagusmaker.chain.deployment import PARTS, Deployment
from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Safety, Task, TaskView
from vagusmaker.chain.tokens import Token
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.keys import Keystore, dev_account
from vagusmaker_cli.output import Output
from vagusmaker_cli.sponsor.listing import all_tasks
from vagusmaker_cli.sponsor.words import amount, moment
from vagusmaker_cli.transactions import print_calls
from vagusmaker_runner.contract_errors import explained
from vagusmaker_runner.run.voter_keys import seat_accounts
from vagusmaker_runner.session import DEV_ROLES, Session, has_only_joined


def claim(session: Session, out: Output, key: str | None, to: str | None, token: str | None) -> None:
    recipient = None if to is None else session.address(to)
    holdings = _holdings(session, recipient, token)
    keys = [key]
    if key is None and has_only_joined(session.home):
        keys = [*session.remembered_keys()] or ["default"]
    if keys == [None] and session.chain.is_devnet:
        accounts = [*map(dev_account, DEV_ROLES.values()), *seat_accounts(session.home)]
        senders = [Sender(session.chain, account) for account in accounts]
    else:
        senders = [session.sender("sponsor", name) for name in keys]
    claims = Claims(session, out, senders, recipient)
    for deployment, tasks, tokens in holdings:
        claims.close(tasks)
        for each in tokens:
            claims.collect(deployment, each)
            if key is None:
                claims.lines.extend(_owed_to_keys(session, deployment, each))
    claims.report()


def print_claims(session: Session, out: Output, account: str, to: str | None, token: str | None) -> None:
    """The calls by which a multisig does what `claim` does for a key."""
    recipient, now = account if to is None else session.address(to), session.chain.now()
    calls: dict[str, Call] = {}
    for deployment, tasks, tokens in _holdings(session, recipient, token):
        manager = deployment.manager
        closing = [task for task in tasks if task.sponsor == account and _can_close(task.view(), now)]
        for task in closing:
            calls[f"Close task {task.id} at {manager.address}"] = manager.call("close", task.id)
        for each in tokens:
            refunds = sum(task.view().unspent for task in closing if task.terms.token == each.address)
            if owed := refunds + manager.read("claimable", each.address, account):
                purpose = f"Claim {amount(each, owed)} ({each.address}) from {manager.address}"
                calls[purpose] = manager.call("claim", each.address, recipient)
    print_calls(session, out, calls)


class Claims:
    """A token that refuses one claim holds up no other."""

    def __init__(self, session: Session, out: Output, senders: Sequence[Sender], to: str | None) -> None:
        self._session = session
        self._out = out
        self._senders = {sender.address: sender for sender in senders}
        self._to = to
        self._claims: list[dict[str, Any]] = []
        self._closed: list[int] = []
        self._waiting: list[dict[str, int]] = []
        self._failures: list[str] = []
        self.lines: list[str] = []

    def close(self, tasks: Sequence[Task]) -> None:
        now = self._session.chain.now()
        for task in tasks:
            if task.sponsor not in self._senders or (view := task.view()).status.ended:
                continue
            if _can_close(view, now):
                with explained(self._session):
                    self._senders[task.sponsor].send(task.deployment.manager.call("close", task.id))
                self._closed.append(task.id)
                self.lines.append(f"Closed task {task.id}.")
            elif view.closes_at:
                self._waiting.append({"task": task.id, "closes_at": view.closes_at})
                self.lines.append(
                    f"The grace period of task {task.id} ends {moment(view.closes_at, now)}. "
                    f"Claim again then, for up to {amount(task.token, view.unspent)}."
                )

    def collect(self, deployment: Deployment, token: Token) -> None:
        manager = deployment.manager
        for account, sender in self._senders.items():
            if not (owed := manager.read("claimable", token.address, account)):
                continue
            to = self._to or account
            try:
                receipt = sender.send(manager.call("claim", token.address, to))
            except Reverted as error:
                self._failures.append(
                    f"the token {token.address} would not pay {amount(token, owed)} to {to} ({error}); "
                    "it stays yours, so try later, or give --to another address"
                )
                continue
            except OutOfGasMoney as error:
                self._failures.append(str(error))
                continue
            paid = next(e.args for e in receipt.events if (e.name, e.address) == ("Claimed", manager.address))
            self._claims.append({"account": account, "token": token.address, "amount": paid.amount, "to": to})
            sent = "" if to == account else f", sent to {to}"
            self.lines.append(f"Claimed {amount(token, paid.amount)} for {account}{sent}.")

    def report(self) -> None:
        if not (self._claims or self._failures):
            who = next(iter(self._senders)) if len(self._senders) == 1 else "this home's accounts"
            self.lines.insert(0, f"There is nothing to claim for {who} on {self._session.chain.label}.")
        data = {
            "claims": self._claims,
            "claimed": sum(each["amount"] for each in self._claims),
            "closed": self._closed,
            "waiting": self._waiting,
            "failures": self._failures,
        }
        self._out.result(data, "\n".join(self.lines) or "Nothing was claimed.")
        if self._failures:
            raise VagusError("; ".join(self._failures))


def _holdings(
    session: Session, to: str | None, token: str | None
) -> list[tuple[Deployment, list[Task], list[Token]]]:
    """Each deployment with its tasks and their tokens, provided that `to` is none of those contracts."""
    only = None if token is None else parse_address(token)
    holdings = []
    for deployment in session.known_deployments():
        tasks = [task for task in all_tasks(deployment) if only in (None, task.terms.token)]
        tokens = list({task.terms.token: task.token for task in tasks}.values())
        if to in (each.address for each in [*(getattr(deployment, part) for part in PARTS), *tokens]):
            raise BadInput(
                f"{to} is a contract that could never send the money on; give --to another address"
            )
        holdings.append((deployment, tasks, tokens))
    return holdings


def _can_close(view: TaskView, now: int) -> bool:
    return not view.status.ended and (view.safety is Safety.SHUTDOWN or 0 < view.closes_at <= now)


def _owed_to_keys(session: Session, deployment: Deployment, token: Token) -> Iterator[str]:
    """The home's other keys need their passwords, so they are only pointed to."""
    for key in Keystore(session.home.keys).list():
        if key.address and (owed := deployment.manager.read("claimable", token.address, key.address)):
            command = session.command("claim", "--key", key.name)
            yield f"The key {key.name} is owed {amount(token, owed)}: {command}"
