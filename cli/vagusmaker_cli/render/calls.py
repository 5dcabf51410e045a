"""What --calldata prints."""

from collections.abc import Mapping

from vagusmaker.chain.contract import Call
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json
from vagusmaker_runner.text import aligned


def print_calls(out: Output, chain_id: int, calls: Call | Mapping[str, Call]) -> None:
    """One call, or several for a multisig to make in this order, each under its purpose."""
    if isinstance(calls, Call):
        data, text = _fields(calls), aligned(_fields(calls))
    else:
        data = {"calls": [{"purpose": purpose} | _fields(call) for purpose, call in calls.items()]}
        text = "\n\n".join(f"{purpose}:\n{aligned(_fields(call))}" for purpose, call in calls.items())
    out.result(data | {"chain_id": chain_id}, text or "There is no call to make.")


def _fields(call: Call) -> Json:
    return {"to": call.to, "value": call.value, "data": "0x" + call.data.hex()}
