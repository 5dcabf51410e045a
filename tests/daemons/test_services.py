"""Relay and nodes at work, through absences, outages and pauses."""

import asyncio
import time
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.daemons.network import answers_of, in_event_loop, oracle_of
from tests.support.model_server import ModelServer, completion
from tests.support.models import Breakable
from tests.support.proxy import FaultyProxy
from tests.support.waits import until
from vagusmaker.audit import audit_task
from vagusmaker.chain.budget import BudgetSpent
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Status, Task
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import load_task
from vagusmaker_agents import seat_keeper
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import parse_voter
from vagusmaker_agents.network import transport
from vagusmaker_agents.network.wire import Answers, Ask
from vagusmaker_runner.daemons import node as node_daemon
from vagusmaker_runner.daemons.gas import SavedGas
from vagusmaker_runner.home import Home

REVIEWS = Path(__file__).parents[2] / "examples/reviews/reviews.yaml"


def endpoint(network, server):
    model = EndpointModel(parse_voter(f"any@{server.url}"))
    network.push_async_callback(model.close)
    return model


def says(service, topic, words):
    return until(lambda: words in service.troubles.now.get(topic, ""))


@in_event_loop
async def test_rows_come_from_the_relay_which_waits_for_late_nodes_across_its_restart(network):
    # Without the fourth seat there is a quorum, and one round that confirms nothing.
    kind = load_task(REVIEWS, network.session.store).kind
    task = network.create(kind, 4, Rule(3 * ONE - 10, ONE, 1), stall_time=3000)
    with ModelServer(lambda _: "positive") as server:
        first = await network.relay()
        nodes = [await network.node(seat, endpoint(network, server)) for seat in range(3)]
        await until(lambda: len(server.requests) == 3 * task.terms.steps)
        await network.stop(first)
        relay = await network.relay(network.port)
        await until(lambda: len(relay.transport.connected) == 3)
        nodes.append(await network.node(3, endpoint(network, server)))
        await network.finish(relay, *nodes)

    report = audit_task(task, network.session.store)
    assert report.ok and report.totals.undecided == 0
    assert len(server.requests) == report.totals.votes == 4 * task.terms.steps


@in_event_loop
async def test_a_seat_that_misses_the_deadline_is_not_waited_for_until_it_has_caught_up(network):
    network.create()
    relay = await network.relay(work=False)
    connection, channel = await network.seated(0)
    voter, seats = network.address(0), relay.transport

    def ask(step):
        return answers_of(seats, voter, Question(step, bytes(32)))

    async def answer():
        request = channel.open(await connection.recv(), Ask)
        await connection.send(channel.seal(Answers(request.id, (b"a",), 8)))
        await until(lambda: not seats.seats[voter].calls)
        return request.step

    seats.deadline = 0.05
    assert await ask(0) is None
    assert "missed the deadline" in seats.absences[voter]
    seats.deadline = 1000
    assert await ask(1) is None
    assert await answer() == 0 and seats.behind == [voter]
    assert await ask(2) is None
    assert await answer() == 2 and seats.behind == []
    assert await asyncio.gather(ask(3), answer()) == [[b"a"], 3]


@in_event_loop
async def test_a_stall_names_who_is_absent_and_ends_when_they_return(network, monkeypatch):
    monkeypatch.setattr(transport, "GRACE_SECONDS", 0.3)
    task, relay = network.create(), await network.relay()
    broken = Breakable(network.kind)
    broken.fault = ModelUnavailable("the model at private.example is down")
    nodes = [await network.node(0), await network.node(1, broken)]

    await says(relay, "stall", f"{network.address(1)} (it declined: its model is unavailable)")
    assert f"{network.address(2)} (its node has not connected)" in relay.troubles.now["stall"]
    assert "private.example" in nodes[1].troubles.now["answering"]
    monkeypatch.setattr(relay.transport, "_grace", 100)
    broken.fault = None
    await network.finish(relay, *nodes)
    assert task.view().status is Status.COMPLETED


@in_event_loop
async def test_work_waits_through_a_pause_an_outage_and_a_lapse_without_gas_money(network, monkeypatch):
    monkeypatch.setattr("vagusmaker.chain.sender.top_up", lambda *_: False)
    session, task = network.session, network.create()
    chain, ans, poor = session.chain, task.deployment.ans, network.address(0)
    session.sender("guardian").send(ans.call("pause", task.id))
    with FaultyProxy(chain.url) as proxy:
        network.task = Task(
            Deployment.at(Chain(proxy.url, attempts=1), task.deployment.manager.address), task.id
        )
        relay = await network.relay()
        nodes = [await network.node(seat) for seat in range(3)]
        await says(relay, "task", "paused")
        await says(nodes[0], "task", "paused")

        proxy.http_error(503)
        await says(relay, "settling", "503")
        await says(nodes[0], "chain", "503")
        balance = chain.balance(poor)
        chain.request("anvil_setBalance", [poor, "0x0"])
        chain.skip(3700)
        proxy.heal()
        await says(nodes[0], "capability", "cannot pay")
        chain.request("anvil_setBalance", [poor, hex(balance)])
        await until(lambda: all(node.keeper.expires_at > chain.now() for node in nodes))

        session.sender("governor").send(ans.call("resume", task.id))
        oracle_of(session, task).tick()
        await network.finish(relay, *nodes)
    assert task.view().status is Status.COMPLETED


@in_event_loop
async def test_on_an_idle_chain_a_capability_is_left_alone_until_it_is_due(network, monkeypatch):
    chain = network.create().chain
    keeper = seat_keeper.SeatKeeper(await network.bare_node(0))
    await keeper.follow()
    await keeper.keep_seat()
    expiry, seconds = keeper.expires_at, keeper.expires_at - chain.now() - seat_keeper.RENEW_AHEAD + 10
    chain.request("evm_increaseTime", [seconds])
    await keeper.keep_seat()
    assert keeper.expires_at == expiry

    monkeypatch.setattr(seat_keeper, "time", SimpleNamespace(time=lambda: time.time() + seconds))
    await keeper.keep_seat()
    assert keeper.expires_at > expiry


@in_event_loop
async def test_the_roster_decides_who_stays_connected(network):
    session, task = network.session, network.create()
    manager, sponsor = task.deployment.manager, session.sender("sponsor")
    session.sender("guardian").send(task.deployment.ans.call("pause", task.id))
    relay = await network.relay()
    connection, _ = await network.seated(0)
    newcomer = await network.node(5)
    await says(newcomer, "task", "holds no seat")

    sponsor.send(manager.call("evict", task.id, network.address(0)))
    sponsor.send(manager.call("admit", task.id, [network.address(5)]))
    await connection.wait_closed()
    await until(lambda: relay.transport.connected == [network.address(5)])


@in_event_loop
async def test_a_node_says_when_the_token_limit_discards_its_replies(network):
    network.create(rule=Rule(2 * ONE, ONE, 2))
    with ModelServer(lambda _: completion("", "length")) as server:
        relay = await network.relay()
        nodes = [await network.node(seat, endpoint(network, server)) for seat in range(3)]
        await says(nodes[0], "replies", "raise --max-tokens")
        await says(relay, "task", "step 0 is split")
    assert nodes[0].troubles.now["replies"].startswith("100% of recent replies are discarded")


@in_event_loop
async def test_only_a_node_with_a_gas_budget_switches_to_direct_and_votes(network, monkeypatch):
    monkeypatch.setattr(node_daemon, "GRACE_SECONDS", 0.2)
    task = network.create(Hanoi(2), rule=Rule(ONE, ONE, 20), seats_may_go_direct=True)
    chain = task.chain
    home, budgets = Home(network.folder / "home"), {}

    def paying(node):
        budgets[node.address] = SavedGas(home, home.path / node.address, Decimal(1))
        return DirectVoter(node, budgets[node.address])

    balances = [chain.balance(network.address(seat)) for seat in range(3)]
    thrifty = await network.node(0)
    chain.skip(task.terms.stall_time // 2)
    oracle_of(network.session, task).tick()
    await until(thrifty._relay_is_silent)
    assert task.view().relay

    nodes = [await network.node(1, direct=paying)]
    await says(thrifty, "task", "pass --gas-budget")
    nodes.append(await network.node(2, direct=paying))
    await network.finish(thrifty, *nodes)
    # As when a node's process ends: a thread may still be booking the last vote's cost.
    await asyncio.get_running_loop().shutdown_default_executor()

    assert task.view().status is Status.COMPLETED
    costs = [balances[seat] - chain.balance(network.address(seat)) for seat in range(3)]
    assert costs == [0, *(budget.spent for budget in budgets.values())]
    restarted = SavedGas(home, home.path / network.address(1), Decimal(costs[1] + 1) / 10**18)
    with pytest.raises(BudgetSpent, match="raise --gas-budget"):
        restarted.require(2)


@in_event_loop
async def test_a_relay_that_still_asks_is_not_switched_off(network, monkeypatch):
    monkeypatch.setattr(transport, "GRACE_SECONDS", 0.2)
    task, relay = network.create(seats_may_go_direct=True), await network.relay()
    node = await network.node(0, direct=DirectVoter)
    await says(relay, "stall", "has not connected")
    await until(lambda: node.client.requests)
    monkeypatch.setattr(node_daemon, "GRACE_SECONDS", 0.2)
    network.session.chain.skip(task.terms.stall_time // 2)
    asked = node.client.requests
    await until(lambda: node.client.requests > asked + 6)
    assert task.view().relay

    await network.stop(relay)
    await until(lambda: node.keeper.view.relay is None)
