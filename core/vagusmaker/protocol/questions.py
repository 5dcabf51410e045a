"""The questions that an open-ended task has settled. The contracts do not keep them, so nodes and the audit do."""

from collections.abc import Sequence

import numpy as np

# Half of each digest tells them apart, and a million then take 16 MB.
_PREFIX = np.dtype("S16")


class QuestionSet:
    def __init__(self) -> None:
        self._sorted = np.empty(0, _PREFIX)

    def __contains__(self, digest: bytes) -> bool:
        # Another thread may replace the array.
        known, prefix = self._sorted, np.array(digest, _PREFIX)
        return bool(known.searchsorted(prefix, "left") != known.searchsorted(prefix, "right"))

    def add(self, digests: Sequence[bytes]) -> None:
        prefixes = np.sort(np.array(digests, _PREFIX))
        self._sorted = np.insert(self._sorted, self._sorted.searchsorted(prefixes), prefixes)

    def first_repeat(self, digests: Sequence[bytes]) -> int | None:
        """The index of the first that is in this set, or that comes earlier in the list."""
        seen: set[bytes] = set()
        for index, digest in enumerate(digests):
            if digest in seen or digest in self:
                return index
            seen.add(digest)
        return None
