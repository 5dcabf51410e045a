"""The system's reading, and what strangers' tasks can do to it."""

import pytest

from tests.support.world import STALL, divide
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety
from vagusmaker_oracle import oracle as oracle_module
from vagusmaker_oracle import survey

SLOW = 10**6


def test_strangers_stalled_tasks_pause_no_other(world):
    ours = [world.task(stall_time=SLOW) for _ in range(2)]
    junk = [world.task(sponsor="voter9") for _ in range(3)]
    oracle = world.oracle(watched=[task.id for task in ours])
    world.chain.skip(STALL)
    oracle.tick()
    assert [world.state(task) for task in junk] == [Safety.DANGER] * 3
    assert [task.view().allowance for task in ours] == [100, 100]


@pytest.mark.parametrize(("watched", "split", "paused"), [(1, 1, False), (4, 2, False), (3, 2, True)])
def test_trouble_in_most_watched_tasks_pauses_the_system(world, watched, split, paused):
    tasks, other = [world.task() for _ in range(watched)], world.task()
    oracle = world.oracle(watched=[task.id for task in tasks])
    for task in tasks[:split]:
        world.settle(task, script=divide)
        oracle.tick()
    assert (world.state() is Safety.DANGER) is paused
    assert other.view().takes_votes is not paused


def test_resuming_the_system_ends_that_pause_for_good_but_not_the_next(world):
    tasks = [world.task(), world.task(), world.task(stall_time=SLOW)]
    watched = [task.id for task in tasks]
    oracle = world.oracle(watched=watched)
    world.chain.skip(STALL)
    assert oracle.tick()[SYSTEM].words == "2 of the 3 watched tasks are in trouble: 1, 2."
    world.chain.skip(STALL)
    oracle.tick()

    world.resume()
    for each in (oracle, world.oracle(watched=watched)):
        world.chain.skip(STALL)
        each.tick()
    assert [world.state(task) for task in tasks] == [Safety.DANGER, Safety.DANGER, Safety.SAFE]
    assert tasks[2].view().allowance == 100

    for task in tasks[:2]:
        world.resume(task, "sponsor")
    restarted = world.oracle(watched=watched)
    world.chain.skip(STALL)
    restarted.tick()
    assert world.state() is Safety.DANGER


def test_an_oracle_for_one_task_only_repeats_the_systems_reading(world):
    task, other = world.task(stall_time=SLOW), world.task()
    world.post(SYSTEM, 50)
    world.chain.skip(STALL)
    assert list(world.oracle(only=[task.id]).tick()) == [task.id]
    assert (world.posted(), world.posted(other)) == ([50, 50], [])


def test_a_dead_oracle_brakes_to_a_tenth_and_a_live_one_never_does(world):
    task, oracle = world.task(stall_time=SLOW), world.oracle()
    for _ in range(4):
        world.chain.skip(100)
        assert task.view().allowance == 100
        oracle.tick()
        oracle.tick()
    assert len(world.posted()) in (4, 5)

    world.chain.skip(301)
    view = task.view()
    assert (view.allowance, view.max_steps, view.gap) == (10, 102, 10)
    world.settle(task, 102)
    oracle.tick()
    assert task.view().allowance == 100


def test_junk_tasks_draw_bounded_gas_and_leave_watched_ones_their_readings(world, monkeypatch):
    monkeypatch.setattr(oracle_module, "POSTS_PER_HOUR", 3)
    monkeypatch.setattr(oracle_module, "POSTS_PER_TICK", 2)
    junk, ours = [world.task(sponsor="voter9") for _ in range(5)], world.task()
    oracle = world.oracle(watched=[ours.id])
    paused = []
    for seconds in (STALL, 100, 100, oracle_module.HOUR):
        world.chain.skip(seconds)
        oracle.tick()
        paused.append(sum(world.state(task) is Safety.DANGER for task in junk))
        assert world.state(ours) is Safety.DANGER
    assert paused == [2, 3, 3, 5]
    assert len(world.posted()) >= 4


def test_braking_cannot_use_up_the_posts_that_pauses_need():
    posts = oracle_module.PostBudget()
    granted = []
    for task_id in [1] * 100 + list(range(2, 200)):
        if posts.allows(task_id, 0, pause=False):
            posts.spend(task_id, 0)
            granted.append(task_id)
    assert (granted.count(1), len(granted)) == (
        oracle_module.BRAKING_PER_TASK,
        oracle_module.BRAKING_PER_HOUR,
    )
    assert posts.allows(1, 0, pause=True)


@pytest.mark.parametrize(
    "terms",
    [{"error_rate": 0}, {"error_rate": 1, "max_undecided": 1, "stall_time": 1}, {"stall_time": 2**32 - 1}],
)
def test_extreme_terms_are_read(world, terms):
    task = world.task(seats=1, **terms)
    world.settle(task, 3)
    assert world.oracle().tick()[task.id].inputs["confirmed"] == 3


def test_a_task_whose_logs_the_endpoint_refuses_holds_up_no_other(world, proxy, distant_oracle):
    junk, ours = world.task(), world.task()
    world.settle(ours, script=divide)

    def refuse_junk(request, forward):
        topics = request["params"][0]["topics"]
        if topics[1:] == [[f"0x{junk.id:064x}"]]:
            return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32005, "message": "too large"}}
        return forward(request)

    proxy.intercept(refuse_junk, "eth_getLogs")
    assert junk.id not in distant_oracle.tick()
    assert world.state(ours) is Safety.DANGER
    proxy.heal()
    world.chain.skip(30)
    assert junk.id in distant_oracle.tick()


def test_the_heartbeat_goes_on_while_it_catches_up(world, monkeypatch):
    task = world.task(stall_time=SLOW)
    for _ in range(4):
        world.settle(task)
    count, allowances = survey.count_turns, []

    def slowly(*args):
        world.chain.skip(200)
        allowances.append(task.view().allowance)
        return count(*args)

    monkeypatch.setattr(survey, "count_turns", slowly)
    monkeypatch.setattr(oracle_module, "HEARTBEAT_CHECK_SECONDS", 0)
    world.oracle().tick()
    assert allowances == [100] * 4
