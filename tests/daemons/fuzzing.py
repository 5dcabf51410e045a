import msgpack

from vagusmaker_agents.network import wire
from vagusmaker_agents.network.wire import encode

WORD, SIGNATURE = bytes(range(32)), bytes(range(65))
MESSAGES = [
    wire.Hello(WORD, 1, "0x" + "ab" * 20, WORD),
    wire.Challenge(WORD, SIGNATURE),
    wire.Proof(SIGNATURE),
    wire.Welcome(),
    wire.Ask(7, 3, WORD, b"", b"", 0, 1, 2),
    wire.Answers(7, (b"\1\0\2", b""), 8),
    wire.Sign(8, 2, (1, 1, 0, 0, WORD, 3, b"\0\1\1\0\2", b"", b"", WORD, b"", False)),
    wire.Signed(8, WORD, SIGNATURE, (("bafkrei", b"data"),)),
    wire.Declined(9, "no"),
    wire.Withdraw(7),
    wire.Withdrawn(7),
]
ODD = [
    None,
    True,
    -1,
    0,
    1,
    33,
    999,
    2**16,
    2**63 - 1,
    2**64 - 1,
    0.5,
    "",
    "\x1b[2J",
    b"",
    b"\xff" * 32,
    bytes(32),
    (),
    ((),),
    {"a": 1},
]


def mutate(chance, message):
    """The message with one field replaced, or with its bytes damaged."""
    if chance.random() < 0.5:
        return msgpack.packb(_replace(chance, (type(message).__name__, *message)))
    data = bytearray(encode(message))
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(data) + 1)
        data[place : place + chance.choice((0, 1, 1, 1, 9))] = chance.randbytes(chance.choice((0, 1, 1, 1)))
    return bytes(data)


def _replace(chance, value):
    if not (isinstance(value, tuple) and value) or chance.random() < 0.05:
        return (
            chance.randbytes(len(value))
            if isinstance(value, bytes) and chance.random() < 0.5
            else chance.choice(ODD)
        )
    place = chance.randrange(len(value))
    return (*value[:place], _replace(chance, value[place]), *value[place + 1 :])
