"""The body of a chat completion, in the shapes that OpenAI-compatible servers really send."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from vagusmaker.kinds.base import Discard
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.faults import FAILED_ENDINGS, FILTER

_USUAL_CHARACTERS_PER_TOKEN = 4
# Well above any tokenizer's average. It bounds the evidence when a server ignores the token limit.
_MOST_CHARACTERS_PER_TOKEN = 16

# Values of `finish_reason`. Some servers send none.
_NORMAL = ("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed")
_AT_LIMIT = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("safety", "recitation", "blocklist", "spii", "refusal", "sensitive", "guardrail_intervened")


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: Annotated[int, Field(ge=0)] | None = None
    completion_tokens_details: _Details | None = None


class Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    system_fingerprint: Any = None
    error: Any = None

    @classmethod
    def read(cls, body: bytes) -> Self | None:
        """None for an error, for a reply that the server failed to finish, and for anything else."""
        try:
            found = cls.model_validate(json.loads(body.decode(errors="replace")))
        except (ValueError, RecursionError):
            return None
        failed = found.error or found._choice.error or found._ending in FAILED_ENDINGS
        return found if found.model_fields_set & {"choices", "usage"} and not failed else None

    @property
    def prompt_tokens(self) -> int:
        return (self.usage or _Usage()).prompt_tokens or 0

    @property
    def _choice(self) -> _Choice:
        return self.choices[0] if self.choices else _Choice()

    @property
    def _ending(self) -> str:
        return re.sub("^finish_reason_", "", (self._choice.finish_reason or "").lower())

    def reply(self, max_tokens: int) -> Reply | None:
        """None if there is no message, and no reason for that. Without a count of tokens, they are estimated."""
        message, ending, usage = self._choice.message or _Message(), self._ending, self.usage or _Usage()
        content = message.content or ""
        text = content if isinstance(content, str) else "".join(p.text for p in content if p.type == "text")
        counted = usage.completion_tokens or 0
        tokens = counted or -(-len(text) // _USUAL_CHARACTERS_PER_TOKEN)
        longest = max_tokens * _MOST_CHARACTERS_PER_TOKEN

        if message.refusal or ending not in (*_NORMAL, *_AT_LIMIT):
            if not (message.refusal or ending in _FILTERED or FILTER.search(ending)):
                discard = Discard.UNFINISHED
            else:
                # A filter that stops one reply midway may well let the next through.
                discard = Discard.REPLY_FILTERED if text.strip() else Discard.PROMPT_FILTERED
            words = str(message.refusal or f"finish_reason is {self._choice.finish_reason}")
            return Reply(
                _storable(f"{words}: {text}" if text else words, longest + 200), tokens, False, discard
            )

        details = usage.completion_tokens_details or _Details()
        reasoned = message.reasoning or message.reasoning_content or details.reasoning_tokens
        truncated = (
            ending in _AT_LIMIT
            or counted > max_tokens
            or len(text) > longest
            # Some servers report a normal stop when thinking has used up the limit.
            or (not text.strip() and (bool(reasoned) or counted == max_tokens))
        )
        if self._choice.message is None and not truncated:
            return None
        return Reply(_storable(text, longest), tokens, truncated)


def _storable(text: str, longest: int) -> str:
    """Lone surrogates are replaced as evidence would replace them, so that the node parses what it stores."""
    return text[:longest].encode(errors="replace").decode()
