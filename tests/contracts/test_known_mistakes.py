"""Ways in which contracts of this design are known to go wrong."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    GOVERNOR,
    GUARDIAN,
    ILLEGAL_MOVE,
    MOVE,
    OTHER_MOVE,
    RELAY,
    STRANGER,
    VOTERS,
    agreed,
)
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status
from vagusmaker.protocol import brake
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import ONE

both_modes = pytest.mark.parametrize("relay", [RELAY, None], ids=["relayed", "direct"])


def alone(bench, relay, **terms):
    """A task of one seat, whose every answer confirms."""
    return bench.create(1, lead=ONE, relay=relay, **terms)


def answer(task, text):
    return task.vote(0, text) if task.stored.progress.direct else task.submit(agreed(text))


@both_modes
def test_voting_goes_on_after_step_0(bench, relay):
    task = alone(bench, relay, disks=2, steps=3)
    for move in ([1, 0, 1], [2, 0, 2], [1, 1, 2]):
        answer(task, bytes(move))
    assert (task.view.status, task.view.step) == (Status.COMPLETED, 3)


def test_twice_the_reputation_is_not_twice_the_weight(bench):
    bench.give_past(VOTERS[0], 1000, 0)
    weights = bench.create(6).view.weights
    assert weights[0] / weights[1] == pytest.approx(1.6245, abs=1e-4)


def test_one_address_cannot_confirm_by_voting_repeatedly(bench):
    task = bench.create(relay=None, lead=1)
    for number in (1, 2, 3):
        task.vote(0, b"a", number)
        with reverts("NotSeatsTurn"):
            task.vote(0, b"a", number)
    assert task.view.step == 0


def test_a_stranger_cannot_overwrite_a_tasks_state(bench):
    task = bench.create()
    task.split()
    with reverts("Unauthorized", STRANGER):
        bench.manager.settle(
            task.id, (1, 0, False, False, [], [], []), b"\0\1a", 1, b"", NO_ANSWER, by=STRANGER
        )
    with reverts("Unauthorized", STRANGER):
        bench.manager.resolve(task.id, 0, b"a", by=STRANGER)


@both_modes
def test_voting_checks_the_capability(bench, relay):
    task = alone(bench, relay)
    bench.skip(brake.CAPABILITY_LIFETIME)
    with reverts("CapabilityExpired"):
        answer(task, b"a")


@both_modes
@pytest.mark.parametrize("scope", [SYSTEM, 1])
def test_voting_checks_the_pause(bench, relay, scope):
    task = alone(bench, relay)
    bench.ans.pause(scope, by=GUARDIAN)
    with reverts("Paused", scope):
        answer(task, b"a")


def test_a_failure_of_the_reflex_is_not_swallowed(bench):
    task = alone(bench, None, disks=3)
    with bench.anvil.undone():
        bench.anvil.request("anvil_setCode", bench.reflex.address, "0x5f5ffd")  # revert(0, 0)
        with reverts("Unknown"):
            answer(task, ILLEGAL_MOVE)
    assert answer(task, ILLEGAL_MOVE).events("RedFlagged")


@pytest.mark.parametrize("scope", [SYSTEM, 1])
def test_capabilities_do_not_outlive_shutdown(bench, scope):
    task = bench.create()
    bench.ans.shutDown(scope, by=GOVERNOR)
    with reverts("ShutDown", scope):
        bench.capabilities.seatOf(task.id, VOTERS[0])
    with reverts("ShutDown", scope):
        bench.capabilities.renew(task.id, by=VOTERS[0])


def test_the_oracle_and_the_contracts_share_their_units(bench):
    task = bench.create()
    with reverts("VtiOutOfRange", 7000):
        bench.post(task.id, 7000)
    bench.post(task.id, brake.DANGER - 1)
    assert (bench.ans.stateOf(task.id), bench.brake.allowanceOf(task.id)) == (Safety.SAFE, brake.LEAST)
    bench.post(task.id, brake.DANGER)
    assert bench.ans.stateOf(task.id) == Safety.DANGER


@both_modes
@pytest.mark.parametrize(("move", "status"), [(MOVE, Status.COMPLETED), (OTHER_MOVE, Status.FAILED)])
def test_a_task_is_completed_by_its_goal_not_by_its_count_of_steps(bench, relay, move, status):
    task = alone(bench, relay, disks=1, steps=1)
    answer(task, move)
    assert task.view.status == status
