"""A model behind an OpenAI-compatible API."""

import asyncio
import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.retry import RetryPolicy, TryAgain
from vagusmaker_agents.models.base import Load, ModelUnavailable, Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.responses import Completion, ContextCheck, ServerError, read_fault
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
# One thread, because the budget's file lock keeps no queue: with more, later requests could take the last calls.
_COUNTING = ThreadPoolExecutor(1)

_Outcome = tuple[Reply, Completion] | ServerError


class ModelRefused(ModelUnavailable):
    """Asking again will not help until a person changes something: the key, the model or the URL."""


class _Unfinished(TryAgain):
    """The server broke off its reply. If that goes on for one prompt alone, the prompt is the cause."""


@dataclass
class _Prompt:
    """Shared by the requests for one prompt, so that those still queued learn of its refusal."""

    refusal: Reply | None = None


class EndpointModel:
    def __init__(
        self,
        settings: VoterSettings,
        budget: CallBudget | None = None,
        backoff: Sequence[float] = BACKOFF_SECONDS,
    ) -> None:
        # It is slow to import, so it waits until a model is used.
        import httpx

        self.name = settings.name
        self.load = Load(settings.name)
        self._voter = settings
        self._budget = budget
        self._retries = RetryPolicy(backoff)
        self._url = parse_url(settings.url)
        self._key = _read_key(settings)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._prompts: WeakValueDictionary[str, _Prompt] = WeakValueDictionary()
        self._last_answered = SHORT_PROMPT
        self._last_was_refused = False
        self._rate_limited_at: float | None = None
        self._id = sha256(settings.model_dump_json(include={"model", "url"}).encode()).hexdigest()[:16]
        # Kept with the count of calls, so that evidence is also true of replies from before a restart.
        self._rejected = set(budget.rejected(self._id) if budget else ())
        self._context = ContextCheck(settings.model, self._ollama_models, self._count_tokens)
        headers = {"User-Agent": "vagusmaker", "Accept": "application/json"}
        try:
            self._client = httpx.AsyncClient(
                headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
                follow_redirects=False,
                limits=httpx.Limits(max_connections=settings.concurrency),
                timeout=None,
                # Prompts for a local model must not leave through a proxy.
                trust_env=not self._url.is_local,
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL):
            fix = "check SSL_CERT_FILE, and that ALL_PROXY and HTTPS_PROXY name an http proxy"
            raise BadInput(self._about(f"the network settings are unusable; {fix}")) from None

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        """What is really sent, so it changes when the server rejects a parameter."""
        extra = self._voter.extra
        return self._parameters(self._voter.max_tokens) | ({"extra": json.dumps(extra)} if extra else {})

    async def sample(self, question: Question, prompt: str, seed: int) -> Reply:
        shared, asked = self._prompts.setdefault(prompt, _Prompt()), time.monotonic()
        # The slot is kept while waiting, so that a rate limit slows the whole voter down.
        async with self._slots:
            try:
                reply = shared.refusal or await self._reply(prompt.encode(errors="replace").decode(), seed)
            except TryAgain as outage:
                raise ModelUnavailable(self._about(str(outage))) from None
            if reply.refused:
                shared.refusal = reply
            self.load = Load(self.name, self.load.replies + 1, self.load.seconds + time.monotonic() - asked)
            return reply

    async def close(self) -> None:
        await self._client.aclose()

    async def _reply(self, prompt: str, seed: int) -> Reply:
        try:
            found = await self._ask(prompt, seed)
        except _Unfinished as failure:
            if self._last_answered == SHORT_PROMPT:  # the server has finished no reply at all
                raise
            found = ServerError(200, str(failure), "", None)
        if isinstance(found, ServerError):
            found = await self._confirm_refusal(found, prompt, seed)
        self._last_was_refused = isinstance(found, ServerError)
        if isinstance(found, ServerError):
            reason = found.refusal(self._voter.max_tokens) or Discard.PROMPT_REFUSED
            return Reply(f"HTTP {found.status}: {self._server_says(found)}", 0, discard=reason)
        reply, completion = found
        reply = await self._context.checked(reply, prompt, completion)
        if not reply.discard:
            self._last_answered = prompt
        return reply

    async def _confirm_refusal(self, fault: ServerError, prompt: str, seed: int) -> _Outcome:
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

    async def _ask(self, prompt: str, seed: int, max_tokens: int = 0, is_control: bool = False) -> _Outcome:
        """A fault is returned if this prompt may be its cause. All others are retried or raised.

        A control is a prompt that should work, so an empty answer to it is an outage.
        """
        attempt = partial(self._ask_once, prompt, seed, max_tokens or self._voter.max_tokens, is_control)
        return await self._retries.call_async(attempt)

    async def _ask_once(self, prompt: str, seed: int, max_tokens: int, is_control: bool) -> _Outcome:
        body = (self._voter.extra or {}) | self._parameters(max_tokens)
        body["messages"] = [{"role": "user", "content": prompt}]
        if "seed" not in self._rejected:
            body["seed"] = seed
        status, headers, content = await self._post(body)
        completion = Completion.read(content) if status == 200 else None
        if completion:
            self._rate_limited_at = None
        if completion and (reply := completion.reply(max_tokens)):
            return reply, completion

        fault = read_fault(status, headers, content, prompt)
        if fault.refusal(max_tokens):
            return fault
        if completion and is_control:
            raise TryAgain("its responses hold no message; check the server and the URL")
        if completion:
            return fault._replace(message="the answer holds no message")
        # An error may quote the prompt, so a parameter that the prompt mentions is left for a control to find.
        sent = (name for name in _ADAPTABLE if name in body and (is_control or name not in prompt.lower()))
        if rejected := next(filter(fault.rejects, sent), None):
            self._rejected.add(rejected)
            await self._count(lambda budget: budget.refund(self._id, rejected))
            return await self._ask_once(prompt, seed, max_tokens, is_control)
        if fault.status in (400, 403, 413, 422, 451) and not fault.is_quota_spent:
            return fault
        if fault.status in (402, 429):
            await self._count(CallBudget.refund)
        raise self._explain(fault)

    def _parameters(self, max_tokens: int) -> dict[str, Any]:
        sent = self._voter.model_dump(include={"model", "temperature", "reasoning_effort"} - self._rejected)
        limit = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        return sent | {limit: max_tokens}

    async def _post(self, body: Mapping[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        import httpx

        await self._count(CallBudget.spend)
        try:
            async with asyncio.timeout(self._voter.timeout):
                response = await self._client.post(f"{self._voter.url}/chat/completions", json=body)
        except TimeoutError:
            raise TryAgain(
                f"no reply within {self._voter.timeout:g} s; raise its `timeout` in a voters file"
            ) from None
        except (httpx.ConnectError, httpx.ProxyError, httpx.InvalidURL):
            await self._count(CallBudget.refund)
            raise TryAgain("cannot connect; start the server, or check the URL and its certificate") from None
        except (httpx.HTTPError, OSError):
            raise TryAgain("the connection broke; check the server") from None
        return response.status_code, response.headers, response.content

    async def _ollama_models(self) -> Any:
        import httpx

        try:
            response = await self._client.get(f"{self._voter.url.removesuffix('/v1')}/api/ps", timeout=10)
            return response.json()
        except (httpx.HTTPError, OSError, ValueError):
            return None

    async def _count_tokens(self, prompt: str) -> int:
        found = await self._ask(prompt, 0, max_tokens=1)
        return 0 if isinstance(found, ServerError) else found[1].prompt_tokens

    async def _count(self, change: Callable[[CallBudget], None]) -> None:
        if self._budget:
            await asyncio.wrap_future(_COUNTING.submit(change, self._budget))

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
                return TryAgain(cause, stretch=_RATE_LIMIT_STRETCH)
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


def _read_key(voter: VoterSettings) -> str:
    if voter.key_env is None:
        return ""
    key = os.environ.get(voter.key_env, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        fault = "holds a space or another character that an API key cannot have" if key else "is not set"
        raise BadInput(f"voter {voter.name}: {voter.key_env} {fault}; set it to the API key")
    return key
