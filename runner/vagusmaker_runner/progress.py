"""How the runner reports to whoever called it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from vagusmaker_agents.models.base import Load


class Pulse(NamedTuple):
    """`step` includes the steps of the current window, which are not on chain yet."""

    step: int
    # None where the oracle is someone else's.
    vti: int | None
    allowance: int
    voters: Sequence[Load] = ()
    # What to call the steps.
    unit: str = "steps"


# Takes a note for the person, such as the plan.
Say = Callable[[str], None]
OnPulse = Callable[[Pulse], None]
# Given the first step and the number of steps, a context that takes pulses.
Progress = Callable[[int, int], AbstractContextManager[OnPulse]]


def say_nothing(_: str) -> None:
    pass


def no_progress(first: int, total: int) -> AbstractContextManager[OnPulse]:
    return nullcontext(lambda _: None)
