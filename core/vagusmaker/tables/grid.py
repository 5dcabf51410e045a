"""The rules that CSV files and a workbook's sheets share: where the header is, and which rows count."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.tables.columns import UnknownColumn, column_key
from vagusmaker.tables.lines import HEADER_ROWS, HEADER_SEARCH_ROWS

# A table pasted from a chat ends with this row.
CODE_FENCE = ["```"]

# A row's first line, and its cells, of which a blank row has none.
Record = tuple[int, list[str]]


class Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str

    @property
    def named(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class Grid:
    """Iterating yields the rows below the header. `columns` grows if one of them fills an unnamed column."""

    missing_cell = ""

    def __init__(self, header_line: int, header: list[str]) -> None:
        self._header_line = header_line
        self._header = header
        self.columns = header[: filled_width(header)]

    def __iter__(self) -> Iterator[list[str]]:
        blank = 0
        for cells in self._body():
            if not cells:
                blank += 1
                continue
            if len(cells) > len(self.columns):
                width = filled_width(cells)
                self.columns += (self._header + [""] * width)[len(self.columns) : width]
            # With one column, a blank line is how an empty cell is saved. Dropping it would shift the rest.
            if len(self.columns) == 1:
                yield from repeat([""], blank)
            blank = 0
            yield cells

    def _body(self) -> Iterator[list[str]]:
        """The cells of each record that `_counts`."""
        raise NotImplementedError

    def _counts(self, line: int, cells: list[str]) -> bool:
        # Files that were joined end to end repeat their header.
        repeated = cells == self._header and len(cells) > 1
        return line > self._header_line and cells != CODE_FENCE and not repeated


def top_rows(records: Iterable[Record], delimiter: str = "") -> Iterator[Header]:
    """The rows that could be the header."""
    top = islice(records, HEADER_SEARCH_ROWS)
    rows = (Header(line, cells, delimiter) for line, cells in top if cells and cells != CODE_FENCE)
    return islice(rows, HEADER_ROWS)


def count_found(rows: Iterable[Header], needed: Collection[str]) -> int:
    """The most of the `needed` names that one of the rows has."""
    return max((sum(column_key(name) in _keys(row) for name in needed) for row in rows), default=-1)


def find_header(where: Path | str, rows: list[Header], needed: Collection[str], unit: str = "line") -> Header:
    if not rows:
        raise BadInput(f"{where} has no header; put the names of the columns on its first {unit}")
    keys = set(map(column_key, needed))
    headers = [row for row in rows if keys <= _keys(row)] if keys else [_first_full_row(rows)]
    if not headers:
        most = max(len(keys & _keys(row)) for row in rows)
        likely = _first_full_row([row for row in rows if len(keys & _keys(row)) == most])
        missing = next(name for name in needed if column_key(name) not in _keys(likely))
        raise UnknownColumn(where, missing, likely.cells, 0 if most else likely.line, unit)
    first = max((row for row in headers if row.line == headers[0].line), key=lambda row: len(row.cells))
    if first.named == 1 and (rival := next((row for row in headers if row.named > 1), None)):
        raise BadInput(
            f"{where}: {unit}s {first.line} and {rival.line} could both be the header; delete the title"
            + ", or put the later line's text in double quotes" * bool(rival.delimiter)
        )
    return first


def filled_width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _first_full_row(rows: list[Header]) -> Header:
    """The likeliest header, going by shape alone: a title fills only one cell."""
    first = next((row for row in rows if row.named > 1), rows[0])
    return max((row for row in rows if row.line == first.line), key=lambda row: row.named)


def _keys(row: Header) -> set[str]:
    # A space after the delimiter leaves the quotes on a name.
    return {column_key(name) for cell in row.cells for name in (cell, cell.strip(' "'))}
