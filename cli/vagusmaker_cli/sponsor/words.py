"""Amounts, times and states as people read them."""

from datetime import UTC, datetime

from vagusmaker.chain.task import Safety, Status, TaskView
from vagusmaker.chain.tokens import Token
from vagusmaker.errors import BadInput
from vagusmaker_runner.text import one_line


def amount(token: Token, units: int) -> str:
    """Anyone may create a task, in a token that has no decimals or a symbol of any text."""
    try:
        return one_line(token.show(units))
    except BadInput:
        return f"{units:,} units"


def moment(time: int, now: int) -> str:
    """A chain time that is still to come."""
    return f"at {datetime.fromtimestamp(time, UTC):%H:%M:%S} UTC, in {duration(time - now)}"


def duration(seconds: int) -> str:
    minutes, seconds = divmod(max(seconds, 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def standing(view: TaskView) -> str:
    """The status, with whatever else holds the task up."""
    words = [view.status.name.lower()]
    if view.status is Status.FAILED:
        words.append("out of steps")
    if not view.status.ended:
        words += {Safety.SAFE: [], Safety.DANGER: ["paused"], Safety.SHUTDOWN: ["shut down"]}[view.safety]
        words += ["being cancelled"] if view.closes_at else []
    return ", ".join(words)
