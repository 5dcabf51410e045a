"""Where a reply becomes a vote: sample a model, filter its reply, and retry if the reply is discarded."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

from vagusmaker.kinds.base import Discard, Kind, Question, read_reply
from vagusmaker.kinds.typed import read_fields
from vagusmaker.protocol.window import ABSTAINED
from vagusmaker_agents.models.base import Model, ModelUnavailable, Reply
from vagusmaker_agents.models.responses import OLLAMA_ADVICE

MAX_TOKENS = 750
# A seat abstains when this many replies in a row are discarded.
TRIES = 4
# No token is this long, so it limits a reply whose server reports no token count.
CHARACTERS_PER_TOKEN = 32

# What to do about each discard that the server causes.
SERVER_ADVICE = {
    Discard.PROMPT_TOO_LONG: "shorten the prompt, lower max_tokens, or use a model with a longer context",
    Discard.PROMPT_CUT: OLLAMA_ADVICE,
    Discard.CONTEXT_FULL: OLLAMA_ADVICE,
    Discard.PROMPT_FILTERED: "reword the prompt, or use another provider",
    Discard.REPLY_FILTERED: "reword the prompt, or use another provider",
    Discard.PROMPT_REFUSED: "change the prompt, or use another provider",
    Discard.UNFINISHED: "check the server, or use another model",
}


class Sampler(ABC):
    """The loop of sample, filter and retry. A subclass says how to get a reply, and where to record it."""

    __slots__ = ()

    @abstractmethod
    def sample(self, question: Question, tries: int) -> Awaitable[Reply]:
        """One reply, after `tries` discarded ones."""

    @abstractmethod
    def judge(self, question: Question, reply: Reply) -> bytes:
        """The reply's answer. Raises `Discard`."""

    @abstractmethod
    def record(self, reply: Reply, reason: str | None, answer: bytes | None) -> None:
        """Gets each reply, with the reason if it was discarded. The last comes with its answer, or `ABSTAINED`."""

    async def run(self, questions: Sequence[Question], tries: int = 0, max_tries: int = TRIES) -> None:
        """Ask the questions in rotation until a reply is usable."""
        while True:
            question = questions[0]
            reply = await self.sample(question, tries)
            try:
                answer = self.judge(question, reply)
            except Discard as discard:
                tries += 1
                # A server that refused a prompt would refuse it again.
                questions = questions[1:] if reply.refused else (*questions[1:], question)
                if not questions or tries >= max_tries:
                    return self.record(reply, discard.reason, ABSTAINED)
                self.record(reply, discard.reason, None)
            else:
                return self.record(reply, None, answer)


def filter_reply(kind: Kind, question: Question, reply: Reply, max_tokens: int) -> bytes:
    """The answer to vote for. A suspect reply raises `Discard`: it is never repaired."""
    if reply.discard:
        raise Discard(reply.discard)
    if reply.truncated or reply.tokens > max_tokens or len(reply.text) > max_tokens * CHARACTERS_PER_TOKEN:
        raise Discard(Discard.TOO_LONG)
    return read_reply(kind, question, reply.text)


def filter_whole_reply(kind: Kind, question: Question, reply: Reply, max_tokens: int) -> bytes:
    """As `filter_reply`, but a reply that answers any of its fields will do."""
    try:
        return filter_reply(kind, question, reply, max_tokens)
    except Discard as discard:
        if kind.steps_per_reply > 1 and not reply.discard and discard.reason != Discard.TOO_LONG:
            for answer in read_fields(kind, question, reply.text).values():
                if isinstance(answer, bytes):
                    return answer
        raise


def sample_seed(seat_seed: int, step: int, attempt: int, round_number: int, tries: int) -> int:
    """A different seed for every seat, round and try, so that a seeded server does not repeat itself."""
    return hash((seat_seed, step, attempt, round_number, tries)) & 0x7FFFFFFF


@dataclass
class ModelTrial(Sampler):
    model: Model
    kind: Kind
    max_tokens: int
    seeds: Sequence[int]
    need_answer: bool
    # The step that was asked last.
    step: int
    # How long the usable reply took, or None if there was none.
    seconds: float | None = None
    # The usable reply's text, and the question that it answers.
    reply: str | None = None
    question: Question | None = None
    # Each discarded reply's text, with the reason.
    discards: list[tuple[str, str]] = field(default_factory=list)
    failure: ModelUnavailable | None = None

    async def sample(self, question: Question, tries: int) -> Reply:
        started = time.monotonic()
        reply = await self.model.sample(question, self.kind.whole_prompt(question), self.seeds[tries])
        self.seconds, self.step = time.monotonic() - started, question.step
        return reply

    def judge(self, question: Question, reply: Reply) -> bytes:
        is_filtered = self.need_answer or reply.refused
        answer = filter_whole_reply(self.kind, question, reply, self.max_tokens) if is_filtered else ABSTAINED
        self.reply, self.question = reply.text, question
        return answer

    def record(self, reply: Reply, reason: str | None, answer: bytes | None) -> None:
        if reason is not None:
            self.seconds = None
            self.discards.append((reply.text, reason))


async def try_model(
    model: Model, kind: Kind, first: Question, max_tokens: int, seeds: Sequence[int], need_answer: bool = True
) -> ModelTrial:
    """Test a model on the task, with at most one call per seed, until a reply is usable.

    Without `need_answer`, any reply is usable unless the server refused the prompt.
    """
    trial = ModelTrial(model, kind, max_tokens, seeds, need_answer, first.step)
    # The questions are spread over the task, since refused rows are often neighbours.
    count = min(len(seeds), kind.steps) if kind.independent else 1
    steps = ((first.step + index * kind.steps // count) % kind.steps for index in range(count))
    try:
        await trial.run([first._replace(step=step) for step in steps], max_tries=len(seeds))
    except ModelUnavailable as error:
        trial.failure = error
    return trial


def discard_advice(reason: str, kind: Kind | None, max_tokens: int, setting: str = "max_tokens") -> str:
    """What the user can do about replies that are discarded. `setting` is their name for the token limit."""
    if reason in SERVER_ADVICE:
        return SERVER_ADVICE[reason]
    if reason == Discard.TOO_LONG:
        return f"raise {setting} above {max_tokens:,}, lower the reasoning effort, or ask for a shorter reply"
    if kind is None or reason in (Discard.ILLEGAL, Discard.WRONG_NEXT_STATE):
        return "use a stronger model"
    return kind.malformed_reply_advice
