"""The blocks that a relay serves to anyone who asks."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import Block, EvidenceUnavailable, Store

_BLOCKS_PER_WRITE = 16


class PublicBlocks:
    """A copy of one task's blocks. Writes reach the relay's own store too, and reads never do.

    That store may hold other tasks. A seat can name any CID as its proof, so a list of the CIDs that this task
    mentions would not keep them private.
    """

    def __init__(self, folder: Path, store: Store) -> None:
        self._copy = EmbeddedStore(folder)
        self._store = store

    def stock(self, cid: str) -> None:
        """Copy from the relay's store every block under `cid`."""
        try:
            self._copy.get(cid)
        except EvidenceUnavailable:
            # The root comes last, so it is there only when the rest is.
            blocks = walk(self._store, cid)
            while batch := list(islice(blocks, _BLOCKS_PER_WRITE)):
                self._copy.put(batch)

    def put(self, blocks: Iterable[Block]) -> None:
        blocks = list(blocks)
        self._store.put(blocks)
        self._copy.put(blocks)

    def get(self, cid: str) -> bytes:
        return self._copy.get(cid)

    def close(self) -> None:
        self._copy.close()
