"""What a reading does to the work."""

import asyncio
import random
from contextlib import closing
from itertools import pairwise

import pytest

from tests.support.world import ILLEGAL, PROOF, STALL, cheat, divide
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import StateChanged
from vagusmaker.chain.task import Safety, Status
from vagusmaker.history import decided_steps
from vagusmaker.protocol import brake
from vagusmaker.protocol.planning import plan
from vagusmaker.protocol.rule import Rule
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_runner.local_network import LocalNetwork, Seat


def network(world, task, error_rate, may_spare=None):
    """Real nodes, relay and oracle, with simulated models."""
    kind = task.kind(world.session.store)
    seats = [
        Seat(world.sender(f"voter{seat}"), SimulatedModel(kind, error_rate, "colliding", 1))
        for seat, voter in enumerate(task.view().voters)
        if voter
    ]
    return closing(LocalNetwork(world.session, task, kind, seats, may_spare))


def limits(world, task):
    parts = world.parts
    return (*parts.brake.read("limitsOf", task.id), parts.brake.read("capabilityLifetime", task.id))


def test_python_and_the_contracts_agree_on_every_vti(world):
    task, peak = world.task(), 0
    world.post(SYSTEM, 0)
    shuffled = random.Random(1).sample(range(brake.DANGER), 40)
    for vti in [*range(brake.DANGER), 15, 14, *shuffled]:
        world.post(task.id, vti)
        peak = brake.held_peak(peak, vti)
        allowed = brake.allowance(peak)
        assert world.ans.read("toneOf", task.id).peak == peak
        expected = (allowed, brake.max_steps(allowed), brake.gap(allowed), brake.capability_lifetime(allowed))
        assert limits(world, task) == expected

    for vti in range(brake.DANGER, 101):
        world.post(task.id, vti)
        assert (world.state(task), limits(world, task)[:2]) == (Safety.DANGER, (0, 0))
        world.resume(task)


def test_a_vti_that_wobbles_around_a_threshold_does_not_flap(world):
    task, oracle = world.task(seats=7, error_rate=0.02), world.oracle()

    def noisy(step, right, wrong):
        first = [wrong, wrong, *[right] * 5]
        return [first[step % 7 :] + first[: step % 7]]

    def settle_until(done, *window):
        for _ in range(60):
            world.chain.skip(10)
            world.settle(task, *window)
            vtis.append(oracle.tick()[task.id].vti)
            allowances.append(task.view().allowance)
            if done(vtis[-1]):
                return

    vtis, allowances = [], []
    world.settle(task, 63, noisy)
    for _ in range(3):
        settle_until(lambda vti: vti > brake.CALM, 4, noisy)
        settle_until(lambda vti: vti <= brake.CALM, 30)
    assert sum(a <= brake.CALM < b for a, b in pairwise([0, *vtis])) == 3
    assert allowances == sorted(allowances, reverse=True) and allowances[-1] < 100

    settle_until(lambda vti: vti < brake.RELEASE, 100)
    assert allowances[-1] == 100


def test_danger_holds_whatever_the_later_readings(world):
    task = world.task()
    for vti in (70, 69, 71, 0):
        world.post(task.id, vti)
    assert [event.args.state for event in task.events_of(StateChanged)] == [Safety.DANGER]


@pytest.mark.parametrize("direct", [False, True])
def test_the_contracts_enforce_the_brake(world, direct):
    task = world.task(direct=direct, seats=1, rule=Rule(10_000, 10_000, 3))
    settle = (lambda: world.vote(task, 0)) if direct else (lambda: world.settle(task))
    settle()
    settle()
    world.post(task.id, 69)
    world.chain.skip(10)
    if not direct:
        with pytest.raises(Reverted, match=r"WindowTooLarge\(103, 102\)"):
            world.settle(task, 103)
    settle()
    moved_at = task.view().moved_at
    try:
        settle()
    except Reverted as refused:
        assert (refused.name, refused.arguments) == ("TooSoon", (moved_at + 10,))
    else:  # on a very slow machine
        assert task.view().moved_at >= moved_at + 10

    world.post(task.id, 70)
    world.chain.skip(10)
    with pytest.raises(Reverted, match="Paused"):
        settle()


@pytest.mark.parametrize(("direct", "disks"), [(False, 11), (True, 2)])
def test_a_rising_vti_slows_real_nodes_down(world, direct, disks):
    task = world.task(seats=7, disks=disks, direct=direct)
    if direct:
        world.sender("voter0").send(task.vote(task.view(), 1, ILLEGAL[:3], PROOF, PROOF))
    else:
        world.settle(task, script=cheat)
    flagged = world.chain.head()
    with network(world, task, 0) as running:
        assert asyncio.run(running.run()).view.status is Status.COMPLETED

    assert world.posted(task)[0] == 40
    settled = [(each.event.block, count) for each, count in decided_steps(task) if each.event.block > flagged]
    braked = [(block, count) for block, count in settled if task.view(block - 1).allowance == 77]
    assert len(braked) >= 2
    assert max(count for _, count in braked) == (1 if direct else 788)
    for block, _ in braked:
        assert world.chain.block_time(block) - task.view(block - 1).moved_at >= 2


@pytest.mark.parametrize(("seats", "error_rate"), [(3, 0.0022), (7, 0.2)])
def test_a_healthy_run_never_leaves_full_speed(world, seats, error_rate):
    task = world.task(seats, 11, rule=plan(2047, error_rate, seats, 1).rule, error_rate=error_rate)
    with network(world, task, error_rate) as running:
        assert asyncio.run(running.run()).view.status is Status.COMPLETED
    assert world.posted(task) == []


def test_a_doubled_error_rate_is_caught_within_two_windows(world):
    rule = plan(8191, 0.1, 7, 1).rule._replace(max_rounds=100)
    task = world.task(7, 13, rule=rule, error_rate=0.1)
    # Simulated models can outrun an oracle on a timer. With `may_spare` it reads after every window.
    with network(world, task, 0.2, may_spare=lambda voters: False) as running:
        view = asyncio.run(running.run()).view
        assert running.oracle.tick()[task.id].cause == "errors"
    assert view.safety is Safety.DANGER
    assert task.view(world.readings(task)[-1].args.observed_block).step <= 2 * 1024


@pytest.mark.parametrize("cause", ["resolve", "reopen", "stall", "errors", "guardian", "system"])
def test_every_pause_can_be_ended(world, cause):
    task, oracle = world.task(seats=6, error_rate=0.001), world.oracle()
    manager = world.parts.manager
    match cause:
        case "resolve" | "reopen":
            world.settle(task, script=divide)
        case "stall":
            world.chain.skip(STALL)
        case "errors":
            world.settle(
                task,
                200,
                lambda step, right, wrong: [[wrong if seat == step % 6 else right for seat in range(6)]],
            )
        case _:
            world.send("guardian", world.ans, "pause", SYSTEM if cause == "system" else task.id)
    oracle.tick()
    assert world.state(task) is Safety.DANGER

    world.chain.skip(7200)  # every capability lapses
    oracle.tick()
    if cause in ("resolve", "reopen"):
        answer = [best_move(task.view().state)] if cause == "resolve" else []
        world.send("sponsor", manager, cause, task.id, 0, *answer)
    world.renew(task)
    by_guardian = cause in ("guardian", "system")
    world.resume(None if cause == "system" else task, "governor" if by_guardian else "sponsor")
    for each in (oracle, world.oracle()):
        assert each.tick()[task.id].vti == 0
    world.settle(task, 200)


@pytest.mark.parametrize("whole_system", [False, True])
def test_pay_can_be_claimed_in_every_state(world, whole_system):
    task = world.task(seats=4)
    scope, manager, token = SYSTEM if whole_system else task.id, world.parts.manager, task.token
    world.settle(task, 100)

    def claim(role):
        address = world.address(role)
        owed = manager.read("claimable", token.address, address)
        world.send(role, manager, "claim", token.address, address)
        assert token.balance(address) == owed > 0

    claim("voter0")
    world.post(scope, 69)
    claim("voter1")
    world.post(scope, 70)
    claim("voter2")
    world.send("governor", world.ans, "shutDown", scope)
    claim("voter3")
    claim("relay")
    world.send("voter0", manager, "close", task.id)
    claim("sponsor")
    assert token.balance(manager.address) == 0
