"""A private copy of a table's rows, on disk, so that later changes to its file do not reach them."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator

from vagusmaker.errors import VagusError

BATCH_ROWS = 1024
BATCH_CHARACTERS = 128 * 1024


def batches(rows: Iterable[list[str]], most_rows: int, characters: int) -> Iterator[list[list[str]]]:
    """The rows in lists, each of which ends on reaching either size."""
    batch: list[list[str]] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row) + sum(map(len, row))
        if len(batch) == most_rows or size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class TableCopy:
    def __init__(self, rows: Iterable[list[str]]) -> None:
        self.size = 0
        try:
            # The file has no name, so nobody else can write to it, and not even a crash leaves it behind.
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            with open(self._file.fileno(), "wb", closefd=False) as file:
                for batch in batches(rows, BATCH_ROWS, BATCH_CHARACTERS):
                    pickle.dump(batch, file)
                    self.size += len(batch)
        except OSError as error:
            raise VagusError(
                f"cannot keep a temporary copy of the table: {error.strerror}; "
                "free some space, or set TMPDIR to another folder"
            ) from None
        self._end = self._file.tell()

    def __iter__(self) -> Iterator[list[str]]:
        offset = 0
        while offset < self._end:
            # Another iterator may have moved the file since the last batch.
            self._file.seek(offset)
            batch = pickle.load(self._file)
            offset = self._file.tell()
            yield from batch
