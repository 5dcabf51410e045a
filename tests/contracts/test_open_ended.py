"""Tasks whose questions are not known when they are created. A task here has a budget of 10 steps of 1,000 units."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import ILLEGAL_MOVE, MOVE, RELAY, SPONSOR, agreed
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.task import Status
from vagusmaker.protocol.answers import NO_ANSWER, keccak

QUESTIONS = [keccak(bytes([number])) for number in range(10)]


def create(bench, seats=3, **terms):
    return bench.create(seats, **{"independent": True, "open_ended": True} | terms)


@pytest.mark.parametrize("change", [{"independent": False}, {"seats_may_go_direct": True}], ids=str)
def test_create_task_refuses_terms_that_do_not_fit(bench, change):
    with reverts("BadTerms", "openEnded"):
        create(bench, **change)


def test_it_is_never_in_direct_mode(bench):
    with reverts("DirectNotAllowed"):
        create(bench, relay=None)
    with reverts("DirectNotAllowed"):
        bench.manager.setRelay(create(bench).id, NOBODY, by=SPONSOR)


def test_the_logs_give_each_steps_question(twin):
    [submitted] = create(twin).submit(agreed(b"a", b"b"), questions=QUESTIONS[:2]).events("WindowSubmitted")
    assert submitted.window.questions == QUESTIONS[0] + QUESTIONS[1]


@pytest.mark.parametrize(
    "questions",
    [[], QUESTIONS[:1], QUESTIONS[:3], [QUESTIONS[0], NO_ANSWER], [*QUESTIONS[:2], b"\1"]],
    ids=["none", "too few", "too many", "zero", "a partial one"],
)
def test_a_window_needs_one_question_for_each_step(twin, questions):
    with reverts("BadQuestions"):
        create(twin).submit(agreed(b"a", b"b"), questions=questions)


def test_any_other_task_takes_no_questions_and_no_last_window(twin):
    task = twin.create(independent=True)
    with reverts("BadQuestions"):
        task.submit(agreed(b"a"), questions=QUESTIONS[:1])
    for steps in ([], agreed(b"a")):
        with reverts("CannotBeLast"):
            task.submit(steps, last=True)


@pytest.mark.parametrize("change", [{"questions": QUESTIONS[1]}, {"last": True}], ids=["question", "last"])
def test_a_relay_cannot_change_what_the_seats_signed(bench, change):
    task = create(bench)
    window = task.window(agreed(b"a"), QUESTIONS[:1])
    with reverts("NoCapability"):
        task.send(window._replace(**change), task.ballots(window))


@pytest.mark.parametrize("steps", [0, 2, 9])
def test_a_last_window_completes_it_and_refunds_the_rest(twin, steps):
    task = create(twin)
    task.submit(agreed(b"a"), questions=QUESTIONS[:1])
    receipt = task.submit(agreed(b"b") * steps, questions=QUESTIONS[1 : 1 + steps], last=True)
    assert receipt.events("TaskEnded") == [(task.id, Status.COMPLETED, 9000 - 1000 * steps)]
    assert twin.owed(RELAY) == 100 * (1 + steps)


def test_it_fails_if_its_budget_runs_out_whatever_the_rules_say(twin):
    task = create(twin)
    assert task.submit(agreed(b"a") * 10, questions=QUESTIONS).events("TaskEnded")[0].status == Status.FAILED


def test_only_a_last_window_may_be_empty(twin):
    with reverts("MalformedWindow"):
        create(twin).submit([])


def test_a_last_window_needs_over_half_of_the_weight(bench):
    task = create(bench, 4)
    for signers in ([], [0], [1, 3]):
        with reverts("CannotBeLast"):
            task.submit([], signers, last=True)
    assert task.submit([], [0, 1, 3], last=True).events("TaskEnded")


def test_a_window_with_a_red_flag_cannot_be_the_last(twin):
    task = create(twin, disks=3)
    step = task.step([MOVE, MOVE, ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE])
    with reverts("CannotBeLast"):
        task.submit([step], questions=QUESTIONS[:1], last=True)
    assert task.submit([step], questions=QUESTIONS[:1]).events("RedFlagged")
