import asyncio
import threading
from decimal import Decimal

import pytest

from tests.support.model_server import DROP, ModelServer, Response, completion, failure
from vagusmaker.errors import BadInput
from vagusmaker.taskfile import TaskSettings
from vagusmaker_agents.models.base import OutOfCalls
from vagusmaker_agents.models.budget import CallBudget, Usage
from vagusmaker_agents.models.costs import estimate_cost, require_prices
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.prices import Price, dollars
from vagusmaker_agents.models.voters import load_voters, parse_voter, read_roster

LOCAL, REMOTE = "near@http://127.0.0.1:1/v1", "far@https://models.invalid/v1"


def counted(prompt, reply, ending="stop", **more):
    usage = {"prompt_tokens": prompt, "completion_tokens": reply, **more}
    return Response(completion("yes", ending).body | {"usage": usage})


def ask(server, budget, calls=1, names="m", **settings):
    """Each call's reply or error. They are all made at once."""

    async def run():
        models = [
            EndpointModel(parse_voter(f"{name}@{server.url}", **settings), budget, (0,)) for name in names
        ]
        asked = (model.timed_sample("well?", seed) for seed in range(calls) for model in models)
        found = await asyncio.gather(*asked, return_exceptions=True)
        await asyncio.gather(*(model.close() for model in models))
        return found

    return asyncio.run(run())


@pytest.mark.parametrize(
    "typed",
    [
        "0.15/0.60",
        "$0.15 / $0.6",
        ".15/.6 USD",
        "0,15/0,60",
        "0.15$, 0.60$",
        "[0.15, 0.6]",
        "{input: 0.15, output: 0.6}",
    ],
)
def test_a_price_is_read_as_people_type_it(tmp_path, typed):
    (tmp_path / "voters.yaml").write_text(
        f"voters:\n- model: m\n  url: http://127.0.0.1:1\n  price: {typed}\n"
    )
    voters = read_roster(load_voters(tmp_path / "voters.yaml"), None, TaskSettings.model_construct())
    assert voters[0].price == Price(Decimal("0.15"), Decimal("0.6"))


@pytest.mark.parametrize("typed", ["0.15", "-1/2", "1/2/3", "1,000/2,000", "€1/€2", "nan/1", ""])
def test_a_price_that_needs_a_guess_is_refused(typed):
    with pytest.raises(BadInput, match=r"price: .* as in 0\.15/0\.60"):
        parse_voter(LOCAL, price=typed)


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        ([counted(10, 750, "length")], (1, 10, 750, 0)),
        ([counted(10, 5, total_tokens=75)], (1, 10, 65, 0)),
        ([counted(10, 5, completion_tokens_details={"reasoning_tokens": 60})], (1, 10, 65, 0)),
        (
            [counted(10, 65, total_tokens=75, completion_tokens_details={"reasoning_tokens": 60})],
            (1, 10, 65, 0),
        ),
        ([counted(10, 3, "error"), counted(10, 5)], (2, 20, 8, 0)),
        ([failure(400), counted(7, 1), counted(10, 5)], (3, 17, 6, 0)),
        ([failure(429), counted(10, 5)], (1, 10, 5, 0)),
        ([DROP, counted(10, 5)], (2, 10, 5, 1)),
        ([completion("yes", tokens=None)], (1, 0, 0, 1)),
        ([completion("yes", tokens=5)], (1, 0, 5, 1)),
    ],
)
def test_tokens_are_the_servers_own_sums(tmp_path, responses, expected):
    with ModelServer(lambda request: responses[request.number]) as server:
        ask(server, CallBudget(tmp_path / "calls.json", None), price="1/10")
    [usage] = CallBudget(tmp_path / "calls.json", None).usage().values()
    assert (usage.calls, usage.prompt, usage.reply, usage.uncounted) == expected
    assert usage.cost == Decimal(usage.prompt + 10 * usage.reply) / 10**6
    assert bool(usage.estimated_cost) == bool(usage.uncounted)


def test_a_later_price_reprices_what_was_counted(tmp_path):
    budget = CallBudget(tmp_path / "calls.json", None)
    with ModelServer(lambda request: counted(1000, 100)) as server:
        ask(server, budget, 2)
    assert budget.usage() == {"m": Usage(2, 2000, 200, None, 0, None)}
    budget.set_prices([parse_voter(f"m@{server.url}", price="0.15/0.60")])
    assert budget.usage()["m"].cost == Decimal("0.00042")


@pytest.mark.parametrize("reply", [1, 100])
def test_calls_in_flight_wait_and_never_pass_the_limit_on_cost(tmp_path, reply):
    # A token of reply costs a cent, so a call may cost a dollar.
    settings = {"price": "0/10000", "max_tokens": 100}
    with ModelServer(lambda request: counted(10, reply)) as server:
        found = ask(server, CallBudget(tmp_path / "calls.json", None, Decimal("1.5")), 40, "ab", **settings)
        assert len(server.requests) == (51 if reply == 1 else 1)
        errors = [each for each in found if isinstance(each, OutOfCalls)]
        assert len(errors) == 80 - len(server.requests) and "raise --max-cost" in str(errors[0])
        for limit, is_refused in (("1.5", True), ("2", False)):
            [again] = ask(server, CallBudget(tmp_path / "calls.json", None, Decimal(limit)), **settings)
            assert isinstance(again, OutOfCalls) == is_refused


def test_a_call_that_is_cancelled_after_it_was_sent_counts_toward_the_limit(tmp_path):
    budget, arrived, ended = (
        CallBudget(tmp_path / "c.json", None, Decimal("1.5")),
        threading.Event(),
        threading.Event(),
    )

    async def run(url):
        model = EndpointModel(parse_voter(f"m@{url}", price="0/10000", max_tokens=100), budget)
        sent, waiting = (asyncio.create_task(model.timed_sample("well?", seed)) for seed in (1, 2))
        await asyncio.to_thread(arrived.wait)
        sent.cancel()
        with pytest.raises(OutOfCalls):
            await waiting
        await model.close()

    with ModelServer(lambda request: arrived.set() or (ended.wait() and DROP)) as server:
        try:
            asyncio.run(run(server.url))
        finally:
            ended.set()
    assert budget.usage() == {"m": Usage(1, 0, 0, 0, 1, 1)}


def test_the_estimate_runs_from_short_replies_to_full_ones():
    prompts, priced = ["x" * 384], parse_voter(LOCAL, price="1/10", max_tokens=1000)
    assert "about 100,000 prompt tokens, and from $0.20 if replies are short to $10.10" in estimate_cost(
        [priced], prompts, 1000
    )
    assert "leaves out far" in estimate_cost([priced, parse_voter(REMOTE)], prompts, 1000)
    assert "price: 0.15/0.60" in estimate_cost([parse_voter(REMOTE)], prompts, 1000)
    assert list(map(dollars, (0, 0.000423, 0.05, 1234.5))) == ["$0.00", "$0.00042", "$0.05", "$1,234.50"]


def test_a_limit_on_cost_needs_the_price_of_every_voter_that_may_charge():
    require_prices([parse_voter(LOCAL), parse_voter(REMOTE, price="0")])
    with pytest.raises(BadInput, match="no voter has one"):
        require_prices([parse_voter(LOCAL)])
    with pytest.raises(BadInput, match="a price for far;"):
        require_prices([parse_voter(LOCAL, price="1/2"), parse_voter(REMOTE)])
