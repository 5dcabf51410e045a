"""Cutting a window: poll steps in order until something ends it."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import accumulate

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.kinds.base import Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.window import StepVotes, Window
from vagusmaker_agents.relay.poll import Polled, Poller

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
        self.steps: list[Polled] = []
        self._seats = seats
        self._rules_gas = rules_gas
        # Gas for all but the bytes; the records and their width; and the bytes of dissents and texts.
        self._work = _BASE_GAS + seats * _SEAT_GAS
        self._records = self._width = self._other_bytes = 0

    @property
    def size(self) -> int:
        return self._records * (self._width + 2) + self._other_bytes

    @property
    def gas(self) -> int:
        size = self.size + sum(map(_text_size, self._split_texts()))
        # The contract tallies a window's last step in full.
        return self._work + _in_full_gas(self.steps[-1]) + size * _BYTE_GAS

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

    def to_window(self, task: Task, view: TaskView, signers: list[int]) -> Window:
        steps = [
            StepVotes.from_rounds(step.rounds, step.answer, signers)
            if step.dissents
            else StepVotes(len(step.rounds), step.answer)
            for step in self.steps
        ]
        return task.window(view, steps)

    def texts(self) -> list[bytes]:
        """Those of confirmed answers, then those that a person needs in order to judge a split."""
        confirmed = [step.texts[step.answer] for step in self.steps if step.answer in step.texts]
        return confirmed + self._split_texts()

    def _split_texts(self) -> list[bytes]:
        """As many as there is room for."""
        last = self.steps[-1]
        texts = list(last.texts.values()) if last.answer == NO_ANSWER else []
        sizes = accumulate(map(_text_size, texts))
        return [text for text, size in zip(texts, sizes, strict=True) if self.size + size <= MAX_BYTES]


def _in_full_gas(step: Polled) -> int:
    checks = len(step.rounds) * (step.answers + 5)
    return _FULL_STEP_GAS + step.dissents * _FULL_DISSENT_GAS + checks * _FULL_CHECK_GAS


def _text_size(text: bytes) -> int:
    return len(text) + 96


async def cut_window(
    cut: WindowBuilder, poller: Poller, first: Question, end: int, seconds: float, concurrency: int
) -> None:
    """Poll steps into `cut` from `first` up to `end`, for about `seconds`. It stays empty if `first` stalls."""
    until = time.monotonic() + seconds
    if poller.kind.independent:
        steps = _independent_steps(poller, first, end, until, concurrency)
    else:
        steps = _sequential_steps(poller, first, end, until)
    async with aclosing(steps):
        async for step in steps:
            if not cut.add(step) or step.has_illegal:
                break


async def _sequential_steps(
    poller: Poller, question: Question, end: int, until: float
) -> AsyncGenerator[Polled]:
    while step := await poller.poll(question):
        yield step
        done = question.step + 1
        is_last = step.answer == NO_ANSWER or done == end or poller.kind.is_goal(done, step.next_state)
        if is_last or time.monotonic() > until:
            return
        question = Question(done, step.next_state, step.texts.get(step.next_state, b""))


async def _independent_steps(
    poller: Poller, first: Question, end: int, until: float, concurrency: int
) -> AsyncGenerator[Polled]:
    """In order, with several in flight. What is abandoned here stays in the nodes' journals."""
    waiting = deque(range(first.step, end))
    polls: deque[asyncio.Task[Polled | None]] = deque()
    try:
        while waiting or polls:
            while waiting and len(polls) < concurrency:
                polls.append(asyncio.create_task(poller.poll(Question(waiting.popleft(), first.state))))
            step = await polls[0]
            polls.popleft()
            if step is None:
                return
            yield step
            if time.monotonic() > until:
                return
    finally:
        for poll in polls:
            poll.cancel()
        await asyncio.gather(*polls, return_exceptions=True)
