"""What a server's error means. Providers share no error codes, so their wording decides."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from vagusmaker.kinds.base import Discard
from vagusmaker.retry import retry_after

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
        if self.status >= 500:
            return False
        return bool(
            _SPENT.search(self.fields) or (not passes and (self.status == 402 or _DAILY.search(self.fields)))
        )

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


def read_fault(status: int, headers: Mapping[str, str], body: bytes, prompt: str) -> ServerError:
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

    texts = [(key, text.replace(prompt, "...") if len(prompt) > 20 else text) for key, text in _texts(error)]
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
