"""What a node needs from a model."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from vagusmaker.errors import VagusError
from vagusmaker.kinds.base import Discard, Prompt, Question


class Reply(NamedTuple):
    text: str
    tokens: int
    # The model hit its token limit before it finished.
    truncated: bool = False
    # One of `Discard`'s reasons, if the server gave no usable reply. `text` then holds the server's words.
    discard: str = ""

    @property
    def refused(self) -> bool:
        """Whether the seat should abstain on this question, and not ask it again."""
        return self.discard in Discard.REFUSALS


class TimedReply(NamedTuple):
    reply: Reply
    seconds: float


class Tokens(NamedTuple):
    """A count that a server did not give is 0."""

    prompt: int = 0
    reply: int = 0


class Load(NamedTuple):
    """What a model has done so far."""

    name: str
    replies: int = 0
    # The time that those replies were waited for, in the queue and at the server, added up.
    seconds: float = 0
    # Calls that were cancelled, since the work went on without them.
    withdrawn: int = 0


class ModelUnavailable(VagusError):
    """A request failed. That is not a reply, so it never becomes an abstention."""


class OutOfCalls(ModelUnavailable):
    """The limit on model calls, or on their cost, has been reached."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        """Sampling settings, as published in evidence: never a key or a URL."""

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        """One fresh reply. The node gives every seat, round and try its own `seed` (31 bits)."""


class TimedModel(Protocol):
    """What calibration needs from a model."""

    @property
    def concurrency(self) -> int:
        """How many calls may be under way now."""

    async def timed_sample(self, prompt: Prompt, seed: int) -> TimedReply:
        """The time is that of the request which was answered, with no queue or retry."""
