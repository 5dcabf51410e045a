"""How a node and a relay prove who they are.

Each makes a key pair for this one connection, and signs both public keys with its account. So a proof is fresh,
and a stranger who passes the proofs along can neither read what follows nor add to it.
"""

from collections.abc import Container
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from eth_account.signers.local import LocalAccount
from websockets.asyncio.connection import Connection

from vagusmaker.chain.task import Task
from vagusmaker.keys import BadSignature, recover, sign_digest
from vagusmaker.protocol.answers import WORD, keccak
from vagusmaker_agents.network.messages import (
    BadMessage,
    Challenge,
    Expected,
    Hello,
    Message,
    Proof,
    Welcome,
    decode,
    encode,
)

HANDSHAKE_SECONDS = 10

# An EIP-712 type of its own, so that no signature of it can pass for a ballot or a transaction.
_TYPEHASH = keccak(
    b"Handshake(bool byRelay,uint256 taskId,address relay,address voter,bytes32 nodeKey,bytes32 relayKey)"
)
_NONCE_BYTES = 12


class Channel:
    """Seals the messages of one connection. They must be sent in the order in which they were sealed."""

    def __init__(self, own_key: X25519PrivateKey, their_key: bytes, digest: bytes, is_relay: bool) -> None:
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
    channel = Channel(key, challenge.public_key, digest, is_relay=False)
    await connection.send(encode(Proof(sign_digest(account, digest))))
    channel.open(await connection.recv(), Welcome)
    return channel


async def greet_node(
    connection: Connection, task: Task, account: LocalAccount, voters: Container[str]
) -> tuple[str, Channel]:
    """The relay's side, up to the `Welcome` that the caller sends. Returns the voter that proved itself."""
    hello = decode(await connection.recv(), Hello)
    if (hello.domain, hello.task) != (task.deployment.domain, task.id):
        raise BadMessage(f"this relay serves only task {task.id} at {task.deployment.manager.address}")
    if hello.voter not in voters:
        raise BadMessage(f"{hello.voter} holds no seat")

    key = X25519PrivateKey.generate()
    public_key = key.public_key().public_bytes_raw()
    signature = sign_digest(account, handshake_digest(hello, account.address, public_key, True))
    await connection.send(encode(Challenge(public_key, signature)))

    digest = handshake_digest(hello, account.address, public_key, False)
    if _signer(digest, decode(await connection.recv(), Proof).signature) != hello.voter:
        raise BadMessage(f"the proof is not signed by {hello.voter}")
    return hello.voter, Channel(key, hello.public_key, digest, is_relay=True)


def _signer(digest: bytes, signature: bytes) -> str | None:
    try:
        return recover(digest, signature)
    except BadSignature:
        return None
