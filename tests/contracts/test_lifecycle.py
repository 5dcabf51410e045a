"""A task's life: its phases, its grace period and its ends. A task here has 10 steps of 1,000 units."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import GOVERNOR, GUARDIAN, SPONSOR, STRANGER, VOTERS, agreed
from tests.contracts.model import Phase
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.task import Status

GRACE = 600
DAY = 86_400
scopes = pytest.mark.parametrize("scope", [SYSTEM, 1], ids=["system", "task"])


def closes_in(bench, task, seconds):
    """Requires that the task can be closed after exactly so long, and closes it."""
    assert bench.manager.graceEndsAt(task.id) == bench.anvil.now + seconds
    bench.skip(seconds - 1)
    with reverts("CannotCloseYet", bench.anvil.now + 1):
        bench.manager.close(task.id, by=SPONSOR)
    bench.skip(1)
    return bench.manager.close(task.id, by=STRANGER)


def test_each_phase_outranks_those_after_it(bench):
    manager, task = bench.manager, bench.create(min_seats=3)
    phases = [manager.phaseOf(task.id)]

    def note(_):
        phases.append(manager.phaseOf(task.id))

    with bench.anvil.undone():
        note(manager.setRelay(task.id, NOBODY, by=SPONSOR))
        note(manager.evict(task.id, VOTERS[0], by=SPONSOR))
        note(bench.ans.pause(task.id, by=GUARDIAN))
    task.split()
    note(bench.ans.pause(task.id, by=GUARDIAN))
    note(bench.ans.shutDown(task.id, by=GOVERNOR))
    note(manager.close(task.id, by=STRANGER))
    assert phases == sorted(Phase, reverse=True)


def test_cancel_leaves_a_grace_period_in_which_a_window_still_lands(bench):
    task = bench.create()
    window = task.window(agreed(b"a", b"b"))
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.skip(GRACE - 2)
    task.send(window)
    assert closes_in(bench, task, 2).events("TaskEnded") == [(task.id, Status.CANCELLED, 8000)]
    assert [bench.owed(account) for account in (SPONSOR, VOTERS[0], STRANGER)] == [8000, 600, 0]


def test_a_task_that_no_window_can_reach_needs_no_grace_but_must_be_cancelled(bench):
    task = bench.create(min_seats=3)
    bench.manager.leaveSeat(task.id, by=VOTERS[0])
    with reverts("CannotCloseYet", 0):
        bench.manager.close(task.id, by=STRANGER)
    bench.manager.cancel(task.id, by=SPONSOR)
    assert bench.manager.close(task.id, by=STRANGER).events("TaskEnded") == [
        (task.id, Status.CANCELLED, 10_000)
    ]


def test_cancel_refuses_a_second_time(bench):
    task = bench.create()
    bench.manager.cancel(task.id, by=SPONSOR)
    with reverts("AlreadyCancelled", bench.anvil.now + GRACE):
        bench.manager.cancel(task.id, by=GOVERNOR)


@scopes
def test_a_pause_stops_the_grace_period(bench, scope):
    task = bench.create()
    window = task.window(agreed(b"a"))
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.skip(100)
    bench.ans.pause(scope, by=GUARDIAN)
    bench.skip(2 * GRACE)
    with reverts("CannotCloseYet"):
        bench.manager.close(task.id, by=SPONSOR)
    bench.ans.resume(scope, by=GOVERNOR)
    task.send(window)
    closes_in(bench, task, GRACE - 100)
    assert bench.owed(VOTERS[0]) == 300


@scopes
def test_pauses_that_overlap_stop_it_once_and_those_before_cancel_not_at_all(bench, scope):
    task = bench.create()
    first, second = scope, 1 - scope
    bench.ans.pause(first, by=GUARDIAN)
    bench.skip(70)
    bench.manager.cancel(task.id, by=SPONSOR)
    for act, which, seconds in [("pause", second, 110), ("resume", first, 130), ("resume", second, 170)]:
        bench.skip(seconds)
        getattr(bench.ans, act)(which, by=GOVERNOR)
    assert bench.ans.pausedFor(task.id) == 70 + 110 + 130 + 170
    closes_in(bench, task, GRACE)


@scopes
def test_no_pause_holds_up_a_refund_for_more_than_a_day(bench, scope):
    task = bench.create()
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.ans.pause(scope, by=GUARDIAN)
    with bench.anvil.undone():
        closes_in(bench, task, GRACE + DAY)
    bench.skip(DAY + 100)
    bench.ans.resume(scope, by=GOVERNOR)
    closes_in(bench, task, GRACE - 100)


def test_a_pause_after_the_grace_period_holds_up_nothing(bench):
    task = bench.create()
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.skip(GRACE)
    bench.ans.pause(task.id, by=GUARDIAN)
    bench.skip(100)
    assert bench.manager.close(task.id, by=SPONSOR).events("TaskEnded")


def test_a_pause_does_not_hold_up_a_split_task_since_no_window_can_be_waiting(bench):
    task = bench.create()
    task.split()
    bench.post(task.id, 100)
    bench.manager.cancel(task.id, by=SPONSOR)
    closes_in(bench, task, GRACE)


def test_close_refuses_a_task_that_is_only_paused(bench):
    task = bench.create()
    bench.ans.pause(task.id, by=GUARDIAN)
    with reverts("CannotCloseYet", 0):
        bench.manager.close(task.id, by=SPONSOR)


@scopes
@pytest.mark.parametrize("cancelled", [False, True])
def test_close_refunds_a_task_that_is_shut_down_at_once_and_records_a_shutdown(bench, scope, cancelled):
    task = bench.create()
    if cancelled:
        bench.manager.cancel(task.id, by=SPONSOR)
    bench.ans.shutDown(scope, by=GOVERNOR)
    assert bench.manager.close(task.id, by=STRANGER).events("TaskEnded") == [
        (task.id, Status.SHUTDOWN, 10_000)
    ]
    assert (bench.owed(SPONSOR), task.stored.refunded, task.stored.unspent) == (10_000, 10_000, 0)
    with reverts("WrongStatus", Status.SHUTDOWN):
        bench.manager.close(task.id, by=STRANGER)


@pytest.mark.parametrize(
    "change",
    [{"bounty": 10}, {"disks": 3}, {"max_rounds": 4}, {"by": VOTERS[0]}],
    ids=["bounty", "rules", "rule", "sponsor"],
)
def test_a_ballot_does_not_count_for_another_task_that_a_reorg_gives_its_number(bench, change):
    bench.fund(bench.token, VOTERS[0])
    with bench.anvil.undone():
        task = bench.create()
        window = task.window(agreed(b"a"))
        ballots = task.ballots(window)
    other = bench.create(**change)
    with reverts("WrongTerms", other.terms_hash):
        other.send(window, ballots)
    with reverts("NoCapability"):
        other.send(window._replace(terms_hash=other.terms_hash, state=other.view.state), ballots)
