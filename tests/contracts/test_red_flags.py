"""RedFlagValidator and ReflexArc, and rules that are broken."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    DEPLOYER,
    ILLEGAL_MOVE,
    MOVE,
    OTHER_MOVE,
    OUTSIDERS,
    PROOF,
    RELAY,
    SPONSOR,
    VOTERS,
    agreed,
)
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Safety, Status
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSTAINED, StepVotes

LOW_REPUTATION, RED_FLAG = 2, 3
FROM_THE_REFLEX = 1
START = Hanoi(3).start()
AFTER_MOVE = Hanoi(3).next_state(0, START, MOVE)
both_modes = pytest.mark.parametrize("relay", [RELAY, None], ids=["relayed", "direct"])


def cheat(task, *seats, move=ILLEGAL_MOVE):
    """Has these seats give an illegal move, on a step that confirms nothing."""
    if task.stored.progress.direct:
        return [task.vote(seat, move) for seat in seats][-1]
    return task.submit([StepVotes(1, NO_ANSWER, [(1, seat, to_word(move)) for seat in seats])])


def test_check_answer_gives_the_rules_verdict(bench):
    task = bench.create(disks=3)
    assert bench.validator.checkAnswer(task.id, 0, START, to_word(MOVE)) == (True, AFTER_MOVE)
    assert not bench.validator.checkAnswer(task.id, 0, START, to_word(ILLEGAL_MOVE)).legal
    with reverts("UnknownTask", 2):
        bench.validator.checkAnswer(2, 0, START, to_word(MOVE))


def test_check_window_judges_each_rival_from_its_own_state(bench):
    task = bench.create(disks=3)
    # The move that was illegal at step 0 is legal at step 1, and the first move no longer is.
    second = StepVotes(1, NO_ANSWER, [(1, 0, to_word(MOVE)), (1, 1, to_word(ILLEGAL_MOVE))])
    assert bench.validator.checkWindow(task.window([*agreed(MOVE), second])) == (AFTER_MOVE, 0b010)


def test_check_window_refuses_an_illegal_shared_answer(bench):
    with reverts("IllegalAnswerInWindow", 1):
        bench.create(disks=3).submit(agreed(MOVE, MOVE))


def test_check_window_refuses_steps_after_an_illegal_answer(bench):
    task = bench.create(5, disks=3)
    with reverts("IllegalAnswerInWindow", 0):
        task.submit([task.step([MOVE] * 4 + [ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE]), *agreed(ILLEGAL_MOVE)])


@both_modes
@pytest.mark.parametrize(
    "move", [ILLEGAL_MOVE, bytes([1, 1, 2]), b"junk"], ids=["buried", "empty peg", "junk"]
)
def test_an_illegal_move_costs_the_seat_and_100_reputation_in_that_transaction(bench, relay, move):
    task = bench.create(disks=3, relay=relay)
    receipt = cheat(task, 1, move=move)
    assert receipt.events("RedFlagged") == [(task.id, VOTERS[1], 0, PROOF)]
    assert receipt.events("SeatVacated") == [(task.id, VOTERS[1], 1, RED_FLAG)]
    assert receipt.events("Signalled") == [(task.id, FROM_THE_REFLEX, VOTERS[1], PROOF)]
    assert [bench.reputation.reputationOf(voter) for voter in VOTERS[:3]] == [500, 400, 500]
    assert (task.seats, task.view.status, task.view.step) == ([0, 2], Status.OPEN, 0)
    with reverts("NoCapability"):
        bench.capabilities.renew(task.id, by=VOTERS[1])


def test_a_big_disk_on_a_small_one_is_flagged_at_its_own_step(bench):
    task, big_on_small = bench.create(5, disks=3), bytes([2, 0, 2])
    second = task.step([ILLEGAL_MOVE] * 4 + [big_on_small], illegal=[big_on_small])
    receipt = task.submit([*agreed(MOVE), second])
    assert receipt.events("RedFlagged") == [(task.id, VOTERS[4], 1, PROOF)]
    # The steps are settled first, and the illegal move is neither right nor wrong.
    assert (task.view.step, bench.owed(VOTERS[4]), bench.reputation.reputationOf(VOTERS[4])) == (2, 200, 412)


@pytest.mark.parametrize("first", [MOVE, OTHER_MOVE], ids=["after the same move", "after another"])
def test_a_direct_vote_whose_state_does_not_follow_is_flagged(bench, first):
    task = bench.create(disks=3, relay=None)
    task.vote(0, first)
    assert task.vote(1, MOVE, next_state=START).events("RedFlagged") == [(task.id, VOTERS[1], 0, PROOF)]


def test_a_wrong_but_legal_move_or_an_abstention_is_not_flagged(bench):
    task = bench.create(6, disks=3)
    assert not task.submit([task.step([MOVE] * 4 + [OTHER_MOVE, ABSTAINED])]).events("RedFlagged")
    assert task.seats == list(range(6))


def test_a_flagged_step_of_an_independent_task_stays_open(bench):
    task = bench.create(disks=3, independent=True, max_rounds=1)
    cheat(task, 0)
    assert (task.view.status, task.view.step) == (Status.OPEN, 0)


def test_a_seat_that_the_same_settlement_takes_for_low_reputation_is_still_slashed(bench):
    bench.give_past(VOTERS[4], 0, 13)
    task = bench.create(5, disks=3)
    first = task.step([MOVE] * 4 + [OTHER_MOVE])
    receipt = task.submit([first, StepVotes(1, NO_ANSWER, [(1, 4, to_word(MOVE))])])
    assert receipt.events("SeatVacated") == [(task.id, VOTERS[4], 4, LOW_REPUTATION)]
    assert receipt.events("ReputationSlashed") == [(VOTERS[4], task.id, 0)]


def test_a_red_flag_in_the_window_that_completes_a_task_is_still_slashed(bench):
    task = bench.create(5, disks=1)
    task.submit([task.step([MOVE] * 4 + [ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE])])
    assert (task.view.status, bench.reputation.reputationOf(VOTERS[4])) == (Status.COMPLETED, 400)


@both_modes
@pytest.mark.parametrize(
    ("seats", "cheats", "severe"),
    [(1, 1, False), (3, 1, False), (7, 2, False), (6, 2, True), (9, 3, True), (3, 3, True)],
)
def test_red_flags_from_a_third_of_the_weight_and_two_seats_shut_the_task_down(
    bench, relay, seats, cheats, severe
):
    task, other = bench.create(seats, disks=3, relay=relay), bench.create(seats)
    # In direct mode the votes after the shutdown are refused.
    cheat(task, *range(cheats if relay else min(cheats, max(2, seats // 3))))
    assert bench.ans.stateOf(task.id) == (Safety.SHUTDOWN if severe else Safety.SAFE)
    assert bench.ans.stateOf(SYSTEM) == bench.ans.stateOf(other.id) == Safety.SAFE
    assert other.seats == list(range(seats))


def test_two_light_seats_do_not_shut_a_task_down(bench):
    for voter in VOTERS[:2]:
        bench.give_past(voter, 0, 10)
    task = bench.create(5, disks=3)
    cheat(task, 0, 1)
    assert bench.ans.stateOf(task.id) == Safety.SAFE


def test_one_voter_flagged_twice_does_not_shut_a_task_down(bench):
    task = bench.create(disks=3)
    cheat(task, 0)
    bench.manager.admit(task.id, [VOTERS[0]], by=SPONSOR)
    cheat(task, 0)
    assert (bench.ans.stateOf(task.id), bench.reflex.damageOf(task.id).red_flags) == (Safety.SAFE, 2)


def test_fire_is_for_the_voting_contract_alone(bench):
    task = bench.create()
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            bench.reflex.fire(task.id, VOTERS[1], 0, PROOF, 1, 3, by=caller)


FAULTS = ["reverts", "burns all gas", "returns nothing", "returns junk", "writes state"]


@pytest.mark.parametrize("fault", range(1, len(FAULTS) + 1), ids=FAULTS)
@pytest.mark.parametrize(
    ("function", "relay"), [("play", RELAY), ("next", None), ("isGoal", RELAY), ("isGoal", None)]
)
def test_broken_rules_harm_only_their_own_task_and_flag_nobody(bench, fault, function, relay):
    rules = bench.deploy("BrokenRules", bench.open_rules.address)
    task, other = bench.create(1, lead=ONE, rules=rules.address), bench.create(1, lead=ONE)
    task.submit(agreed(b"a"))
    bench.manager.setRelay(task.id, relay or NOBODY, by=SPONSOR)
    arguments = {"play": 6, "next": 4, "isGoal": 3}[function]
    rules.setFault(bench.hanoi.abi.function(function, arguments).selector, fault, by=DEPLOYER)

    with pytest.raises(Reverted):
        task.submit(agreed(b"b")) if relay else task.vote(0, b"b", next_state=to_word(b"b"))
    assert (task.seats, bench.reputation.reputationOf(VOTERS[0])) == ([0], 512)

    other.submit(agreed(b"a"))
    bench.manager.cancel(task.id, by=SPONSOR)
    bench.skip(bench.manager.CANCEL_GRACE())
    bench.manager.close(task.id, by=SPONSOR)
    for account in (SPONSOR, RELAY, VOTERS[0]):
        bench.manager.claim(bench.token.address, account, by=account)
    assert bench.token.balanceOf(bench.manager.address) == other.stored.unspent == 9000


def test_the_reflex_counts_red_flags_for_each_voter_on_each_task(bench):
    task, other = bench.create(9, relay=None, disks=3), bench.create(9, relay=None, disks=3)
    task.vote(0, ILLEGAL_MOVE)
    bench.manager.admit(task.id, [VOTERS[0]], by=SPONSOR)
    task.vote(0, ILLEGAL_MOVE)
    task.vote(1, ILLEGAL_MOVE)
    assert [bench.reflex.redFlagsOf(task.id, voter) for voter in VOTERS[:3]] == [2, 1, 0]
    assert (bench.reflex.damageOf(task.id)[:2], bench.reflex.redFlagsOf(other.id, VOTERS[0])) == ((3, 2), 0)
