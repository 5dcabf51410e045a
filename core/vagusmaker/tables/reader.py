"""A table file, read and checked once. Its rows then come from a private copy."""

import pickle
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from stat import S_ISREG

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.tables import jsonlines
from vagusmaker.tables.columns import column_key, find_column
from vagusmaker.tables.delimited import NO_DELIMITER, BrokenQuotes, DelimitedFile, Quotes
from vagusmaker.tables.grid import Grid
from vagusmaker.tables.lines import MAX_COLUMNS, MAX_FILE_BYTES, MAX_ROWS, has_utf8_mark, legacy_encoding
from vagusmaker.tables.number_formats import plain, shown
from vagusmaker.tables.writer import Style
from vagusmaker.tables.written import WORKBOOK_SUFFIXES

# How often a file that changes while it is read is read again.
TRIES = 3

BATCH_ROWS = 1024
BATCH_CHARACTERS = 128 * 1024


class Table:
    """Iterating yields each row's cells, one for each of `columns`, as they were when the file was read."""

    def __init__(
        self, path: Path, file: Grid | jsonlines.JsonLinesFile, limit: int | None, style: Style
    ) -> None:
        self.path = path
        self.style = style
        self._missing_cell = file.missing_cell
        most = min(limit or MAX_ROWS, MAX_ROWS)
        self._rows = TableCopy(islice(file, most + 1))
        found = self._rows.size
        # Whether `limit` left rows out.
        self.cut_short = found > most
        self.size = min(found, most)
        self.columns = tuple(file.columns)
        if self.cut_short and most != limit:
            raise BadInput(f"{path} has over {MAX_ROWS:,} rows; split it into several files")
        if len(self.columns) > MAX_COLUMNS:
            raise BadInput(f"{path} has over {MAX_COLUMNS:,} columns; delete some")
        if not found or not self.columns:
            raise BadInput(f"{path} has no rows; add at least one")

    def __iter__(self) -> Iterator[list[str]]:
        width = len(self.columns)
        for cells in islice(self._rows, self.size):
            yield cells if len(cells) == width else (cells + [self._missing_cell] * width)[:width]

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def position(self, name: str) -> int:
        return find_column(self.path, self.columns, name)

    def select(self, names: Sequence[str]) -> Iterator[list[str]]:
        """The cells of these columns in each row, without the space around them."""
        positions = [self.position(name) for name in names]
        return ([cells[position].strip() for position in positions] for cells in self)


def read_table(
    path: Path,
    needed: Collection[str],
    limit: int | None = None,
    quotes: Quotes | None = None,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    iso_dates: bool = False,
) -> Table:
    """The first `limit` rows of a file that has the `needed` columns. Any error in them is raised now.

    A workbook's cells are the text that its sheet shows. With `iso_dates`, their formats are ignored: dates
    are in ISO 8601, and numbers are plain.
    """
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise BadInput(f"{path} is a kind of workbook that cannot be read; save or export it as .xlsx")
    for _ in range(TRIES):
        version = _version(path)
        try:
            table = _read(path, needed, limit, quotes, sheet, encoding, iso_dates)
        except BadInput:
            if _version(path) == version:
                raise
        else:
            if _version(path) == version:
                for name in needed:
                    table.position(name)
                return table
    raise BadInput(f"{path} keeps changing while it is read; wait until it is written, or use a copy of it")


def _version(path: Path) -> tuple[int, int, int]:
    """What changes when the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if not S_ISREG(status.st_mode):
        raise BadInput(f"{path} is not a file; name a CSV, TSV, JSON Lines or .xlsx file")
    if status.st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over {MAX_FILE_BYTES >> 30} GiB; split it into several files")
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read(
    path: Path,
    needed: Collection[str],
    limit: int | None,
    quotes: Quotes | None,
    sheet: str | None,
    encoding: str | None,
    iso_dates: bool,
) -> Table:
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        from vagusmaker.tables.workbook import open_workbook  # slow to import

        if encoding is not None:
            raise BadInput(
                f"{path} is a workbook, which has no encoding to choose; remove the key `encoding`"
            )
        with open_workbook(path, plain if iso_dates else shown) as workbook:
            return Table(path, workbook.table(sheet, needed), limit, Style(byte_order_mark=True))
    if sheet is not None:
        raise BadInput(f"{path} is not a workbook, so it has no sheets; remove the key `sheet`")
    encoding, marked = legacy_encoding(encoding), has_utf8_mark(path)
    if encoding and marked:
        raise BadInput(f"{path} is marked as UTF-8, not {encoding}; remove the key `encoding`")
    style = Style(byte_order_mark=marked or bool(encoding))
    if suffix in (*jsonlines.SUFFIXES, ".json"):
        return Table(path, jsonlines.JsonLinesFile(path, encoding), limit, style)
    file = DelimitedFile(path, needed, quotes, encoding)
    # Whoever turns a TSV file into a CSV file does not want its tabs.
    if file.delimiter != NO_DELIMITER and (file.delimiter != "\t" or suffix == ".csv"):
        style = style._replace(delimiter=file.delimiter)
    try:
        return Table(path, file, limit, style)
    except BrokenQuotes:
        if not file.quotes_in_doubt:
            raise
    file.quoted = False
    return Table(path, file, limit, style)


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
    """A private copy of a table's rows, on disk, so that later changes to its file do not reach them."""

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
