"""The encoding of a window, and what `unpack_steps` and `tally_steps` refuse without asking a chain."""

import random

import pytest

from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, is_votable, to_word
from vagusmaker.protocol.rule import MAX_WINDOW, ONE, Rule
from vagusmaker.protocol.settlement import tally_steps
from vagusmaker.protocol.window import (
    ABSENT,
    ABSTAINED,
    MAX_RIVALS,
    InvalidWindow,
    StepVotes,
    Window,
    pack_steps,
    seat_turns,
    unpack_steps,
)

A, B, C = map(to_word, [b"a", b"b", b"c"])


def window_of(steps):
    return Window(1, 1, 0, 0, NO_ANSWER, *pack_steps(steps))


def test_the_bytes_are_those_that_the_contracts_document():
    steps = [StepVotes(1, A), StepVotes(258, to_word(b"bb"), [(1, 4, C), (2, 0, ABSTAINED), (2, 1, ABSENT)])]
    dissents = bytes([0, 1, 0, 1, 4, 1, 0, 1, 0, 2, 0, 254, 0, 1, 0, 2, 1, 255])
    assert pack_steps(steps) == (2, b"\0\1a\0\1\2bb", b"\0\1c\0", dissents)


def test_every_turn_survives_packing():
    rng = random.Random(1)
    words = [A, B, to_word(b"\0z"), to_word(b"long" * 9)]
    for _ in range(300):
        seats = rng.randint(1, 8)
        signers = sorted(rng.sample(range(seats), rng.randint(1, seats)))
        choices = [[*words, ABSTAINED, ABSENT] if seat in signers else [ABSENT] for seat in range(seats)]
        turns = [[[*map(rng.choice, choices)] for _ in range(rng.randint(1, 4))] for _ in range(3)]
        window = window_of(
            [StepVotes.from_rounds(each, rng.choice([A, NO_ANSWER]), signers) for each in turns]
        )
        assert [step.to_rounds(seats, signers) for step in unpack_steps(window)] == turns
        seat = signers[0]
        shared, own = seat_turns(window, seat)
        for index, (step, (rounds, answer)) in enumerate(zip(turns, shared, strict=True)):
            usual = ABSTAINED if answer == NO_ANSWER else answer
            read = [own.get(index, {}).get(number, usual) for number in range(1, rounds + 1)]
            assert read == [each[seat] for each in step]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": b""}, "1 to 1024 steps"),
        ({"steps": b"\0\1a" * (MAX_WINDOW + 1)}, "1 to 1024 steps"),
        ({"steps": b"\0\1a\0"}, "invalid width or length"),
        ({"width": 33}, "invalid width or length"),
        ({"steps": b"\0\1a\0\0a"}, "no rounds"),
        ({"rivals": b"\0\0b\0\0b"}, "repeat an answer"),
        ({"rivals": b"\0\0a"}, "repeat an answer"),
        ({"rivals": b"\0\0b\0\0c"}, "has no vote"),
        ({"dissents": b""}, "has no vote"),
        ({"rivals": b""}, "is not listed"),
        ({"dissents": bytes(5)}, "partial record"),
        ({"dissents": bytes([0, 0, 0, 2, 0, 1])}, "out of range"),
        ({"dissents": bytes([0, 0, 0, 1, 0, 1]) * 2}, "out of order"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unpack_refuses(change, cause):
    with pytest.raises(InvalidWindow, match=cause):
        unpack_steps(window_of([StepVotes(1, A, [(1, 0, B)])])._replace(**change))


def test_unpack_refuses_more_rivals_than_a_dissent_can_name():
    turns = [(number, 0, to_word(bytes([number]))) for number in range(1, MAX_RIVALS + 2)]
    assert unpack_steps(window_of([StepVotes(300, NO_ANSWER, turns[:-1])]))[0].dissents == turns[:-1]
    with pytest.raises(InvalidWindow, match="more than 253 rivals"):
        unpack_steps(window_of([StepVotes(300, NO_ANSWER, turns)]))


@pytest.mark.parametrize("weights", [[], [0, 0]], ids=["no seats", "empty seats"])
def test_an_empty_roster_cannot_split_a_step(weights):
    with pytest.raises(InvalidWindow, match="no seat signed"):
        tally_steps(Rule(ONE, ONE, 1), True, weights, [], [StepVotes(1, NO_ANSWER)])


def test_a_short_answer_cannot_pass_for_a_long_one():
    word = to_word(b"a" * 33)
    assert is_hashed(word)
    assert not is_hashed(to_word(b"a" * 32))
    assert not is_votable(word)
