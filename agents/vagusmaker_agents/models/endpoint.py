"""A model behind an OpenAI-compatible API."""

import asyncio
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Chat, Discard, Prompt, Question
from vagusmaker.retry import RetryPolicy, TryAgain
from vagusmaker_agents.models.base import Load, ModelUnavailable, Reply, TimedReply
from vagusmaker_agents.models.budget import Call, CallBudget
from vagusmaker_agents.models.concurrency import Throttle
from vagusmaker_agents.models.connections import BROKEN, CANNOT_CONNECT, Connections
from vagusmaker_agents.models.prompts import as_chat, messages, size
from vagusmaker_agents.models.responses import (
    Completion,
    ContextCheck,
    ServerError,
    billed_tokens,
    read_fault,
)
from vagusmaker_agents.models.voters import AZURE_ADVICE, VoterSettings

BACKOFF_SECONDS = (0.5, 1, 2, 4, 8)
# A longer wait is a quota, which is reported and not waited for.
LONGEST_WAIT_SECONDS = 900
SHORT_PROMPT = "Reply with the word OK."

# Most rate limits are by the minute, so the pauses for one that states no wait must add up to more.
_RATE_LIMIT_STRETCH = 6
_PLAIN_WORD = re.compile(
    r"""[('"`\[]*([^\W\d_]?[a-z]*([-_'/][a-z]+)*|[A-Z]+|\d{1,9}([.,]\d{1,3})?[a-z]{0,2}|[-<>=+]+)[)'"`\].,:;!?]*"""
)
_ADAPTABLE = ("max_tokens", "temperature", "seed")
_SCHEMA = "response_format"
# A server error may be chance, so a schema is blamed for it only after this many.
_SCHEMA_FAILURES = 3
# The statuses with which servers say that they have too many requests.
_CROWDED = (402, 429, 503, 529)


class _Answer(NamedTuple):
    reply: Reply
    completion: Completion
    seconds: float


_Outcome = _Answer | ServerError


class ModelRefused(ModelUnavailable):
    """Asking again will not help until a person changes something: the key, the model or the URL."""


class _Unfinished(TryAgain):
    """The server broke off its reply. If that goes on for one prompt alone, the prompt is the cause."""


class _RateLimited(TryAgain):
    """The server stated no wait. While it answers other calls, this one only has to wait for its turn."""


class _AlreadyRefused(Exception):
    """The prompt was refused while this request waited for its server. It holds the refusal."""


@dataclass
class _Prompt:
    """Shared by the requests for one prompt, so that those still queued learn of its refusal."""

    refusal: TimedReply | None = None


class EndpointModel:
    def __init__(
        self,
        settings: VoterSettings,
        budget: CallBudget | None = None,
        backoff: Sequence[float] = BACKOFF_SECONDS,
    ) -> None:
        self.name = settings.name
        self.load = Load(settings.name)
        self.stated_concurrency = settings.concurrency
        self._voter = settings
        self._budget = budget
        self._retries = RetryPolicy(backoff)
        self._url = parse_url(settings.url)
        self._usual = settings.model_dump(include={"model", "temperature", "reasoning_effort"})
        self._chat_url = f"{settings.url}/chat/completions"
        self._key = _read_key(settings)
        self._throttle = Throttle(self._url.server, settings.concurrency, settings.timeout)
        self._prompts: WeakValueDictionary[Chat, _Prompt] = WeakValueDictionary()
        self._last_answered = Chat(SHORT_PROMPT)
        self._last_was_refused = False
        self._rate_limited_at: float | None = None
        self._id = sha256(settings.model_dump_json(include={"model", "url"}).encode()).hexdigest()[:16]
        # Kept with the count of calls, so that evidence is also true of replies from before a restart.
        self._rejected = set(budget.rejected(self._id) if budget else ())
        self._takes_schema, self._schema_failures = False, 0
        if budget:
            budget.set_prices([settings])
        self._context = ContextCheck(settings.model, self._ollama_models, self._count_tokens)
        try:
            self._connections = Connections(self._url, self._key)
        except (OSError, ValueError):
            fix = "check SSL_CERT_FILE, and that ALL_PROXY and HTTPS_PROXY name an http proxy"
            raise BadInput(self._about(f"the network settings are unusable; {fix}")) from None

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        """What is really sent, so it changes when the server rejects a parameter."""
        extra = self._voter.extra
        return self._parameters(self._voter.max_tokens) | ({"extra": json.dumps(extra)} if extra else {})

    @property
    def concurrency(self) -> int:
        """How many calls may be under way now. Further ones queue, and cost nothing if they are cancelled."""
        return self._throttle.limit

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        return (await self.timed_sample(prompt, seed)).reply

    async def timed_sample(self, prompt: Prompt, seed: int) -> TimedReply:
        prompt = as_chat(prompt)
        shared, asked = self._prompts.setdefault(prompt, _Prompt()), time.monotonic()
        try:
            async with self._throttle.calls:
                timed = shared.refusal or await self._reply(prompt, seed)
        except _AlreadyRefused as refused:
            timed = refused.args[0]
        except TryAgain as outage:
            raise ModelUnavailable(self._about(str(outage))) from None
        except asyncio.CancelledError:
            self.load = self.load._replace(withdrawn=self.load.withdrawn + 1)
            raise
        if timed.reply.refused:
            shared.refusal = timed
        name, replies, seconds, withdrawn = self.load
        self.load = Load(name, replies + 1, seconds + time.monotonic() - asked, withdrawn)
        return timed

    async def close(self) -> None:
        self._throttle.close()
        await self._connections.close()

    async def _reply(self, prompt: Chat, seed: int) -> TimedReply:
        try:
            found = await self._ask(prompt, seed)
        except _Unfinished as failure:
            if self._last_answered.text == SHORT_PROMPT:  # the server has finished no reply at all
                raise
            found = ServerError(200, str(failure), "", None)
        if isinstance(found, ServerError):
            found = await self._confirm_refusal(found, prompt, seed)
        self._last_was_refused = isinstance(found, ServerError)
        if isinstance(found, ServerError):
            reason = found.refusal(self._voter.max_tokens) or Discard.PROMPT_REFUSED
            return TimedReply(Reply(f"HTTP {found.status}: {self._server_says(found)}", 0, discard=reason), 0)
        reply = await self._context.checked(found.reply, prompt, found.completion)
        if not reply.discard:
            self._last_answered = prompt
        return TimedReply(reply, found.seconds)

    async def _confirm_refusal(self, fault: ServerError, prompt: Chat, seed: int) -> _Outcome:
        """Try a prompt that should work, unless the error can only be about this one. Raises if both fail."""
        reason = fault.refusal(self._voter.max_tokens)
        # A suspended account is refused in the words of a content filter, but with a 403 or every time.
        may_be_suspended = fault.status == 403 or self._last_was_refused
        if reason == Discard.PROMPT_TOO_LONG or (reason and not may_be_suspended):
            return fault
        if isinstance(await self._ask(self._last_answered, seed, is_control=True), ServerError):
            raise self._refusal_of_all(fault)
        with suppress(_Unfinished):
            return fault if reason else await self._ask(prompt, seed)
        return fault

    async def _ask(self, prompt: Chat, seed: int, max_tokens: int = 0, is_control: bool = False) -> _Outcome:
        """A fault is returned if this prompt may be its cause. All others are retried or raised.

        A control is a prompt that should work, so an empty answer to it is an outage.
        """
        replies = self.load.replies

        async def attempt() -> _Outcome:
            nonlocal replies
            try:
                return await self._ask_once(prompt, seed, max_tokens or self._voter.max_tokens, is_control)
            except _RateLimited as limited:
                limited.free, replies = self.load.replies > replies, self.load.replies
                raise

        return await self._retries.call_async(attempt)

    async def _ask_once(
        self, prompt: Chat, seed: int, max_tokens: int, is_control: bool, with_schema: bool = True
    ) -> _Outcome:
        budget = self._budget
        try:
            async with (
                budget.call(self._voter, size(prompt), max_tokens) if budget else nullcontext() as call,
                self._throttle.request() as request,
            ):
                if not is_control and (shared := self._prompts.get(prompt)) and shared.refusal:
                    raise _AlreadyRefused(shared.refusal)
                body = (self._voter.extra or {}) | self._parameters(max_tokens)
                body["messages"] = messages(prompt)
                if "seed" not in self._rejected:
                    body["seed"] = seed
                if has_schema := bool(
                    with_schema and prompt.schema and _SCHEMA not in {*body, *self._rejected}
                ):
                    schema = {"name": "answer", "strict": True, "schema": json.loads(prompt.schema)}
                    body[_SCHEMA] = {"type": "json_schema", "json_schema": schema}
                if budget and call:
                    await budget.spend(call)
                refund = partial(self._refund, call)
                status, headers, content = await self._connections.request(self._chat_url, body, refund)
                completion = Completion.read(content) if status == 200 else None
                if call:
                    _note_tokens(call, status, content, completion)
                reply = completion.reply(max_tokens) if completion else None
                if reply:
                    request.is_answered = True
                else:
                    texts = [message["content"] for message in body["messages"]]
                    fault = read_fault(status, headers, content, texts)
                    request.is_turned_away = fault.status in _CROWDED
        except TimeoutError:
            raise TryAgain(
                f"no reply within {self._voter.timeout:g} s; raise its `timeout` in a voters file"
            ) from None
        except CANNOT_CONNECT:
            raise TryAgain("cannot connect; start the server, or check the URL and its certificate") from None
        except BROKEN:
            raise TryAgain("the connection broke; check the server") from None
        if completion:
            self._rate_limited_at = None
        if completion and reply:
            self._takes_schema |= has_schema
            return _Answer(reply, completion, request.seconds or 0)

        is_refusal = bool(fault.refusal(max_tokens))
        # An error may quote the prompt, so a parameter that the prompt mentions is left for a control to find.
        words = "" if is_control else " ".join(texts).lower()
        sent = (name for name in _ADAPTABLE if name in body and name not in words)
        if not is_refusal and (rejected := next(filter(fault.rejects, sent), None)):
            self._reject(rejected)
            refund()
            return await self._ask_once(prompt, seed, max_tokens, is_control, with_schema)
        # Servers reject a schema in too many ways to list, so the test is whether they answer without it.
        is_bad_request = fault.status in (400, 422) and not is_refusal
        is_busy_or_shut = fault.status in (401, *_CROWDED) or fault.is_quota_spent
        if has_schema and not is_busy_or_shut and (is_bad_request or completion or not self._takes_schema):
            if 400 <= fault.status < 500:
                refund()
            found = await self._ask_once(prompt, seed, max_tokens, is_control, with_schema=False)
            if isinstance(found, _Answer):
                self._schema_failures += not self._takes_schema
                if is_bad_request or self._schema_failures >= _SCHEMA_FAILURES:
                    self._reject(_SCHEMA)
            return found

        if is_refusal:
            return fault
        if completion and is_control:
            raise TryAgain("its responses hold no message; check the server and the URL")
        if completion:
            return fault._replace(message="the answer holds no message")
        if fault.status in (400, 403, 413, 422, 451) and not fault.is_quota_spent:
            return fault
        if fault.status in (402, 429):
            refund()
        raise self._explain(fault)

    def _parameters(self, max_tokens: int) -> dict[str, Any]:
        sent = {name: value for name, value in self._usual.items() if name not in self._rejected}
        limit = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        return sent | {limit: max_tokens}

    async def _ollama_models(self) -> Any:
        try:
            async with asyncio.timeout(10):
                _, _, content = await self._connections.request(
                    f"{self._voter.url.removesuffix('/v1')}/api/ps"
                )
            return json.loads(content)
        except (*BROKEN, ValueError):
            return None

    async def _count_tokens(self, prompt: Chat) -> int:
        found = await self._ask(prompt, 0, max_tokens=1)
        return 0 if isinstance(found, ServerError) else found.completion.prompt_tokens

    def _refund(self, call: Call | None) -> None:
        if self._budget and call:
            self._budget.refund(call)

    def _reject(self, parameter: str) -> None:
        self._rejected.add(parameter)
        if self._budget:
            self._budget.reject(self._id, parameter)

    def _explain(self, fault: ServerError) -> Exception:
        status, wait, words = fault.status, fault.wait, repr(self._server_says(fault))
        if fault.is_quota_spent:
            cause = (
                f"its quota or credit is spent (HTTP {status}: {words}); top it up, or wait until it renews"
            )
        elif wait is not None and wait > LONGEST_WAIT_SECONDS:
            cause = f"it is rate-limited for another {wait / 60:,.0f} minutes (HTTP {status}); try again then"
            return ModelUnavailable(self._about(cause))
        elif status in (402, 429):
            cause = f"it is rate-limited (HTTP {status}: {words}); lower its concurrency or try later"
            if wait is None:
                return _RateLimited(cause, stretch=_RATE_LIMIT_STRETCH)
            self._rate_limited_at = self._rate_limited_at or time.monotonic()
            if time.monotonic() - self._rate_limited_at <= LONGEST_WAIT_SECONDS:
                return TryAgain(cause, wait, free=True)
            self._rate_limited_at = None
            return ModelUnavailable(self._about(cause))
        elif status in (408, 409) or status >= 500:
            return TryAgain(f"the server failed (HTTP {status}) with {words}; try later", wait or 0)
        elif status < 300:
            cause = f"the answer is not a finished chat completion ({words}); check the server and the URL"
            return (_Unfinished if "finish_reason=" in fault.fields else TryAgain)(cause, wait or 0)
        elif status < 400:
            cause = f"the URL redirects (HTTP {status}), and redirects are not followed; use the final URL"
        elif status in (404, 405):
            fix = "check its name, and that the URL is the API's base, which usually ends in /v1"
            is_azure = "/openai/deployments" in self._url.path or self._url.host.endswith(".azure.com")
            cause = f"model {self._voter.model!r} was not found (HTTP {status}); {AZURE_ADVICE if is_azure else fix}"
        else:
            return self._refusal_of_all(fault)
        return ModelRefused(self._about(cause))

    def _refusal_of_all(self, fault: ServerError) -> ModelUnavailable:
        status, variable, words = fault.status, self._voter.key_env, repr(self._server_says(fault))
        if status in (401, 403):
            # The server's own words are left out here, since they often quote part of the key.
            fix = f"check the key in {variable}" if variable else "name its API key's variable with key_env"
            return ModelRefused(self._about(f"access is refused (HTTP {status}); {fix}"))
        cause = f"every request is refused (HTTP {status}) with {words}; fix its settings"
        return ModelRefused(self._about(cause))

    def _server_says(self, fault: ServerError) -> str:
        """One line that is safe to publish: no key, account or address."""
        words, url = fault.message[:2000], self._url
        for secret in filter(None, [self._key, url.path, *(p for p in url.path.split("/") if len(p) > 3)]):
            words = words.replace(secret, "...")
        # Keys are often quoted in part, so only plain words and numbers pass.
        plain = (word if _PLAIN_WORD.fullmatch(word) else "..." for word in words.split())
        return "".join(filter(str.isprintable, " ".join(plain)))[:300]

    def _about(self, cause: str) -> str:
        return f"voter {self.name} at {self._url.server}: {cause}"


def _note_tokens(call: Call, status: int, content: bytes, completion: Completion | None) -> None:
    call.tokens = completion.billed if completion else billed_tokens(content)
    call.reply_size = completion.size if completion else None
    # An error inside a 200 may have come after the model started.
    call.is_free = status != 200 and not any(call.tokens)


def _read_key(voter: VoterSettings) -> str:
    if voter.key_env is None:
        return ""
    key = os.environ.get(voter.key_env, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        fault = "holds a space or another character that an API key cannot have" if key else "is not set"
        raise BadInput(f"voter {voter.name}: {voter.key_env} {fault}; set it to the API key")
    return key
