"""The questions of an open-ended task, on their way from whoever asks them to the relay."""

from collections.abc import Callable, Iterable

from vagusmaker.kinds.base import Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker_agents.relay.step import Polled


class Feed:
    """Each question takes the next step, from `first_step` on. It belongs to one event loop.

    `on_decided` hears of a step as soon as its turns decide it, which is before it settles. It may hear again.
    """

    def __init__(self, first_step: int, on_decided: Callable[[Question, Polled], None]) -> None:
        self.on_decided = on_decided
        self.digests: list[bytes] = []
        self.first_step = first_step
        # No more questions will come, so the task can end once these have settled.
        self.is_closed = False
        # The relay waits for no more questions before it cuts a window that has this step.
        self.hurried = -1
        self.is_interrupted = False
        # The steps before this one have been put to the seats.
        self.started = first_step
        # The relay sets this, to hear of each change.
        self.wake: Callable[[], None] = lambda: None

    @property
    def end(self) -> int:
        return self.first_step + len(self.digests)

    def question(self, step: int) -> Question | None:
        if not self.first_step <= step < self.end:
            return None
        return Question(step, NO_ANSWER, digest=self.digests[step - self.first_step])

    def add(self, digests: Iterable[bytes]) -> None:
        """Their documents must be in the store already, since nodes fetch them."""
        self.digests += digests
        self.wake()

    def forget_before(self, step: int) -> None:
        if step > self.first_step:
            del self.digests[: step - self.first_step]
            self.first_step = step

    def hurry(self, step: int) -> None:
        self.hurried = max(self.hurried, step)
        self.wake()

    def close(self) -> None:
        self.is_closed = True
        self.wake()

    def interrupt(self) -> None:
        """The relay settles what is decided, and then stalls."""
        self.is_interrupted = True
        self.wake()
