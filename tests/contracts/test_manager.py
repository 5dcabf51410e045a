"""MicroTaskManager, branch by branch. A task here has 10 steps of 1,000 units, unless it says otherwise."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    DEPLOYER,
    FUNDS,
    GOVERNOR,
    GUARDIAN,
    ILLEGAL_MOVE,
    MOVE,
    ORACLE,
    OTHER_MOVE,
    OUTSIDERS,
    RELAY,
    SPONSOR,
    STALL_TIME,
    STRANGER,
    VOTERS,
    agreed,
)
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.task import Status
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, NO_ANSWER, keccak, to_word
from vagusmaker.protocol.merkle import leaf_of
from vagusmaker.protocol.rule import MAX_ROUNDS, MAX_SEATS, ONE
from vagusmaker.protocol.window import StepVotes

LEFT, EVICTED = 0, 1
# Each function that a person calls on a running task, and arguments that suit a task that is split at step 0.
FOR_THE_SPONSOR = {"admit": ([VOTERS[3]],), "evict": (VOTERS[0],), "setRelay": (STRANGER,)}
FOR_THE_GOVERNOR_TOO = {"resolve": (0, b"a"), "reopen": (0,), "cancel": ()}
PRIVILEGED = FOR_THE_SPONSOR | FOR_THE_GOVERNOR_TOO
ON_A_RUNNING_TASK = PRIVILEGED | {"leaveSeat": ()}


def test_create_task_takes_the_bounty_and_seats_the_voters(bench):
    task = bench.create(lead=25_000, k=40_000, max_rounds=7, disks=3)
    stored = task.stored
    assert (task.id, bench.manager.taskCount()) == (1, 1)
    assert stored.progress == (Status.OPEN, False, 0, 1, 0, 25_000, 40_000, 7, False, True, False)
    assert (stored.sponsor, stored.relay, stored.terms) == (SPONSOR, RELAY, task.terms)
    assert (stored.state, stored.created_block) == (Hanoi(3).start(), bench.anvil.block)
    assert stored.unspent == bench.token.balanceOf(bench.manager.address) == 10_000
    assert bench.token.balanceOf(SPONSOR) == FUNDS - 10_000
    assert task.created.events("SeatFilled") == [(1, VOTERS[seat], seat) for seat in range(3)]
    assert bench.manager.rulesOf(1) == (bench.hanoi.address, task.terms.params)
    assert (bench.manager.sponsorOf(1), bench.manager.relayOf(1)) == (SPONSOR, RELAY)


def test_create_task_without_a_relay_is_direct(bench):
    assert bench.create(relay=None).stored.progress.direct


def test_create_task_takes_each_term_at_its_limit(bench):
    limits = {"relay_share": ONE, "error_rate": 10**6, "max_undecided": ONE, "stall_time": 1, "bounty": 10}
    assert len(bench.create(MAX_SEATS, lead=1, k=ONE, max_rounds=MAX_ROUNDS, **limits).seats) == MAX_SEATS


@pytest.mark.parametrize(
    ("field", "terms"),
    [
        ("steps", {"steps": 0}),
        ("relayShare", {"relay_share": ONE + 1}),
        ("stallTime", {"stall_time": 0}),
        ("errorRate", {"error_rate": 10**6 + 1}),
        ("maxUndecided", {"max_undecided": ONE + 1}),
        ("minSeats", {"min_seats": 0}),
        ("minSeats", {"min_seats": MAX_SEATS + 1}),
        ("lead", {"lead": 0}),
        ("k", {"k": ONE - 1}),
        ("maxRounds", {"max_rounds": 0}),
        ("maxRounds", {"max_rounds": MAX_ROUNDS + 1}),
    ],
)
def test_create_task_refuses_a_bad_term(bench, field, terms):
    with reverts("BadTerms", field):
        bench.create(**terms)


def test_create_task_refuses_less_than_a_unit_a_step(bench):
    with reverts("BountyTooSmall", 9, 10):
        bench.create(bounty=9)


def test_create_task_refuses_a_sponsor_who_has_not_approved_the_bounty(bench):
    with reverts("ERC20InsufficientAllowance"):
        bench.create(by=STRANGER)


def test_create_task_refuses_params_that_the_rules_refuse(bench):
    with reverts("BadDiskCount", 65):
        bench.create(disks=65)


@pytest.mark.parametrize("field", ["token", "rules"])
def test_create_task_refuses_an_address_without_code(bench, field):
    with reverts("Unknown"):
        bench.create(**{field: STRANGER})


def test_create_task_refuses_once_the_system_is_shut_down(bench):
    bench.ans.shutDown(SYSTEM, by=GOVERNOR)
    with reverts("ShutDown", SYSTEM):
        bench.create(0)


@pytest.mark.parametrize("function", PRIVILEGED)
def test_privileged_calls_refuse_everyone_else(bench, function):
    bench.fund(bench.token, STRANGER)
    task, _ = bench.create(), bench.create(by=STRANGER)
    task.split()
    callers = [DEPLOYER, GUARDIAN, ORACLE, RELAY, STRANGER, VOTERS[0]]
    for caller in callers + [GOVERNOR] * (function in FOR_THE_SPONSOR):
        with reverts("Unauthorized", caller):
            getattr(bench.manager, function)(task.id, *PRIVILEGED[function], by=caller)


@pytest.mark.parametrize("function", FOR_THE_GOVERNOR_TOO)
def test_the_governor_acts_for_an_absent_sponsor(bench, function):
    task = bench.create()
    task.split()
    before = task.stored
    getattr(bench.manager, function)(task.id, *PRIVILEGED[function], by=GOVERNOR)
    assert task.stored != before


@pytest.mark.parametrize("function", PRIVILEGED)
def test_privileged_calls_work_during_a_pause(bench, function):
    task = bench.create()
    task.split()
    bench.ans.pause(SYSTEM, by=GUARDIAN)
    before = task.stored
    getattr(bench.manager, function)(task.id, *PRIVILEGED[function], by=SPONSOR)
    assert task.stored != before


@pytest.mark.parametrize("function", ON_A_RUNNING_TASK)
def test_calls_refuse_a_task_that_is_unknown_ended_or_shut_down(bench, function):
    ended, shut = bench.create(steps=1), bench.create()
    ended.submit(agreed(b"a"))
    bench.ans.shutDown(shut.id, by=GOVERNOR)
    errors = {
        3: ("UnknownTask", 3),
        ended.id: ("WrongStatus", Status.COMPLETED),
        shut.id: ("ShutDown", shut.id),
    }
    for task_id, error in errors.items():
        with reverts(*error):
            getattr(bench.manager, function)(task_id, *ON_A_RUNNING_TASK[function], by=SPONSOR)


def test_admit_fills_the_first_empty_seat_and_advances_the_epoch(bench):
    task = bench.create()
    bench.manager.evict(task.id, VOTERS[1], by=SPONSOR)
    bench.manager.admit(task.id, VOTERS[3:5], by=SPONSOR)
    assert task.view.voters == [VOTERS[0], VOTERS[3], VOTERS[2], VOTERS[4]]
    assert task.view.epoch == 3
    assert bench.capabilities.seatOf(task.id, VOTERS[3]) == 1


@pytest.mark.parametrize(
    "voters", [[NOBODY], [VOTERS[0]], [VOTERS[3]] * 2], ids=["nobody", "seated", "twice"]
)
def test_admit_refuses(bench, voters):
    with reverts("CannotSeat", voters[0]):
        bench.manager.admit(bench.create().id, voters, by=SPONSOR)


def test_admit_refuses_an_empty_list_since_no_log_would_explain_the_new_epoch(bench):
    with reverts("CannotSeat", NOBODY):
        bench.manager.admit(bench.create().id, [], by=SPONSOR)


def test_admit_refuses_a_33rd_seat(bench):
    with reverts("RosterFull"):
        bench.manager.admit(bench.create(MAX_SEATS).id, [VOTERS[MAX_SEATS]], by=SPONSOR)


def test_evict_takes_the_seat_and_leaves_pay_and_reputation(bench):
    task = bench.create()
    task.submit(agreed(b"a"))
    receipt = bench.manager.evict(task.id, VOTERS[1], by=SPONSOR)
    assert receipt.events("SeatVacated") == [(task.id, VOTERS[1], 1, EVICTED)]
    assert (task.seats, task.view.weights[1], task.view.epoch) == ([0, 2], 0, 2)
    assert (bench.owed(VOTERS[1]), bench.reputation.reputationOf(VOTERS[1])) == (300, 512)


@pytest.mark.parametrize("voter", [STRANGER, NOBODY])
def test_evict_refuses_whoever_has_no_seat(bench, voter):
    task = bench.create()
    bench.manager.evict(task.id, VOTERS[0], by=SPONSOR)
    with reverts("NotSeated", voter):
        bench.manager.evict(task.id, voter, by=SPONSOR)


def test_leave_seat_vacates_the_callers_seat(bench):
    task = bench.create()
    assert bench.manager.leaveSeat(task.id, by=VOTERS[2]).events("SeatVacated") == [
        (task.id, VOTERS[2], 2, LEFT)
    ]
    assert task.seats == [0, 1]


def test_leave_seat_refuses_a_stranger(bench):
    with reverts("NotSeated", STRANGER):
        bench.manager.leaveSeat(bench.create().id, by=STRANGER)


def test_set_relay_replaces_the_relay(bench):
    task = bench.create()
    bench.manager.setRelay(task.id, STRANGER, by=SPONSOR)
    with reverts("Unauthorized", RELAY):
        task.submit(agreed(b"a"))
    task.send(task.window(agreed(b"a")), by=STRANGER)
    assert (bench.owed(STRANGER), bench.owed(RELAY)) == (100, 0)


def test_set_relay_switches_the_mode_both_ways(bench):
    task = bench.create()
    for epoch, relay in enumerate([NOBODY, RELAY], 2):
        bench.manager.setRelay(task.id, relay, by=SPONSOR)
        assert (task.stored.progress.direct, task.view.epoch) == (relay == NOBODY, epoch)


def test_switch_to_direct_needs_the_sponsors_leave_however_long_the_relay_is_silent(bench):
    task = bench.create()
    bench.skip(STALL_TIME)
    with reverts("DirectNotAllowed"):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])


def test_switch_to_direct_waits_for_half_the_stall_time(bench):
    task = bench.create(seats_may_go_direct=True)
    bench.skip(100)
    task.submit(agreed(b"a"))
    bench.skip(STALL_TIME // 2 - 1)
    with reverts("RelayNotSilent", bench.anvil.now + 1):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])
    bench.skip(1)
    bench.manager.switchToDirect(task.id, by=VOTERS[0])
    assert (task.stored.progress.direct, task.stored.relay, task.view.epoch) == (True, NOBODY, 2)


def test_switch_to_direct_does_not_count_a_pause_as_silence(bench):
    task = bench.create(seats_may_go_direct=True)
    bench.ans.pause(task.id, by=GUARDIAN)
    bench.skip(STALL_TIME)
    with reverts("Paused", task.id):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])
    bench.ans.resume(task.id, by=GOVERNOR)
    assert bench.manager.idleSince(task.id) == bench.anvil.now
    with reverts("RelayNotSilent"):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])


def test_switch_to_direct_refuses_a_stranger(bench):
    task = bench.create(seats_may_go_direct=True)
    bench.skip(STALL_TIME)
    with reverts("NoCapability", task.id, STRANGER):
        bench.manager.switchToDirect(task.id, by=STRANGER)


def test_switch_to_direct_refuses_a_direct_task(bench):
    with reverts("WrongMode", True):
        bench.manager.switchToDirect(bench.create(relay=None).id, by=VOTERS[0])


def test_switch_to_direct_refuses_a_split_task(bench):
    task = bench.create()
    task.split()
    with reverts("TaskNotOpen", Status.SPLIT):
        bench.manager.switchToDirect(task.id, by=VOTERS[0])


def test_resolve_records_the_answer_and_pays_nobody(bench):
    task = bench.create(disks=3)
    task.split()
    receipt = bench.manager.resolve(task.id, 0, MOVE, by=SPONSOR)
    assert receipt.events("StepResolved") == [(task.id, 0, SPONSOR, MOVE)]
    view = task.view
    assert (view.status, view.step, view.state) == (
        Status.OPEN,
        1,
        Hanoi(3).next_state(0, Hanoi(3).start(), MOVE),
    )
    assert bench.record.rootOf(task.id) == keccak(leaf_of(to_word(MOVE), resolved=True) + NO_ANSWER)
    assert task.stored.unspent == 10_000


def test_resolve_can_complete_a_task(bench):
    task = bench.create(disks=1)
    task.split()
    bench.manager.resolve(task.id, 0, MOVE, by=GOVERNOR)
    assert (task.view.status, bench.owed(SPONSOR), bench.owed(GOVERNOR)) == (Status.COMPLETED, 10_000, 0)


def test_resolve_refuses_an_illegal_answer(bench):
    task = bench.create(disks=3)
    task.split()
    with reverts("IllegalAnswer", to_word(ILLEGAL_MOVE)):
        bench.manager.resolve(task.id, 0, ILLEGAL_MOVE, by=SPONSOR)


@pytest.mark.parametrize("answer", [b"", b"\0", b"\xff", b"a" * (MAX_ANSWER_BYTES + 1)], ids=len)
def test_resolve_refuses_an_answer_that_no_vote_could_carry(bench, answer):
    task = bench.create()
    task.split()
    with reverts("AnswerNotVotable", len(answer)):
        bench.manager.resolve(task.id, 0, answer, by=SPONSOR)


@pytest.mark.parametrize("function", ["resolve", "reopen"])
def test_resolve_and_reopen_need_that_very_step_to_be_split(bench, function):
    task = bench.create()
    with reverts("WrongStatus", Status.OPEN):
        getattr(bench.manager, function)(task.id, *PRIVILEGED[function], by=SPONSOR)
    task.submit(agreed(b"a"))
    task.split()
    with reverts("WrongStep", 1):
        getattr(bench.manager, function)(task.id, *PRIVILEGED[function], by=SPONSOR)


def test_reopen_starts_a_new_attempt(bench):
    task = bench.create()
    task.split()
    bench.skip(50)
    bench.manager.reopen(task.id, 0, by=SPONSOR)
    assert task.view[:4] == (Status.OPEN, 2, 1, 0)
    assert task.stored.moved_at == bench.anvil.now


def test_settle_and_unseat_flagged_are_for_the_contracts_alone(bench):
    task = bench.create()
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            bench.manager.settle(
                task.id, (1, 1, False, False, [1], [0], [0]), b"\0\1a", 1, b"", NO_ANSWER, by=caller
            )
        with reverts("Unauthorized", caller):
            bench.manager.unseatFlagged(task.id, VOTERS[0], by=caller)


def test_settle_pays_the_relay_its_share_and_the_rest_by_right_votes(bench):
    task = bench.create(bounty=10_079, relay_share=1234)
    # Seats 0 and 1 are right three times, and seat 2 twice. Of 2 * 1,007 units the relay takes 248.
    receipt = task.submit([*agreed(b"a"), task.step([b"a", b"a", b"b"], [b"a", b"a", b"a"])])
    pay = {RELAY: 248, VOTERS[0]: 662, VOTERS[1]: 662, VOTERS[2]: 441}
    assert receipt.events("Paid") == [(task.id, *payment) for payment in pay.items()]
    assert {account: bench.owed(account) for account in pay} == pay
    assert task.stored.unspent == 10_079 - 2013


def test_settle_keeps_the_share_of_an_undecided_step_for_the_sponsor(bench):
    task = bench.create(steps=2, independent=True)
    task.submit([task.abstention, *agreed(b"a")])
    assert (task.view.status, bench.owed(SPONSOR), bench.owed(VOTERS[0])) == (Status.COMPLETED, 1000, 300)


def test_settle_completes_a_task_at_its_goal_and_refunds_the_unused_steps(bench):
    task = bench.create(disks=1)
    assert task.submit(agreed(MOVE)).events("TaskEnded") == [(task.id, Status.COMPLETED, 9000)]


def test_settle_fails_a_task_that_runs_out_of_steps_and_refunds_the_rest(bench):
    task = bench.create(disks=1, steps=1, bounty=1002)
    assert task.submit(agreed(OTHER_MOVE)).events("TaskEnded") == [(task.id, Status.FAILED, 2)]
    assert bench.owed(SPONSOR) == 2


@pytest.mark.parametrize("last", [*agreed(b"b"), StepVotes(3, NO_ANSWER)], ids=["confirmed", "split"])
def test_settle_refuses_a_step_past_the_last(bench, last):
    with reverts("PastLastStep", 1):
        bench.create(steps=1).submit([*agreed(b"a"), last])


def test_settle_obeys_the_brake(bench):
    task = bench.create(steps=200)
    bench.post(task.id, 69)
    with reverts("TooSoon", bench.anvil.now + 10):
        task.submit(agreed(b"a"))
    bench.skip(10)
    with reverts("WindowTooLarge", 103, 102):
        task.submit(agreed(b"a") * 103)
    task.submit(agreed(b"a") * 102)


def test_weights_change_only_when_the_task_itself_moves(bench):
    task, other = bench.create(4), bench.create(1, lead=ONE)
    window, weights = task.window(agreed(b"a")), task.view.weights
    other.submit(agreed(b"a") * 5)
    assert task.view.weights == weights
    task.send(window)
    assert task.view.weights == list(bench.reputation.rosterWeights(VOTERS[:4]))
    assert task.view.weights[0] > task.view.weights[1] > weights[1]


@pytest.mark.parametrize(
    "function", ["getTask", "progressOf", "rulesOf", "sponsorOf", "relayOf", "phaseOf", "idleSince"]
)
def test_views_refuse_an_unknown_task(bench, function):
    with reverts("UnknownTask", 1):
        getattr(bench.manager, function)(1)
