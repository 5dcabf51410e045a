import asyncio
import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from tests.support.model_server import ModelServer, Response, failure
from vagusmaker.kinds.base import Chat, Discard
from vagusmaker_agents.models.base import Reply, TimedReply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import parse_voter

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
CHAT = Chat("3?", (("system", "Count."), ("user", "1?"), ("assistant", "2")), json.dumps(SCHEMA))


def ask(server, prompts, budget=None, **settings):
    async def run():
        model = EndpointModel(parse_voter(f"m@{server.url}", **settings), budget, (0,))
        try:
            return [(await model.timed_sample(prompt, 1)).reply for prompt in prompts]
        finally:
            await model.close()

    return asyncio.run(run())


def test_earlier_messages_and_the_schema_are_sent_unless_the_voter_has_a_format_of_its_own():
    with ModelServer(lambda request: "4") as server:
        ask(server, [CHAT])
        ask(server, [CHAT], extra={"response_format": {"type": "text"}})
    ours, own = (request.body for request in server.requests)
    assert [(each["role"], each["content"]) for each in ours["messages"]] == [*CHAT.earlier, ("user", "3?")]
    named = {"name": "answer", "strict": True, "schema": SCHEMA}
    assert ours["response_format"] == {"type": "json_schema", "json_schema": named}
    assert own["response_format"] == {"type": "text"}


@pytest.mark.parametrize(
    "rejection",
    [
        failure(400, "This response_format type is unavailable now"),
        failure(400, "Bad request"),
        failure(400, "Invalid schema: string too long"),
        failure(403, "Not in your plan"),
        failure(404, "No endpoints found that can handle the requested parameters"),
        failure(422, "参数错误"),
        failure(500, "Internal Server Error"),
        Response({"error": {"message": "Provider returned error", "code": 502}}),
        Response({"choices": []}),
    ],
)
def test_a_server_that_rejects_the_schema_in_any_words_is_asked_without_it(tmp_path, rejection):
    with ModelServer(lambda request: rejection if "response_format" in request.body else "4") as server:
        assert ask(server, [CHAT] * 4, CallBudget(tmp_path / "calls.json", None)) == [Reply("4", 5)] * 4
        server.requests.clear()
        ask(server, [CHAT], CallBudget(tmp_path / "calls.json", None))
        assert len(server.requests) == 1


@pytest.mark.parametrize("first", [failure(500), failure(503), failure(400, "Unsupported parameter: seed")])
def test_another_fault_does_not_lose_the_schema(first):
    with ModelServer(lambda request: "4" if request.number else first) as server:
        assert ask(server, [CHAT] * 2) == [Reply("4", 5)] * 2
    assert "response_format" in server.requests[-1].body


def test_a_refused_chat_is_an_abstention_and_the_next_has_its_schema():
    with ModelServer(lambda request: failure(400, "No.") if request.prompt == "bad" else "4") as server:
        replies = ask(server, [CHAT._replace(text="bad"), CHAT])
    assert [reply.discard for reply in replies] == [Discard.PROMPT_REFUSED, ""]
    assert "response_format" in server.requests[-1].body


def test_every_part_of_a_chat_is_in_its_key_and_plain_prompts_keep_theirs(tmp_path):
    voter = parse_voter("m@http://127.0.0.1:1/v1")
    prompts = ["3?", CHAT, CHAT._replace(schema=""), CHAT._replace(earlier=()), json.dumps(CHAT)]
    with closing(ReplyStore(tmp_path / "replies.sqlite")) as store:
        for number, prompt in enumerate(prompts):
            asyncio.run(store.put(voter, prompt, 1, TimedReply(Reply("", number), 0)))
        priced = parse_voter("m@http://127.0.0.1:1/v1", price="1/2")
        assert [store.get(priced, each, 1).reply.tokens for each in [*prompts, Chat("3?")]] == [*range(5), 0]
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as database:
        assert database.execute("SELECT prompt FROM replies WHERE tokens = 0").fetchone() == (
            sha256(b"3?").digest(),
        )
