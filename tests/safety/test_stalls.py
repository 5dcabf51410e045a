"""Which time counts towards a stall."""

import time
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from tests.support.world import STALL
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety
from vagusmaker_oracle import clock


@pytest.fixture(autouse=True)
def wall(monkeypatch):
    """The oracle's wall clock, which stands still, so that a slow machine never passes for a suspended one."""
    wall = SimpleNamespace(now=time.time())
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: wall.now))
    return wall


def idle(reading):
    return reading.inputs["now"] - reading.inputs["last_progress"]


def test_a_stall_brakes_and_then_pauses(world):
    task, oracle = world.task(stall_time=3000), world.oracle()
    oracle.tick()
    allowances = []
    for seconds in (1400, 1000, 300, 300):
        world.chain.skip(seconds)
        reading = oracle.tick()[task.id]
        allowances.append(task.view().allowance)
    assert allowances[0] == 100 > allowances[1] > allowances[2] > allowances[3] == 0
    assert reading.cause == "stall"


@pytest.mark.parametrize("program", ["anvil", "ganache"])
def test_a_stall_is_seen_on_a_devnet_that_mines_nothing(world):
    task, oracle = world.task(), world.oracle()
    oracle.tick()
    head = world.chain.head()
    world.chain.request("evm_increaseTime", [STALL + 2])  # Ganache reports its clock up to a second behind
    assert world.chain.head() == head
    oracle.tick()
    assert world.state(task) is Safety.DANGER


def test_an_outage_is_no_stall_and_the_oracle_says_that_it_waits(world, proxy, distant_oracle):
    task = world.task(stall_time=3000)
    world.chain.skip(1000)
    distant_oracle.tick()

    proxy.http_error(502)
    with capture_logs() as logs:
        for _ in range(2):
            world.chain.skip(5000)
            assert distant_oracle.tick() == {}
    assert [log["event"] for log in logs] == ["waiting for the chain; this time does not count as a stall"]
    assert "chain" in distant_oracle.troubles

    proxy.heal()
    assert 1000 <= idle(distant_oracle.tick()[task.id]) < 1500
    assert (task.view().allowance, distant_oracle.troubles) == (100, {})
    # The time that it did see still counts, so an endpoint that often fails hides no stall.
    world.chain.skip(2000)
    distant_oracle.tick()
    assert world.state(task) is Safety.DANGER


def test_a_suspension_is_no_stall(world, wall):
    task, oracle = world.task(), world.oracle()
    oracle.tick()
    world.chain.skip(7200)
    wall.now += 7200
    assert oracle.tick()[task.id].vti == 0
    assert task.view().allowance == 100


def test_a_suspension_in_the_middle_of_a_request_is_no_stall(world, wall):
    task, oracle = world.task(), world.oracle()
    oracle.tick()
    now = world.chain.now

    def suspended_after_the_answer():
        answer, world.chain.now = now(), now
        world.chain.skip(7200)
        wall.now += 7200
        return answer

    world.chain.now = suspended_after_the_answer
    assert [oracle.tick()[task.id].vti for _ in range(3)] == [0, 0, 0]


def test_after_the_whole_network_was_down_the_clock_starts_afresh(world):
    task = world.task()
    world.chain.skip(10 * STALL)
    oracle = world.oracle(only=[task.id], woke=True)
    assert oracle.tick()[task.id].vti == 0
    world.chain.skip(STALL)
    oracle.tick()
    assert world.state(task) is Safety.DANGER


def test_restarted_oracles_know_of_an_outage_from_the_missing_heartbeats(world):
    task, oracle = world.task(stall_time=600), world.oracle()

    def watch(oracle, minutes):
        for _ in range(minutes):
            world.chain.skip(60)
            reading = oracle.tick()[task.id]
        return reading

    watch(oracle, 3)
    world.chain.skip(6000)
    for _ in range(2):
        assert 180 <= idle(world.oracle().tick()[task.id]) < 300
    assert task.view().allowance == 100
    # The time that was watched, before and after, still adds up to a stall.
    assert watch(world.oracle(), 7).cause == "stall"
    assert world.state(task) is Safety.DANGER


def test_a_task_without_voters_waits_for_them(world):
    task, oracle = world.task(seats=0), world.oracle()
    world.chain.skip(10 * STALL)
    assert oracle.tick()[task.id].vti == 0
    world.send("sponsor", world.parts.manager, "admit", task.id, [world.address("voter0")])
    assert oracle.tick()[task.id].vti == 0
    world.chain.skip(STALL)
    assert oracle.tick()[task.id].cause == "stall"
    assert world.state(task) is Safety.DANGER


def test_a_cancelled_task_can_land_its_last_window_and_is_dropped_once_closed(world):
    task, oracle = world.task(), world.oracle()
    world.send("sponsor", world.parts.manager, "cancel", task.id)
    world.chain.skip(STALL + 10)
    oracle.tick()
    world.settle(task, 200)
    world.chain.skip(600)
    world.send("sponsor", world.parts.manager, "close", task.id)
    assert task.id not in oracle.tick()


@pytest.mark.parametrize("whole_system", [False, True])
def test_time_in_a_pause_is_no_stall(world, whole_system):
    task, oracle = world.task(), world.oracle()
    oracle.tick()
    world.send("guardian", world.ans, "pause", SYSTEM if whole_system else task.id)
    world.chain.skip(10 * STALL)
    assert oracle.tick()[task.id].vti == 0
    world.resume(None if whole_system else task)
    assert oracle.tick()[task.id].vti == 0
    assert task.view().allowance == 100
