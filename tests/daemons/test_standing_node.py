"""`pool join`, `node --pool` and `node --follow`, against the real pool and relays."""

import asyncio
from contextlib import closing
from decimal import Decimal
from unittest.mock import Mock

import pytest

from tests.daemons.network import INTERVAL, in_event_loop, make_task, oracle_of
from tests.run.support import parity, write_task
from tests.support.chains import free_port
from tests.support.command import invoke
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer, failure
from tests.support.waits import until
from vagusmaker import addresses
from vagusmaker.answers.pattern import TOO_SLOW
from vagusmaker.chain.budget import BudgetSpent, GasBudget
from vagusmaker.chain.events import Attended, Departure, SeatVacated
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import SUMMONS_TIME, Pool
from vagusmaker.chain.task import Status
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import from_digest
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows.questions import fill
from vagusmaker.protocol.brake import CAPABILITY_LIFETIME
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import load_task
from vagusmaker_agents import seat_keeper, shared_model
from vagusmaker_agents.models.base import ModelUnavailable, OutOfCalls
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.shared_model import DailyBudget, SharedModel
from vagusmaker_cli.demo.hanoi import simulated_voter
from vagusmaker_runner.daemons import gas, seats, standing_node
from vagusmaker_runner.daemons.node import NodeService
from vagusmaker_runner.daemons.node_setup import read_settings, save_settings, set_up_node
from vagusmaker_runner.daemons.relay import PublicBlocks, RelayService
from vagusmaker_runner.deployments import mint_test_usdc
from vagusmaker_runner.home import Home
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import connect


class World:
    """A pool with one staker in its draws, so that each task of one seat draws it."""

    def __init__(self, network, key):
        self.network, self.session, self.key = network, network.session, key
        self.pool = Pool.listed(self.session.deployment)
        self.payer, self.voter = self.session.sender("sponsor"), self.session.sender(key)
        self.home = network.folder / "voter"
        self.where = ("--rpc", self.session.chain.url, "--contract", self.pool.deployment.manager.address)

    def command(self, *words):
        return invoke(*words, "--key", self.key, "--home", self.home, "--json")

    def post(self, kind=None, url=None, bounty=10**6, is_direct=False):
        """A direct task is posted as a contract would: with its spec, and with nobody to draw its seat."""
        session, pool, kind = self.session, self.pool, kind or Hanoi(2)
        relay = None if is_direct else session.account("relay").address
        offer = Offer(kind, Rule(ONE, ONE, 3), pool.token, bounty, relay, [], 0.1)
        terms = offer.terms(pool.rules_for(kind), session.store)
        mint_test_usdc(self.payer, pool.token, bounty + pool.fee(1))
        if is_direct:
            task = pool.post(self.payer, offer, terms, "", session.store.get(from_digest(terms.spec)))
            assert pool.is_due(task.id)
            return task
        task = pool.post(self.payer, offer, terms, url or f"ws://127.0.0.1:{free_port()}")
        assert pool.draw(self.payer, task.id).drawn == [self.voter.address]
        oracle_of(session, task).tick()  # its heartbeat releases the brake
        return task

    def node(self, join=None, **flags):
        settings = read_settings(Home(self.home), join, {"key": self.key, "pool": not join or None} | flags)
        self.monitor = Monitor("node")
        setup = self.network.enter_context(
            set_up_node(self.home, settings, connect, simulated_voter, self.monitor)
        )
        self.network.start("node", standing_node.run_standing_node(setup, self.monitor))
        return setup

    async def relay(self, task, port=None):
        """Until the task ends."""
        port = port or int(self.pool.state(task.id).url.rpartition(":")[2])
        with closing(PublicBlocks(self.network.folder / f"relay{task.id}", self.session.store)) as blocks:
            blocks.publish(from_digest(task.terms.spec))
            service = RelayService(task, task.kind(blocks), self.session.sender("relay"), blocks, INTERVAL)
            await service.run("127.0.0.1", port)
        return task.view().status

    async def until(self, condition):
        while not condition():
            if (node := self.network.running.get("node")) and node.done():
                node.result()
            await asyncio.sleep(0.2)

    def has_left(self, task):
        return [each.reason for each in task.events_of(SeatVacated)] == [Departure.LEFT]

    @property
    def staker(self):
        return self.pool.staker(self.voter.address)


KEYS = (f"voter{number}" for number in range(10, 32))


@pytest.fixture
def world(network, monkeypatch):
    monkeypatch.setattr(standing_node, "INTERVAL", INTERVAL)
    monkeypatch.setattr(standing_node, "PROBE_SECONDS", INTERVAL)
    monkeypatch.setattr(seats, "TEND_SECONDS", 0.5)
    world = World(network, next(KEYS))
    assert world.command("pool", "join", "--stake", 1000, *world.where).json()["in_draws"]
    yield world
    if world.staker.weight:
        world.pool.set_away(world.voter, True)


def test_a_stake_goes_in_once_and_comes_out_after_the_delay(world):
    assert world.command("pool", "join", "--stake", 1000).json()["added"] == 0
    assert world.command("pool", "join", "--stake", 1500).json()["stake"] == 1500 * 10**6
    for stake, cure in ((1, "least stake"), (200, "whole stake"), (0, "above 0"), ("lots", "such as")):
        result = world.command("pool", "join", "--stake", stake)
        assert result.returncode == 2 and cure in result.json()["error"]
    text = invoke("pool", "status", "--key", world.key, "--home", world.home).stdout
    assert "1,500 USDC staked, which is 100.0% of the draws" in text
    assert invoke("pool", "status", *world.where, "--json").json()["voter"] is None

    for _ in range(2):
        left = world.command("pool", "leave").json()
        assert (left["in_draws"], left["withdrawn"], left["stake"]) == (False, 0, 1500 * 10**6)
    world.session.chain.skip(world.pool.leave_delay + 1)
    assert (
        world.command("pool", "leave").json()["withdrawn"]
        == world.pool.token.balance(world.voter.address)
        > 0
    )
    assert "pool join --stake 100 " in world.command("node", "--pool", "--simulate", 0).json()["error"]


@in_event_loop
async def test_a_node_serves_good_tasks_together_and_gives_up_each_bad_one(network, world, tmp_path):
    table = load_task(write_task(tmp_path), world.session.store).kind
    good = [world.post(), world.post()]
    bad = [world.post(bounty=3000), world.post(url="file:///\x1b[2J"), world.post(table)]
    world.node(simulate=0.0, min_pay=Decimal("0.01"))
    network.start("table", world.relay(bad[-1]))

    # A summons is answered although the relay is not there yet, and the relay may come up elsewhere.
    assert world.pool.summon(world.payer, good[0].id, world.voter.address)
    await world.until(lambda: any(world.pool.cursor(Attended, task=good[0].id).poll()))
    world.pool.set_relay(world.payer, good[0].id, good[0].view().relay, f"ws://127.0.0.1:{free_port()}")
    assert await asyncio.gather(*map(world.relay, good)) == [Status.COMPLETED] * 2
    await world.until(lambda: all(map(world.has_left, bad)) and not world.staker.seats)

    manager, token = world.pool.deployment.manager, world.pool.token
    await world.until(lambda: not manager.read("claimable", token.address, world.voter.address))
    assert token.balance(world.voter.address) == pytest.approx(2 * 0.95 * 10**6, abs=20)
    await world.until(lambda: not any(world.home.glob(f"journals/{good[0].id}-*")))
    assert not world.monitor.troubles()
    await network.stop("node")
    assert world.staker.away


@in_event_loop
async def test_a_node_is_out_of_the_draws_while_its_model_fails_or_its_calls_are_spent(
    network, world, tmp_path, monkeypatch
):
    table = load_task(write_task(tmp_path), world.session.store).kind
    with ModelServer(lambda _: failure(404)) as server:
        world.node(model=f"any@{server.url}", max_calls=1000)
        await world.until(
            lambda: world.staker.away and "not found" in world.monitor.troubles().get("model", "")
        )
        server.script = lambda request: parity(request) if "OK" not in request.prompt else "OK"
        await world.until(lambda: not world.staker.away)
        task = world.post(table)
        await network.stop("node")

        most = len(server.requests) + 3
        network.start("relay", world.relay(task))
        world.node(max_calls=most)
        await world.until(lambda: world.has_left(task) and world.staker.away)
        assert task.view().step >= 2  # it stayed to be paid; one call may have tried the model
        assert len(server.requests) == most and "--max-calls" in world.monitor.troubles()["calls"]
        monkeypatch.setattr(shared_model, "today", lambda: "9999-01-01")
        await world.until(lambda: not world.staker.away)
        await network.stop("node")


def test_a_spike_in_the_price_of_gas_keeps_a_node_out_only_for_a_while(tmp_path, monkeypatch):
    daily = gas.DailyGas(Home(tmp_path), tmp_path / "gas", Decimal(1))
    with pytest.raises(BudgetSpent):
        daily.require(2 * 10**18)
    assert daily.is_low
    monkeypatch.setattr(gas, "RETRY_SECONDS", 0)
    assert not daily.is_low


@in_event_loop
async def test_at_its_cap_on_gas_a_node_pays_no_more_until_the_next_day(network, world, monkeypatch):
    chain, address, task = world.session.chain, world.voter.address, world.post()
    monkeypatch.setattr(shared_model, "today", lambda: "2000-01-01")
    coins, setup = chain.balance(address), world.node(simulate=0.0, max_gas=Decimal(1))
    setup.daily_gas().book(10**18 - 1)  # before the node has started, as its earlier process would have
    assert world.pool.summon(world.payer, task.id, address)
    await world.until(lambda: {"gas", "pool", f"task {task.id}"} <= world.monitor.troubles().keys())
    assert "raise --max-gas" in world.monitor.troubles()["pool"]

    # The seat that it can neither keep nor give up costs no stake.
    chain.skip(SUMMONS_TIME)
    assert world.pool.tend(world.payer, task.id)
    assert (world.staker.stake, world.staker.seats, world.staker.away) == (1000 * 10**6, 0, True)
    assert chain.balance(address) == coins

    monkeypatch.setattr(gas, "RETRY_SECONDS", 0)
    monkeypatch.setattr(shared_model, "today", lambda: "2000-01-02")
    await world.until(lambda: not world.staker.away and not world.monitor.troubles())
    await world.until(lambda: setup.daily_gas().spent == coins - chain.balance(address))

    setup.settings = setup.settings.model_copy(update={"max_gas": None})
    assert setup.daily_gas() is None
    monkeypatch.setattr(setup.session.chain, "is_devnet", False)
    assert setup.daily_gas().limit == 10**15


@in_event_loop
async def test_decoys_are_answered_in_one_transaction_and_cannot_hold_a_node(network, world, monkeypatch):
    decoys = [world.post() for _ in range(4)]
    for task in decoys:
        assert world.pool.summon(world.payer, task.id, world.voter.address)
    # Without this, the node might answer those that it has taken up so far.
    answer = seats.PoolSeats.answer
    with monkeypatch.context() as patch:
        patch.setattr(seats.PoolSeats, "answer", lambda *args: len(args[1]) == 4 and answer(*args))
        world.node(simulate=0.0)
        await world.until(lambda: not world.pool.state(decoys[0].id).summoned)
    assert len({next(world.pool.cursor(Attended, task=task.id).poll()).tx_hash for task in decoys}) == 1

    monkeypatch.setattr(standing_node, "MOST_SEATS", 3)
    await world.until(lambda: any(map(world.has_left, decoys)))
    monkeypatch.setattr(standing_node, "START_SECONDS", 0)
    await world.until(lambda: all(map(world.has_left, decoys)))


def limit(name, value):
    return lambda world, service, patch: patch.setattr(standing_node, name, value)


def summon_once(world, service, patch):
    patch.setattr(standing_node, "MOST_SUMMONSES", 1)
    world.pool.summon(world.payer, service.task.id, world.voter.address)


def lapse_without_gas(world, service, patch):
    def refuse_to_renew(call, **options):
        if call.to == service.task.deployment.capabilities.address:
            GasBudget(0, "").require(1)
        return send(call, **options)

    send = service.node.sender.send
    patch.setattr(service.node.sender, "send", refuse_to_renew)
    world.session.chain.skip(CAPABILITY_LIFETIME)


def leave_unpaid(world, service, patch):
    patch.setattr(seat_keeper, "PATIENCE_SHARE", 0)
    service.unpaid.lost = 10**6


REASONS = {
    "not found": limit("OUTAGE_SECONDS", 0),
    "not moved for a day": limit("DAY", 0),
    "its data takes over": limit("MOST_DATA", 0),
    "1 summonses": summon_once,
    "cannot pay the gas to renew": lapse_without_gas,
    "its pattern takes so long": lambda world, service, patch: service.node.discards.update([TOO_SLOW]),
    "the relay left out": lambda world, service, patch: setattr(
        service.node, "distrust", "the relay left out"
    ),
    "--max-unpaid": leave_unpaid,
}


@pytest.mark.parametrize("reason", REASONS)
@in_event_loop
async def test_a_node_gives_up_a_seat_and_says_why(network, world, tmp_path, monkeypatch, reason):
    """The task has settled its first row, and the model fails on the second."""
    task, services = world.post(load_task(write_task(tmp_path, rows=2), world.session.store).kind), []
    monkeypatch.setattr(standing_node, "log", log := Mock())
    monkeypatch.setattr(
        standing_node, "NodeService", lambda *args: services.append(NodeService(*args)) or services[-1]
    )
    with ModelServer(lambda request: failure(404) if "Row 1" in request.prompt else "even") as server:
        network.start("relay", world.relay(task))
        world.node(model=f"any@{server.url}")
        await world.until(lambda: services and services[0].keeper.view.step)
        assert not log.warning.called
        REASONS[reason](world, services[0], monkeypatch)
        await world.until(lambda: world.has_left(task))
    assert reason in log.warning.call_args.kwargs["reason"]


@in_event_loop
async def test_a_busy_node_is_out_of_the_draws(network, world, monkeypatch):
    task = world.post()
    network.start("relay", world.relay(task))
    world.node(simulate=0.0, fault="stall", max_tasks=1)
    await world.until(lambda: world.staker.away)
    monkeypatch.setattr(standing_node, "BUSY_SECONDS", 0)
    await world.until(lambda: not world.staker.away)


@in_event_loop
async def test_off_a_private_devnet_a_relay_at_a_private_address_is_never_dialled(
    network, world, monkeypatch
):
    # The chain's address counts as public here, and the relay's does not. Both are this test's own, on loopback.
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    heard = []
    async with await asyncio.start_server(lambda *streams: heard.append(streams), "127.0.0.2", 0) as server:
        task = world.post(url=f"ws://127.0.0.2:{server.sockets[0].getsockname()[1]}")
        world.node(simulate=0.0)
        await world.until(lambda: world.has_left(task))
    assert not heard


@in_event_loop
async def test_with_a_gas_budget_a_node_draws_and_serves_a_task_that_has_no_relay(network, world):
    world.node(simulate=0.0, gas_budget=Decimal(1))
    await world.until(lambda: not world.monitor.troubles())
    task = world.post(Hanoi(1), is_direct=True)
    await world.until(lambda: task.view().status is Status.COMPLETED and not world.staker.seats)


@in_event_loop
async def test_a_node_follows_its_sponsors_later_tasks_and_no_others(network, world):
    session, port, world.key = world.session, free_port(), "voter0"
    first = make_task(session, Hanoi(2), seats=1)
    world.node(Invite.to(first, f"ws://127.0.0.1:{port}").encode(), follow=True, simulate=0.0)
    assert await world.relay(first, port) is Status.COMPLETED
    other = make_task(session, Hanoi(2), seats=1, sponsor=session.sender("guardian"))
    assert await world.relay(make_task(session, Hanoi(2), seats=1), port) is Status.COMPLETED
    assert not any(world.home.glob(f"journals/{other.id}-*")) and all(other.view().voters)


@in_event_loop
async def test_a_killed_node_takes_up_its_seats_again_and_a_cheat_is_slashed(network, world):
    task = world.post(Hanoi(3))
    flags = ("--pool", "--key", world.key, "--simulate", 0, "--fault", "cheat")
    with Daemon(world.home, "node", *flags) as node:
        await asyncio.to_thread(node.wait_for, "trouble")  # it waits for the relay
        world.node()
        with pytest.raises(BadInput, match="another node"):
            await network.running["node"]
        network.running["node"] = asyncio.create_task(asyncio.sleep(0))
        node.kill()
        node.start("node")
        network.start("relay", world.relay(task))
        await until(lambda: node.events("done with the task"))
        world.pool.tend(world.payer, task.id)
    assert world.pool.state(task.id).slashed == {world.voter.address: world.pool.min_stake}


def test_a_model_that_may_bill_needs_a_cap_of_its_own(tmp_path):
    home, local = Home(tmp_path), "a@http://127.0.0.1:1/v1"
    assert read_settings(home, None, {"pool": True, "model": local}).calls_a_day == 20_000
    save_settings(home, read_settings(home, None, {"pool": True, "model": local, "max_calls": 10**6}))
    assert read_settings(home, None, {}).calls_a_day == 10**6
    for flags, cure in (
        ({"model": "a@https://a.example/v1"}, "--max-calls N"),
        ({"model": "b@http://127.0.0.1:1/v1", "key_env": "KEY"}, "--max-calls N"),
        ({"task": 1}, "leave out TASK"),
        ({"fault": "cheat"}, "--simulate"),
    ):
        with pytest.raises(BadInput, match=cure):
            read_settings(home, None, {"pool": True} | flags)
    save_settings(
        home, read_settings(home, None, {"task": 1, "model": "a@https://a.example/v1", "max_calls": 9})
    )
    with pytest.raises(BadInput, match="in a day"):
        read_settings(home, None, {"follow": True})


def test_a_prompt_cannot_grow_without_bound():
    with pytest.raises(ValueError, match="characters in the prompt"):
        fill("{a}" * 100, {"a": "x" * 100_000})


@in_event_loop
async def test_one_task_gets_only_its_credit_of_calls_and_of_memory(monkeypatch):
    hanoi = Hanoi(2)
    question = Question(0, hanoi.start())
    monkeypatch.setattr(shared_model, "MOST_WAITING", 100)
    with SharedModel().share(SimulatedModel(hanoi, 0), credit=1) as share:
        with pytest.raises(ModelUnavailable, match="wait for the model"):
            await share.sample(question, "x" * 101, 0)
        await share.sample(question, "x", 0)
        with pytest.raises(OutOfCalls, match="without settling"):
            await share.sample(question, "x", 0)


@in_event_loop
async def test_tasks_share_the_models_room_and_its_calls_for_the_day(tmp_path, monkeypatch):
    hanoi = Hanoi(2)
    model, question = SimulatedModel(hanoi, 0), Question(0, hanoi.start())
    shared = SharedModel(100, DailyBudget(tmp_path, 2))
    with shared.share(model) as first:
        alone = first.concurrency
        with shared.share(model) as second:
            assert first.concurrency == second.concurrency == alone // 2
            assert (await first.sample(question, "x" * 101, 0)).discard == Discard.PROMPT_TOO_LONG
            assert not any([(await each.sample(question, "x", 0)).discard for each in (first, second)])
        for day, left in ((shared_model.today(), 0), ("2000-01-01", 0), ("9999-01-01", 2)):
            monkeypatch.setattr(shared_model, "today", lambda day=day: day)
            assert DailyBudget(tmp_path, 2).left_today() == left
        shared.budget = DailyBudget(tmp_path, 0)
        with pytest.raises(OutOfCalls, match="today's"):
            await first.sample(question, "x", 0)
