"""A compact set of questions. The contracts do not keep those that have settled, so nodes and the audit do."""

from collections.abc import Iterable, Sequence

# The first half of a digest tells it apart: two bytes choose its bucket, and the bucket keeps the rest.
_BUCKET, _KEPT = slice(2), slice(2, 16)


class QuestionSet:
    """A million take about 25 MB. One thread may add to it while others read."""

    def __init__(self) -> None:
        self._buckets: dict[bytes, bytes] = {}
        self.size = 0

    def __contains__(self, digest: bytes) -> bool:
        return digest[_KEPT] in self._buckets.get(digest[_BUCKET], b"")

    def add(self, digests: Iterable[bytes]) -> None:
        for digest in digests:
            name, kept = digest[_BUCKET], digest[_KEPT]
            if kept not in (bucket := self._buckets.get(name, b"")):
                self._buckets[name] = bucket + kept
                self.size += 1

    def first_repeat(self, digests: Sequence[bytes]) -> int | None:
        """The index of the first that is in this set, or that comes earlier in the list."""
        seen: set[bytes] = set()
        for index, digest in enumerate(digests):
            if digest in seen or digest in self:
                return index
            seen.add(digest)
        return None
