"""Reading back a table that VagusMaker wrote, with none of the guesses that an input needs."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, repeat
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.tables import jsonlines
from vagusmaker.tables.cells import unguarded
from vagusmaker.tables.delimited import DELIMITERS, NO_DELIMITER
from vagusmaker.tables.lines import HEADER_ROWS, NotUtf8
from vagusmaker.tables.number_formats import as_written

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_written(path: Path, suffix: str = "") -> Iterator[list[str]]:
    """The header and then the rows, each cell as the text that was written.

    A row is longer than the header only if somebody has added cells to it. Pass `suffix` for a file whose
    own name does not tell its format, such as the target of a link.
    """
    suffix = suffix or path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        rows = _sheet_rows(path)
    else:
        rows = _json_rows(path) if suffix in jsonlines.SUFFIXES else _delimited_rows(path, suffix)
    try:
        header = next(rows, [])
        yield header
        for cells in rows:
            yield cells + [""] * (len(header) - len(cells))
    except UnicodeDecodeError:
        raise NotUtf8(path) from None
    except csv.Error as error:
        raise BadInput(f"{path} is not a valid table ({error}); write it again") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def _sheet_rows(path: Path) -> Iterator[list[str]]:
    # These are slow to import.
    from vagusmaker.tables.workbook import open_workbook
    from vagusmaker.tables.workbook_writer import SHEET_NAME

    with open_workbook(path, as_written) as workbook:
        blank = 0
        for _, cells in workbook.records(
            SHEET_NAME if SHEET_NAME in workbook.visible else workbook.visible[0]
        ):
            # A spreadsheet may pad the end with blank rows.
            if cells:
                yield from repeat([], blank)
                yield cells
            blank = 0 if cells else blank + 1


def _json_rows(path: Path) -> Iterator[list[str]]:
    file = jsonlines.JsonLinesFile(path)
    for index, cells in enumerate(file):
        if not index:
            yield list(file.columns)
        yield list(map(str, cells))


def _delimited_rows(path: Path, suffix: str) -> Iterator[list[str]]:
    delimiter = "\t" if suffix == ".tsv" else _delimiter(path)
    for cells in _split(path, delimiter):
        yield list(map(unguarded, cells))


def _delimiter(path: Path) -> str:
    """The one that splits the header and the top rows alike. A header that leaves doubt is written quoted."""
    fits = {NO_DELIMITER: (False, 1)}
    for delimiter in DELIMITERS:
        widths: list[int] = []
        with suppress(csv.Error):
            for cells in islice(_split(path, delimiter), HEADER_ROWS):
                widths.append(len(cells))
        if widths and widths[0] > 1:
            fits[delimiter] = len(widths) > 1 and len(set(widths)) == 1, widths[0]
    return max(fits, key=fits.__getitem__)


def _split(path: Path, delimiter: str) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from filter(None, csv.reader(file, delimiter=delimiter, strict=True))
