"""How large a table may be, and the reading of its lines within those limits."""

from collections.abc import Iterator
from pathlib import Path

from vagusmaker.errors import BadInput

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


class Lines:
    """Iterate to read the file, and call `end_row` after each row, which may span several lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines_read = 0
        self._row_size = 0
        self._blank_rows = 0
        self._last_without_return = 0
        self.row_start = 1
        self.latest = ""

    def __iter__(self) -> Iterator[str]:
        try:
            with self._path.open(encoding="utf-8-sig", newline="") as file:
                while line := file.readline(MAX_ROW_CHARACTERS + 1):
                    self._lines_read += 1
                    self._row_size += len(line)
                    if self._row_size > MAX_ROW_CHARACTERS:
                        raise self.error(f"a row is over {MAX_ROW_CHARACTERS:,} characters; shorten it")
                    if "\0" in line:
                        raise self.error("text cannot hold a zero byte; remove it, or save the file as UTF-8")
                    if "\r" in line:
                        line = line.rstrip("\r\n") + "\n"
                    else:
                        self._last_without_return = self._lines_read
                    self.latest = line
                    yield line
        except UnicodeDecodeError:
            raise BadInput(
                f'{self._path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as "CSV UTF-8")'
            ) from None
        except OSError as error:
            raise BadInput(f"cannot read {self._path}: {error.strerror}") from None

    @property
    def breaks_differ(self) -> bool:
        """Whether the row ends in CRLF and has a bare LF within it, as spreadsheets and our outputs do."""
        return self.row_start <= self._last_without_return < self._lines_read

    def end_row(self, cells: list[str]) -> bool:
        """Return whether the row holds any text."""
        if self._row_size > MAX_CELL_CHARACTERS and any(len(cell) > MAX_CELL_CHARACTERS for cell in cells):
            raise self.error(f"a cell is over {MAX_CELL_CHARACTERS:,} characters; shorten it")
        filled = bool("".join(cells).strip())
        self._blank_rows += -1 if filled else 1
        if self._blank_rows > MAX_BLANK_ROWS:
            raise self.error(f"the file has over {MAX_BLANK_ROWS:,} blank rows up to here; delete them")
        self._row_size = 0
        self.row_start = self._lines_read + 1
        return filled

    def error(self, message: str) -> BadInput:
        return BadInput(f"{self._path}, line {self.row_start}: {message}")
