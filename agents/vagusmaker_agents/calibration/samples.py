"""Asking voters about steps as a node would, but off chain."""

import asyncio
import time
import zlib
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeVar

from vagusmaker.errors import VagusError
from vagusmaker.kinds.base import Kind, Prompt, Question
from vagusmaker.textfiles import quote
from vagusmaker_agents.calibration.cases import Case, after_answer
from vagusmaker_agents.models.base import ModelUnavailable, OutOfCalls, Reply, TimedModel, TimedReply
from vagusmaker_agents.models.concurrency import Slots
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_agents.sampler import SERVER_ADVICE, Sampler, filter_reply, sample_seed

T = TypeVar("T")


class Try(NamedTuple):
    reply: Reply
    # None for a reply that `run` paid for.
    seconds: float | None
    # Why the reply was discarded, if it was.
    reason: str | None


class SampledTurn(NamedTuple):
    # Empty for an abstention.
    answer: bytes
    tries: list[Try]


class SampledStep(NamedTuple):
    case: Case
    # For each voter, a turn per round.
    turns: list[list[SampledTurn]]


# The steps that one reply answers.
Row = list[SampledStep]
_Timed = tuple[Reply, float | None]


class _TurnSampler(Sampler):
    def __init__(self, sample: Callable[[int], Awaitable[_Timed]], kind: Kind, max_tokens: int) -> None:
        self._sample, self._kind, self._max_tokens = sample, kind, max_tokens
        self.turn = SampledTurn(b"", [])

    async def sample(self, question: Question, tries: int) -> Reply:
        reply, self._seconds = await self._sample(tries)
        return reply

    def judge(self, question: Question, reply: Reply) -> bytes:
        return filter_reply(self._kind, question, reply, self._max_tokens)

    def record(self, reply: Reply, reason: str | None, answer: bytes | None) -> None:
        self.turn = SampledTurn(answer or b"", [*self.turn.tries, Try(reply, self._seconds, reason)])


class Asker:
    """One voter. A reply that the store has is not asked for again."""

    def __init__(self, voter: VoterSettings, model: TimedModel, store: ReplyStore) -> None:
        self.voter = voter
        # Replies that came from the model, not from the store.
        self.calls = 0
        # Replies that `run` paid for and no turn has taken yet, oldest first.
        self.paid: dict[Prompt, deque[Reply]] = {}
        self.reused = 0
        self.model = model
        self._store = store
        self._seed = zlib.crc32(voter.name.encode())
        # The model queues calls too, but there they would not learn of a failure.
        self._slots = Slots(lambda taken: taken < model.concurrency)
        # Of the fresh replies: when the first was asked for, when the last came, and their times added up.
        self._began = self._ended = self._seconds = 0.0
        self._failure: ModelUnavailable | None = None
        self._refusals: dict[Prompt, TimedReply] = {}

    async def turns(self, kind: Kind, cases: Sequence[Case], number: int) -> list[SampledTurn]:
        """For each step of a row, sample until a reply passes the filter, or abstain. The steps share replies."""
        first = _first_question(kind, cases)
        prompt, turns = kind.whole_prompt(first), []
        replies: list[_Timed] = []

        async def sample(tries: int) -> _Timed:
            if tries == len(replies):
                replies.append(await self._reply(first, prompt, number, tries))
            return replies[tries]

        for case in cases:
            sampler = _TurnSampler(sample, kind, self.voter.max_tokens)
            await sampler.run([case.question])
            turns.append(sampler.turn)
        return turns

    async def reply(self, question: Question, prompt: str, number: int) -> Reply:
        """The model's own words, unfiltered. They are empty if the server refused or cut the reply."""
        reply, _ = await self._reply(question, prompt, number, 0)
        return reply._replace(text="") if reply.discard else reply

    async def _reply(self, question: Question, prompt: Prompt, number: int, tries: int) -> _Timed:
        seed = sample_seed(self._seed, question.step, 0, number, tries)
        if kept := self._store.get(self.voter, prompt, seed):
            return kept
        if paid := self.paid.get(prompt):
            self.reused += 1
            return paid.popleft(), None
        async with self._slots:
            # The requests in the queue need not each wait out the same outage.
            if self._failure:
                raise self._failure
            if refusal := self._refusals.get(prompt):
                return refusal
            self._began = self._began or time.monotonic()
            try:
                timed = await self.model.timed_sample(prompt, seed)
            except ModelUnavailable as error:
                self._failure = error
                raise
        self.calls += 1
        self._ended, self._seconds = time.monotonic(), self._seconds + timed.seconds
        if timed.reply.refused:
            self._refusals[prompt] = timed
        await self._store.put(self.voter, prompt, seed, timed)
        return timed

    def as_measured(self) -> VoterSettings:
        """The voter, with the concurrency that its latency was measured at, unless it sets one."""
        fresh = self._seconds / (self._ended - self._began) if self._seconds else None
        overlap = self._store.overlap(self.voter, fresh)
        found = max(round(overlap), 1) if overlap else None
        return self.voter.model_copy(update={"concurrency": self.voter.concurrency or found})

    def kept_turns(self, kind: Kind, rows: Iterable[Sequence[Case]], rounds: int) -> int:
        """How many of these rows' turns have a first reply already."""
        kept, missing = 0, Counter[Prompt]()
        for question in (_first_question(kind, cases) for cases in rows):
            prompt = kind.whole_prompt(question)
            seeds = (sample_seed(self._seed, question.step, 0, number, 0) for number in range(1, rounds + 1))
            stored = sum(self._store.get(self.voter, prompt, seed) is not None for seed in seeds)
            kept, missing[prompt] = kept + stored, missing[prompt] + rounds - stored
        return kept + sum(min(count, len(self.paid.get(prompt, ()))) for prompt, count in missing.items())


def _first_question(kind: Kind, cases: Sequence[Case]) -> Question:
    """That of the row's first step, which may have no case, so that more labels do not change its seeds."""
    return cases[0].question._replace(step=kind.first_step_of_reply(cases[0].question.step))


async def finish_all(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """As `gather`, but a failure lets the other calls end first, since they are paid for."""
    results = []
    for result in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def sample_cases(
    kind: Kind,
    askers: Sequence[Asker],
    cases: Sequence[Sequence[Case]],
    rounds: int,
    on_row: Callable[[int], None],
) -> list[Row]:
    """A row for each row's cases or, if the calls run out, for the first so many."""
    starts = (asyncio.create_task(_sample(kind, askers, row, rounds)) for row in cases)
    running: deque[asyncio.Task[Row]] = deque()
    rows: list[Row] = []
    try:
        while len(rows) < len(cases):
            # Enough rows to keep the voters busy. None starts further ahead of a slow one, whose calls it
            # could use up.
            width = 1 + 2 * -(-max(asker.model.concurrency for asker in askers) // rounds)
            running.extend(islice(starts, max(width - len(running), 0)))
            rows.append(await running.popleft())
            on_row(len(rows))
    except ModelUnavailable as error:
        # Later rows are paid for, so they may finish. They are left out, since only easy rows would finish.
        await asyncio.gather(*running, return_exceptions=True)
        if not isinstance(error, OutOfCalls):
            raise
    finally:
        for row in running:
            row.cancel()
    return rows


async def sample_chain(
    kind: Kind, askers: Sequence[Asker], count: int, rounds: int, on_row: Callable[[int], None]
) -> list[Row]:
    """The first steps of a sequential task, each continuing from the commonest answer to the one before."""
    rows: list[Row] = []
    question: Question | None = Question(0, kind.start())
    with suppress(OutOfCalls):
        while question and len(rows) < count:
            rows.append(await _sample(kind, askers, [Case(question)], rounds))
            on_row(len(rows))
            answers = Counter(turn.answer for turns in rows[-1][0].turns for turn in turns if turn.answer)
            if not answers:
                reply, _, reason = rows[-1][0].turns[0][0].tries[-1]
                raise VagusError(
                    f"every reply to step {question.step} was discarded, so the next cannot be asked "
                    f"(one was {quote(reply.text)}: {reason}); "
                    f"{SERVER_ADVICE.get(reply.discard, 'check the prompt and max_tokens')}, or pass --gold"
                )
            question = after_answer(kind, question, answers.most_common(1)[0][0])
    return rows


async def _sample(kind: Kind, askers: Sequence[Asker], cases: Sequence[Case], rounds: int) -> Row:
    numbers = range(1, rounds + 1)
    found = await finish_all(asker.turns(kind, cases, each) for asker in askers for each in numbers)
    return [
        SampledStep(case, [list(turns[start : start + rounds]) for start in range(0, len(turns), rounds)])
        for case, turns in zip(cases, zip(*found, strict=True), strict=True)
    ]
