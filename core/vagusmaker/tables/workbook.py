"""An .xlsx or .xlsm file, read in bounded memory.

openpyxl finds the sheets and their formats. The cells are streamed here, since its read-only mode keeps all
shared text in memory, drops "x005F_" from it, and gives a formula with no saved value as an empty cell.
"""

import re
import sqlite3
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from defusedxml.ElementTree import fromstring, iterparse
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.utils.datetime import from_ISO8601, to_excel
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.tables.columns import column_key
from vagusmaker.tables.grid import Grid, Header, Record, count_found, find_header, top_rows
from vagusmaker.tables.lines import MAX_COLUMNS, MAX_FILE_BYTES, RowLimits
from vagusmaker.tables.number_formats import shown
from vagusmaker.textfiles import quote, suggest

MAX_SHEET_ROWS = 1_048_576
# The most XML that is held at once: a row, a shared text, or a part that is read whole.
MAX_XML_BYTES = 16 << 20
# Real workbooks unpack to about ten times their size.
MAX_UNPACKED_RATIO = 200
# A workbook with a password is not a zip file, and starts as an .xls file does.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
# What the zip, XML and workbook libraries raise on a damaged file.
DAMAGE = (BadZipFile, zlib.error, ParseError, EOFError, OSError, RuntimeError)
BAD_VALUES = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)

NS = f"{{{SHEET_MAIN_NS}}}"
ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
# Each reader sees formats 14 and 22, and the East Asian ones, in their own way. openpyxl mistypes 44 and 47.
FORMATS = {
    **BUILTIN_FORMATS,
    **dict.fromkeys([14, *range(27, 32), *range(34, 37), *range(50, 59)], "yyyy-mm-dd"),
    22: "yyyy-mm-dd hh:mm",
    32: "h:mm",
    33: "h:mm:ss",
    44: '"$"#,##0.00;"$"(#,##0.00);"$"-',
    47: "mm:ss.0",
}

# A number's text, from its format code and the workbook's day 0.
NumberText = Callable[[Decimal, str, datetime], str]


@contextmanager
def open_workbook(path: Path, number_text: NumberText) -> Iterator["Workbook"]:
    """Damage that comes to light within the block is a `BadInput`."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    try:
        # A database with no name is a temporary file.
        with file, closing(sqlite3.connect("", check_same_thread=False)) as texts, ExitStack() as stack:
            if file.read(len(COMPOUND_FILE)) == COMPOUND_FILE:
                raise BadInput(
                    f"{path} has a password, or is in the old .xls format; save a copy as .xlsx with no password"
                )
            yield Workbook(path, file, stack.enter_context(_Archive(path, file)), texts, number_text)
    except sqlite3.OperationalError as error:
        raise VagusError(
            f"cannot keep a temporary copy of the table: {error}; free some space, or set TMPDIR to another folder"
        ) from None
    except (*DAMAGE, *BAD_VALUES) as error:
        raise BadInput(
            f"{path} is damaged, or is not a workbook; open it in a spreadsheet, and save it again as .xlsx"
        ) from error


class _Archive(ZipFile):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(file)
        self._too_large = BadInput(f"{path} unpacks to too much data; save its sheet as CSV")
        # A part is never unpacked beyond the size that it states.
        most = max(MAX_XML_BYTES, MAX_UNPACKED_RATIO * path.stat().st_size)
        if sum(part.file_size for part in self.infolist()) > min(most, MAX_FILE_BYTES):
            raise self._too_large

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        with self.open(name) as part:
            content = part.read(MAX_XML_BYTES + 1)
        if len(content) > MAX_XML_BYTES:
            raise self._too_large
        return content

    def elements(self, name: str, tag: str) -> Iterator[Element]:
        """Each element with this tag. It is dropped once the next is asked for."""
        with self.open(name) as part:
            source = _Rationed(part, self._too_large)
            parents: list[Element] = []
            for event, element in iterparse(source, ("start", "end"), forbid_dtd=True):
                if event == "start":
                    parents.append(element)
                    continue
                parents.pop()
                if element.tag == tag:
                    yield element
                    parents[-1].remove(element)
                    source.taken = 0
                elif element.tag == f"{NS}sheetData":
                    return


class _Rationed:
    """A stream that refuses to give more than `MAX_XML_BYTES` until `taken` is reset."""

    def __init__(self, stream: IO[bytes], refusal: BadInput) -> None:
        self._stream = stream
        self._refusal = refusal
        self.taken = 0

    def read(self, size: int) -> bytes:
        self.taken += size
        if self.taken > MAX_XML_BYTES:
            raise self._refusal
        return self._stream.read(size)


class Workbook:
    def __init__(
        self,
        path: Path,
        file: IO[bytes],
        archive: _Archive,
        texts: sqlite3.Connection,
        number_text: NumberText,
    ) -> None:
        self._path, self._archive, self._texts, self._number_text = path, archive, texts, number_text
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        reader.archive = archive
        with warnings.catch_warnings(action="ignore"):
            reader.read_manifest()
            reader.read_workbook()
            sheets = [each for each in reader.parser.find_sheets() if each[1].Type.endswith("/worksheet")]
        if not sheets:
            raise ValueError("no sheets")
        self._parts: dict[str, str] = {sheet.name: link.target for sheet, link in sheets}
        self.visible: list[str] = [sheet.name for sheet, _ in sheets if sheet.state == "visible"] or [
            *self._parts
        ]
        self._epoch: datetime = reader.wb.epoch
        # Programs that cannot calculate save 0 for each formula, and ask the spreadsheet to do it.
        settings = fromstring(archive.read(reader.parser.workbook_part_name)).find(f"{NS}calcPr")
        self._uncalculated = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
        self._formats = self._read_formats() if ARC_STYLE in archive.namelist() else {}
        texts.execute("CREATE TABLE texts (number INTEGER PRIMARY KEY, text TEXT)")
        if shared := reader.package.find(SHARED_STRINGS):
            items = archive.elements(shared.PartName[1:], f"{NS}si")
            texts.executemany("INSERT INTO texts VALUES (?, ?)", enumerate(map(_rich_text, items)))

    def table(self, name: str | None, needed: Collection[str]) -> Grid:
        """The sheet called `name`, or else the one visible sheet that has the `needed` columns."""
        names = self.visible if name is None else [self._named(name)]
        found = {each: count_found(self._top_rows(each), needed) for each in names}
        if len(fitting := [each for each in names if found[each] == len(needed)]) > 1:
            raise BadInput(
                f"{self._path} has the columns on {len(fitting)} sheets: {', '.join(map(quote, fitting[:20]))}; "
                f"hide all but one or, for a task's input, add a line such as `sheet: {quote(fitting[0])}` "
                "to the task file"
            )
        best = max(names, key=found.__getitem__)
        return _Sheet(self, best, find_header(self._where(best), self._top_rows(best), needed, "row"))

    def records(self, name: str, title_rows: int = 0) -> Iterator[Record]:
        """Each row's number and cells, without the empty ones at its end. Title rows need no saved values."""
        number = size = 0
        limits = RowLimits(lambda message: BadInput(f"{self._where(name)}, row {number}: {message}"))
        for row in self._archive.elements(self._parts[name], f"{NS}row"):
            previous, number = number, int(row.get("r", number + 1))
            if not previous < number <= MAX_SHEET_ROWS:
                raise ValueError("rows out of order")
            yield from ((blank, []) for blank in range(previous + 1, number))
            cells: list[str] = []
            column = characters = 0
            for cell in row.iterfind(f"{NS}c"):
                column = coordinate_to_tuple(place)[1] if (place := cell.get("r")) else column + 1
                text = self._text(cell)
                if text is None and number > title_rows:
                    raise BadInput(
                        f"{self._where(name)}, cell {get_column_letter(column)}{number}: the formula has no saved "
                        "value; open the workbook in a spreadsheet, let it calculate, and save it again"
                    )
                if text:
                    characters += len(text)
                    limits.check_size(characters)
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
            if len(cells) > MAX_COLUMNS:
                raise BadInput(f"{self._where(name)} has over {MAX_COLUMNS:,} columns; delete some")
            # Many cells can share one long text.
            size += characters + len(cells)
            if size > MAX_FILE_BYTES:
                raise BadInput(f"{self._where(name)} holds over {MAX_FILE_BYTES >> 30} GiB of text; split it")
            limits.check(cells)
            yield number, cells

    def _top_rows(self, name: str) -> list[Header]:
        return list(top_rows(_without_space(self.records(name, MAX_SHEET_ROWS))))

    def _text(self, cell: Element) -> str | None:
        """None for a formula with no saved value."""
        kind, value = cell.get("t", "n"), cell.findtext(f"{NS}v")
        if kind == "inlineStr":
            return "".join(map(_rich_text, cell.iterfind(f"{NS}is")))
        if cell.find(f"{NS}f") is not None:
            unsaved = value is None or (not value and kind != "str")
            if unsaved or (self._uncalculated and value == "0" and kind == "n"):
                return None
        if not value:
            return ""
        match kind:
            case "s":
                return str(
                    self._texts.execute("SELECT text FROM texts WHERE number = ?", [int(value)]).fetchone()[0]
                )
            case "b":
                truth = "true" if value in ("1", "true") else "false"
                return truth.upper() if self._number_text is shown else truth
            case "d":
                value = str(to_excel(from_ISO8601(value), self._epoch))  # type: ignore[no-untyped-call]
            case "str" | "e":
                return _unescaped(value)
        # A spreadsheet keeps 15 digits, and the rest are noise. Other programs write long whole numbers in full.
        number = Decimal(int(value) if value.lstrip("-").isdigit() else f"{float(value) + 0:.15g}")
        if not number.is_finite():
            return value
        code = self._formats.get(int(cell.get("s") or 0), "General")
        return self._number_text(
            number, "yyyy-mm-dd" if kind == "d" and code == "General" else code, self._epoch
        )

    def _read_formats(self) -> dict[int, str]:
        styles = fromstring(self._archive.read(ARC_STYLE))
        custom = styles.iterfind(f"{NS}numFmts/{NS}numFmt")
        # Excel allows 255 characters.
        codes = FORMATS | {int(each.attrib["numFmtId"]): each.attrib["formatCode"][:255] for each in custom}
        used = (int(each.get("numFmtId", 0)) for each in styles.iterfind(f"{NS}cellXfs/{NS}xf"))
        return {index: codes.get(number, "General") for index, number in enumerate(used)}

    def _named(self, name: str) -> str:
        alike = [each for each in self._parts if column_key(each) == column_key(name)]
        if not alike:
            raise BadInput(f"{self._path} has no sheet {quote(name)}; {suggest(name, self._parts)}")
        return name if name in alike else alike[0]

    def _where(self, name: str) -> str:
        return f"{self._path}, sheet {quote(name)}"


class _Sheet(Grid):
    def __init__(self, workbook: Workbook, name: str, header: Header) -> None:
        super().__init__(header.line, header.cells)
        self._workbook, self._name = workbook, name

    def _body(self) -> Iterator[list[str]]:
        records = self._workbook.records(self._name, self._header_line - 1)
        return (cells for line, cells in _without_space(records) if self._counts(line, cells))


def _without_space(records: Iterator[Record]) -> Iterator[Record]:
    """A row of nothing but space is blank."""
    return ((line, cells if "".join(cells).strip() else []) for line, cells in records)


def _rich_text(item: Element) -> str:
    """Its runs of text, without the guides to pronunciation that may follow them."""
    runs = (*item.iterfind(f"{NS}t"), *item.iterfind(f"{NS}r/{NS}t"))
    return "".join(_unescaped(run.text or "") for run in runs)


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    # Two escapes may be the halves of one character.
    text = ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
