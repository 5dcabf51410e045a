import asyncio
import os
import random
import socket
import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.model_server import DROP, ModelServer, Response, completion, failure
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Question
from vagusmaker_agents.models.base import ModelUnavailable, OutOfCalls, Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel, ModelRefused
from vagusmaker_agents.models.voters import parse_voter

QUESTION = Question(0, bytes(32))


@pytest.fixture
def server():
    with ModelServer(lambda request: "yes") as server:
        yield server


def ask(url, seeds=(1,), budget=None, backoff=(0, 0), **settings):
    """The replies to one concurrent request per seed."""

    async def run():
        model = EndpointModel(parse_voter(f"small@{url}", **settings), budget, backoff)
        try:
            return await asyncio.gather(*(model.sample(QUESTION, "well? 塔", seed) for seed in seeds))
        finally:
            await model.close()

    return asyncio.run(run())


def test_each_request_carries_the_temperature_and_its_own_seed(server):
    assert ask(server.url, seeds=[5, 6], concurrency=1) == [Reply("yes", 5)] * 2
    common = {"model": "small", "messages": [{"role": "user", "content": "well? 塔"}], "max_tokens": 750}
    assert [request.body for request in server.requests] == [
        common | {"temperature": 0.7, "seed": seed} for seed in (5, 6)
    ]


def test_published_settings_hold_no_key_or_url(server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-secret")
    model = EndpointModel(parse_voter(f"small@{server.url}", key_env="OWN_KEY"))
    assert model.settings == {"model": "small", "temperature": 0.7, "max_tokens": 750}


@pytest.mark.parametrize(("key_env", "sent"), [(None, None), ("OWN_KEY", "Bearer own")])
def test_nothing_else_in_the_environment_reaches_an_endpoint(server, monkeypatch, key_env, sent):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: foreign\nX-Key: foreign\nUser-Agent: foreign")
    monkeypatch.setenv("OWN_KEY", "own\r\n")
    with ModelServer(lambda request: "no") as elsewhere:
        for name in ("OPENAI_BASE_URL", "http_proxy", "all_proxy"):
            monkeypatch.setenv(name, elsewhere.url)
        ask(server.url, key_env=key_env)
    [request] = server.requests
    assert request.headers.get("authorization") == sent
    assert "foreign" not in str(request)
    assert not elsewhere.requests


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_remote_model_is_reached_through_the_proxy(server, monkeypatch, tmp_path, no_proxies, variable):
    (tmp_path / "netrc").write_text("default login me password foreign\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv(variable, f"me:word@127.0.0.1:{server.server_port}")
    assert ask("http://model.invalid/v1") == [Reply("yes", 5)]
    [request] = server.requests
    assert request.path == "http://model.invalid/v1/chat/completions"
    assert request.headers["proxy-authorization"] == "Basic bWU6d29yZA=="
    assert "authorization" not in request.headers


def test_a_proxy_never_sees_the_key_for_an_https_model(server, monkeypatch, tmp_path, no_proxies):
    monkeypatch.setenv("OWN_KEY", "own-secret")
    monkeypatch.setenv("HTTPS_PROXY", server.url.removesuffix("/v1"))
    budget = CallBudget(tmp_path / "calls.json", None)
    with pytest.raises(ModelUnavailable, match="cannot connect"):
        ask("https://model.invalid/v1", budget=budget, backoff=(), key_env="OWN_KEY")
    [request] = server.requests
    assert request.path == "model.invalid:443" and "secret" not in str(request)
    assert budget.used == 0


@pytest.mark.parametrize(
    ("variable", "value"), [("ALL_PROXY", "socks5://127.0.0.1"), ("SSL_CERT_FILE", "/none")]
)
def test_unusable_network_settings_are_named(monkeypatch, no_proxies, variable, value):
    monkeypatch.setenv(variable, value)
    voter = parse_voter("small@https://api.model.invalid/v1")
    with pytest.raises(BadInput, match=variable):
        EndpointModel(voter)
    if variable == "ALL_PROXY":
        monkeypatch.setenv("NO_PROXY", "other.invalid, .model.invalid")
        EndpointModel(voter)


def test_a_certificate_must_be_trusted(monkeypatch, tmp_path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = draft.add_extension(names, critical=False).sign(key, SHA256()).public_bytes(Encoding.PEM)
    pem = tmp_path / "server.pem"
    pem.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ModelServer(lambda request: "yes")
    context.load_cert_chain(pem)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        with pytest.raises(ModelUnavailable, match="its certificate"):
            ask(server.url.replace("http", "https"), backoff=())
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert ask(server.url.replace("http", "https")) == [Reply("yes", 5)]
    assert len(server.requests) == 1


def test_a_redirect_is_not_followed(server):
    with ModelServer(lambda request: Response(b"", 307, {"Location": server.url})) as moved:
        with pytest.raises(ModelRefused, match="redirects"):
            ask(moved.url)
        assert not server.requests


@pytest.mark.parametrize("key", ["", "two words", "“quoted”"])
def test_an_unusable_key_is_refused_before_any_request(server, monkeypatch, key):
    monkeypatch.setenv("OWN_KEY", key)
    with pytest.raises(BadInput, match="OWN_KEY"):
        ask(server.url, key_env="OWN_KEY")


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        (completion("<think>hm</think> yes "), Reply("<think>hm</think> yes ", 5)),
        (completion("half", "length"), Reply("half", 5, truncated=True)),
        (completion(None, "length"), Reply("", 5, truncated=True)),
        (completion("", reasoning_content="hm"), Reply("", 5, truncated=True)),
        (completion("", tokens=750), Reply("", 750, truncated=True)),
        (completion(""), Reply("", 5)),
        (completion("yes", reasoning="hm"), Reply("yes", 5)),
        (completion("123456789", tokens=None), Reply("123456789", 3)),
        (completion("over", tokens=751), Reply("over", 751, truncated=True)),
        (completion("x" * 99_999), Reply("x" * 12_000, 5, truncated=True)),
        (completion([{"type": "thinking"}, {"type": "text", "text": "yes"}]), Reply("yes", 5)),
        (completion("a\ud800\0"), Reply("a?\0", 5)),
    ],
)
def test_replies_as_servers_send_them(server, response, reply):
    server.script = lambda request: response
    assert ask(server.url) == [reply]


def test_parameters_that_an_endpoint_refuses_are_given_up(server):
    def script(request):
        if "max_tokens" in request.body:
            return failure(400, "'max_tokens' is unsupported; use 'max_completion_tokens'")
        return failure(422, "unknown field seed") if "seed" in request.body else "yes"

    server.script = script
    assert len(ask(server.url, seeds=range(6), backoff=(), concurrency=2)) == 6
    assert server.requests[-1].body["max_completion_tokens"] == 750
    assert len(server.requests) <= 6 + 2 * 2


@pytest.mark.parametrize(
    "fault",
    [
        failure(429, headers={"Retry-After": "nonsense"}),
        failure(503),
        DROP,
        Response(b"<html>"),
        Response({"error": "upstream"}),
        Response(b"{", headers={"Content-Length": 99}),
        completion("hal", "error"),
        completion("yes", "insufficient_system_resource"),
        Response({"error": {"code": 502, "message": "Provider returned error"}}),
        Response({"choices": [{"message": {"content": "yes"}, "error": {"code": 502, "message": "lost"}}]}),
    ],
)
def test_an_outage_is_retried_a_bounded_number_of_times(server, fault):
    server.script = lambda request: fault if request.number < 5 else "yes"
    with pytest.raises(ModelUnavailable, match=r"voter small at 127\.0\.0\.1") as outage:
        ask(server.url)
    assert not isinstance(outage.value, ModelRefused)
    assert len(server.requests) == 3
    assert ask(server.url) == [Reply("yes", 5)]


def test_retry_after_is_waited_out(server):
    opens = []

    def script(request):
        opens.append(time.monotonic() + 0.3)
        return "yes" if time.monotonic() >= opens[0] else failure(429, headers={"Retry-After": "0.3"})

    server.script = script
    assert ask(server.url, backoff=[0]) == [Reply("yes", 5)]


@pytest.mark.parametrize(
    "when", ["86400", formatdate(time.time() + 86_400, usegmt=True)], ids=["seconds", "date"]
)
def test_a_very_long_retry_after_is_reported_at_once(server, when):
    server.script = lambda request: failure(429, headers={"Retry-After": when})
    with pytest.raises(ModelUnavailable, match="rate-limited"):
        ask(server.url)
    assert len(server.requests) == 1


def test_a_silent_server_times_out(server):
    given_up = threading.Event()
    server.script = lambda request: given_up.wait(60) and "late"
    with pytest.raises(ModelUnavailable, match=r"no reply within 0\.1 s"):
        ask(server.url, timeout=0.1)
    given_up.set()


@pytest.mark.parametrize(
    ("status", "code", "cure"),
    [
        (401, None, "check the key in OWN_KEY"),
        (404, None, "'small' was not found"),
        (429, "insufficient_quota", "quota or credit is spent"),
        (400, None, "no good"),
    ],
)
def test_a_lasting_fault_fails_at_once_with_its_cure_and_no_secret(server, monkeypatch, status, code, cure):
    monkeypatch.setenv("OWN_KEY", "own-secret")
    server.script = lambda request: failure(status, f"no good\n\x1b[2J {request.path} own-secret", code)
    with pytest.raises(ModelRefused, match=cure) as refusal:
        ask(f"{server.url}/path-secret", key_env="OWN_KEY")
    # A 400 is told from one prompt's refusal by asking another.
    assert len(server.requests) == 1 + (status == 400)
    assert str(refusal.value).isprintable()
    assert "secret" not in str(refusal.value)


def test_an_absurd_count_of_tokens_gives_a_reply_that_is_too_long_and_can_be_stored(server):
    server.script = lambda request: completion("yes", tokens=10**30)
    assert ask(server.url) == [Reply("yes", 2**31 - 1, True)]


def test_fuzzed_bodies_give_a_reply_or_a_clear_error(server):
    def junk(rng, depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice([None, -1, 1.5, True, "", "\ud800", [], {}])
        keys = ["choices", "message", "content", "usage", "completion_tokens", "error", "code", "type"]
        value = {key: junk(rng, depth - 1) for key in rng.sample(keys, 4)}
        return rng.choice([value, [value]])

    def script(request):
        rng = random.Random(request.body["seed"])
        return rng.choice([Response(junk(rng, 3), rng.choice([200, 400, 500])), completion(junk(rng, 1))])

    async def run():
        model = EndpointModel(parse_voter(f"small@{server.url}"), backoff=())
        replies = []
        for seed in range(150):
            with suppress(ModelUnavailable):
                replies.append(await model.sample(QUESTION, "well?", seed))
        await model.close()
        return replies

    server.script = script
    assert {reply.text for reply in asyncio.run(run()) if not reply.discard} == {"", "?"}


def test_concurrency_bounds_the_calls_in_flight(server):
    together, in_flight, counts = threading.Barrier(3, timeout=20), set(), []

    def script(request):
        in_flight.add(request.number)
        together.wait()
        time.sleep(0.05)
        counts.append(len(in_flight))
        in_flight.remove(request.number)
        return "yes"

    server.script = script
    ask(server.url, seeds=range(9), concurrency=3)
    assert max(counts) == 3


@pytest.mark.parametrize("concurrency", [2, None])
def test_a_withdrawn_call_counts_only_if_it_was_sent_and_frees_its_slot(server, tmp_path, concurrency):
    budget, withdrawn = CallBudget(tmp_path / "calls.json", None), threading.Event()
    server.script = lambda request: withdrawn.wait(60) and "yes"

    async def run():
        model = EndpointModel(parse_voter(f"small@{server.url}", concurrency=concurrency), budget)

        async def withdraw(when):
            calls = [asyncio.create_task(model.sample(QUESTION, "well?", seed)) for seed in range(100)]
            while not when():
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)

        await withdraw(lambda: budget.used)  # while they connect
        assert budget.used == 0
        await withdraw(lambda: len(server.requests) == model.concurrency)
        assert (budget.used, model.load.withdrawn) == (model.concurrency, 200)
        withdrawn.set()
        await asyncio.gather(*(model.sample(QUESTION, "well?", seed) for seed in range(10)))
        await model.close()

    asyncio.run(run())
    assert budget.used == len(server.requests)


def test_a_rate_limit_uses_up_no_retries_while_other_calls_are_answered(server):
    async def run():
        loop, model = (
            asyncio.get_running_loop(),
            EndpointModel(parse_voter(f"small@{server.url}"), backoff=[0]),
        )

        def script(request):
            if request.prompt == "other" or request.number > 6:
                return "yes"
            asyncio.run_coroutine_threadsafe(model.sample(QUESTION, "other", 1), loop).result()
            return failure(429)

        server.script = script
        try:
            return await model.sample(QUESTION, "well?", 0)
        finally:
            await model.close()

    assert asyncio.run(run()) == Reply("yes", 5)


def test_a_refused_prompt_is_not_sent_by_calls_that_waited_for_a_shared_server(server):
    done = threading.Event()
    refusal = failure(400, "The prompt was filtered", "content_filter")
    server.script = lambda request: refusal if request.prompt == "bad" else done.wait(60) and "yes"

    async def run():
        busy, other = (EndpointModel(parse_voter(f"{name}@{server.url}")) for name in "ab")
        held = asyncio.gather(*(busy.sample(QUESTION, "good", seed) for seed in range(busy.concurrency)))
        replies = await asyncio.gather(*(other.sample(QUESTION, "bad", seed) for seed in range(5)))
        done.set()
        await held
        await asyncio.gather(busy.close(), other.close())
        return replies

    assert all(reply.refused for reply in asyncio.run(run()))
    assert [request.prompt for request in server.requests].count("bad") == 1


def test_retries_count_against_the_budget(server, tmp_path):
    server.script = lambda request: failure(500)
    with pytest.raises(OutOfCalls):
        ask(server.url, budget=CallBudget(tmp_path / "calls.json", 2))
    assert len(server.requests) == 2


def test_the_last_calls_go_to_those_that_asked_first(server, tmp_path):
    async def run():
        budget = CallBudget(tmp_path / "calls.json", 2)
        models = [EndpointModel(parse_voter(f"{name}@{server.url}"), budget) for name in "ab"]
        asked = [model.sample(QUESTION, "well?", seed) for seed, model in enumerate(models * 2)]
        outcomes = await asyncio.gather(*asked, return_exceptions=True)
        await asyncio.gather(*(model.close() for model in models))
        return list(map(type, outcomes))

    assert asyncio.run(run()) == [Reply, Reply, OutOfCalls, OutOfCalls]


def test_a_server_that_is_down_costs_no_calls(tmp_path):
    budget = CallBudget(tmp_path / "calls.json", 1)
    with socket.socket() as closed, pytest.raises(ModelUnavailable, match="cannot connect"):
        closed.bind(("127.0.0.1", 0))
        ask(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", budget=budget)
    assert budget.used == 0
