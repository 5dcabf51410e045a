"""Handing over the roles of `ANSState`, on the deployment and on the predecessors that are still in use."""

from vagusmaker.chain.contract import parse_address
from vagusmaker.chain.deployment import Deployment
from vagusmaker.errors import BadInput
from vagusmaker_runner.deployments import holders, role_id
from vagusmaker_runner.session import Session, refuse_zero_address
from vagusmaker_runner.transactions import refuse_or_warn, send_to_each

WITHOUT = {
    "guardian": "There is no guardian now; the governor can still pause.",
    "oracle": "There is no oracle now, so every task will be slowed to 10% of its full speed.",
}


def grant(session: Session, role: str, address: str) -> None:
    account = parse_address(address)
    refuse_zero_address(account)
    in_use = session.deployments_in_use()
    lacking = [each for each in in_use if not each.ans.read("hasRole", role_id(each, role), account)]
    _change(session, lacking or in_use[:1], "grantRole", role, account)


def revoke(session: Session, role: str, address: str) -> None:
    account = parse_address(address)
    everywhere = [(each, holders(each)[role]) for each in session.deployments_in_use()]
    held = [each for each, accounts in everywhere if account in accounts]
    if not held:
        listing = session.command("safety", "roles")
        raise BadInput(f"{account} does not hold the {role} role; `{listing}` shows who does")
    last = any(accounts == [account] for _, accounts in everywhere)
    if last and role == "governor":
        problem = f"{account} is the only governor, and without one a system pause could never end"
        refuse_or_warn(session, BadInput(f"{problem}; grant the role to its successor first"))
    _change(session, held, "revokeRole", role, account)
    if last:
        session.say(WITHOUT[role])


def _change(session: Session, deployments: list[Deployment], function: str, role: str, account: str) -> None:
    calls = {
        each.manager.address: each.ans.call(function, role_id(each, role), account) for each in deployments
    }
    send_to_each(session, calls, "governor")
