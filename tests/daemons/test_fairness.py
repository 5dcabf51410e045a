"""Relays that pick among a node's answers, and honest ones that only look as if they did."""

import asyncio
import random
from dataclasses import replace

import pytest

from tests.daemons.network import answers_of, in_event_loop
from tests.support.models import Breakable
from tests.support.waits import until
from vagusmaker.chain.events import Signalled
from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import from_digest
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import to_word
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.window import ABSENT, StepVotes, Window, pack_steps
from vagusmaker_agents.grader import best_move, true_state
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.node import Refusal
from vagusmaker_agents.relay.relay import Result
from vagusmaker_agents.seat_keeper import RIGHT_PER_WRONG, Count, Fairness, SeatKeeper

RULE = Rule(2 * ONE, ONE, 20)


async def five_nodes(network, victim_model):
    """A relay that the test drives. Seat 0 is the one to watch."""
    task = network.task
    relay = await network.relay(work=False)
    nodes = [await network.node(seat, None if seat else victim_model) for seat in range(5)]
    await until(lambda: len(relay.transport.connected) == 5)

    async def settle(steps):
        view = replace(task.view(), max_steps=steps)
        while await relay.relay.settle_window(view) is not Result.SETTLED:
            pass
        await nodes[0].keeper.follow()

    return relay, nodes[0], settle


def censor(relay, victim, keep):
    """Hide those of seat 0's answers that `keep` does not pass."""
    ask = relay.transport.ask

    async def sift(question, pending):
        answers = await pending
        return answers if answers and keep(question, answers) else None

    def censored(voter, question, attempt, rounds):
        pending = ask(voter, question, attempt, rounds)
        return (
            asyncio.create_task(sift(question, pending))
            if pending and voter == victim.node.address
            else pending
        )

    relay.transport.ask = censored


@in_event_loop
async def test_a_censored_node_stops_signing_keeps_its_seat_and_reports(network):
    task = network.create(Hanoi(7), 5, RULE)
    relay, victim, settle = await five_nodes(network, None)
    censor(relay, victim, lambda question, _: question.step % 3)
    for _ in range(3):
        assert not victim.node.distrust
        await settle(15)
    assert "left out 15 of this node's last 45" in victim.node.distrust

    ballots, replies = victim.client.ballots, victim.node.replies
    await settle(15)
    assert (victim.client.ballots, victim.node.replies) == (ballots, replies)
    assert task.view().voters[0] == victim.node.address
    [report] = await until(lambda: [e for e in task.events_of(Signalled) if e.args.source == 2])
    assert report.args.account == victim.node.address
    assert (
        get_document(victim.node.store, from_digest(report.args.evidence))["reason"] == victim.node.distrust
    )

    relay_address = relay.relay.sender.address
    network.session.sender("sponsor").send(task.deployment.manager.call("setRelay", task.id, relay_address))
    await until(lambda: not victim.node.distrust)


@in_event_loop
async def test_one_window_of_nothing_but_mistakes_is_not_signed(network):
    task = network.create(Hanoi(8), 5, RULE)
    relay, victim, settle = await five_nodes(network, SimulatedModel(network.kind, 0.2, "colliding"))
    censor(relay, victim, lambda question, answers: answers[0] != best_move(question.state))
    await settle(200)
    assert victim.client.ballots == 0
    assert "mistakes" in victim.troubles.now["signing"]
    assert task.view().voters[0] == victim.node.address


@in_event_loop
async def test_a_costly_ballot_is_not_signed_ahead_of_the_chain(network):
    task = network.create()
    node = await network.bare_node(0)

    def window(step):
        state = true_state(network.kind, step)
        votes = StepVotes(2, to_word(best_move(state)), [(1, 0, to_word(b"\1\1\1")), (2, 0, ABSENT)])
        return Window(task.id, 1, 0, step, state, *pack_steps([votes]))

    keeper = SeatKeeper(node)
    await keeper.check_window(window(0), 0)
    with pytest.raises(Refusal, match="not settled yet"):
        await keeper.check_window(window(3), 0)


@pytest.mark.parametrize("lapse", ["model outage", "broken connection", "suspension"])
@in_event_loop
async def test_a_nodes_own_lapses_accuse_nobody(network, lapse):
    network.create(Hanoi(7), 5, RULE)
    model = Breakable(network.kind)
    relay, victim, settle = await five_nodes(network, model)
    sign, seat = relay.transport.sign, relay.transport.seats[victim.node.address]

    async def lapse_and_sign(voters, window):
        if 0 in voters:
            if lapse == "suspension":
                victim.keeper._followed_at -= 1000
            elif lapse == "broken connection":
                link = seat.link
                link.close("")
                await until(lambda: seat.link not in (None, link))
            else:
                model.fault = ModelUnavailable("down")
                await answers_of(
                    relay.transport, seat.voter, Question(window.first_step, window.state), range(9, 10)
                )
                model.fault, seat.behind = None, False
        return await sign({number: voter for number, voter in voters.items() if number}, window)

    relay.transport.sign = lapse_and_sign
    for _ in range(4):
        relay.relay._strikes.clear()
        await settle(10)
    assert model.calls >= 40 and victim.client.ballots == 0
    assert not victim.node.distrust


def count(right=0, wrong=0, right_left_out=0, wrong_left_out=0, timely=True):
    left_out = right_left_out + wrong_left_out
    left_out_worth = right_left_out - RIGHT_PER_WRONG * wrong_left_out
    return Count(right + wrong, right - RIGHT_PER_WRONG * wrong, timely * left_out, left_out_worth)


@pytest.mark.parametrize("size", [1, 30, 1024, 20_000])
def test_a_tenth_left_out_is_noticed_at_any_size_of_window_and_less_is_not(size):
    def noticed(share):
        fairness, chance = Fairness(), random.Random(size)
        fairness.settle(count(9_000))
        for _ in range(max(40_000 // size, 8)):
            left_out = sum(chance.random() < share for _ in range(size))
            if fairness.settle(count(size - left_out, right_left_out=left_out)):
                return True
        return False

    assert noticed(0.13) and not noticed(0.07)


def test_a_relay_that_arranges_excuses_cannot_collect_mistakes():
    fairness, chance, signed = Fairness(), random.Random(3), 0
    fairness.settle(count(9_000))
    for _ in range(20_000):
        if chance.random() > 0.05:
            assert not fairness.settle(count(right_left_out=1, timely=False))
        elif fairness.picks_mistakes(count(wrong=1)):
            fairness.settle(count(wrong_left_out=1, timely=False))
        else:
            signed += 1
            fairness.settle(count(wrong=1))
    assert signed <= 2


def test_a_poor_model_cannot_hide_behind_an_old_outage():
    fairness, poor = Fairness(), count(60, 40)
    fairness.settle(count(right_left_out=5_000, timely=False))
    assert fairness.picks_mistakes(poor) and not fairness.picks_mistakes(count(90, 10))
    fairness.settle(count(right_left_out=60, wrong_left_out=40, timely=False))
    assert not fairness.picks_mistakes(poor)
