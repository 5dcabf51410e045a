"""The errors and endings that providers send, and what each must lead to."""

import asyncio
import json

import pytest

from tests.support.model_server import ModelServer, Response, completion, failure
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Discard, Question
from vagusmaker_agents.models.base import ModelUnavailable, Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel, ModelRefused
from vagusmaker_agents.models.reply_store import voter_key
from vagusmaker_agents.models.responses import read_fault
from vagusmaker_agents.models.voters import load_voters, parse_voter

LONG, FILTERED, UNKNOWN = Discard.PROMPT_TOO_LONG, Discard.PROMPT_FILTERED, Discard.PROMPT_REFUSED
YES = Reply("yes", 5)
OVER = "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens."


def error(status, **fields):
    return Response({"error": fields}, status)


def gemini(status, message, *details):
    return Response([{"error": {"code": status, "message": message, "details": details}}], status)


def gemini_quota(quota):
    return gemini(
        429, "You exceeded your current quota", {"violations": [{"quotaId": quota}]}, {"retryDelay": "0s"}
    )


@pytest.fixture
def server():
    with ModelServer(lambda request: "yes") as server:
        yield server


def ask(server, *prompts, budget=None, backoff=(), **settings):
    """The replies, and the settings that evidence would then give."""

    async def run():
        model = EndpointModel(parse_voter(f"m@{server.url}", concurrency=1, **settings), budget, backoff)
        try:
            asked = (model.sample(Question(0, bytes(32)), prompt, 1) for prompt in prompts)
            return await asyncio.gather(*asked), model.settings
        finally:
            await model.close()

    return asyncio.run(run())


REFUSALS = {
    "vLLM": (Response({"object": "error", "message": OVER, "code": 400}, 400), LONG),
    "llama.cpp": (
        failure(400, "request (9000 tokens) exceeds the available context size (4096 tokens)"),
        LONG,
    ),
    "OpenAI": (failure(400, "Input tokens exceed the configured limit", "context_length_exceeded"), LONG),
    "OpenAI by the minute": (failure(429, "Request too large for m: Limit 30000, Requested 50000"), LONG),
    "Anthropic": (failure(400, "prompt is too long: 213462 tokens > 200000 maximum"), LONG),
    "Gemini": (gemini(400, "The input token count (2000000) exceeds the maximum number of tokens"), LONG),
    "TGI": (Response({"error": "`inputs` tokens + `max_new_tokens` must be <= 4096"}, 422), LONG),
    "a proxy": (Response(b"<html>nginx</html>", 413), LONG),
    "inside a 200": (error(200, code=400, message="Provider returned error", metadata={"raw": OVER}), LONG),
    "Azure": (failure(400, "The response was filtered", "content_filter"), FILTERED),
    "OpenAI policy": (failure(400, "Your prompt was flagged", "invalid_prompt"), FILTERED),
    "OpenRouter": (error(403, message="m requires moderation", metadata={"flagged_input": OVER}), FILTERED),
    "Gemini filter": (
        Response({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        FILTERED,
    ),
    "Anthropic refusal": (completion("", "refusal"), FILTERED),
    "no choices": (Response({"choices": []}), UNKNOWN),
    "no message": (Response({"choices": [{"finish_reason": "stop"}]}), UNKNOWN),
    "new wording": (failure(400, "not this one"), UNKNOWN),
    "a firewall": (Response(b"<html>Denied</html>", 403), UNKNOWN),
}


@pytest.mark.parametrize(("response", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_prompt_is_a_reply_with_its_reason_and_queued_requests_share_it(server, response, reason):
    server.script = lambda request: response if request.prompt == "bad" else "yes"
    [first, again, other], _ = ask(server, "bad", "bad", "good")
    assert (first.discard, first.refused, again, other) == (reason, True, first, YES)
    assert first.text
    assert len(server.requests) == (4 if reason == UNKNOWN else 3 if response.status == 403 else 2)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (gemini(400, "API key not valid"), "every request is refused.*API key not valid"),
        (failure(403, "Your region is not supported"), "access is refused"),
        (error(200, code=401, message="No auth"), "access is refused"),
        (failure(400, "temperature must be between 0 and 0.5"), "between 0 and 0.5"),
        (failure(400, "This model's maximum context length is 512 tokens"), "every request is refused"),
        (Response({"choices": []}), "no message"),
        (failure(400, "Your credit balance is too low"), "quota or credit is spent"),
        (failure(402), "quota or credit is spent"),
        (gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), "quota or credit is spent"),
    ],
)
def test_a_refusal_of_every_request_stops_the_work(server, response, words):
    server.script = lambda request: response
    with pytest.raises(ModelUnavailable, match=words):
        ask(server, "any")
    assert len(server.requests) <= 2


def test_a_key_that_is_revoked_midway_is_not_taken_for_refused_prompts(server):
    server.script = lambda request: gemini(400, "API key expired") if request.number else "yes"
    with pytest.raises(ModelRefused, match="expired"):
        ask(server, "first", "second")


def test_answers_that_are_empty_for_a_while_are_an_outage(server):
    server.script = lambda request: Response({"choices": []}) if request.number < 3 else "yes"
    assert ask(server, "any", backoff=(0, 0))[0] == [YES]


def test_the_servers_words_hold_no_secret(server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-secret")
    words = f"{OVER} own-secret sk-se***ret org-secret12345 https://secret.example/x {server.url}\x1b\ud800"
    server.script = lambda request: failure(400, words)
    [reply], _ = ask(server, "any", key_env="OWN_KEY")
    assert reply.text == f"HTTP 400: {OVER} ... ... ... ... ..."


@pytest.mark.parametrize(
    ("ending", "discard"),
    [
        *[
            (ending, "")
            for ending in (None, "", "stop", "STOP", "eos", "eos_token", "end_turn", "stop_sequence")
        ],
        *[(ending, Discard.REPLY_FILTERED) for ending in ("content_filter", "SAFETY", "RECITATION")],
        *[(ending, Discard.UNFINISHED) for ending in ("tool_calls", "something_new")],
    ],
)
def test_only_a_normal_ending_can_be_a_vote(server, ending, discard):
    server.script = lambda request: completion("yes", ending)
    [reply], _ = ask(server, "any")
    assert (reply.discard, reply.refused) == (discard, False)


@pytest.mark.parametrize(
    "words",
    [
        "Unsupported value: 'temperature' does not support 0.7 with this model. Only the default (1) is supported.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
        "`temperature` is deprecated for this model.",
    ],
)
def test_a_rejected_temperature_is_dropped_for_good_and_evidence_says_so(server, tmp_path, words):
    def script(request):
        if "max_tokens" in request.body:
            return failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        return failure(400, words) if "temperature" in request.body else "yes"

    server.script, budget = script, CallBudget(tmp_path / "calls.json", 1)
    sent = {"model": "m", "max_completion_tokens": 750}
    assert ask(server, "any", budget=budget) == ([YES], sent)
    assert ask(server, budget=budget) == ([], sent)


@pytest.mark.parametrize(
    "limit",
    [
        gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"),
        failure(429, "Reduce the length of your prompts, or try again in 1ms."),
        failure(402, "in-flight budget", headers={"Retry-After": "0"}),
        error(200, code=429, message="Please retry in 0.001s"),
    ],
)
def test_a_stated_wait_uses_up_neither_retries_nor_calls(server, tmp_path, limit):
    server.script = lambda request: limit if request.number < 12 else "yes"
    budget = CallBudget(tmp_path / "calls.json", 1)
    assert ask(server, "any", budget=budget)[0] == [YES]
    assert budget.used == 1


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({}, {"details": [{"retryDelay": "37s"}]}, 37),
        ({}, {"message": "Please try again in 1m2.5s."}, 62.5),
        ({}, {"message": "Please retry after 6 seconds."}, 6),
        ({"retry-after-ms": "1500", "retry-after": "2"}, {}, 1.5),
        ({}, {"message": "Try again in a moment."}, None),
    ],
)
def test_the_wait_is_read_wherever_it_is_stated(headers, body, seconds):
    assert read_fault(429, headers, json.dumps({"error": body}).encode(), []).wait == seconds


def test_reasoning_effort_and_extra_are_sent_with_their_types_and_published(server, tmp_path):
    (tmp_path / "voters.yaml").write_text(
        f"voters:\n- model: m\n  url: {server.url}\n  reasoning_effort: none\n"
        "  extra: {template: {think: false}, top_p: 0.9, stop: ['1', no, 007]}\n"
    )
    [voter] = load_voters(tmp_path / "voters.yaml")
    extra = {"template": {"think": False}, "top_p": 0.9, "stop": ["1", "no", "007"]}
    _, settings = ask(server, "any", **voter.model_dump(include={"reasoning_effort", "extra"}))
    assert server.requests[0].body.items() >= (extra | {"reasoning_effort": "none"}).items()
    assert (settings["reasoning_effort"], json.loads(settings["extra"])) == ("none", extra)

    plain = parse_voter(f"m@{server.url}")
    assert voter_key(voter) != voter_key(plain)
    assert not plain.model_dump().keys() & {"reasoning_effort", "extra"}


@pytest.mark.parametrize("extra", ["[1]", "{", '{"a": NaN}', '{"stream": true}', {"temperature": 0}])
def test_a_bad_extra_is_refused(extra):
    with pytest.raises(BadInput, match="extra"):
        parse_voter("m@http://127.0.0.1/v1", extra=extra)


def test_an_azure_url_with_a_version_gets_the_form_that_works():
    with pytest.raises(BadInput, match="/openai/v1"):
        parse_voter("m@https://azure.example/openai/deployments/m/chat/completions?api-version=2024-10-21")


@pytest.mark.parametrize("fingerprint", ["fp_ollama", "fp_other"])
def test_an_ollama_behind_a_proxy_that_keeps_half_the_context_is_caught_too(server, fingerprint):
    def script(request):
        words, response = len(request.prompt.split()), completion("yes")
        response.body["usage"]["prompt_tokens"] = words if words <= 4096 else 2050
        response.body["system_fingerprint"] = fingerprint
        return response

    server.script = script
    replies, _ = ask(server, *("word " * count for count in (10, 2048, 4000, 5000)))
    assert [reply.discard for reply in replies] == [
        "",
        "",
        "",
        Discard.PROMPT_CUT * (fingerprint == "fp_ollama"),
    ]


@pytest.mark.parametrize("status", [400, 403])
def test_a_suspended_account_is_no_refusal_of_each_prompt(server, status):
    server.script = lambda request: (
        "yes" if request.number == 0 else failure(status, "Against our usage policies")
    )
    with pytest.raises(ModelRefused):
        ask(server, "first", "second", "third")


def test_a_prompt_whose_reply_is_always_broken_off_is_refused(server):
    server.script = lambda request: completion("y", "error") if request.prompt == "bad" else "yes"
    (first, bad, last), _ = ask(server, "first", "bad", "last")
    assert (first, bad.discard, last) == (YES, UNKNOWN, YES)
    assert "ended the reply with error" in bad.text


def test_only_plain_words_of_a_refusal_are_published(server):
    words = (
        "Prompt flagged (4,096 tokens) for gsk_AbCdEf01...wxyz alice@corp.example 10.1.2.3 org-7Hq2 AIzaSyB"
    )
    server.script = lambda _: failure(400, words)
    [reply], _ = ask(server, "prompt")
    assert reply.text == "HTTP 400: Prompt flagged (4,096 tokens) for ... ... ... ... ..."


def test_a_rate_limit_that_never_lifts_ends_the_wait(server, monkeypatch):
    monkeypatch.setattr("vagusmaker_agents.models.endpoint.LONGEST_WAIT_SECONDS", 0)
    server.script = lambda _: failure(429, headers={"Retry-After": "0"})
    with pytest.raises(ModelUnavailable, match="rate-limited"):
        ask(server, "prompt")


def test_a_daily_limit_with_a_short_wait_is_waited_out(server):
    limit = failure(
        429, "You may make 15 requests per minute and 1500 per day.", headers={"Retry-After": "0"}
    )
    server.script = lambda request: "yes" if request.number else limit
    assert ask(server, "prompt")[0] == [YES]


def test_a_prompt_that_an_error_quotes_drops_no_parameter(server):
    prompt = "Say what the temperature in the room is."
    server.script = lambda request: (
        failure(400, "Bad text: the temperature in") if request.prompt == prompt else "yes"
    )
    [reply], settings = ask(server, prompt)
    assert (reply.discard, settings["temperature"]) == (UNKNOWN, 0.7)
