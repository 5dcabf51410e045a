"""Independent steps that confirm nothing: when they are given up, and who is paid. Each step's share is 1,200."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import RELAY, STALL_TIME, VOTERS, turns_of
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT, StepVotes

modes = pytest.mark.parametrize("relay", [RELAY, None], ids=["relayed", "direct"])


def create(bench, rounds, relay=RELAY, **terms):
    terms = {"k": 4 * ONE, "max_rounds": len(rounds), "independent": True, "bounty": 12_000} | terms
    return bench.create(len(rounds[0]), relay=relay, **terms)


def undecided(task, rounds):
    return StepVotes.from_rounds([*map(turns_of, rounds)], NO_ANSWER, task.seats)


def play(task, rounds):
    """Puts exactly these rounds on chain, in the task's mode."""
    if not task.stored.progress.direct:
        return task.submit([undecided(task, rounds)])
    for number, letters in enumerate(rounds, 1):
        for seat, turn in enumerate(turns_of(letters)):
            if turn is not ABSENT:
                receipt = task.vote(seat, turn.rstrip(b"\0"), number)
    if "." in rounds[-1]:
        task.bench.skip(STALL_TIME)
        receipt = task.conclude(VOTERS[0])
    return receipt


# The rounds until the step is over, and the task's lead, k and max_rounds.
GIVEN_UP = {
    "k is out of reach": (["aabb"] * 2, ONE, 4 * ONE, 4),
    "k is just out of reach": (["aaab"], ONE, 7 * ONE + 1, 2),
    "k is just in reach": (["aaab"] * 2, ONE, 7 * ONE, 2),
    "the lead is just out of reach": (["aab-"], 4 * ONE + 1, ONE, 2),
    "the lead is just in reach": (["aab-"] * 2, 4 * ONE, ONE, 2),
    "nobody gives an answer": (["----"] * 2, ONE, ONE, 4),
    "a quarter is absent": (["abc."], 3 * ONE + 1, ONE, 2),
}
given_up = pytest.mark.parametrize(("rounds", "lead", "k", "max_rounds"), GIVEN_UP.values(), ids=GIVEN_UP)


@modes
@given_up
def test_a_step_is_given_up_once_no_votes_could_confirm_it(twin, relay, rounds, lead, k, max_rounds):
    task = create(twin, rounds, relay, lead=lead, k=k, max_rounds=max_rounds)
    [settled] = play(task, rounds).events("Settled")
    assert settled.step == 1


@given_up
def test_a_relay_can_give_it_up_in_no_other_round(twin, rounds, lead, k, max_rounds):
    task = create(twin, rounds, lead=lead, k=k, max_rounds=max_rounds)
    with reverts("StepNotSplit" if rounds[1:] else "BadRounds"):
        play(task, rounds[:-1])
    with reverts("BadRounds"):
        play(task, rounds + rounds[-1:])


def test_giving_up_still_needs_the_quorum(bench):
    rounds = ["abcd.."]
    with reverts("StepNotSplit"):
        play(create(bench, rounds, k=9 * ONE, max_rounds=2), rounds)
    with reverts("NotDueYet", 0):
        play(create(bench, rounds, None, k=9 * ONE, max_rounds=2), rounds)


def test_a_direct_step_is_not_given_up_while_outstanding_turns_could_save_it(bench):
    task = create(bench, ["aaaa"], None, lead=4 * ONE)
    for seat in range(3):
        task.vote(seat, b"a")
    assert bench.direct.dueAt(task.id).time == bench.anvil.now + STALL_TIME // 5
    assert len(task.vote(3, b"a").events("Paid")) == 4


def test_a_sequential_step_takes_all_its_rounds_and_pays_nobody(bench):
    rounds = ["aaab"] * 2
    task = create(bench, rounds, independent=False, k=99 * ONE)
    with reverts("StepNotSplit"):
        play(task, rounds[:1])
    receipt = play(task, rounds)
    assert (len(receipt.events("StepSplit")), receipt.events("Paid")) == (1, [])


# The rounds, and each seat's pay when no relay takes a share.
PAY = {
    "one seat vetoes": (["baaa"], [0, 300, 300, 300]),
    "each turn earns its own part": (["aaab", "a-ba"], [300, 150, 150, 150]),
    "half is not enough": (["aabc"], [0, 0, 0, 0]),
    "abstentions count among the turns": (["aab-"], [0, 0, 0, 0]),
    "absent turns count too": (["aab."], [0, 0, 0, 0]),
    "nobody takes an absent seat's part": (["aaab."], [240, 240, 240, 0, 0]),
}


@modes
@pytest.mark.parametrize(("rounds", "pay"), PAY.values(), ids=PAY)
def test_the_votes_of_a_majority_are_paid_and_nothing_else_moves(twin, relay, rounds, pay):
    task = create(twin, rounds, relay, lead=ONE)
    receipt = play(task, rounds)
    # The relay's tenth stays in the bounty.
    expected = [each * 9 // 10 for each in pay] if relay else pay
    assert [twin.owed(voter) for voter in VOTERS[: len(pay)]] == expected
    assert (twin.owed(RELAY), task.stored.unspent, task.view.step) == (0, 12_000 - sum(expected), 1)
    assert (receipt.events("ReputationUpdated"), receipt.events("WeightsSet")) == ([], [])


def test_the_majority_is_by_weight_and_the_pay_by_turns(bench):
    for voter in VOTERS[:3]:
        bench.give_past(voter, 1000, 0)
    play(create(bench, ["aaabbbb"], relay_share=0, bounty=7000), ["aaabbbb"])
    assert [bench.owed(voter) for voter in VOTERS[:7]] == [100] * 3 + [0] * 4


def test_an_empty_seat_has_no_turn(bench):
    task = create(bench, ["aaabb"], relay_share=0)
    bench.manager.leaveSeat(task.id, by=VOTERS[4])
    play(task, ["aaab."])
    assert bench.owed(VOTERS[0]) == 300


@pytest.mark.parametrize("relay_share", [0, 500, ONE])
def test_forcing_a_split_earns_nobody_more_than_agreeing(bench, relay_share):
    def earnings(step):
        with bench.anvil.undone():
            task = create(bench, ["aaaa"], relay_share=relay_share)
            task.submit([task.step(turns_of(step))])
            return [bench.owed(account) for account in (RELAY, *VOTERS[:4])]

    assert all(split <= agreed for split, agreed in zip(earnings("aaab"), earnings("aaaa"), strict=True))


def test_one_window_pays_for_confirmed_and_undecided_steps(twin):
    task = create(twin, ["aaaa"], lead=ONE)
    task.submit([task.step(turns_of(letters)) for letters in ("baaa", "aaaa", "cccb", "aaaa")])
    assert [twin.owed(account) for account in (RELAY, *VOTERS[:4])] == [240, 810, 1080, 1080, 810]
