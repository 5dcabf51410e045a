"""The table that a task came from: its stored cells, its skipped rows and, for the sponsor, its file.

In the evidence store, the spec links to pages, a page links to chunks, and a chunk holds rows.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache
from itertools import accumulate, count, islice
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import Field, StrictStr, TypeAdapter, ValidationError

from vagusmaker.answers.form import WHOLE
from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import Link, get_document, put_document
from vagusmaker.evidence.store import EvidenceInvalid, Store
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.rows.settings import Part, Spec, count_rows
from vagusmaker.tables.delimited import AmbiguousQuotes
from vagusmaker.tables.reader import Table, batches, read_table

CHUNK_CHARACTERS = 128 * 1024
CHUNK_ROWS = 1024
PAGE_CHUNKS = 256
# A window and the rows asked ahead of it can span several chunks.
CACHED_CHUNKS = 8

Content = TypeVar("Content")
_PARTS = TypeAdapter(list[Part])


class TableOrigin:
    """Rows are numbered from 1, skipped ones included. Steps are numbered from 0, and leave those out.
    A row has a step for each of its fields that is asked.

    The spec does not hold the input file. So `path`, `notes` and the methods that read the file are
    available only for a task that was loaded from its task file, or after `with_file`.
    """

    def __init__(self, spec: Spec, store: Store, file: Table | None, notes: Sequence[str]) -> None:
        self._spec = spec
        self._stored = StoredRows(store, spec.pages, len(spec.columns) + (spec.job_pass is Pass.SECOND_LOOK))
        self._skipped, self._omitted = Skips(spec.skipped or b""), Skips(spec.omitted or b"")
        self.fields = [name for name, _ in spec.fields] if spec.fields else [WHOLE]
        self.columns = spec.columns
        self.steps = count_rows(spec.pages) * len(self.fields) - self._omitted.count
        self._file = file
        self.skipped = self._skipped.count
        self.size = count_rows(spec.pages) + self.skipped
        # Sentences about the input, to show before the task is funded.
        self.notes = notes

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def file(self) -> Table:
        assert self._file, "a task loaded from its spec has no input file; call `with_file` first"
        return self._file

    def cells(self, step: int) -> dict[str, str]:
        """The cells of a step's row that the prompt uses, by column."""
        return dict(zip(self._spec.columns, self.stored_row(step), strict=False))

    def stored_row(self, step: int) -> list[str]:
        return self._stored[self._place(step)[0]]

    def row_number(self, step: int) -> int:
        return self._skipped.number(self._place(step)[0])

    def rows_before(self, step: int) -> int:
        """How many rows have all their steps before this one. Skipped rows do not count."""
        return self._place(step)[0]

    def field(self, step: int) -> str:
        return self.fields[self._place(step)[1]]

    def first_step_of_row(self, step: int) -> int:
        row = self._place(step)[0]
        while step and self._place(step - 1)[0] == row:
            step -= 1
        return step

    def _place(self, step: int) -> tuple[int, int]:
        """The step's row among those that are stored, and its field."""
        return divmod(self._omitted.number(step) - 1 if self._omitted.count else step, len(self.fields))

    def with_file(self, path: Path) -> Self:
        """The same origin with its input read from `path`, which must hold the task's rows."""
        other = copy(self)
        for table in _readings(path, self._spec.columns, self.size if self._spec.cut_short else None):
            other._file = table
            if other._file_matches():
                return other
        raise BadInput(f"{path} has changed since the task was made; pass a copy of the original table")

    def row_ids(self, id_column: str = "id") -> Iterator[tuple[int | None, str]]:
        """Each row's first step and its id in a gold file: its cell in `id_column`, or else its number."""
        position = self.file.position(id_column) if id_column != "id" or self.file.has("id") else None
        for number, (step, cells) in enumerate(self.rows(), 1):
            yield step, str(number) if position is None else cells[position].strip()

    def rows(self) -> Iterator[tuple[int | None, list[str]]]:
        """Each row of the file with its first step, or with None if it has none."""
        step = 0
        for number, cells in enumerate(self.file, 1):
            # A blank row is never a step, even if the spec does not list it.
            if number in self._skipped or not "".join(cells).strip():
                yield None, cells
                continue
            yield step, cells
            row = self._place(step)[0]
            step = next(later for later in count(step + 1) if self._place(later)[0] > row)

    def _file_matches(self) -> bool:
        positions = [self.file.position(name) for name in self._spec.columns]
        asked = ([cells[at].strip() for at in positions] for step, cells in self.rows() if step is not None)
        stored = (self._stored[row][: len(positions)] for row in range(self.size - self.skipped))
        return all(next(asked, None) == cells for cells in stored) and next(asked, None) is None


def _readings(source: Path, columns: Sequence[str], limit: int | None) -> Iterator[Table]:
    """The table as read with each possible `quotes` setting, since a spec does not say which was used."""
    with suppress(AmbiguousQuotes):
        yield read_table(source, columns, limit)
    for quotes in ("text", "csv"):
        with suppress(BadInput):
            yield read_table(source, columns, limit, quotes)


def put_rows(store: Store, rows: Iterable[list[str]]) -> list[Part]:
    """Store the rows, and return their pages."""
    cut = batches(rows, CHUNK_ROWS, CHUNK_CHARACTERS)
    chunks = ((len(chunk), Link(put_document(store, {"rows": chunk}))) for chunk in cut)
    pages = []
    while page := list(islice(chunks, PAGE_CHUNKS)):
        pages.append((count_rows(page), Link(put_document(store, {"chunks": list(map(list, page))}))))
    return pages


class StoredRows:
    """Fetches a row when it is asked for. The sponsor wrote the blocks, so each is checked."""

    def __init__(self, store: Store, pages: list[Part], width: int) -> None:
        self._store = store
        self._pages = _Index(pages)
        rows = TypeAdapter(list[Annotated[list[StrictStr], Field(min_length=width, max_length=width)]])
        self._page = lru_cache(2)(lambda page: _Index(self._fetch(page, "chunks", _PARTS, count_rows)))
        self._chunk = lru_cache(CACHED_CHUNKS)(lambda chunk: self._fetch(chunk, "rows", rows, len))

    def __getitem__(self, row: int) -> list[str]:
        page, row = self._pages.find(row)
        chunk, row = self._page(page).find(row)
        return self._chunk(chunk)[row]

    def _fetch(
        self, part: Part, key: str, shape: TypeAdapter[Content], rows_in: Callable[[Content], int]
    ) -> Content:
        rows, link = part
        with suppress(ValidationError):
            content = shape.validate_python(get_document(self._store, link.cid).get(key))
            if rows_in(content) == rows:
                return content
        raise EvidenceInvalid(f"block {link.cid} does not hold the rows that the task's spec says it does")


class _Index:
    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._starts = list(accumulate((count for count, _ in parts), initial=0))

    def find(self, row: int) -> tuple[Part, int]:
        """The part that holds `row`, and the row's place in it."""
        if not 0 <= row < self._starts[-1]:
            raise ValueError(f"the task has no step {row}")
        index = bisect_right(self._starts, row) - 1
        return self._parts[index], row - self._starts[index]


class Skips:
    """A bit for each row or field, set if it is skipped. Number 1 is the lowest bit of the first byte."""

    def __init__(self, bits: bytes) -> None:
        self.bits = bits
        # How many steps come before each byte's rows.
        self._steps = array("I", accumulate((8 - byte.bit_count() for byte in bits), initial=0))
        self.count = int.from_bytes(bits).bit_count()

    def __contains__(self, number: int) -> bool:
        index, bit = divmod(number - 1, 8)
        return index < len(self.bits) and bool(self.bits[index] >> bit & 1)

    def number(self, step: int) -> int:
        """That of the one which has `step` others before it that are not skipped."""
        index = bisect_right(self._steps, step) - 1
        if index == len(self.bits):
            return step + self.count + 1
        asked = [number for number in range(8 * index + 1, 8 * index + 9) if number not in self]
        return asked[step - self._steps[index]]


def mark(bits: bytearray, number: int) -> None:
    """Set the bit with this number."""
    index, bit = divmod(number - 1, 8)
    bits.extend(bytes(max(index + 1 - len(bits), 0)))
    bits[index] |= 1 << bit
