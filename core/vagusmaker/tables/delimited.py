"""CSV and TSV files.

The columns that the caller needs identify both the header and the delimiter. A guess from how often each
character occurs would go wrong, silently, on prose and on titles.
"""

import csv
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, repeat
from pathlib import Path
from typing import Literal, NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.tables.columns import UnknownColumn, column_key
from vagusmaker.tables.lines import HEADER_ROWS, HEADER_SEARCH_ROWS, MAX_CELL_CHARACTERS, Lines
from vagusmaker.textfiles import quote

DELIMITERS = ",;\t|"
# No line holds this, so a file of one column keeps its commas.
NO_DELIMITER = "\0"
# A table pasted from a chat ends with this row.
CODE_FENCE = ["```"]
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')

# Whether quotation marks enclose cells, or are part of their text.
Quotes = Literal["csv", "text"]


class Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str

    @property
    def named(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class BrokenQuotes(BadInput):
    """The file's quotation marks do not follow the rules of CSV."""


class AmbiguousQuotes(BadInput):
    """A TSV file's quotation marks can be read in two ways."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault}; save the table as CSV or JSON Lines")
        self.fault = fault


class DelimitedFile:
    """Spreadsheets quote the cells of a TSV file, but most programs leave quotation marks as they are.

    So unless `quotes` says which it is, a TSV file is read only if its marks leave no doubt.
    """

    missing_cell = ""

    def __init__(self, path: Path, needed: Collection[str], quotes: Quotes | None) -> None:
        self._path = path
        header = _find_header(path, needed)
        self._header_line = header.line
        self._delimiter = header.delimiter if len(header.cells) > 1 else NO_DELIMITER
        self._spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
        is_tsv = self._delimiter == "\t" or (
            self._delimiter == NO_DELIMITER and path.suffix.lower() != ".csv"
        )
        self.quotes_in_doubt = is_tsv and quotes is None
        self.quoted = True
        self._header = next(cells for line, cells, _ in self._records() if line >= header.line)
        self.quoted = quotes != "text"
        self.columns = self._header[: _filled_width(self._header)]

    def __iter__(self) -> Iterator[list[str]]:
        header = self._header
        blank = 0
        for line, cells, breaks_differ in self._records():
            # Files that were joined end to end repeat their header.
            if line <= self._header_line or cells == CODE_FENCE or (cells == header and len(header) > 1):
                continue
            if not cells:
                blank += 1
                continue
            if self.quotes_in_doubt and not breaks_differ:
                self._check_quotes(line, cells)
            if len(cells) > len(self.columns):
                width = _filled_width(cells)
                if width > len(header):
                    raise BadInput(
                        f"{self._path}, line {line}: the row has {width} cells but the header on line "
                        f"{self._header_line} has {len(header)}; put double quotes around text that holds "
                        f"{self._delimiter!r}, or name the extra column"
                    )
                self.columns += header[len(self.columns) : width]
            # With one column, a blank line is how an empty cell is saved. Dropping it would shift the rest.
            if len(self.columns) == 1:
                yield from repeat([""], blank)
            blank = 0
            yield cells

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        for cell in cells:
            if self.quoted:
                if "\n" in cell and ("\t" in cell or len(self._header) == 1):
                    last = line + "".join(cells).count("\n")
                    raise AmbiguousQuotes(
                        f"{self._path}, line {line}: a quotation mark opens here and closes on line {last}, "
                        "so these lines could be one row or several"
                    )
            # A short row with a mark may be a piece of a quoted cell.
            elif '"' in cell and (QUOTED_CELL.fullmatch(cell) or len(cells) < len(self.columns)):
                raise AmbiguousQuotes(
                    f"{self._path}, line {line}: the quotation marks in {quote(cell)} could enclose the cell "
                    "or be part of its text, since the file has other marks that enclose no cell"
                )

    def _records(self) -> Iterator[tuple[int, list[str], bool]]:
        enclose_all = self.quoted and self.quotes_in_doubt
        return _records(
            self._path, self._delimiter, self.quoted, self._spaced, self._header_line, enclose_all
        )


def _records(
    path: Path,
    delimiter: str,
    quoted: bool = True,
    spaced: bool = False,
    strict_from: float = math.inf,
    enclose_all: bool = False,
) -> Iterator[tuple[int, list[str], bool]]:
    """Each row's first line, its cells (none if it is blank), and `Lines.breaks_differ`.

    Broken quoting is an error from line `strict_from` on.
    """
    lines = Lines(path)
    mark = '"' if quoted else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=mark, skipinitialspace=spaced, strict=True)
    while True:
        line = lines.row_start
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise BrokenQuotes(
                    f"{path}, line {line}: a cell is over {MAX_CELL_CHARACTERS:,} characters; "
                    "shorten it, or close its quotation mark"
                ) from None
            if line >= strict_from:
                raise BrokenQuotes(
                    f"{path}, line {line}: a quotation mark does not close at the end of its cell; "
                    'put the whole cell in quotes, and write each " within it as ""'
                ) from None
            cells = []
        # A program that encloses cells in marks encloses every cell that holds one.
        if enclose_all and line > strict_from and '"' in lines.latest and "\n" not in "".join(cells):
            enclosed = ('"' + cell.replace('"', '""') + '"' for cell in cells if '"' in cell)
            if not all(text in lines.latest for text in enclosed):
                raise BrokenQuotes(
                    f"{path}, line {line}: a cell has a quotation mark but is not enclosed in quotation marks"
                )
        breaks_differ = lines.breaks_differ
        yield line, cells if lines.end_row(cells) else [], breaks_differ


def _find_header(path: Path, needed: Collection[str]) -> Header:
    rows = sorted((row for each in DELIMITERS for row in _top_rows(path, each)), key=lambda row: row.line)
    if not rows:
        raise BadInput(f"{path} has no header; put the names of the columns on its first line")
    keys = set(map(column_key, needed))
    headers = [row for row in rows if keys <= _keys(row)] if keys else [_first_full_row(rows)]
    if not headers:
        most = max(len(keys & _keys(row)) for row in rows)
        likely = _first_full_row([row for row in rows if len(keys & _keys(row)) == most])
        missing = next(name for name in needed if column_key(name) not in _keys(likely))
        raise UnknownColumn(path, missing, likely.cells, 0 if most else likely.line)
    first = max((row for row in headers if row.line == headers[0].line), key=lambda row: len(row.cells))
    if first.named == 1 and (rival := next((row for row in headers if row.named > 1), None)):
        raise BadInput(
            f"{path}: lines {first.line} and {rival.line} could both be the header; "
            "delete the title, or put the later line's text in double quotes"
        )
    return first


def _top_rows(path: Path, delimiter: str) -> Iterator[Header]:
    # Under the wrong delimiter, a quote can open a cell that never ends.
    with suppress(BrokenQuotes):
        top = islice(_records(path, delimiter), HEADER_SEARCH_ROWS)
        rows = (Header(line, cells, delimiter) for line, cells, _ in top if cells and cells != CODE_FENCE)
        yield from islice(rows, HEADER_ROWS)


def _first_full_row(rows: list[Header]) -> Header:
    """The likeliest header, going by shape alone: a title fills only one cell."""
    first = next((row for row in rows if row.named > 1), rows[0])
    return max((row for row in rows if row.line == first.line), key=lambda row: row.named)


def _keys(row: Header) -> set[str]:
    # A space after the delimiter leaves the quotes on a name.
    return {column_key(name) for cell in row.cells for name in (cell, cell.strip(' "'))}


def _filled_width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell.strip())
