"""Cutting a window: poll steps in order until something ends it."""

import time
from itertools import accumulate
from math import inf

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.window import StepVotes, Window
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.poll import Poller
from vagusmaker_agents.relay.step import Polled

# With room to spare under the 2^24 gas that Ethereum allows a transaction, and the 128 KiB that chain nodes accept.
MAX_GAS = 12_000_000
MAX_BYTES = 110_000

# Upper bounds, with the first-time costs of a seat's reputation and pay, and of a red flag.
_BASE_GAS = 700_000
_SEAT_GAS = 170_000
_FLAGGED_SEAT_GAS = 450_000
_STEP_GAS = 700
_DISSENT_GAS = 300
_CHECK_GAS = 130
_BYTE_GAS = 32
# What a step costs on top when it is not an ordinary one.
_FULL_STEP_GAS = 2_500
_FULL_DISSENT_GAS = 700
_FULL_CHECK_GAS = 300


class WindowBuilder:
    """The steps of a window, and the most gas that it can use."""

    def __init__(self, seats: int, rules_gas: int) -> None:
        self._seats = seats
        self._rules_gas = rules_gas
        self.clear()

    def clear(self) -> None:
        self.steps: list[Polled] = []
        # Gas for all but the bytes; the records and their width; and the bytes of dissents and texts.
        self._work = _BASE_GAS + self._seats * _SEAT_GAS
        self._records = self._width = self._other_bytes = 0

    @property
    def size(self) -> int:
        return self._records * (self._width + 2) + self._other_bytes

    @property
    def gas(self) -> int:
        size = self.size + sum(map(_text_size, self._split_texts()))
        # The contract tallies a window's last step in full.
        return self._work + sum(map(_in_full_gas, self.steps[-1:])) + size * _BYTE_GAS

    def add(self, step: Polled) -> bool:
        """Add the step, unless the window would then be too large for one transaction."""
        work = self._work + _STEP_GAS + step.answers * self._rules_gas
        records = self._records + step.answers + (step.answer == NO_ANSWER)
        width = max(self._width, step.width)
        other_bytes = self._other_bytes + 6 * step.dissents
        if step.dissents:
            work += step.dissents * _DISSENT_GAS + len(step.rounds) * (step.answers + 3) * _CHECK_GAS
        if not step.ordinary or step.answer in step.texts:
            work += _in_full_gas(step)
        if step.answer in step.texts:
            other_bytes += _text_size(step.texts[step.answer])
        if step.has_illegal:
            work += self._seats * _FLAGGED_SEAT_GAS
        size = records * (width + 2) + other_bytes
        if self.steps and (size > MAX_BYTES or work + size * _BYTE_GAS > MAX_GAS):
            return False
        self.steps.append(step)
        self._work, self._records, self._width, self._other_bytes = work, records, width, other_bytes
        return True

    def to_window(self, task: Task, view: TaskView, signers: list[int], feed: Feed | None) -> Window:
        """An open-ended task ends with an empty window, or with the one that uses up its steps."""
        steps = [
            StepVotes.from_rounds(step.rounds, step.answer, signers)
            if step.dissents
            else StepVotes(len(step.rounds), step.answer)
            for step in self.steps
        ]
        if not feed:
            return task.window(view, steps)
        digests = feed.digests[view.step - feed.first_step :][: len(steps)]
        return task.window(view, steps, digests, last=not steps or view.step + len(steps) == task.terms.steps)

    def texts(self) -> list[bytes]:
        """Those of confirmed answers, then those that a person needs in order to judge a split."""
        confirmed = [step.texts[step.answer] for step in self.steps if step.answer in step.texts]
        return confirmed + self._split_texts()

    def _split_texts(self) -> list[bytes]:
        """As many as there is room for."""
        texts = [text for last in self.steps[-1:] if last.answer == NO_ANSWER for text in last.texts.values()]
        sizes = accumulate(map(_text_size, texts))
        return [text for text, size in zip(texts, sizes, strict=True) if self.size + size <= MAX_BYTES]


def _in_full_gas(step: Polled) -> int:
    checks = len(step.rounds) * (step.answers + 5)
    return _FULL_STEP_GAS + step.dissents * _FULL_DISSENT_GAS + checks * _FULL_CHECK_GAS


def _text_size(text: bytes) -> int:
    return len(text) + 96


async def cut_window(cut: WindowBuilder, poller: Poller, most_steps: int, seconds: float) -> None:
    """Put decided steps into `cut`, for about `seconds`. It stays empty if the first step stalls."""
    until, rounds = time.monotonic() + seconds, 0
    while step := await poller.decided(len(cut.steps), until if cut.steps else inf):
        rounds += len(step.rounds)
        # Half of what the nodes give unsettled is left for the steps that are polled while this one settles.
        if not cut.add(step) or step.has_illegal or 2 * rounds >= poller.most_answers:
            break
        if len(cut.steps) == most_steps or time.monotonic() > until:
            break
    if cut.steps and (recounted := await poller.close_steps(len(cut.steps))):
        cut.clear()
        for step in recounted:
            if not cut.add(step) or step.has_illegal:
                break
