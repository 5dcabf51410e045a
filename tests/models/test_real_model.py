import asyncio

import httpx
import pytest

from tests.support.ollama import MODEL
from vagusmaker.kinds.base import Chat, Discard, Question
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel, ModelRefused
from vagusmaker_agents.models.voters import parse_voter


def test_a_real_model_answers_varies_with_the_seed_and_stops_at_its_limit(ollama_url):
    async def ask(name, prompt, seeds, **settings):
        model = EndpointModel(parse_voter(f"{name}@{ollama_url}", concurrency=1, **settings))
        try:
            return [await model.sample(Question(0, bytes(32)), prompt, seed) for seed in seeds]
        finally:
            await model.close()

    [fact] = asyncio.run(ask(MODEL, "What is the capital of France?", [1], temperature=0, max_tokens=12))
    assert "Paris" in fact.text

    stories = asyncio.run(ask(MODEL, "Tell a long story.", [1, 2, 3], max_tokens=12))
    assert len({story.text for story in stories}) > 1
    assert {(story.tokens, story.truncated) for story in stories} == {(12, True)}

    with pytest.raises(ModelRefused, match="not found"):
        asyncio.run(ask("no-such-model", "Hello", [1]))


def test_a_prompt_that_ollama_cuts_is_never_a_vote_and_one_that_fits_raises_no_alarm(ollama_url, tmp_path):
    small = {"model": "small-context", "from": MODEL, "parameters": {"num_ctx": 256}, "stream": False}
    create = ollama_url.removesuffix("/v1") + "/api/create"
    httpx.post(create, json=small, trust_env=False, timeout=300).raise_for_status()
    budget = CallBudget(tmp_path / "calls.json", None)

    def ask(*lengths, max_tokens=2):
        async def run():
            model = EndpointModel(parse_voter(f"small-context@{ollama_url}", max_tokens=max_tokens), budget)
            prompts = ("apple " * length + "Tell a long story." for length in lengths)
            try:
                return [await model.sample(Question(0, bytes(32)), prompt, 1) for prompt in prompts]
            finally:
                await model.close()

        return asyncio.run(run())

    assert [reply.discard for reply in ask(10, 10, 50)] == [""] * 3
    assert budget.used == 3
    # Half the context, and nearly all of it. Ollama has each prompt cached the second time.
    assert [reply.discard for reply in ask(116, 116, 238, 238)] == [""] * 4
    for reply in ask(250, 250, 2000):
        assert reply.discard == Discard.PROMPT_CUT and "OLLAMA_CONTEXT_LENGTH" in reply.text
    assert ask(238, max_tokens=12)[0].discard == Discard.CONTEXT_FULL


def test_ollama_follows_a_schema_and_a_reply_without_its_examples_is_never_a_vote(ollama_url):
    small = {"model": "small-context", "from": MODEL, "parameters": {"num_ctx": 256}, "stream": False}
    create = ollama_url.removesuffix("/v1") + "/api/create"
    httpx.post(create, json=small, trust_env=False, timeout=300).raise_for_status()
    schema = '{"type": "object", "properties": {"fruit": {"enum": ["pear"]}}, "required": ["fruit"]}'

    async def ask(length):
        earlier = ("system", "Be brief."), ("user", "apple " * length), ("assistant", "apple")
        model = EndpointModel(parse_voter(f"small-context@{ollama_url}", max_tokens=30))
        try:
            return (await model.timed_sample(Chat("Name a fruit.", earlier, schema), 1)).reply
        finally:
            await model.close()

    fits = asyncio.run(ask(60))
    assert not fits.discard and "".join(fits.text.split()) == '{"fruit":"pear"}'
    assert asyncio.run(ask(300)).discard == Discard.PROMPT_CUT
