"""Asking a model once, and filtering its reply. Nodes and calibration both go through here."""

from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.kinds.replies import read_reply
from vagusmaker_agents.models import ollama
from vagusmaker_agents.models.base import Reply

MAX_TOKENS = 750
# A seat abstains when this many replies in a row are discarded.
TRIES = 4
# No token is this long, so it bounds a reply whose server reports no usage.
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


def questions_to_try(kind: Kind, first: Question, count: int) -> list[Question]:
    """Up to `count` different questions, spread over the task, since rows that a server refuses often adjoin."""
    count = min(count, kind.steps) if kind.independent else 1
    steps = ((first.step + index * kind.steps // count) % kind.steps for index in range(count))
    return [first._replace(step=step) for step in steps]


def sample_seed(seat_seed: int, step: int, attempt: int, round_number: int, tries: int) -> int:
    """A different seed for every seat, round and try, or a seeded server would repeat itself."""
    return hash((seat_seed, step, attempt, round_number, tries)) & 0x7FFFFFFF


def filter_reply(kind: Kind, question: Question, reply: Reply, max_tokens: int) -> bytes:
    """The answer to vote for. A suspect reply raises `Discard`: it is never repaired."""
    if reply.discard:
        raise Discard(reply.discard)
    if reply.truncated or reply.tokens > max_tokens or len(reply.text) > max_tokens * CHARACTERS_PER_TOKEN:
        raise Discard(Discard.TOO_LONG)
    return read_reply(kind, question, reply.text)
