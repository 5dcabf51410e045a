"""The confirm rule at its edges, worked out by hand, in Python and in both modes on chain."""

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import VOTERS, turns_of
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import ABSENT, StepVotes

# One round of turns ("-" abstains and "." is absent), the lead, k, and whether "a" confirms.
EDGES = {
    "the lead is just met": ("aaaab", 3 * ONE, ONE, True),
    "the lead is just missed": ("aaaab", 3 * ONE + 1, ONE, False),
    "only the runner-up counts against the lead": ("bcaaa", 2 * ONE, ONE, True),
    "the runner-up counts wherever it stands": ("bccaaaa", 2 * ONE + 1, ONE, False),
    "the runner-up counts if it led at first": ("AAaaa", ONE + 1, ONE, False),
    "an abstention counts against the lead": ("b-aaa", ONE + 1, ONE, False),
    "an absence counts against the lead": ("b.aaa", ONE + 1, ONE, False),
    "a missing turn counts once": ("b-.aaaa", ONE, ONE, True),
    "a tie confirms nothing": ("aabb", 1, ONE, False),
    "the ratio is just met": ("baaaa", 1, 4 * ONE, True),
    "the ratio is just missed": ("baaaa", 1, 4 * ONE + 1, False),
    "all other votes count against the ratio": ("bcaaaa", 1, 2 * ONE + 1, False),
    "missing turns do not count against the ratio": ("b-aaaa", 1, 4 * ONE, True),
    "a k of 1 switches the ratio off": ("bcdaa", ONE, ONE, True),
    "a k just over 1 does not": ("bcdaa", ONE, ONE + 1, False),
    "the ratio is not enough": ("aaa", 3 * ONE + 1, 4 * ONE, False),
    "unanimity just meets the lead": ("aaa", 3 * ONE, 4 * ONE, True),
}
edges = pytest.mark.parametrize(("letters", "lead", "k", "confirms"), EDGES.values(), ids=EDGES)
A = to_word(b"a")


@edges
def test_in_python(letters, lead, k, confirms):
    found = first_confirmation(Rule(lead, k, 1), [7] * len(letters), [turns_of(letters)])
    assert found == (1, A if confirms else NO_ANSWER)


@edges
@pytest.mark.parametrize("after", [[], [StepVotes(1, NO_ANSWER)]], ids=["last", "not last"])
def test_in_a_window(bench, letters, lead, k, confirms, after):
    """A window's last step is always tallied in full, and the others by `OrdinarySteps` where it can."""
    task = bench.create(len(letters), lead=lead, k=k, max_rounds=1, independent=True)
    confirmed, split = (
        StepVotes.from_rounds([turns_of(letters)], word, task.seats) for word in (A, NO_ANSWER)
    )
    with reverts("WrongTally"):
        task.submit([split if confirms else confirmed, *after])
    receipt = task.submit([confirmed if confirms else split, *after])
    assert bool(receipt.events("ReputationUpdated")) == confirms


@edges
def test_in_direct_votes(bench, letters, lead, k, confirms):
    task = bench.create(len(letters), lead=lead, k=k, relay=None)
    # The leader's votes come last, so that it cannot confirm before the others are in.
    for seat, turn in sorted(enumerate(turns_of(letters)), key=lambda pair: pair[1] == A):
        if turn is not ABSENT and task.view.step == 0:
            task.vote(seat, turn.rstrip(b"\0"))
    assert task.view.state == (A if confirms else NO_ANSWER)


def test_the_lead_is_in_units_of_the_heaviest_seat(bench):
    bench.give_past(VOTERS[2], 1000, 0)
    weights = bench.reputation.rosterWeights(VOTERS[:6])
    most = ONE * sum(weights) // weights[2]
    assert 4 * ONE < most < 5 * ONE
    enough, too_much = bench.create(6, lead=most), bench.create(6, lead=most + 1)
    enough.submit([StepVotes(1, A)])
    with reverts("WrongTally"):
        too_much.submit([StepVotes(1, A)])


def test_three_heavy_seats_outvote_four_light_ones(bench):
    for voter in VOTERS[:3]:
        bench.give_past(voter, 1000, 0)
    task = bench.create(7, lead=ONE // 2)
    task.submit([StepVotes.from_rounds([turns_of("aaabbbb")], A, task.seats)])
    assert task.view.state == A


@pytest.mark.parametrize("equal", [False, True])
def test_with_equal_weights_a_seat_that_was_away_still_makes_four_to_one(twin, equal):
    task = twin.create(5, k=4 * ONE, max_rounds=1, equal_weights=equal)
    task.submit([StepVotes(1, A)], signers=[0, 1, 2, 3])
    task.submit([task.step(turns_of("baaaa"))])
    assert task.view.step == 1 + equal
