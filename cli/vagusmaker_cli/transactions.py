"""Making a call for a person: sending it, or printing it for a multisig."""

from collections.abc import Mapping

from vagusmaker.chain.contract import Call
from vagusmaker.chain.sender import Receipt
from vagusmaker_cli.output import Output
from vagusmaker_runner.contract_errors import explained
from vagusmaker_runner.session import Session


def perform(
    session: Session, out: Output, call: Call, role: str, key: str | None, calldata: bool, extra_gas: int = 0
) -> Receipt | None:
    """Send the call, signed by `key` or else by the role's account.

    With `calldata`, the call is the command's result and None is returned. That needs no key.
    """
    if calldata:
        out.result(_fields(call) | {"chain_id": session.chain.chain_id}, _text(call))
        return None
    sender = session.sender(role, key)
    with explained(session, call):
        return sender.send(call, extra_gas=extra_gas)


def print_calls(session: Session, out: Output, calls: Mapping[str, Call]) -> None:
    """Calls for a multisig to make in this order, each under its purpose."""
    listed = [{"purpose": purpose} | _fields(call) for purpose, call in calls.items()]
    text = "\n\n".join(f"{purpose}:\n{_text(call)}" for purpose, call in calls.items())
    out.result({"calls": listed, "chain_id": session.chain.chain_id}, text or "There is no call to make.")


def _fields(call: Call) -> dict[str, object]:
    return {"to": call.to, "value": call.value, "data": "0x" + call.data.hex()}


def _text(call: Call) -> str:
    return "\n".join(f"{name:5}  {value}" for name, value in _fields(call).items())
