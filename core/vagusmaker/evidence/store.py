"""What a store of evidence blocks must provide."""

from collections.abc import Iterable
from typing import Protocol

from vagusmaker.errors import VagusError, require_format

FORMAT_VERSION = 1

# A CID and the bytes that it names.
Block = tuple[str, bytes]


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


def check_version(found: object, what: str) -> None:
    """Evidence from a later release may be valid, so it counts as unavailable and not as invalid."""
    if type(found) is not int or found < 1:
        raise EvidenceInvalid(f"{what} has no format version")
    require_format(what, found, FORMAT_VERSION, EvidenceUnavailable)
