"""The text of `claim`."""

from vagusmaker.chain.contract import Token
from vagusmaker_cli.render.words import moment
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.claims import ClaimReport
from vagusmaker_runner.text import amount


def claims_text(session: Session, report: ClaimReport) -> str:
    lines = []
    if not (report.claims or report.failures):
        who = report.accounts[0] if len(report.accounts) == 1 else "this home's accounts"
        lines.append(f"There is nothing to claim for {who} on {session.chain.label}.")
    lines += [f"Closed task {task}." for task in report.closed]
    for task, view in report.waiting:
        lines.append(
            f"The grace period of task {task.id} ends {moment(view.closes_at, session.chain.now())}. "
            f"Claim again then, for up to {amount(task.token, view.unspent)}."
        )
    for claim in report.claims:
        paid = amount(Token(session.chain, claim["token"]), claim["amount"])
        sent = "" if claim["to"] == claim["account"] else f", sent to {claim['to']}"
        lines.append(f"Claimed {paid} for {claim['account']}{sent}.")
    for name, token, owed in report.unclaimed:
        lines.append(
            f"The key {name} is owed {amount(token, owed)}: {session.command('claim', '--key', name)}"
        )
    return "\n".join(lines) or "Nothing was claimed."
