"""`vote` and `conclude`, branch by branch. A task here has three seats, a lead of 2 and 3 rounds."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    GOVERNOR,
    ILLEGAL_MOVE,
    MOVE,
    OTHER_MOVE,
    OUTSIDERS,
    PROOF,
    RELAY,
    SPONSOR,
    STALL_TIME,
    STRANGER,
    VOTERS,
    turns_of,
)
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.task import DEADLINES_PER_STALL, Status
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT, ABSTAINED

DEADLINE = STALL_TIME // DEADLINES_PER_STALL


@pytest.fixture
def task(bench):
    return bench.create(relay=None)


def abstain(task, seats, rounds=(1, 2, 3)):
    return [task.vote(seat, ABSTAINED, number) for number in rounds for seat in seats][-1]


def test_vote_is_recorded_and_emitted(bench, task):
    receipt = task.vote(1, b"a")
    task.vote(2, ABSTAINED)
    assert receipt.events("VoteCast") == [(task.id, 1, 1, b"a", to_word(b"a"), PROOF)]
    assert [bench.direct.choicesIn(task.id, number) for number in (1, 2)] == [0xFE0100, 0]
    assert (bench.direct.directVotes(task.id).votes_cast, task.view.step) == (2, 0)


def test_vote_that_confirms_pays_the_seats_and_no_relay(bench, task):
    for seat in range(3):
        receipt = task.vote(seat, b"a")
    assert receipt.events("Paid") == [(task.id, voter, 333) for voter in VOTERS[:3]]
    assert (task.view.step, task.stored.unspent) == (1, 9001)


def test_vote_confirms_a_long_answer_by_its_hash(task):
    for seat in range(3):
        task.vote(seat, b"a" * MAX_ANSWER_BYTES)
    assert task.view.state == to_word(b"a" * MAX_ANSWER_BYTES)


def test_vote_for_another_answer_can_confirm_the_leader(bench):
    task = bench.create(5, relay=None, steps=1)
    for seat, answer in enumerate([b"a", b"a", b"a", b"b"]):
        task.vote(seat, answer)
    receipt = task.vote(4, b"c")
    assert task.view.state == to_word(b"a")
    assert [update[2:4] for update in receipt.events("ReputationUpdated")] == [(1, 0)] * 3 + [(0, 1)] * 2


def test_votes_after_the_confirming_round_earn_and_cost_nothing(bench):
    task = bench.create(relay=None, steps=1)
    for number, answer in enumerate([b"a", b"b", b"b"], 1):
        task.vote(0, answer, number)
    task.vote(1, b"a")
    receipt = task.vote(2, b"a")
    assert [update[2:4] for update in receipt.events("ReputationUpdated")] == [(1, 0)] * 3


def test_votes_on_one_step_do_not_carry_over_to_the_next(bench, task):
    for number in (1, 2):
        task.vote(0, b"a", number)
        task.vote(1, b"a", number)
    task.vote(2, b"a")
    assert bench.direct.choicesIn(task.id, 2) == 0
    assert task.view.step == 1


def test_votes_do_not_outlive_their_epoch(bench, task):
    task.vote(0, b"a")
    task.vote(1, b"a")
    bench.manager.evict(task.id, VOTERS[0], by=SPONSOR)
    bench.manager.admit(task.id, [VOTERS[3]], by=SPONSOR)
    task.vote(2, b"a")
    assert (task.view.step, bench.direct.choicesIn(task.id, 1)) == (0, 0x010000)


@pytest.mark.parametrize(
    "change", [{"epoch": 0}, {"step": 1}, {"state": to_word(b"a")}], ids=["epoch", "step", "state"]
)
def test_vote_from_elsewhere_is_stale_and_not_punished(bench, change):
    task = bench.create(relay=None, disks=3)
    with reverts("Stale", 1, 0, task.view.state):
        task.vote(0, ILLEGAL_MOVE, **change)


@pytest.mark.parametrize("caller", [STRANGER, SPONSOR, GOVERNOR, RELAY])
def test_vote_needs_a_seat(task, caller):
    with reverts("NoCapability", task.id, caller):
        task.vote(0, b"a", by=caller)


@pytest.mark.parametrize("number", [0, 4])
def test_vote_refuses_a_round_out_of_range(task, number):
    with reverts("RoundOutOfRange", number, 3):
        task.vote(0, b"a", number)


@pytest.mark.parametrize("number", [1, 3], ids=["again", "skipping a round"])
def test_vote_takes_each_round_once_and_in_order(task, number):
    task.vote(0, ABSTAINED)
    with reverts("NotSeatsTurn", 0, number):
        task.vote(0, b"a", number)


@pytest.mark.parametrize("answer", [b"\0", b"\xffa", b"a" * (MAX_ANSWER_BYTES + 1)], ids=len)
def test_vote_refuses_an_answer_that_it_cannot_carry(task, answer):
    with reverts("AnswerNotVotable", len(answer)):
        task.vote(0, answer)


def test_vote_refuses_a_254th_answer_and_eviction_clears_them(bench):
    task = bench.create(relay=None, lead=999 * ONE, max_rounds=999)
    view = task.view
    for number in range(1, 254):
        answer = b"%d" % number
        bench.direct.vote(
            (task.id, 1, 0, view.state, number, answer, to_word(answer), PROOF, task.terms_hash), by=VOTERS[0]
        )
    with reverts("TooManyAnswers"):
        task.vote(1, b"a")
    bench.manager.evict(task.id, VOTERS[0], by=SPONSOR)
    assert task.vote(1, b"a").events("VoteCast")


def test_vote_that_ends_the_last_round_splits_the_step(task):
    assert abstain(task, range(3)).events("StepSplit") == [(task.id, 0)]
    assert (task.view.status, task.view.step) == (Status.SPLIT, 0)


@pytest.mark.parametrize("seats", [3, 5, 7])
def test_every_turn_is_kept_whichever_word_it_falls_in(bench, seats):
    task = bench.create(seats, relay=None, max_rounds=9)
    abstain(task, range(seats), range(1, 6))
    assert {bench.direct.choicesIn(task.id, number) for number in range(1, 6)} == {int("FE" * seats, 16)}


def test_vote_splits_even_if_the_lead_is_out_of_reach(bench):
    assert abstain(bench.create(relay=None, lead=99 * ONE), range(3)).events("StepSplit")


def test_vote_that_ends_the_last_round_leaves_an_independent_step_undecided(bench):
    task = bench.create(relay=None, independent=True, max_rounds=1)
    abstain(task, range(3), [1])
    assert (task.view.status, task.view.step, task.stored.unspent) == (Status.OPEN, 1, 10_000)


@pytest.mark.parametrize(
    "act",
    [lambda task: task.vote(0, b"a"), lambda task: task.conclude(VOTERS[0])],
    ids=["vote", "conclude"],
)
def test_refused_unless_the_task_is_direct_open_and_safe(bench, act):
    relayed, waiting, paused, shut = bench.create(), *(bench.create(relay=None) for _ in range(3))
    abstain(waiting, range(3))
    bench.ans.pause(paused.id, by=GOVERNOR)
    bench.ans.shutDown(shut.id, by=GOVERNOR)
    for task, error in {
        relayed: "WrongMode",
        waiting: "TaskNotOpen",
        paused: "Paused",
        shut: "ShutDown",
    }.items():
        with reverts(error):
            act(task)


def cancel_and_close(bench, task):
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.skip(bench.manager.CANCEL_GRACE())
    bench.manager.close(task.id, by=STRANGER)


def split(bench, task):
    abstain(task, [1, 2], rounds=[1])
    abstain(task, range(3), rounds=[2, 3])


def split_and_reopen(bench, task):
    split(bench, task)
    bench.manager.reopen(task.id, 0, by=SPONSOR)


def split_and_resolve(bench, task):
    split(bench, task)
    bench.manager.resolve(task.id, 0, b"b", by=SPONSOR)


def relay_and_back(bench, task):
    for relay in (RELAY, NOBODY):
        bench.manager.setRelay(task.id, relay, by=SPONSOR)


CHANGES = {
    "confirmed": (lambda bench, task: [task.vote(seat, b"a") for seat in (1, 2)], "Stale"),
    "split": (split, "TaskNotOpen"),
    "reopened": (split_and_reopen, "Stale"),
    "resolved": (split_and_resolve, "Stale"),
    "admitted": (lambda bench, task: bench.manager.admit(task.id, [STRANGER], by=SPONSOR), "Stale"),
    "left": (lambda bench, task: bench.manager.leaveSeat(task.id, by=VOTERS[2]), "Stale"),
    "red flag": (lambda bench, task: task.vote(2, b"a", next_state=PROOF), "Stale"),
    "relayed": (lambda bench, task: bench.manager.setRelay(task.id, RELAY, by=SPONSOR), "Stale"),
    "relayed and back": (relay_and_back, "Stale"),
    "closed": (cancel_and_close, "TaskNotOpen"),
    "paused": (lambda bench, task: bench.ans.pause(SYSTEM, by=GOVERNOR), "Paused"),
    "shut down": (lambda bench, task: bench.ans.shutDown(task.id, by=GOVERNOR), "ShutDown"),
    "lapsed": (lambda bench, task: bench.skip(3600), "CapabilityExpired"),
}


@pytest.mark.parametrize(("change", "error"), CHANGES.values(), ids=CHANGES)
def test_vote_that_repeats_an_earlier_one_is_refused_once_things_have_changed(bench, task, change, error):
    """Such a vote is not checked against the task, so every change must void the one that it repeats."""
    task.vote(0, b"a")
    change(bench, task)
    with reverts(error):
        task.vote(0, b"a", 2, epoch=1, step=0, state=NO_ANSWER)


@pytest.mark.parametrize(
    "change", [{"epoch": 0}, {"step": 1}, {"state": PROOF}], ids=["epoch", "step", "state"]
)
def test_vote_that_repeats_an_answer_from_elsewhere_is_stale(task, change):
    task.vote(0, b"a")
    with reverts("Stale"):
        task.vote(1, b"a", **change)


def test_vote_on_an_empty_roster_is_refused(bench):
    with reverts("TooFewSeats"):
        bench.create(0, relay=None).vote(0, b"a", by=STRANGER)


def test_void_votes_is_for_the_manager_alone(bench, task):
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            bench.direct.voidVotes(task.id, by=caller)


def test_conclude_waits_for_the_absent_seats_deadline(bench):
    task = bench.create(4, relay=None)
    abstain(task, range(3))
    bench.skip(DEADLINE - 1)
    with reverts("NotDueYet"):
        task.conclude(VOTERS[1])
    bench.skip(1)
    assert task.conclude(VOTERS[1]).events("StepConcluded") == [(task.id, 1)]
    assert task.view.status == Status.SPLIT


def test_conclude_refuses_a_stalled_step(bench, task):
    abstain(task, range(2))
    abstain(task, [2], rounds=(1, 2))
    bench.skip(DEADLINE)
    with reverts("NotDueYet"):
        task.conclude(VOTERS[0])


def test_conclude_does_not_count_the_votes_on_an_earlier_step(bench):
    task = bench.create(relay=None, independent=True, max_rounds=1)
    abstain(task, range(3), [1])
    bench.skip(DEADLINE)
    with reverts("NotDueYet"):
        task.conclude(VOTERS[0])


def test_conclude_needs_a_seat_and_the_current_step(bench):
    task = bench.create(4, relay=None)
    abstain(task, range(3))
    bench.skip(DEADLINE)
    with reverts("NoCapability", task.id, STRANGER):
        task.conclude(STRANGER)
    with reverts("Stale"):
        bench.direct.conclude(task.id, 1, 1, NO_ANSWER, task.terms_hash, by=VOTERS[0])
    with reverts("WrongTerms", task.terms_hash):
        bench.direct.conclude(task.id, 1, 0, NO_ANSWER, PROOF, by=VOTERS[0])


def test_vote_that_repeats_an_answer_under_other_terms_is_refused(task):
    task.vote(0, b"a")
    with reverts("WrongTerms", task.terms_hash):
        task.vote(1, b"a", terms_hash=PROOF)


def cast(task, letters, number=1):
    """A vote from each seat in turn, but for those with a full stop."""
    for seat, turn in enumerate(turns_of(letters)):
        if turn is not ABSENT:
            receipt = task.vote(seat, turn.rstrip(b"\0"), number)
    return receipt


@pytest.mark.parametrize("late", range(7))
@pytest.mark.parametrize(("letters", "steps"), [("bbaaaaa", 0), ("baaaaaa", 1), ("b-aaaaa", 1)])
def test_the_order_of_arrival_decides_nothing(bench, letters, steps, late):
    task = bench.create(7, relay=None, k=4 * ONE)
    cast(task, letters[:late] + "." + letters[late + 1 :])
    if not task.view.step:
        cast(task, "." * late + letters[late])
    assert task.view.step == steps


@pytest.mark.parametrize(("k", "steps"), [(4 * ONE, 1), (4 * ONE + 1, 0)])
def test_vote_confirms_at_once_if_the_outstanding_turns_cannot_break_k(bench, k, steps):
    task = bench.create(5, relay=None, k=k)
    cast(task, "aaaa.")
    assert task.view.step == steps


def test_outstanding_turns_of_every_round_count_against_k(bench):
    task = bench.create(5, relay=None, lead=6 * ONE, k=5 * ONE)
    cast(task, "aaaa.")
    cast(task, "aaaa.", 2)
    assert task.view.step == 0
    cast(task, "....a")
    assert task.view.step == 1


def test_conclude_confirms_without_a_turn_that_missed_its_deadline(bench):
    task = bench.create(7, relay=None, k=4 * ONE, disks=3)
    for seat, move in enumerate([*[MOVE] * 5, OTHER_MOVE]):
        task.vote(seat, move)
    assert bench.direct.dueAt(task.id).time == bench.anvil.now + DEADLINE
    bench.skip(DEADLINE - 1)
    with reverts("NotDueYet", bench.anvil.now + 1):
        task.conclude(VOTERS[5])
    bench.skip(1)
    assert task.conclude(VOTERS[5]).events("Paid") == [(task.id, voter, 200) for voter in VOTERS[:5]]
    assert (task.view.step, task.view.state[:3], bench.direct.dueAt(task.id).time) == (1, MOVE, 0)


@pytest.mark.parametrize("seat", [0, 3], ids=["voting ahead", "voting late"])
def test_no_seat_can_draw_a_step_out_past_three_quarters_of_the_stall_time(bench, seat):
    task = bench.create(4, relay=None, lead=8 * ONE, k=13 * ONE, max_rounds=9)
    for number in range(1, 5):
        cast(task, "aaa.", number)
    due = bench.anvil.now + STALL_TIME * 3 // 4
    for number in (1, 2, 3):
        bench.skip(DEADLINE - 1)
        task.vote(seat, ABSTAINED, number + 4 * (seat == 0))
        assert bench.direct.dueAt(task.id) == (min(bench.anvil.now + DEADLINE, due), 4)
    bench.skip(due - bench.anvil.now)
    assert task.conclude(VOTERS[0]).events("Paid")


def test_each_step_has_deadlines_of_its_own_and_a_pause_takes_nothing_from_them(bench):
    task = bench.create(4, relay=None, k=4 * ONE)
    cast(task, "aaa.")
    bench.skip(STALL_TIME)
    task.conclude(VOTERS[0])
    cast(task, "bbb.")
    assert bench.direct.dueAt(task.id).time == bench.anvil.now + DEADLINE
    bench.ans.pause(task.id, by=GOVERNOR)
    bench.skip(STALL_TIME)
    bench.ans.resume(task.id, by=GOVERNOR)
    assert bench.direct.dueAt(task.id).time == bench.anvil.now + DEADLINE
