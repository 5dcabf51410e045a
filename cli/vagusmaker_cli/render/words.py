"""Quotations, times and states as people read them."""

from datetime import UTC, datetime
from textwrap import indent

from vagusmaker.chain.task import Safety, Status, TaskView


def quoted(text: str) -> str:
    """With a bar before each line, so that a row or a reply cannot be mistaken for a command to copy."""
    return indent(text.rstrip("\n"), "  | ", lambda _: True)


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
