"""`submitWindow`, branch by branch. A task here has three seats, a lead of 2 and 3 rounds, unless it says otherwise."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import (
    GOVERNOR,
    GUARDIAN,
    ILLEGAL_MOVE,
    MOVE,
    OUTSIDERS,
    PROOF,
    RELAY,
    SPONSOR,
    STRANGER,
    VOTERS,
    agreed,
    sign,
)
from vagusmaker.chain.task import Status
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import MAX_WINDOW, ONE
from vagusmaker.protocol.window import ABSENT, ABSTAINED, MAX_RIVALS, StepVotes, domain_separator

A, B, C = map(to_word, [b"a", b"b", b"c"])
SPLIT = StepVotes(3, NO_ANSWER)
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@pytest.fixture
def task(bench):
    return bench.create()


@pytest.fixture
def window(task):
    return task.window(agreed(b"a"))


def dissent(step, number, seat, choice):
    return bytes([0, step, 0, number, seat, choice])


def test_a_window_is_settled_counted_and_emitted_whole(bench, task):
    window = task.window([*agreed(b"a"), task.step([b"b", b"c", b"b"], [b"b", b"b", ABSTAINED])])
    ballots = task.ballots(window)
    receipt = task.send(window, ballots, [b"a note"])
    assert receipt.events("WindowSubmitted") == [(task.id, window, tuple(ballots), (b"a note",))]
    assert [update[2:4] for update in receipt.events("ReputationUpdated")] == [(3, 0), (2, 1), (2, 0)]
    assert (task.view.step, task.view.state, bench.voter.windowCount(task.id)) == (2, B, 1)


# ---- Who may submit, and when


def test_only_the_relay_submits(task, window):
    for caller in set(OUTSIDERS) - {RELAY}:
        with reverts("Unauthorized", caller):
            task.send(window, by=caller)


def test_refused_for_an_unknown_task(task, window):
    with reverts("UnknownTask", 2):
        task.send(window._replace(task_id=2))


def test_refused_in_direct_mode(bench):
    with reverts("WrongMode", True):
        bench.create(relay=None).submit(agreed(b"a"))


def test_refused_while_split(task):
    task.split()
    with reverts("TaskNotOpen", Status.SPLIT):
        task.submit(agreed(b"a"))


def test_refused_after_the_end(task):
    task.submit(agreed(b"a") * 10)
    with reverts("TaskNotOpen", Status.COMPLETED):
        task.submit(agreed(b"a"))


@pytest.mark.parametrize(("function", "error"), [("pause", "Paused"), ("shutDown", "ShutDown")])
def test_refused_unless_safe_even_if_it_only_holds_a_red_flag(bench, function, error):
    task = bench.create(disks=3)
    getattr(bench.ans, function)(task.id, by=GOVERNOR)
    for steps in (agreed(MOVE), [task.step([MOVE, MOVE, ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE])]):
        with reverts(error, task.id):
            task.submit(steps)


def test_a_window_signed_before_a_pause_lands_after_it(bench, task, window):
    bench.ans.pause(task.id, by=GUARDIAN)
    bench.skip(60)
    bench.ans.resume(task.id, by=GOVERNOR)
    assert task.send(window).events("Settled")


# ---- Forged, replayed, duplicated and stale ballots. They revert, so they change nothing and punish nobody.

FIELDS = {
    "task_id": 2,
    "epoch": 2,
    "attempt": 1,
    "first_step": 1,
    "state": A,
    "width": 2,
    "steps": b"\0\1b",
    "rivals": b"\0\0b",
    "dissents": dissent(0, 1, 0, 254),
}


@pytest.mark.parametrize("field", FIELDS)
def test_a_ballot_for_a_window_that_differs_in_any_field_is_refused(bench, task, window, field):
    bench.create()
    ballots = task.ballots(window)
    ballots[1] = sign(VOTERS[1], bench.domain, window._replace(**{field: FIELDS[field]}), 1)
    with reverts("NoCapability"):
        task.send(window, ballots)


def test_a_ballot_for_another_chain_or_contract_is_refused(bench, task, window):
    for chain_id, contract in [(1, bench.voter), (bench.anvil.chain_id, bench.manager)]:
        with reverts("NoCapability"):
            task.send(window, task.ballots(window, domain=domain_separator(chain_id, contract.address, 2)))


@pytest.mark.parametrize("change", [{"proof": A}, {"seat": 3}], ids=["proof", "seat"])
def test_a_ballot_that_was_changed_after_signing_is_refused(task, window, change):
    *ballots, last = task.ballots(window)
    with reverts("NoCapability"):
        task.send(window, [*ballots, last._replace(**change)])


@pytest.mark.parametrize("forger", [STRANGER, RELAY, SPONSOR, VOTERS[3]])
def test_a_ballot_from_someone_without_a_seat_on_this_task_is_refused(bench, task, window, forger):
    bench.create(4)
    with reverts("NoCapability", task.id, forger):
        task.send(window, [*task.ballots(window, [0, 1]), sign(forger, bench.domain, window, 2)])


@pytest.mark.parametrize("seat", [2, 3, 255])
def test_a_voter_cannot_sign_for_another_seat(bench, task, window, seat):
    with reverts("BadBallot", seat, VOTERS[0]):
        task.send(window, [*task.ballots(window, [0, 1]), sign(VOTERS[0], bench.domain, window, seat)])


@pytest.mark.parametrize("signers", [[0, 0, 0], [0, 1, 1, 2], [1, 0, 2]], ids=str)
def test_ballots_come_once_each_and_in_order(task, window, signers):
    with reverts("BadBallot"):
        task.send(window, task.ballots(window, signers))


def test_a_malformed_or_mirrored_signature_is_refused(task, window):
    first, *others = task.ballots(window)
    r, s, v = first.signature[:32], int.from_bytes(first.signature[32:64]), first.signature[64]
    signatures = {
        "ECDSAInvalidSignatureLength": first.signature[:64],
        "ECDSAInvalidSignature": bytes(65),
        "ECDSAInvalidSignatureS": r + (CURVE_ORDER - s).to_bytes(32) + bytes([55 - v]),
    }
    for error, signature in signatures.items():
        with reverts(error):
            task.send(window, [first._replace(signature=signature), *others])


def test_a_ballot_from_a_lapsed_capability_is_refused_until_it_is_renewed(bench, task, window):
    bench.skip(3600)
    for voter in VOTERS[:3]:
        with reverts("CapabilityExpired", task.id, voter, bench.anvil.now):
            task.send(window)
        bench.capabilities.renew(task.id, by=voter)
    assert task.send(window).events("Settled")


@pytest.mark.parametrize("field", ["epoch", "attempt", "first_step", "state"])
def test_an_honestly_signed_window_from_elsewhere_is_stale_even_with_an_illegal_move(bench, field):
    task = bench.create(disks=3)
    window = task.window([task.step([MOVE, MOVE, ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE])])
    with reverts("Stale", 1, 0, window.state):
        task.send(window._replace(**{field: FIELDS[field]}))


def test_a_window_cannot_be_replayed_even_if_the_state_is_the_same(bench):
    task = bench.create(independent=True)
    window = task.window(agreed(b"a"))
    task.send(window)
    with reverts("Stale", 1, 1, window.state):
        task.send(window)


def test_a_split_cannot_be_replayed_after_the_step_is_reopened(bench, task):
    window = task.window([SPLIT])
    task.send(window)
    bench.manager.reopen(task.id, 0, by=SPONSOR)
    with reverts("Stale"):
        task.send(window)


def test_a_red_flag_cannot_be_replayed_after_readmission(bench):
    task = bench.create(disks=3)
    window = task.window([task.step([MOVE, MOVE, ILLEGAL_MOVE], illegal=[ILLEGAL_MOVE])])
    task.send(window)
    bench.manager.admit(task.id, [VOTERS[2]], by=SPONSOR)
    with reverts("Stale"):
        task.send(window)


# ---- The tally


@pytest.mark.parametrize(
    "step",
    [
        StepVotes(2, A),
        StepVotes(1, A, [(1, 0, B)]),
        StepVotes(2, A, [(r, s, B) for r in (1, 2) for s in (0, 1)]),
    ],
    ids=["a round late", "a round early", "the wrong answer"],
)
def test_a_step_that_the_rule_decides_otherwise_is_refused(task, step):
    with reverts("WrongTally"):
        task.submit([step])


def test_a_confirmed_step_cannot_pass_for_split(task):
    with reverts("WrongTally", 0, 1):
        task.submit([StepVotes(3, NO_ANSWER, [(1, seat, A) for seat in range(3)])])


@pytest.mark.parametrize(
    "step", [StepVotes(0, A), StepVotes(0, NO_ANSWER), StepVotes(4, A), StepVotes(4, NO_ANSWER)]
)
def test_rounds_out_of_range_are_refused(task, step):
    with reverts("BadRounds", 0, step.rounds):
        task.submit([step])


def test_unanimous_rounds_past_max_rounds_are_refused(bench):
    with reverts("BadRounds", 0, 4):
        bench.create(lead=12 * ONE).submit(agreed(b"a", b"b", rounds=4))


def test_a_seat_that_did_not_sign_counts_against_the_leader(bench, task):
    with reverts("WrongTally", 0, 1):
        task.submit(agreed(b"a"), [0, 2])
    task.submit(agreed(b"a", rounds=2), [0, 2])
    assert [bench.owed(voter) for voter in VOTERS[:3]] == [450, 0, 450]


@pytest.mark.parametrize("signers", [[], [0, 1]], ids=["none", "half"])
def test_half_the_weight_or_less_confirms_nothing(bench, signers):
    with reverts("WrongTally"):
        bench.create(4, lead=1).submit(agreed(b"a"), signers)


def test_a_step_with_rounds_to_go_is_not_split(task):
    with reverts("StepNotSplit", 0):
        task.submit([StepVotes(2, NO_ANSWER)])


def test_a_split_needs_three_quarters_of_the_weight_in_every_round(bench):
    task = bench.create(4)
    with reverts("StepNotSplit", 0):
        task.submit([SPLIT], [0, 1])
    with reverts("StepNotSplit", 0):
        task.submit([SPLIT._replace(dissents=[(2, 0, ABSENT)])], [0, 1, 2])
    assert task.submit([SPLIT], [0, 1, 2]).events("StepSplit") == [(task.id, 0)]


def test_the_votes_on_a_split_step_earn_and_cost_nothing(bench, task):
    receipt = task.submit([*agreed(b"a"), task.step(*[[b"a", b"b", b"c"]] * 3)])
    assert [update[2:4] for update in receipt.events("ReputationUpdated")] == [(1, 0)] * 3
    assert (task.view.status, task.view.step, task.stored.unspent) == (Status.SPLIT, 1, 9000)


def test_a_sequential_window_ends_at_a_split(task):
    with reverts("WindowPastSplit", 0):
        task.submit([SPLIT, *agreed(b"a")])


def test_an_independent_task_leaves_a_split_step_undecided(bench):
    task = bench.create(independent=True)
    task.submit([task.abstention, *agreed(b"a"), task.abstention])
    assert (task.view.status, task.view.step, task.stored.unspent) == (Status.OPEN, 3, 9000)


def test_a_hashed_answer_needs_its_own_text(task):
    first, second = b"a" * 33, b"b" * 4096
    for texts in ([first], [second, first], [first, second[1:]]):
        with reverts("MissingText"):
            task.submit(agreed(first, b"short", second), texts=texts)
    task.submit(agreed(first, b"short", second), texts=[first, second])
    assert task.view.state == to_word(second)


# ---- The encoding


@pytest.mark.parametrize(
    "change",
    [
        {"steps": b""},
        {"steps": b"\0\1a" * (MAX_WINDOW + 1)},
        {"steps": b"\0\1a\0"},
        {"rivals": b"\0"},
        {"dissents": bytes(5)},
        {"width": 33, "steps": b"\0\1" + b"a" * 33},
    ],
    ids=["no steps", "too many steps", "part of a step", "part of a rival", "part of a dissent", "too wide"],
)
def test_a_malformed_window_is_refused(task, window, change):
    with reverts("MalformedWindow"):
        task.send(window._replace(**change))


@pytest.mark.parametrize(
    "rivals", [b"bb", b"cb", b"ab", b"\0b"], ids=["twice", "unsorted", "shared", "empty"]
)
def test_rivals_are_distinct_so_that_the_runner_up_cannot_be_divided(bench, rivals):
    task = bench.create(5)
    window = task.window([StepVotes(1, A, [(1, 3, B), (1, 4, C)])])
    with reverts("BadRivals", 0):
        task.send(window._replace(rivals=b"".join(bytes([0, 0, rival]) for rival in rivals)))


def test_a_rival_that_nobody_gave_is_refused(task, window):
    with reverts("BadRivals", 0):
        task.send(window._replace(rivals=b"\0\0b"))


def test_a_step_holds_253_rivals_and_no_more(bench):
    task = bench.create(16, max_rounds=16)
    turns = [(1 + turn // 16, turn % 16, to_word(bytes([1 + turn]))) for turn in range(MAX_RIVALS)]
    window = task.window([StepVotes(16, NO_ANSWER, turns)])
    with reverts("BadRivals", 0):
        task.send(window._replace(rivals=window.rivals + bytes([0, 0, MAX_RIVALS + 1])))
    assert task.send(window).events("StepSplit")


@pytest.mark.parametrize(
    "dissents",
    [[(0, 1, 0, 0)], [(0, 1, 0, 1)], [(0, 1, 4, 254)], [(0, 1, 200, 254)], [(0, 1, 0, 254)] * 2],
    ids=["the shared answer", "no such rival", "no ballot", "no such seat", "twice"],
)
def test_a_bad_dissent_is_refused(bench, dissents):
    task = bench.create(5, lead=1)
    window = task.window(agreed(b"a"))._replace(dissents=b"".join(dissent(*each) for each in dissents))
    with reverts("BadDissent"):
        task.send(window, task.ballots(window, range(4)))


@pytest.mark.parametrize(
    "change",
    [{"dissents": dissent(0, 2, 0, 254)}, {"dissents": dissent(1, 1, 0, 254)}, {"rivals": b"\0\1b"}],
    ids=["a later round", "a later step", "a rival of a later step"],
)
def test_records_that_belong_to_no_turn_are_refused(task, window, change):
    with reverts("UnreadRecords"):
        task.send(window._replace(**change))


def test_a_seats_proof_is_its_own(bench, task, window):
    ballots = [
        sign(VOTERS[seat], bench.domain, window, seat, proof) for seat, proof in enumerate([A, B, PROOF])
    ]
    [submitted] = task.send(window, ballots).events("WindowSubmitted")
    assert [ballot.proof for ballot in submitted.ballots] == [A, B, PROOF]
