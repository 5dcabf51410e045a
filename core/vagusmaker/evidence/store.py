"""Evidence blocks, the CIDs that name them, and what a store of them must provide.

A CID has one form: version 1, sha2-256, raw or DAG-CBOR, written in base32. Fixing the form makes every store
give the same bytes the same name, and lets the chain hold only the digest.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Protocol

import libipld

from vagusmaker.errors import VagusError, require_format

FORMAT_VERSION = 1

# A CID and the bytes that it names.
Block = tuple[str, bytes]

RAW = 0x55
DAG_CBOR = 0x71

# The largest block that every IPFS implementation will pass on.
MAX_BLOCK_BYTES = 2**20 - 1

# After the fixed prefix, the first character holds 3 bits of the digest and the last holds 3 and padding.
_TEXT = re.compile(r"baf[ky]rei[a-h][a-z2-7]{50}[aeimquy4]")


class EvidenceUnavailable(VagusError):
    """No reachable store has the block. This does not mean that it is invalid."""


class EvidenceInvalid(VagusError):
    """The bytes do not match their CID, or are not what they should hold."""


class Store(Protocol):
    """Blocks by CID. A CID is its base32 text."""

    def put(self, blocks: Iterable[Block]) -> None:
        """Verify the blocks against their CIDs and keep them durably, all or none."""

    def get(self, cid: str) -> bytes:
        """The block, verified against its CID."""

    def close(self) -> None: ...


class MemoryStore:
    """Blocks that are to be looked at before they are kept."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks: dict[str, bytes] = {}
        self.put(blocks)

    def put(self, blocks: Iterable[Block]) -> None:
        self._blocks |= {cid: verify(cid, data) for cid, data in blocks}

    def get(self, cid: str) -> bytes:
        if cid not in self._blocks:
            raise EvidenceUnavailable(f"block {cid} was not sent")
        return self._blocks[cid]

    def close(self) -> None:
        self._blocks.clear()


class Layered:
    """A read tries `private`, `public` and then each source. Writes go to `public`, if there is one.

    A block from a source is cached in `private` alone, so that reading never publishes anything.
    """

    def __init__(self, private: Store, *sources: Store, public: Store | None = None) -> None:
        self._private = private
        self._written = public or private
        self._sources = sources
        self._stores = (private, *filter(None, [public]), *sources)

    def put(self, blocks: Iterable[Block]) -> None:
        self._written.put(blocks)

    def get(self, cid: str) -> bytes:
        failures: list[VagusError] = []
        for store in self._stores:
            try:
                data = store.get(cid)
            except (EvidenceUnavailable, EvidenceInvalid) as failure:
                failures.append(failure)
                continue
            if store in self._sources:
                self._private.put([(cid, data)])
            return data
        # Report an altered block as invalid, never as merely missing.
        raise next((failure for failure in failures if isinstance(failure, EvidenceInvalid)), failures[-1])

    def close(self) -> None:
        for store in self._stores:
            store.close()


def check_version(found: object, what: str) -> None:
    """Evidence from a later release may be valid, so it counts as unavailable and not as invalid."""
    if type(found) is not int or found < 1:
        raise EvidenceInvalid(f"{what} has no format version")
    require_format(what, found, FORMAT_VERSION, EvidenceUnavailable)


def cid_of(data: bytes, codec: int) -> str:
    return from_digest(sha256(data).digest(), codec)


def from_digest(digest: bytes, codec: int = DAG_CBOR) -> str:
    return from_binary(bytes((1, codec, 0x12, 32)) + digest)


def to_digest(cid: str) -> bytes:
    return to_binary(cid)[4:]


def codec_of(cid: str) -> int:
    return to_binary(cid)[1]


def from_binary(binary: bytes) -> str:
    return checked(libipld.encode_multibase("b", binary))


def to_binary(cid: str) -> bytes:
    return libipld.decode_multibase(checked(cid))[1]


def checked(cid: str) -> str:
    """`cid` itself, now known to be safe in a URL or a message."""
    if not _TEXT.fullmatch(cid):
        raise EvidenceInvalid(f"{cid[:70]!a} is not a base32 CIDv1 of a raw or DAG-CBOR block with sha2-256")
    return cid


def verify(cid: str, data: bytes) -> bytes:
    """Return `data` if it is the block that `cid` names, and otherwise raise `EvidenceInvalid`."""
    digest = to_digest(cid)
    if len(data) > MAX_BLOCK_BYTES:
        raise EvidenceInvalid(f"block {cid} is too large: blocks stay under 1 MiB")
    if sha256(data).digest() != digest:
        raise EvidenceInvalid(f"block {cid} does not match its CID")
    return data
