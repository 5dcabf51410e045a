"""Rows in the evidence store. The spec links to pages, a page links to chunks, and a chunk holds rows."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from typing import Annotated, TypeVar

from pydantic import Field, InstanceOf, StrictInt, StrictStr, TypeAdapter, ValidationError

from vagusmaker.evidence.documents import Link, get_document, put_document
from vagusmaker.evidence.store import EvidenceInvalid, Store
from vagusmaker.tables.table_copy import batches

CHUNK_CHARACTERS = 128 * 1024
CHUNK_ROWS = 1024
PAGE_CHUNKS = 256
# A window and the rows asked ahead of it can span several chunks.
CACHED_CHUNKS = 8

# A page or a chunk: how many rows lie under it, and where it is.
Part = tuple[Annotated[StrictInt, Field(gt=0)], InstanceOf[Link]]
Content = TypeVar("Content")

_PARTS = TypeAdapter(list[Part])
_ROWS = TypeAdapter(list[list[StrictStr]])


def put_rows(store: Store, rows: Iterable[list[str]]) -> list[Part]:
    """Store the rows, and return their pages."""
    cut = batches(rows, CHUNK_ROWS, CHUNK_CHARACTERS)
    chunks = ((len(chunk), Link(put_document(store, {"rows": chunk}))) for chunk in cut)
    pages = []
    while page := list(islice(chunks, PAGE_CHUNKS)):
        pages.append((count_rows(page), Link(put_document(store, {"chunks": list(map(list, page))}))))
    return pages


def count_rows(parts: Iterable[Part]) -> int:
    return sum(count for count, _ in parts)


class StoredRows:
    """Fetches a row when it is asked for. The sponsor wrote the blocks, so each is checked."""

    def __init__(self, store: Store, pages: Sequence[Part], width: int) -> None:
        self._store = store
        self._pages = _Index(pages)
        self._width = width
        self._page = lru_cache(2)(self._fetch_page)
        self._chunk = lru_cache(CACHED_CHUNKS)(self._fetch_chunk)

    def __getitem__(self, row: int) -> list[str]:
        page, row = self._pages.find(row)
        chunk, row = self._page(page).find(row)
        return self._chunk(chunk)[row]

    def _fetch_page(self, page: Part) -> "_Index":
        count, link = page
        chunks = self._fetch(link, "chunks", _PARTS)
        if count_rows(chunks) != count:
            raise _invalid(link)
        return _Index(chunks)

    def _fetch_chunk(self, chunk: Part) -> list[list[str]]:
        count, link = chunk
        rows = self._fetch(link, "rows", _ROWS)
        if len(rows) != count or any(len(row) != self._width for row in rows):
            raise _invalid(link)
        return rows

    def _fetch(self, link: Link, key: str, shape: TypeAdapter[Content]) -> Content:
        try:
            return shape.validate_python(get_document(self._store, link.cid).get(key))
        except ValidationError:
            raise _invalid(link) from None


class _Index:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._starts = list(accumulate((count for count, _ in parts), initial=0))

    def find(self, row: int) -> tuple[Part, int]:
        """The part that holds `row`, and the row's place in it."""
        if not 0 <= row < self._starts[-1]:
            raise ValueError(f"the task has no step {row}")
        index = bisect_right(self._starts, row) - 1
        return self._parts[index], row - self._starts[index]


def _invalid(link: Link) -> EvidenceInvalid:
    return EvidenceInvalid(f"block {link.cid} does not hold the rows that the task's spec says it does")
