"""The text of `safety status`."""

from vagusmaker.protocol import brake
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session
from vagusmaker_runner.text import scope_name

SIGNAL_WORDS = {"reflex": "was red-flagged", "seat": "reported trouble"}


def status_text(session: Session, status: Json) -> str:
    silence = max(session.chain.now() - status["oracle"]["heard_at"], 0)
    oracle = f"The oracle last posted {silence:,} s ago."
    if status["oracle"]["silent"] and status["system"]["state"] != "SHUTDOWN":
        oracle += f" Until it posts again, all work is slowed to {brake.LEAST}%. Start it:"
        oracle += f"\n  {session.command('oracle')}"
    return "\n\n".join([*map(_scope, [status["system"], *status["tasks"]]), oracle])


def _scope(scope: Json) -> str:
    name = scope_name(scope["task"]).capitalize() + (f" ({scope['status']})" if scope["status"] else "")
    lines = [f"{name}: {scope['state']}, VTI {scope['vti']}, brake {scope['allowance']}%", scope["why"]]
    if 0 < scope["allowance"] < brake.FULL:
        lines.append(f"Settlements are limited to {scope['max_steps']:,} steps each, {scope['gap']} s apart.")
    if scope["evidence"]:
        lines.append(f"Evidence: {scope['evidence']}")
    for signal in scope["signals"]:
        what = f"{signal['account']} {SIGNAL_WORDS[signal['source']]}"
        lines.append(f"Block {signal['block']:,}: {what}, with evidence {signal['evidence']}")
    if scope["resumed_by"]:
        first = "Once the split step is settled, the" if scope["status"] == "split" else "The"
        lines.append(f"{first} {' or the '.join(scope['resumed_by'])} may resume it:")
    return "\n  ".join([*lines, *(f"  {command}" for command in scope["next"])])
