"""Where a reply becomes a vote: sample a model, filter its reply, and retry if the reply is discarded."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.kinds.replies import read_reply
from vagusmaker.protocol.window import ABSTAINED
from vagusmaker_agents.models import ollama
from vagusmaker_agents.models.base import Model, ModelUnavailable, Reply

MAX_TOKENS = 750
# A seat abstains when this many replies in a row are discarded.
TRIES = 4
# No token is this long, so it limits a reply whose server reports no token count.
CHARACTERS_PER_TOKEN = 32

# What to do about each discard that the server causes.
SERVER_CURES = {
    Discard.PROMPT_TOO_LONG: "shorten the prompt, lower max_tokens, or use a model with a longer context",
    Discard.PROMPT_CUT: ollama.CURE,
    Discard.CONTEXT_FULL: ollama.CURE,
    Discard.PROMPT_FILTERED: "reword the prompt, or use another provider",
    Discard.REPLY_FILTERED: "reword the prompt, or use another provider",
    Discard.PROMPT_REFUSED: "change the prompt, or use another provider",
    Discard.UNFINISHED: "check the server, or use another model",
}


async def sample_until_usable(
    questions: Sequence[Question],
    sample: Callable[[Question, int], Awaitable[Reply]],
    judge: Callable[[Question, Reply], bytes],
    record: Callable[[Reply, str | None, bytes | None], None],
    tries: int = 0,
    max_tries: int = TRIES,
) -> bytes:
    """Ask the questions in rotation until a reply is usable. Returns its answer, or `ABSTAINED`.

    `sample` gets the number of tries so far, and `judge` returns a reply's answer or raises `Discard`.
    `record` gets each reply, the reason if it was discarded, and the result if it is the last reply.
    """
    while True:
        question, questions = questions[0], questions[1:]
        reply = await sample(question, tries)
        tries += 1
        try:
            answer, reason = judge(question, reply), None
        except Discard as discard:
            answer, reason = ABSTAINED, discard.reason
            # A server that refused a prompt would refuse it again.
            if not reply.refused:
                questions = (*questions, question)
            if questions and tries < max_tries:
                record(reply, reason, None)
                continue
        record(reply, reason, answer)
        return answer


def filter_reply(kind: Kind, question: Question, reply: Reply, max_tokens: int) -> bytes:
    """The answer to vote for. A suspect reply raises `Discard`: it is never repaired."""
    if reply.discard:
        raise Discard(reply.discard)
    if reply.truncated or reply.tokens > max_tokens or len(reply.text) > max_tokens * CHARACTERS_PER_TOKEN:
        raise Discard(Discard.TOO_LONG)
    return read_reply(kind, question, reply.text)


def sample_seed(seat_seed: int, step: int, attempt: int, round_number: int, tries: int) -> int:
    """A different seed for every seat, round and try, so that a seeded server does not repeat itself."""
    return hash((seat_seed, step, attempt, round_number, tries)) & 0x7FFFFFFF


class Trial(NamedTuple):
    # How long the usable reply took, or None if there was none.
    seconds: float | None
    # Each discarded reply's text, with the reason.
    discards: list[tuple[str, str]]
    failure: ModelUnavailable | None
    # The step that was asked last.
    step: int


async def try_model(
    model: Model, kind: Kind, first: Question, max_tokens: int, seeds: Sequence[int], need_answer: bool = True
) -> Trial:
    """Test a model on the task, with at most one call per seed, until a reply is usable.

    Without `need_answer`, any reply is usable unless the server refused the prompt.
    """
    discards: list[tuple[str, str]] = []
    step, started, seconds = first.step, 0.0, None

    def sample(question: Question, tries: int) -> Awaitable[Reply]:
        nonlocal step, started
        step, started = question.step, time.monotonic()
        return model.sample(question, kind.prompt(question), seeds[tries])

    def judge(question: Question, reply: Reply) -> bytes:
        return filter_reply(kind, question, reply, max_tokens) if need_answer or reply.refused else ABSTAINED

    def record(reply: Reply, reason: str | None, _: bytes | None) -> None:
        nonlocal seconds
        if reason is None:
            seconds = time.monotonic() - started
        else:
            discards.append((reply.text, reason))

    try:
        await sample_until_usable(
            questions_to_try(kind, first, len(seeds)), sample, judge, record, 0, len(seeds)
        )
    except ModelUnavailable as error:
        return Trial(None, discards, error, step)
    return Trial(seconds, discards, None, step)


def questions_to_try(kind: Kind, first: Question, count: int) -> list[Question]:
    """Up to `count` different questions, spread over the task, since refused rows are often neighbours."""
    count = min(count, kind.steps) if kind.independent else 1
    steps = ((first.step + index * kind.steps // count) % kind.steps for index in range(count))
    return [first._replace(step=step) for step in steps]


def discard_advice(reason: str, kind: Kind | None, max_tokens: int, setting: str = "max_tokens") -> str:
    """What the user can do about replies that are discarded. `setting` is their name for the token limit."""
    if reason in SERVER_CURES:
        return SERVER_CURES[reason]
    if reason == Discard.TOO_LONG:
        return f"raise {setting} above {max_tokens:,}, lower the reasoning effort, or ask for a shorter reply"
    if kind is None or reason in (Discard.ILLEGAL, Discard.WRONG_NEXT_STATE):
        return "use a stronger model"
    return kind.malformed_reply_advice
