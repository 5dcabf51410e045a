"""Whole runs against an endpoint that misbehaves, and a chain that takes blocks back."""

import asyncio

import pytest

from tests.engine.crew import assert_sound
from tests.support.chains import take_back
from tests.support.models import Recorded
from tests.support.tasks import work_on
from vagusmaker.audit import audit_task
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.task import Status
from vagusmaker.errors import VagusError
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.relay import relay
from vagusmaker_agents.relay.relay import Result
from vagusmaker_agents.seat_keeper import SeatKeeper
from vagusmaker_runner import local_network
from vagusmaker_runner.session import Session

DEPTH = 2
SEND = "eth_sendRawTransaction"
RULE = Rule(lead=3 * ONE, k=ONE, max_rounds=20)


def reaching(world, url, confirmations=0):
    return Session(world.session.home, Chain(url, confirmations), world.session.store, url, None)


def work(session, task, model, on_pulse=lambda _: None):
    return work_on(session, session.task(task.id), [model] * 3, on_pulse)


def assert_finished(world, task, model):
    assert task.view().status is Status.COMPLETED
    assert_sound(task, task.terms.steps)
    assert len(set(model.calls)) == len(model.calls)
    assert audit_task(task, world.session.store).ok


@pytest.fixture(params=["relayed", "direct"])
def task(request, world, monkeypatch):
    monkeypatch.setattr(relay, "WINDOW_SECONDS", 0)  # a window for each step
    monkeypatch.setattr(local_network, "KEEPER_SECONDS", 0.5)
    direct = request.param == "direct"
    return world.task(disks=2 if direct else 3, direct=direct, rule=RULE)


@pytest.fixture
def model(task):
    return Recorded(Hanoi(task.terms.steps.bit_length()), error_rate=0.1)


def test_time_outs_rate_limits_stale_heads_and_dropped_transactions(world, proxy, task, model):
    session = reaching(world, proxy.url)
    proxy.rate_limit(every=17)
    proxy.drop_transactions(times=1)
    proxy.time_out_after_forwarding(times=3)
    proxy.rewrite_result(
        "eth_blockNumber", lambda head: head if proxy.calls["eth_blockNumber"] % 3 else hex(int(head, 16) - 2)
    )
    work(session, task, model)
    assert_finished(world, task, model)


def test_an_endpoint_that_is_always_behind_knows_the_task_that_it_just_created(world, proxy):
    proxy.stale_heads(behind=2)
    task = type(world)(reaching(world, proxy.url)).task(disks=2, rule=RULE)
    model = Recorded(Hanoi(2))
    work(Session(world.session.home, task.chain, world.session.store, None, None), task, model)
    assert_finished(world, world.session.task(task.id), model)


def test_reorgs_within_the_confirmation_depth(world, proxy, task, model):
    chain, snapshots, undone = world.chain, [], []
    voter = (task.deployment.voter if task.view().relay else task.deployment.direct).address.lower()

    def snapshot_before_some_votes(request, forward):
        if voter[2:] in request["params"][0] and proxy.calls[SEND] % 2 and len(undone) < 2:
            snapshots.append(chain.request("evm_snapshot"))
        return forward(request)

    def undo_or_bury(receipt):
        if receipt and receipt["to"] == voter and snapshots:
            undone.append(take_back(chain, snapshots.pop()))
            chain.request("evm_mine")
        chain.request("evm_mine")
        return receipt

    chain.request("anvil_mine", [DEPTH])
    proxy.intercept(snapshot_before_some_votes, SEND)
    proxy.rewrite_result("eth_getTransactionReceipt", undo_or_bury)
    work(reaching(world, proxy.url, DEPTH), task, model)
    assert undone == [True, True]
    assert_finished(world, task, model)


@pytest.mark.parametrize("depth", [DEPTH, 0], ids=["within the depth", "deeper"])
def test_a_node_keeps_its_answers_until_they_are_buried_and_no_reorg_flags_it(world, hire, depth):
    crew = hire()
    world.chain.request("anvil_mine", [DEPTH])
    for node in crew.nodes:
        node.task = reaching(world, world.chain.url, depth).task(crew.task.id)
    keepers = [SeatKeeper(node) for node in crew.nodes]

    def mine_and_follow(blocks):
        world.chain.request("anvil_mine", [blocks])
        for keeper in keepers:
            asyncio.run(keeper.follow())

    snapshot = world.chain.request("evm_snapshot")
    assert crew.settle() is Result.SETTLED
    calls = len(crew.calls)
    mine_and_follow(DEPTH - 1)
    take_back(world.chain, snapshot)
    mine_and_follow(DEPTH + 1)

    assert (crew.task.view().step, crew.settle()) == (0, Result.SETTLED)
    assert len(crew.calls) == (calls if depth else 2 * calls)
    mine_and_follow(DEPTH)
    assert not any(node.journal.entries or node.distrust for node in crew.nodes)
    assert_sound(crew.task, 3)


@pytest.mark.parametrize("first", ["work", "chore"])
def test_the_first_failure_is_the_one_reported(world, first):
    task, model, failures = world.task(disks=2), Recorded(Hanoi(2)), []

    def fail(name):
        if failures or name == first:
            failures.append(name)
            raise VagusError(f"the {name} failed")

    model.script = lambda question: fail("work")
    with pytest.raises(VagusError, match=f"the {first} failed"):
        work(world.session, task, model, on_pulse=lambda _: fail("chore"))
