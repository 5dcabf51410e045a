"""Who holds the roles of `ANSState`, and handing them over."""

from vagusmaker.chain.contract import parse_address
from vagusmaker.chain.deployment import NOBODY, Deployment
from vagusmaker.chain.logs import read_logs
from vagusmaker.errors import BadInput
from vagusmaker_cli.output import Output
from vagusmaker_cli.transactions import perform
from vagusmaker_runner.session import Session

ROLES = ("governor", "guardian", "oracle")
WITHOUT = {
    "guardian": "There is no guardian now; the governor can still pause.",
    "oracle": "There is no oracle now, so every task will be braked to 10%.",
}


def holders(deployment: Deployment) -> dict[str, list[str]]:
    chain, ans = deployment.chain, deployment.ans
    names = {_role_id(deployment, role): role for role in ROLES}
    found: dict[str, list[str]] = {role: [] for role in ROLES}
    changes = ("RoleGranted", "RoleRevoked")
    for event in read_logs(
        chain, [ans], deployment.first_block, chain.head(), names=changes, topic1=[*names]
    ):
        accounts = found[names[event.args.role]]
        (accounts.append if event.name == "RoleGranted" else accounts.remove)(event.args.account)
    return found


def show(session: Session, out: Output) -> None:
    found = holders(session.deployment)
    rows = [(role, account) for role in ROLES for account in found[role] or ["nobody"]]
    out.result({"roles": found}, out.table(("Role", "Holder"), rows))


def grant(session: Session, out: Output, role: str, address: str, key: str | None, calldata: bool) -> None:
    deployment, account = session.deployment, parse_address(address)
    if account == NOBODY:
        raise BadInput("nobody holds the key of the zero address; give another")
    call = deployment.ans.call("grantRole", _role_id(deployment, role), account)
    if perform(session, out, call, "governor", key, calldata):
        show(session, out)


def revoke(session: Session, out: Output, role: str, address: str, key: str | None, calldata: bool) -> None:
    deployment, account = session.deployment, parse_address(address)
    current = holders(deployment)[role]
    if account not in current:
        raise BadInput(f"{account} is no {role}; `{session.command('safety', 'roles')}` shows who is")
    last = current == [account]
    if last and role == "governor":
        danger = f"{account} is the only governor, and with none a system pause could never end"
        if not calldata:
            raise BadInput(f"{danger}; grant the role to its successor first")
        out.say(f"Take care: {danger}. Put a grant before this call.")

    call = deployment.ans.call("revokeRole", _role_id(deployment, role), account)
    if perform(session, out, call, "governor", key, calldata):
        if last:
            out.say(WITHOUT[role])
        show(session, out)


def _role_id(deployment: Deployment, role: str) -> bytes:
    return bytes(deployment.ans.read(f"{role.upper()}_ROLE"))
