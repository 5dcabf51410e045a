"""A node's limit of unpaid work, against relays that draw answers and honest ones that must not reach it."""

import asyncio
from dataclasses import replace

import pytest

from tests.daemons.network import answers_of, in_event_loop
from tests.daemons.test_services import REVIEWS, says
from tests.support.models import Breakable, Scripted
from tests.support.waits import until
from vagusmaker.audit import audit_task
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import load_task
from vagusmaker_agents import seat_keeper
from vagusmaker_agents.grader import true_state
from vagusmaker_agents.relay.relay import Result
from vagusmaker_agents.unpaid import UnpaidWork


@pytest.fixture(autouse=True)
def no_wait_at_the_limit(monkeypatch):
    monkeypatch.setattr(seat_keeper, "PATIENCE_SHARE", 0)


class Silent(Breakable):
    """It starts each call, and finishes none."""

    async def sample(self, question, prompt, seed):
        self.calls += 1
        await asyncio.Event().wait()


def question(network, step):
    return Question(step, true_state(network.kind, step))


async def settle(relay, nodes, steps):
    assert await relay.relay.settle_window(replace(relay.task.view(), max_steps=steps)) is Result.SETTLED
    await asyncio.gather(*(node.keeper.follow() for node in nodes))


@pytest.mark.parametrize("rounds", [1, 20])
@in_event_loop
async def test_a_relay_that_never_settles_gets_about_two_windows(network, rounds):
    network.create(Hanoi(13))
    relay, node = await network.relay(work=False), await network.node(0)
    voter, step = node.node.address, 0
    while step < 6_000 and voter not in relay.transport.absences:
        steps, step = range(step, step + 200), step + 200
        asks = (
            answers_of(relay.transport, voter, question(network, each), range(1, rounds + 1))
            for each in steps
        )
        await asyncio.gather(*asks)

    assert 4_096 - rounds < node.node.replies <= 4_096
    assert "limit of 4,096 unpaid answers" in relay.transport.absences[voter]
    await says(node, "unpaid", "--max-unpaid")


@in_event_loop
async def test_withdrawals_do_not_get_round_the_limit(network):
    network.create(Hanoi(8))
    relay, model = await network.relay(work=False), Silent(network.kind)
    voter = (await network.node(0, model, max_unpaid=10)).node.address
    await until(lambda: relay.transport.connected)
    for step in range(200):
        if pending := relay.transport.ask(voter, question(network, step), 0, range(1, 2)):
            relay.transport.withdraw(voter, pending)
            assert await pending is None
    assert model.calls == 10 + 2 * (8 + 20)


@in_event_loop
async def test_extra_rounds_stay_unpaid_after_their_steps_settle_and_after_a_restart(network):
    network.create(Hanoi(6))
    relay = await network.relay(work=False)
    nodes = [await network.node(seat, max_unpaid=50) for seat in range(3)]
    victim = nodes[0]
    for step in range(2):
        await answers_of(relay.transport, victim.node.address, question(network, step), range(1, 21))
    await settle(relay, nodes, 2)
    assert [node.unpaid.lost for node in nodes] == [38 - 2, 0, 0]
    assert UnpaidWork(victim.node).lost == 36

    await settle(relay, nodes, 4)
    assert victim.unpaid.lost == 36 - 4


@in_event_loop
async def test_rows_that_pay_nobody_are_unpaid_and_wrong_votes_are_not(network):
    kind = load_task(REVIEWS, network.session.store).kind
    network.create(kind, 4, Rule(2 * ONE, ONE, 1), max_undecided=1)
    relay = await network.relay(work=False)

    def model(seat):
        return Scripted(
            lambda asked: ("negative", "positive")[seat > 0] if asked.step < 6 or seat < 2 else "?"
        )

    nodes = [await network.node(seat, model(seat)) for seat in range(4)]
    await settle(relay, nodes, 6)
    assert [node.unpaid.lost for node in nodes] == [0] * 4
    await settle(relay, nodes, 5)
    assert [node.unpaid.lost for node in nodes] == [5] * 4


@in_event_loop
async def test_a_silent_model_holds_nothing_up_and_its_node_blames_nobody(network):
    task = network.create(Hanoi(6), 5, Rule(2 * ONE, 2 * ONE, 20), stall_time=30_000)
    relay = await network.relay(work=False)
    nodes = [
        await network.node(seat, None if seat else Silent(network.kind), max_unpaid=40) for seat in range(5)
    ]
    for _ in range(4):
        await settle(relay, nodes, 15)
    slow = nodes[0]
    assert slow.node.model.calls and slow.node.open_turns <= slow.node.room
    assert (slow.unpaid.lost, slow.node.distrust, relay.transport.behind) == (0, None, [])
    assert audit_task(task, network.session.store).ok


@in_event_loop
async def test_on_a_cancelled_task_a_node_takes_no_new_question_and_still_signs(network):
    task = network.create(Hanoi(4))
    relay = await network.relay(work=False)
    nodes = [await network.node(seat) for seat in range(3)]
    for node in nodes:
        for step in range(3):
            await answers_of(relay.transport, node.node.address, question(network, step))
    network.session.sender("sponsor").send(task.deployment.manager.call("cancel", task.id))
    await asyncio.gather(*(node.keeper.follow() for node in nodes))

    await settle(relay, nodes, 15)
    assert task.view().step == 3 and [node.node.replies for node in nodes] == [3] * 3
    assert "the task is cancelled" in relay.transport.absences[nodes[0].node.address]
