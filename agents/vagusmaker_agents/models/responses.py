"""What OpenAI-compatible servers really send: a chat completion in its many shapes, or an error.

Providers share no error codes, so their wording decides what an error means.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, Field

from vagusmaker.kinds.base import Chat, Discard
from vagusmaker.retry import retry_after
from vagusmaker_agents.models.base import Reply, Tokens

_USUAL_CHARACTERS_PER_TOKEN = 4
# Well above any tokenizer's average. It bounds the evidence when a server ignores the token limit.
_MOST_CHARACTERS_PER_TOKEN = 16
# A server can claim any count, and stores and journals keep integers of limited size.
_MOST_TOKENS = 2**31 - 1

# Values of `finish_reason`. Some servers send none.
_NORMAL = ("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed")
_AT_LIMIT = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("safety", "recitation", "blocklist", "spii", "refusal", "sensitive", "guardrail_intervened")

FILTER = re.compile(
    r"content[ _-]?(filter|policy|management)|ResponsibleAIPolicy|moderation|flagged|usage polic"
    r"|prohibited[ _]content|inappropriate|content exists risk|data_inspection_failed"
    r"|(prompt|input|response)( was| is)? blocked|blockReason",
    re.IGNORECASE,
)
FAILED_ENDINGS = ("error", "abort", "network_error", "insufficient_system_resource")
_LENGTH = re.compile(
    r"context[ _](length|window)[ _]exceed|maximum (context|prompt|model) length"
    r"|(exceed|greater than|longer than).{0,40}context[ _](length|size|window|limit)"
    r"|(prompt|input|string|message)( is| was)?[ _]too[ _](long|large)|(request|entity|payload)[ _]too[ _]large"
    r"|input token count.{0,40}exceeds|reduce the length|exceeded model token limit|`inputs` tokens",
    re.IGNORECASE,
)
_STATED_LIMIT = re.compile(r"(?:context (?:length|size|window)(?: is| of)?(?: only)?|\d >|<=|Limit) \(?(\d+)")
_SPENT = re.compile(
    r"insufficient_quota|credit balance|insufficient (credits|balance)|budget limit|key limit exceeded"
    r"|PerDay|\blimit: 0\b",
    re.IGNORECASE,
)
# Also named by limits that roll over, and by lists of all an account's limits. Those state a wait.
_DAILY = re.compile(r"per[ _-]day|daily (quota|limit)", re.IGNORECASE)
_OUT_OF_RANGE = re.compile(r"between|range|less than|greater than|at most|m(ax|in)imum|[<>]=", re.IGNORECASE)
_WAIT = re.compile(
    r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)", re.IGNORECASE
)
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# These quote the request, and a prompt's own words must not be mistaken for the server's.
_ECHOES = ("input", "flagged_input", "body")
_MOST_CHARACTERS = 20_000

OLLAMA_ADVICE = "raise OLLAMA_CONTEXT_LENGTH, or the model's num_ctx if it sets one, and restart Ollama"

# Ollama also keeps a prompt's first few tokens.
_MARGIN = 64
# Under half of the smallest context that Ollama has had by default.
_FEWEST_KEPT = 1000
_PADDING = "\n\n" + "pad " * 8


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
    total_tokens: Any = None
    completion_tokens_details: _Details | None = None

    @property
    def billed(self) -> Tokens:
        prompt, reply = max(self.prompt_tokens or 0, 0), self.completion_tokens or 0
        reasoning = (self.completion_tokens_details or _Details()).reasoning_tokens or 0
        # xAI and Gemini bill reasoning that only the total includes.
        if isinstance(self.total_tokens, int) and self.total_tokens > prompt > 0:
            return Tokens(prompt, max(reply, self.total_tokens - prompt))
        return Tokens(prompt, reply + reasoning if reasoning > reply else reply)


class _Billed(BaseModel):
    usage: _Usage


def billed_tokens(body: bytes) -> Tokens:
    """The server's counts, which even a reply that failed may have."""
    try:
        return _Billed.model_validate(json.loads(body.decode(errors="replace"))).usage.billed
    except (ValueError, RecursionError):
        return Tokens()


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
    def billed(self) -> Tokens:
        return self.usage.billed if self.usage else Tokens()

    @property
    def size(self) -> int:
        """The bytes that the model wrote, with its reasoning."""
        message = self._choice.message or _Message()
        parts = message.content, message.reasoning or message.reasoning_content
        return sum(len(str(part).encode(errors="replace")) for part in parts if part)

    @property
    def _choice(self) -> _Choice:
        return self.choices[0] if self.choices else _Choice()

    @property
    def _ending(self) -> str:
        return (self._choice.finish_reason or "").lower().removeprefix("finish_reason_")

    def reply(self, max_tokens: int) -> Reply | None:
        """None if there is no message, and no reason for that. Without a count of tokens, they are estimated."""
        message, ending, usage = self._choice.message or _Message(), self._ending, self.usage or _Usage()
        content = message.content or ""
        text = content if isinstance(content, str) else "".join(p.text for p in content if p.type == "text")
        counted = min(usage.completion_tokens or 0, _MOST_TOKENS)
        tokens = counted or -(-len(text) // _USUAL_CHARACTERS_PER_TOKEN)
        longest = max_tokens * _MOST_CHARACTERS_PER_TOKEN

        if message.refusal or ending not in (*_NORMAL, *_AT_LIMIT):
            if not (message.refusal or ending in _FILTERED or FILTER.search(ending)):
                discard = Discard.UNFINISHED
            else:
                # A filter that stops one reply midway may well let the next through.
                discard = Discard.REPLY_FILTERED if text.strip() else Discard.PROMPT_FILTERED
            words = str(message.refusal or f"finish_reason is {self._choice.finish_reason}")
            words = f"{words}: {text}" if text else words
            return Reply(_storable(words, longest + 200), tokens, False, discard)

        details = usage.completion_tokens_details
        reasoned = message.reasoning or message.reasoning_content or (details and details.reasoning_tokens)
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


class ServerError(NamedTuple):
    # The error's own status, when it came inside a 200.
    status: int
    # What the server said, for people to read.
    message: str
    # Every field of the error, for matching.
    fields: str
    # The seconds that the server asked to wait, if it did.
    wait: float | None

    @property
    def is_quota_spent(self) -> bool:
        passes = self.wait is not None or "in_flight_budget" in self.fields
        is_limited = self.status == 402 or _DAILY.search(self.fields)
        return self.status < 500 and bool(_SPENT.search(self.fields) or (is_limited and not passes))

    def refusal(self, max_tokens: int) -> str:
        """The reason to discard, if the error plainly blames this one prompt."""
        # Advice to send less, with a rate limit, is not a refusal. A prompt that is over the whole rate is.
        if self.status in (402, 429) and "too large" not in self.fields:
            return ""
        limit = _STATED_LIMIT.search(self.fields)
        if self.status == 413 or _LENGTH.search(self.fields):
            # No prompt at all fits beside such a `max_tokens`.
            return "" if limit and float(limit[1]) <= max_tokens else Discard.PROMPT_TOO_LONG
        is_refusal = self.status in (200, 400, 403, 422, 451)
        return Discard.PROMPT_FILTERED if is_refusal and FILTER.search(self.fields) else ""

    def rejects(self, parameter: str) -> bool:
        """Whether the server does not accept this parameter at all."""
        if self.status not in (400, 422):
            return False
        if parameter == "max_tokens":
            return "max_completion_tokens" in self.fields and not re.search("too large|at most", self.fields)
        # A name that is followed by its value is only a quotation of the request.
        named = re.search(rf"\b{parameter}\b(?!\W?: \d)", self.fields, re.IGNORECASE)
        return bool(named) and not (parameter == "temperature" and _OUT_OF_RANGE.search(self.fields))


def read_fault(status: int, headers: Mapping[str, str], body: bytes, sent: Sequence[str]) -> ServerError:
    error: Any = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        error = json.loads(error)
    match error:
        case (
            {"error": dict(inner) | str(inner)}
            | [{"error": dict(inner)}, *_]
            | {"choices": [{"error": dict(inner)}, *_]}
        ):
            error = inner
        case {"choices": [{"finish_reason": str(ending)}, *_]} if ending in FAILED_ENDINGS:
            error = {"finish_reason": ending, "message": f"the server ended the reply with {ending}"}
        case {"choices": _}:
            # The rest of a completion is not an error: Azure's lists its filters' verdicts even when all pass.
            error = ""
    match error:
        case {"code": int(code) | str(code)} if status == 200 and re.fullmatch(r"[45]\d\d", str(code)):
            status = int(code)

    texts = list(_texts(error))
    for quoted in sent:
        texts = [(key, text.replace(quoted, "...") if len(quoted) > 20 else text) for key, text in texts]
    message = " ".join(text for key, text in texts if key in ("", "message", "msg", "detail", "raw"))
    fields = "\n".join(f"{key}={text}" for key, text in texts)[:_MOST_CHARACTERS]
    return ServerError(status, message or fields, fields, _stated_wait(headers, fields))


def _texts(value: Any, key: str = "", depth: int = 8) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        if value:
            yield key, value
    elif depth and isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            if name not in _ECHOES:
                yield from _texts(inner, name, depth - 1)


def _stated_wait(headers: Mapping[str, str], fields: str) -> float | None:
    if (milliseconds := retry_after(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := retry_after(headers.get("retry-after", ""))) is not None:
        return seconds
    if stated := _WAIT.search(re.sub("milliseconds?", "ms", fields)):
        parts = re.findall(r"([\d.]+) ?(ms|[hms])", stated[1].lower())
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    return None


def _padded(chat: Chat) -> Chat:
    """With more text in the message that Ollama would lose first."""
    earlier = list(chat.earlier)
    for index, (role, content) in enumerate(earlier):
        if role != "system":
            earlier[index] = role, content + _PADDING
            return chat._replace(earlier=tuple(earlier))
    return chat._replace(text=chat.text + _PADDING)


class ContextCheck:
    """Notices that Ollama cut a prompt. It answers 200 and says nothing, so only its counts of tokens tell.

    Depending on its version, it keeps as much of a long prompt as fills the context, or about half as much.
    Before that, it drops whole messages, from the first one after the system's.
    `loaded` returns Ollama's `/api/ps`, or None. `count` returns how many tokens of a prompt it reads.
    """

    def __init__(
        self, model: str, loaded: Callable[[], Awaitable[Any]], count: Callable[[Chat], Awaitable[int]]
    ) -> None:
        self._names = model.lower(), f"{model.lower()}:latest"
        self._loaded = loaded
        self._count = count
        # Unknown behind a proxy that passes only /v1.
        self._context: int | None = None
        # Every prompt that is cut to one context gets the same count, so each count is tested once.
        # That does not hold when messages are dropped, so a prompt with examples adds its hash.
        self._is_cut: dict[tuple[int | None, int, int], bool] = {}

    async def checked(self, reply: Reply, prompt: Chat, completion: Completion) -> Reply:
        """The reply, or its discard."""
        if completion.system_fingerprint != "fp_ollama":
            return reply
        read, context = completion.prompt_tokens, await self._read_context()
        if context is None:
            is_suspect = read >= _FEWEST_KEPT
        else:
            is_suspect = read >= context - _MARGIN or -1 <= read - context // 2 <= _MARGIN
        examples = [len(content.encode()) for role, content in prompt.earlier if role != "system"]
        # A message is dropped only if it does not fit, and it has no more tokens than bytes.
        is_suspect |= bool(examples) and read + max(examples) + _MARGIN > (context or 2 * _FEWEST_KEPT)
        key = context, read, hash(prompt) if examples else 0
        if is_suspect and key not in self._is_cut:
            # Only a prompt that is cut counts the same with more text added.
            self._is_cut[key] = await self._count(_padded(prompt)) == read
        if is_suspect and self._is_cut[key]:
            words = f"Ollama read only {read:,} tokens of the prompt; {OLLAMA_ADVICE}"
            return Reply(words, 0, discard=Discard.PROMPT_CUT)
        # The last token is never read back, so it needs no room.
        if context and read + reply.tokens - 1 > context:
            words = (
                f"Ollama dropped part of the prompt to fit the reply in {context:,} tokens; {OLLAMA_ADVICE}"
            )
            return Reply(words, reply.tokens, discard=Discard.CONTEXT_FULL)
        return reply

    async def _read_context(self) -> int | None:
        """Each time, since Ollama may restart with another. A model that is unloaded keeps its last."""
        match await self._loaded():
            case {"models": list(models)}:
                for model in models:
                    match model:
                        case {"name": str(name), "context_length": int(size)} if name.lower() in self._names:
                            self._context = size or None
        return self._context
