import random

import msgpack
import pytest

from tests.daemons.fuzzing import MESSAGES, mutate
from vagusmaker_agents.network.wire import (
    Answers,
    Ask,
    BadMessage,
    Challenge,
    Declined,
    Hello,
    Proof,
    Sign,
    Signed,
    Welcome,
    Withdraw,
    Withdrawn,
    decode,
    encode,
)

KINDS = (Hello, Challenge, Proof, Welcome, Ask, Answers, Sign, Signed, Declined, Withdraw, Withdrawn)


@pytest.mark.parametrize("message", MESSAGES, ids=lambda message: type(message).__name__)
def test_a_message_is_read_back_only_where_it_is_expected(message):
    assert decode(encode(message), *KINDS) == message
    with pytest.raises(BadMessage):
        decode(encode(message), *(kind for kind in KINDS if kind is not type(message)))


@pytest.mark.parametrize(
    "fields",
    [
        ["Answers", True, [], 8],
        ["Answers", 1.0, [], 8],
        ["Answers", "1", [], 8],
        ["Answers", -1, [], 8],
        ["Answers", 1, ["text"], 8],
        ["Answers", 1, [bytes(4097)], 8],
        ["Answers", 1, [b"a"] * 1001, 8],
        ["Answers", 1, [], 0],
        ["Answers", 1, [], 1025],
        ["Answers", 1, [], 8, "more"],
        ["Answers", 1, []],
        ["Signed", 1, bytes(32), bytes(65), [["cid", b""]] * 100],
        {"id": 1},
        [],
        None,
    ],
    ids=lambda fields: repr(fields)[:40],
)
def test_nothing_is_coerced_or_let_past_a_limit(fields):
    with pytest.raises(BadMessage):
        decode(msgpack.packb(fields), *KINDS)


def test_a_mutated_message_is_refused_or_is_well_formed():
    chance, accepted = random.Random(5), 0
    for _ in range(20_000):
        data = mutate(chance, chance.choice(MESSAGES))
        try:
            message = decode(data, *KINDS)
        except BadMessage:
            continue
        accepted += 1
        assert msgpack.unpackb(encode(message)) == msgpack.unpackb(data)
    assert 1_000 < accepted < 15_000
