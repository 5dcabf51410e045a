"""How large a table may be, and the reading of its lines within those limits."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.textfiles import quote

MAX_FILE_BYTES = 2 << 30
MAX_ROWS = 3_000_000
MAX_COLUMNS = 2_000
MAX_ROW_CHARACTERS = 1_000_000
MAX_CELL_CHARACTERS = 100_000
# The header must be among this many rows at the top, blank ones aside.
HEADER_ROWS = 20
# It must also be among this many rows, counting the blank ones.
HEADER_SEARCH_ROWS = 10_000
# How many more blank rows than others a file may have. A spreadsheet may pad a table to 1,048,576 rows.
MAX_BLANK_ROWS = 1_100_000


class NotUtf8(BadInput):
    """`with_key` is the message for a task's input, whose task file can name another encoding."""

    def __init__(self, path: Path, fault: str = " is not UTF-8 text;") -> None:
        super().__init__(f'{path}{fault} save it as UTF-8 (in a spreadsheet, as "CSV UTF-8")')
        self.with_key = (
            f"{self}, or name its encoding in the task file, such as `encoding: cp1252` for Excel's plain CSV "
            "in Western Europe and the Americas, or `encoding: utf-16` for its Unicode text"
        )


class RowLimits:
    """Call `check` on each row of a file."""

    def __init__(self, error: Callable[[str], BadInput]) -> None:
        self._error = error
        self._blank_rows = 0

    def check_size(self, characters: int) -> None:
        if characters > MAX_ROW_CHARACTERS:
            raise self._error(f"a row is over {MAX_ROW_CHARACTERS:,} characters; shorten it")

    def check(self, cells: list[str]) -> bool:
        """Return whether the row holds any text."""
        text = "".join(cells)
        if len(text) > MAX_CELL_CHARACTERS and any(len(cell) > MAX_CELL_CHARACTERS for cell in cells):
            raise self._error(f"a cell is over {MAX_CELL_CHARACTERS:,} characters; shorten it")
        filled = bool(text.strip())
        self._blank_rows += -1 if filled else 1
        if self._blank_rows > MAX_BLANK_ROWS:
            raise self._error(f"the file has over {MAX_BLANK_ROWS:,} blank rows up to here; delete them")
        return filled


def legacy_encoding(name: str | None) -> str | None:
    """The name, checked, or None if it means UTF-8."""
    if name is None:
        return None
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise BadInput(
            f"there is no encoding called {quote(name)}; use a name such as cp1252, cp1251, shift_jis or utf-16"
        ) from None
    return None if codecs.lookup(name).name in ("utf-8", "utf-8-sig") else name


def has_utf8_mark(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


class Lines:
    """Iterate to read the file, and call `end_row` after each row, which may span several lines."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self._path = path
        self._encoding = encoding
        self._limits = RowLimits(self.error)
        self._lines_read = 0
        self._row_size = 0
        self._last_without_return = 0
        self.row_start = 1
        self.latest = ""

    def __iter__(self) -> Iterator[str]:
        try:
            with self._path.open(encoding=self._encoding or "utf-8", newline="") as file:
                while line := file.readline(MAX_ROW_CHARACTERS + 1):
                    self._row_size += len(line)
                    self._limits.check_size(self._row_size)
                    if not self._lines_read:
                        line = line.removeprefix("\ufeff")
                    self._lines_read += 1
                    if "\0" in line:
                        raise self._not_text(
                            f", line {self.row_start}: text cannot hold a zero byte; remove it, or"
                        )
                    if "\r" in line:
                        line = line.rstrip("\r\n") + "\n"
                    else:
                        self._last_without_return = self._lines_read
                    self.latest = line
                    yield line
        except UnicodeError:
            raise self._not_text(f" is not {self._encoding or 'UTF-8'} text;") from None
        except OSError as error:
            raise BadInput(f"cannot read {self._path}: {error.strerror}") from None

    @property
    def breaks_differ(self) -> bool:
        """Whether the row ends in CRLF and has a bare LF within it, as spreadsheets and our outputs do."""
        return self.row_start <= self._last_without_return < self._lines_read

    def end_row(self, cells: list[str]) -> bool:
        """Return whether the row holds any text."""
        filled = self._limits.check(cells)
        self._row_size = 0
        self.row_start = self._lines_read + 1
        return filled

    def _not_text(self, fault: str) -> BadInput:
        if self._encoding:
            return BadInput(f"{self._path}{fault} correct `encoding` in the task file")
        return NotUtf8(self._path, fault)

    def error(self, message: str) -> BadInput:
        return BadInput(f"{self._path}, line {self.row_start}: {message}")
