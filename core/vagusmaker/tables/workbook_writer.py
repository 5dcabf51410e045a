"""Writing an .xlsx file a row at a time, with text kept as text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils.cell import get_column_letter
from openpyxl.xml.constants import ARC_APP

from vagusmaker.errors import BadInput
from vagusmaker.tables.cells import Cell, cell_text
from vagusmaker.tables.workbook import MAX_SHEET_ROWS

SHEET_NAME = "Table"
MAX_TEXT_UNITS = 32_767
MAX_DIGITS = 15
# Spreadsheets disagree about earlier days.
FIRST_DAY = date(1900, 3, 1)
TEXT_FORMAT = "@"
# How many rows decide the columns' widths.
SAMPLE_ROWS = 100
NUMBER = re.compile(r"(?!-[0.]+$)-?\d+(?:\.(\d{1,20}))?")
# What XML cannot hold or would change, and text that looks like the escape for it.
NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    remaining = iter(rows)
    top = [header, *islice(remaining, SAMPLE_ROWS)]
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet(SHEET_NAME)
    sheet.freeze_panes = "A2"
    for index in range(len(header)):
        longest = max(len(cell_text(cell)) for row in top for cell in row[index : index + 1])
        sheet.column_dimensions[get_column_letter(index + 1)].width = min(max(longest + 3, 12), 60)
    try:
        for number, row in enumerate(chain(top, remaining)):
            cells = [_cell(sheet, value) for value in row]
            for cell in cells if not number else ():
                cell.font = Font(name="Calibri", size=11, bold=True)
            sheet.append(cells)
    finally:
        # Only saving deletes the library's temporary copy of the rows.
        workbook.save(path)


def fitted(path: Path, rows: Iterable[Sequence[Cell]]) -> Iterator[Sequence[Cell]]:
    """The rows below a header, up to the first that a sheet cannot hold, which is refused."""
    fix = "end the output's name in .csv or .jsonl"
    for number, row in enumerate(rows, 1):
        if number >= MAX_SHEET_ROWS:
            raise BadInput(
                f"cannot write {path}: a workbook holds {MAX_SHEET_ROWS - 1:,} rows at most; {fix}"
            )
        for column, cell in enumerate(row, 1):
            # Excel counts an emoji as two characters.
            if isinstance(cell, str) and len(cell.encode("utf-16-le")) > 2 * MAX_TEXT_UNITS:
                raise BadInput(
                    f"cannot write {path}: row {number}, column {column} is over the {MAX_TEXT_UNITS:,} "
                    f"characters that a workbook's cell holds; {fix}"
                )
        yield row


def has_same_parts(new: Path, old: Path) -> bool:
    """False if the old one has another sheet or a comment, or a spreadsheet has saved it, with who knows what."""
    try:
        with ZipFile(new) as ours, ZipFile(old) as theirs:
            same_program = ours.getinfo(ARC_APP).CRC == theirs.getinfo(ARC_APP).CRC
            return same_program and set(theirs.namelist()) <= set(ours.namelist())
    except (BadZipFile, KeyError):
        return False


def _cell(sheet: Any, value: Cell) -> Any:
    cell: Any = WriteOnlyCell(sheet)
    text = cell_text(value)
    if isinstance(value, bool):
        cell.value = value
    elif type(value) is date and value >= FIRST_DAY:
        cell.value, cell.number_format = value, "yyyy-mm-dd"
    elif not isinstance(value, str) and (number := NUMBER.fullmatch(text)) and _digits(text) <= MAX_DIGITS:
        # The library would print 16 digits of the nearest float.
        cell._value, cell.data_type = text, "n"
        cell.number_format = "0." + "0" * len(number[1]) if number[1] else "0"
    else:
        # Setting `value` would make formulas of some text, and cut escaped text short.
        cell._value = NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text) or None
        cell.data_type, cell.number_format = "s" if text else "n", TEXT_FORMAT
    return cell


def _digits(text: str) -> int:
    return len(text.replace(".", "").lstrip("-0"))
