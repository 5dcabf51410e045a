"""A task waits while fewer than its `minSeats` are filled."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import SPONSOR, STALL_TIME, VOTERS, agreed


@pytest.mark.parametrize("once_seated", [0, 3])
def test_a_relay_confirms_nothing_for_an_empty_roster(bench, once_seated):
    task = bench.create(once_seated)
    for voter in VOTERS[:once_seated]:
        bench.manager.evict(task.id, voter, by=SPONSOR)
    with reverts("TooFewSeats"):
        task.send(task.window(agreed(b"a")), ballots=[])


def test_a_window_without_ballots_confirms_nothing(bench):
    task = bench.create(3)
    with reverts("WrongTally"):
        task.send(task.window(agreed(b"a")), ballots=[])


def test_the_first_voter_admitted_cannot_work_alone(bench):
    task = bench.create(1, min_seats=2, lead=10_000)
    bench.skip(STALL_TIME)
    with reverts("TooFewSeats"):
        task.submit(agreed(b"a"))
    with reverts("TooFewSeats"):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])

    bench.manager.admit(task.id, VOTERS[1:2], by=SPONSOR)
    with reverts("DirectNotAllowed"):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])
    task.submit(agreed(b"a"))
    assert task.view.step == 1


def test_the_last_voter_left_cannot_work_alone(bench):
    task = bench.create(2, min_seats=2, relay=None)
    task.vote(0, b"a")
    bench.manager.leaveSeat(task.id, by=VOTERS[1])
    with reverts("TooFewSeats"):
        task.vote(0, b"a")
