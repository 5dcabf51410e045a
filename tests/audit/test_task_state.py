"""The fold of a task's events, held against what the contracts store. It shares the audit's eventful tasks."""

from vagusmaker.chain.events import Departure, Safety, SeatVacated, Status
from vagusmaker.history import History, TaskState


def test_the_fold_arrives_at_what_the_contracts_store(tasks):
    for task in vars(tasks).values():
        view = task.view()
        for state in (TaskState().fold(task.events()), History(task).fold(task.events())):
            assert (state.step, state.state) == (view.step, view.state)
            assert (state.epoch, state.attempt) == (view.epoch, view.attempt)
            assert (tuple(state.seats), state.weights) == (view.voters, view.weights)
            assert state.split_step == (view.step if view.status is Status.SPLIT else None)
            assert (state.cancelled, bool(state.end_block)) == (bool(view.closes_at), view.status.ended)
            assert state.pay.total() == task.terms.bounty - view.unspent - view.refunded
            assert (state.pause.state if state.pause else Safety.SAFE) is view.safety
            seated = {voter: each.seat for voter, each in state.voters.items() if each.departure is None}
            assert seated == {voter: seat for seat, voter in enumerate(view.voters) if voter}


def test_one_class_of_events_is_enough_for_the_fields_that_it_sets(tasks):
    departures = TaskState().fold(tasks.wrecked.events_of(SeatVacated)).departures
    assert list(departures.values()) == [Departure.LOW_REPUTATION, Departure.RED_FLAG, Departure.RED_FLAG]
