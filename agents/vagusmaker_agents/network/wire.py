"""The connection between a node and a relay: its messages, its handshake and its limits.

A message is a MessagePack array: its name, then its fields. In the handshake, each side makes a key pair for this
one connection, and signs both public keys with its account. So a proof is fresh, and a stranger who passes the
proofs along can neither read what follows nor add to it.
"""

import asyncio
import time
from itertools import count
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

import msgpack
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from eth_account.signers.local import LocalAccount
from pydantic import ConfigDict, Field, TypeAdapter
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import broadcast
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Event, State

from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.keys import BadSignature, recover, sign_digest
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, WORD, keccak
from vagusmaker.protocol.rule import MAX_ROUNDS, MAX_SEATS

VERSION = 2
# In the opening HTTP request, so that the messages themselves are free to change.
SUBPROTOCOL = f"vagusmaker.{VERSION}"
# A dead peer is noticed within the sum of the ping times, which is less than the default deadline.
SOCKET_OPTIONS: dict[str, Any] = {
    "subprotocols": [SUBPROTOCOL],
    "compression": None,
    "ping_interval": 10,
    "ping_timeout": 20,
}

MAX_GREETING_BYTES = 512
# A window fits in a transaction. A reply may hold a window's evidence.
MAX_REQUEST_BYTES = 2**18
MAX_REPLY_BYTES = 2**24
MAX_ROOM = 1_024
MAX_OPEN_REQUESTS = 2 * MAX_ROOM
MAX_REASON_CHARACTERS = 400
# With these two, a message cannot swell in memory when it is unpacked.
_MAX_ITEMS = MAX_ROUNDS
_MAX_ARRAYS = 64

Number = Annotated[int, Field(ge=0, lt=2**63)]
Round = Annotated[int, Field(ge=1, le=MAX_ROUNDS)]
Address = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$")]
Word = Annotated[bytes, Field(min_length=WORD, max_length=WORD)]
Signature = Annotated[bytes, Field(min_length=65, max_length=65)]
Answer = Annotated[bytes, Field(max_length=MAX_ANSWER_BYTES)]

HANDSHAKE_SECONDS = 10

# An EIP-712 type of its own, so that no signature of it can pass for a ballot or a transaction.
_TYPEHASH = keccak(
    b"Handshake(bool byRelay,uint256 taskId,address relay,address voter,bytes32 nodeKey,bytes32 relayKey)"
)
_NONCE_BYTES = 12
_SPARE_FRAMES = 100


class BadMessage(VagusError):
    """The other side broke the protocol, or is not who it must be. Its connection is closed."""


class Hello(NamedTuple):
    domain: Word
    task: Number
    voter: Address
    public_key: Word


class Challenge(NamedTuple):
    public_key: Word
    signature: Signature


class Proof(NamedTuple):
    signature: Signature


class Welcome(NamedTuple):
    pass


class Ask(NamedTuple):
    id: Number
    step: Number
    state: Word
    previous: Answer
    digest: Annotated[bytes, Field(max_length=WORD)]
    attempt: Annotated[int, Field(ge=0, lt=2**16)]
    first_round: Round
    last_round: Round


class Answers(NamedTuple):
    id: Number
    answers: tuple[Answer, ...]
    # How many open turns keep the node's model busy.
    room: Annotated[int, Field(ge=1, le=MAX_ROOM)]


class Withdraw(NamedTuple):
    """The relay no longer needs an `Ask`. The node responds to that with `Withdrawn`, unless it has answered."""

    id: Number


class Withdrawn(NamedTuple):
    id: Number


class Sign(NamedTuple):
    id: Number
    seat: Annotated[int, Field(ge=0, lt=MAX_SEATS)]
    window: tuple[Number, Number, Number, Number, Word, Number, bytes, bytes, bytes, bytes, bytes, bool]


class Signed(NamedTuple):
    id: Number
    proof: Word
    signature: Signature
    blocks: tuple[tuple[Annotated[str, Field(max_length=64)], bytes], ...]


class Declined(NamedTuple):
    id: Number
    reason: Annotated[str, Field(max_length=MAX_REASON_CHARACTERS)]


Request = Ask | Sign
Response = Answers | Withdrawn | Signed | Declined
Message = Hello | Challenge | Proof | Welcome | Withdraw | Request | Response
Expected = TypeVar("Expected", bound=Message)

FROM_RELAY: tuple[type[Request | Withdraw], ...] = (Ask, Sign, Withdraw)
RESPONSES: tuple[type[Response], ...] = (Answers, Withdrawn, Signed, Declined)

_VALIDATORS = {
    kind.__name__: TypeAdapter(kind, config=ConfigDict(strict=True)).validator.validate_python
    for kind in get_args(Message)
}
# Making a packer costs more than packing a message.
_pack = msgpack.Packer(unicode_errors="replace").pack


def encode(message: Message) -> bytes:
    data: bytes = _pack((type(message).__name__, *message))
    return data


def decode(data: bytes | str, *expected: type[Expected]) -> Expected:
    """Raises `BadMessage` for anything but one well-formed message of an expected kind."""
    arrays = 0

    def count(array: tuple[Any, ...]) -> tuple[Any, ...]:
        nonlocal arrays
        arrays += 1
        if arrays > _MAX_ARRAYS:
            raise ValueError("too many arrays")
        return array

    try:
        fields = msgpack.unpackb(
            data, use_list=False, list_hook=count, max_array_len=_MAX_ITEMS, max_map_len=0, max_ext_len=0
        )
        if type(fields) is tuple:
            message: Expected = _VALIDATORS[fields[0]](fields[1:])
            if type(message) in expected:
                return message
    except (ValueError, TypeError, LookupError):
        pass
    raise BadMessage(f"a message is not a well-formed {' or '.join(kind.__name__ for kind in expected)}")


class Channel:
    """Seals the messages of one connection. They must be sent in the order in which they were sealed."""

    def __init__(
        self,
        connection: Connection,
        own_key: X25519PrivateKey,
        their_key: bytes,
        digest: bytes,
        is_relay: bool,
    ) -> None:
        self._connection = connection
        try:
            secret = own_key.exchange(X25519PublicKey.from_public_bytes(their_key))
        except ValueError:
            raise BadMessage("the other side's public key is not usable") from None
        keys = HKDF(SHA256(), 2 * WORD, salt=None, info=digest).derive(secret)
        ciphers = ChaCha20Poly1305(keys[:WORD]), ChaCha20Poly1305(keys[WORD:])
        self._out, self._in = ciphers[is_relay], ciphers[not is_relay]
        self._sent, self._received = count(), count()

    def seal(self, message: Message) -> bytes:
        return self._out.encrypt(next(self._sent).to_bytes(_NONCE_BYTES), encode(message), None)

    def open(self, data: bytes | str, *expected: type[Expected]) -> Expected:
        nonce = next(self._received).to_bytes(_NONCE_BYTES)
        try:
            plain = self._in.decrypt(nonce, data.encode() if isinstance(data, str) else data, None)
        except InvalidTag:
            raise BadMessage("a message is not sealed with this connection's key") from None
        return decode(plain, *expected)

    def send(self, message: Message) -> None:
        """It is cheap and never blocks, so a peer that stops reading delays no other. A closed one is ignored."""
        broadcast([self._connection], self.seal(message))

    def close(self, reason: str) -> None:
        hang_up(self._connection, reason)


def hang_up(connection: Connection, reason: str, code: int = CloseCode.POLICY_VIOLATION) -> None:
    """Send a close frame with the reason, and drop the connection without waiting for a reply."""
    if connection.state is State.OPEN and not connection.transport.is_closing():
        connection.protocol.fail(code, reason)
        connection.send_data()
    connection.transport.abort()


def handshake_digest(hello: Hello, relay: str, relay_key: bytes, by_relay: bool) -> bytes:
    """The domain binds it to the chain and the contracts."""
    numbers = (by_relay, hello.task, int(relay, 16), int(hello.voter, 16))
    fields = b"".join(number.to_bytes(WORD) for number in numbers) + hello.public_key + relay_key
    return keccak(b"\x19\x01" + hello.domain + keccak(_TYPEHASH + fields))


async def challenge_relay(
    connection: Connection, task: Task, voter: str, relay: str
) -> tuple[X25519PrivateKey, Hello, Challenge]:
    """The first half of the node's side. Raises `BadMessage` unless the other side is `relay`."""
    key = X25519PrivateKey.generate()
    hello = Hello(task.deployment.domain, task.id, voter, key.public_key().public_bytes_raw())
    await connection.send(encode(hello))
    challenge = decode(await connection.recv(), Challenge)
    if _signer(handshake_digest(hello, relay, challenge.public_key, True), challenge.signature) != relay:
        raise BadMessage(f"the server is not the task's relay, {relay}")
    return key, hello, challenge


async def greet_relay(connection: Connection, task: Task, account: LocalAccount, relay: str) -> Channel:
    """The node's side. It signs nothing until the other side has proved that it is `relay`."""
    key, hello, challenge = await challenge_relay(connection, task, account.address, relay)
    digest = handshake_digest(hello, relay, challenge.public_key, False)
    channel = Channel(connection, key, challenge.public_key, digest, is_relay=False)
    await connection.send(encode(Proof(sign_digest(account, digest))))
    channel.open(await connection.recv(), Welcome)
    return channel


async def greet_node(connection: Connection, hello: Hello, account: LocalAccount) -> Channel:
    """The relay's side, from a seat's `hello` up to the `Welcome` that the caller sends."""
    key = X25519PrivateKey.generate()
    public_key = key.public_key().public_bytes_raw()
    signature = sign_digest(account, handshake_digest(hello, account.address, public_key, True))
    await connection.send(encode(Challenge(public_key, signature)))

    digest = handshake_digest(hello, account.address, public_key, False)
    if _signer(digest, decode(await connection.recv(), Proof).signature) != hello.voter:
        raise BadMessage(f"the proof is not signed by {hello.voter}")
    return Channel(connection, key, hello.public_key, digest, is_relay=True)


def _signer(digest: bytes, signature: bytes) -> str | None:
    try:
        return recover(digest, signature)
    except BadSignature:
        return None


class TokenBucket:
    def __init__(self, per_second: float, burst: int) -> None:
        self._gap = 1 / per_second
        self._slack = burst * self._gap
        self._free_at = 0.0

    def take(self) -> float:
        """Take a token, and return the seconds to wait before using it."""
        now = time.monotonic()
        self._free_at = max(self._free_at, now - self._slack) + self._gap
        return max(self._free_at - now, 0)


class FrameLimit(Connection):
    """Pings, pongs and fragments never reach our message handling, so their rate is limited here."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._frames = TokenBucket(1, _SPARE_FRAMES)
        super().connection_made(transport)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode is not Opcode.BINARY and self._frames.take():
            self.transport.abort()
        else:
            super().process_event(event)

    def eof_received(self) -> None:
        was_open = self.state is not State.CONNECTING
        super().eof_received()
        # Nobody will read what is left to send, and Python 3.11 fails to abort a transport that has sent it.
        if was_open:
            self.transport.abort()
