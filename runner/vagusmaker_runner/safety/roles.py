"""Who holds the roles of `ANSState`, and handing them over."""

from vagusmaker.chain.contract import parse_address
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import RoleGranted, RoleRevoked
from vagusmaker.errors import BadInput
from vagusmaker_runner.deployments import ROLES
from vagusmaker_runner.session import Session, refuse_zero_address
from vagusmaker_runner.transactions import refuse_or_warn, send

WITHOUT = {
    "guardian": "There is no guardian now; the governor can still pause.",
    "oracle": "There is no oracle now, so every task will be slowed to 10% of its full speed.",
}


def holders(deployment: Deployment) -> dict[str, list[str]]:
    names = {_role_id(deployment, role): role for role in ROLES}
    found: dict[str, list[str]] = {role: [] for role in ROLES}
    for event in deployment.events_of(RoleGranted, RoleRevoked, topic1=[*names]):
        match event:
            case RoleGranted():
                found[names[event.role]].append(event.account)
            case RoleRevoked():
                found[names[event.role]].remove(event.account)
    return found


def grant(session: Session, role: str, address: str) -> None:
    deployment, account = session.deployment, parse_address(address)
    refuse_zero_address(account)
    send(session, deployment.ans.call("grantRole", _role_id(deployment, role), account), "governor")


def revoke(session: Session, role: str, address: str) -> None:
    deployment, account = session.deployment, parse_address(address)
    current = holders(deployment)[role]
    if account not in current:
        listing = session.command("safety", "roles")
        raise BadInput(f"{account} does not hold the {role} role; `{listing}` shows who does")
    last = current == [account]
    if last and role == "governor":
        problem = f"{account} is the only governor, and without one a system pause could never end"
        refuse_or_warn(session, BadInput(f"{problem}; grant the role to its successor first"))
    send(session, deployment.ans.call("revokeRole", _role_id(deployment, role), account), "governor")
    if last:
        session.say(WITHOUT[role])


def _role_id(deployment: Deployment, role: str) -> bytes:
    return bytes(deployment.ans.read(f"{role.upper()}_ROLE"))
