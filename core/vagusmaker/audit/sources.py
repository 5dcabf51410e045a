"""Reading evidence from several places, without keeping it and without waiting on a dead one for ever."""

import time
from collections.abc import Iterable

from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import Block, EvidenceInvalid, EvidenceUnavailable, Store

# Three time-outs of a gateway, or two of Kubo.
PATIENCE_SECONDS = 25


class Sources:
    """Tries each store in turn, and drops one that has spent `patience` seconds on failures in a row."""

    def __init__(self, *stores: Store, patience: float = PATIENCE_SECONDS) -> None:
        self._stores = stores
        self._patience = patience
        self._wasted = [0.0] * len(stores)

    @classmethod
    def of(cls, store: Store) -> "Sources":
        return store if isinstance(store, cls) else cls(store)

    def put(self, blocks: Iterable[Block]) -> None:
        raise VagusError("an audit only reads evidence")

    def get(self, cid: str) -> bytes:
        changed = None
        missing = EvidenceUnavailable(
            f"block {cid} was not requested, because every evidence source has stopped responding"
        )
        for index, store in enumerate(self._stores):
            if self._wasted[index] >= self._patience:
                continue
            started = time.monotonic()
            try:
                data = store.get(cid)
            except EvidenceInvalid as error:
                changed = error
            except EvidenceUnavailable as error:
                missing = error
                self._wasted[index] += time.monotonic() - started
            else:
                self._wasted[index] = 0
                return data
        raise changed or missing

    def close(self) -> None:
        for store in self._stores:
            store.close()
