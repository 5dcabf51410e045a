"""CSV and TSV files.

The columns that the caller needs identify both the header and the delimiter. A guess from how often each
character occurs would go wrong, silently, on prose and on titles.
"""

import csv
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from vagusmaker.errors import BadInput
from vagusmaker.tables.grid import Grid, Header, filled_width, find_header, top_rows
from vagusmaker.tables.lines import MAX_CELL_CHARACTERS, Lines
from vagusmaker.textfiles import quote

DELIMITERS = ",;\t|"
# No line holds this, so a file of one column keeps its commas.
NO_DELIMITER = "\0"
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')

# Whether quotation marks enclose cells, or are part of their text.
Quotes = Literal["csv", "text"]


class BrokenQuotes(BadInput):
    """The file's quotation marks do not follow the rules of CSV."""


class AmbiguousQuotes(BadInput):
    """A TSV file's quotation marks can be read in two ways."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault}; save the table as CSV or JSON Lines")
        self.fault = fault


class DelimitedFile(Grid):
    """Spreadsheets quote the cells of a TSV file, but most programs leave quotation marks as they are.

    So unless `quotes` says which it is, a TSV file is read only if its marks leave no doubt.
    """

    def __init__(
        self, path: Path, needed: Collection[str], quotes: Quotes | None, encoding: str | None
    ) -> None:
        self._path = path
        self._encoding = encoding
        rows = [row for each in DELIMITERS for row in _top_rows(path, encoding, each)]
        header = find_header(path, sorted(rows, key=lambda row: row.line), needed)
        self._header_line = header.line
        self.delimiter = header.delimiter if len(header.cells) > 1 else NO_DELIMITER
        self._spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
        is_tsv = self.delimiter == "\t" or (self.delimiter == NO_DELIMITER and path.suffix.lower() != ".csv")
        self.quotes_in_doubt = is_tsv and quotes is None
        self.quoted = True
        super().__init__(
            header.line, next(cells for line, cells, _ in self._records() if line >= header.line)
        )
        self.quoted = quotes != "text"

    def _body(self) -> Iterator[list[str]]:
        for line, cells, breaks_differ in self._records():
            if not self._counts(line, cells):
                continue
            if self.quotes_in_doubt and not breaks_differ:
                self._check_quotes(line, cells)
            if len(cells) > len(self._header) and (width := filled_width(cells)) > len(self._header):
                raise BadInput(
                    f"{self._path}, line {line}: the row has {width} cells but the header on line "
                    f"{self._header_line} has {len(self._header)}; put double quotes around text that holds "
                    f"{self.delimiter!r}, or name the extra column"
                )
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
            self._path,
            self._encoding,
            self.delimiter,
            self.quoted,
            self._spaced,
            self._header_line,
            enclose_all,
        )


def _records(
    path: Path,
    encoding: str | None,
    delimiter: str,
    quoted: bool = True,
    spaced: bool = False,
    strict_from: float = math.inf,
    enclose_all: bool = False,
) -> Iterator[tuple[int, list[str], bool]]:
    """Each row's first line, its cells (none if it is blank), and `Lines.breaks_differ`.

    Broken quoting is an error from line `strict_from` on.
    """
    lines = Lines(path, encoding)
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


def _top_rows(path: Path, encoding: str | None, delimiter: str) -> Iterator[Header]:
    # Under the wrong delimiter, a quote can open a cell that never ends.
    with suppress(BrokenQuotes):
        yield from top_rows((record[:2] for record in _records(path, encoding, delimiter)), delimiter)
