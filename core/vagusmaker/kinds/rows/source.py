"""A task's input table: the columns that its prompt uses, and the rows that are asked."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import BadSetting
from vagusmaker.kinds.rows.origin import Skips, mark
from vagusmaker.kinds.rows.questions import PREVIOUS, braced_names, miswritten, must_be_column
from vagusmaker.kinds.rows.settings import Settings, TableSettings
from vagusmaker.tables.columns import UnknownColumn
from vagusmaker.tables.delimited import AmbiguousQuotes
from vagusmaker.tables.lines import NotUtf8
from vagusmaker.tables.reader import Table, read_table
from vagusmaker.textfiles import quote

MOST_NOTES = 5
VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")

# A plain "Total" may be a name, so it counts only among this many rows at the end.
LAST_ROWS = 3
AMOUNT = r"(?:[A-Z]{3} ?)?[-+(\u2212$€£¥ ]*\d[\d.,'\s]*(?:[%$€£¥)]|[^\W\d]+)?"
NUMBER = re.compile(rf"{AMOUNT}|=(?:SUM|SUBTOTAL)\(.*")
TOTAL = re.compile(
    r"(?i:(?P<anywhere>sub[- ]?total|grand total|zwischensumme|sous-total|小[计計])"
    r"|totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme|razem|итого|всего|[合总總][计計]|합계)"
    rf"\s*:?\s*(?P<amount>{AMOUNT})?"
)
UNIT = re.compile(
    r"[(\[][^()\[\]]{1,15}[)\]]|[%$€£¥]|°[CF]?|[kmµ]?g|[kcm]?m[23²³]?|m?[slL]|min|h|lbs?|oz|ft|k?Wh?|k?m/[sh]"
    r"|USD|EUR|GBP|CHF|JPY|pcs|days|years|stars"
)
# What a row of units has in the columns that have none.
NO_UNIT = re.compile(r"(?i)-*|units?:?|text|n/a")


def input_path(folder: Path, name: str) -> Path:
    # Unlike Path.expanduser, this leaves a name such as "~draft.csv" as it is.
    return folder / os.path.expanduser(name)  # noqa: PTH111


def open_table(source: Path, needed: Sequence[str], limit: int | None, settings: TableSettings) -> Table:
    """As `read_table`, with errors that name the task file's keys."""
    try:
        return read_table(
            source, needed, limit, settings.quotes, sheet=settings.sheet, encoding=settings.encoding
        )
    except NotUtf8 as error:
        raise BadInput(error.with_key) from None
    except AmbiguousQuotes as error:
        raise BadInput(
            f"{error.fault}; add `quotes: text` to the task file if every quotation mark is part of the text, "
            "or `quotes: csv` if they enclose cells, as a spreadsheet writes them"
        ) from None


def read_input(source: Path, settings: Settings, limit: int | None) -> tuple[Table, list[str]]:
    """The input, and those of its columns that the prompt uses."""
    names = braced_names(settings.prompt)
    try:
        table = open_table(source, list(filter(must_be_column, names)), limit, settings)
    except UnknownColumn as error:
        hint = "(to keep braces as text, double them)"
        raise BadSetting("prompt", f"{error} {hint}", containing="{" + error.name) from None
    if settings.sequential and table.has(PREVIOUS):
        raise BadSetting(
            "prompt", f"{{previous}} means the last answer, but {source} has such a column; rename it"
        )
    columns = list(filter(table.has, names))
    typed, meant = next(miswritten(settings.prompt, table.columns), ("", table.columns[-1]))
    example = "{" + "".join(filter(str.isprintable, " ".join(meant.split())))[:60] + "}"
    if not columns and not settings.sequential:
        raise BadSetting("prompt", f"the prompt uses no column; name one in single braces, as in {example}")
    if typed:
        raise BadSetting(
            "prompt",
            f"{quote(typed)} would be sent to the model unchanged, with nothing filled in; did you mean {example}? "
            "If it is meant as text, write it without braces or with another word",
            containing=typed,
        )
    return table, columns


def rows_to_skip(table: Table, columns: Sequence[str], settings: TableSettings) -> tuple[Skips, list[str]]:
    """The rows that are not asked about, and a note on each total or row of units among them."""
    positions = [table.position(name) for name in columns] or range(len(table.columns))

    def is_empty(cells: list[str]) -> bool:
        return not any(VISIBLE.search(cells[position]) for position in positions)

    bits = bytearray()
    for number, cells in enumerate(table, 1):
        if is_empty(cells):
            mark(bits, number)
    notes: list[str] = []
    found = 0
    for number, looks_like, cells in totals_and_units(table) if settings.totals_and_units != "ask" else ():
        row = f"{number:,} ({quote(', '.join(filter(None, map(str.strip, cells))))})"
        if settings.totals_and_units is None and not is_empty(cells):
            raise BadInput(
                f"{table.path}: row {row} looks like {looks_like}; delete it, or add a line to the task file: "
                "`totals_and_units: skip` to skip it, or `totals_and_units: ask` if it is data"
            )
        mark(bits, number)
        found += 1
        if found <= MOST_NOTES:
            notes.append(f"Row {row} looks like {looks_like}, and is skipped.")
    if found > MOST_NOTES:
        notes.append(f"Other totals that are skipped: {found - MOST_NOTES:,}.")
    return Skips(bytes(bits)), notes


def totals_and_units(table: Table) -> Iterator[tuple[int, str, list[str]]]:
    """Each row that looks like totals or units and not like data: its number, its look, and its cells."""
    if table.size > 1:
        first, second = islice(table, 2)
        if _is_units(first, second):
            yield 1, "a row of units", first
    for number, cells in enumerate(islice(table, 1, None), 2):
        if _is_total(cells, not table.cut_short and number > table.size - LAST_ROWS):
            yield number, "a total", cells


def _is_units(cells: list[str], below: list[str]) -> bool:
    """Nothing but units, one of them above a number."""
    pairs = [(cell.strip(), under.strip()) for cell, under in zip(cells, below, strict=True)]
    return all(UNIT.fullmatch(cell) or NO_UNIT.fullmatch(cell) for cell, _ in pairs) and any(
        UNIT.fullmatch(cell) and _is_number(under) for cell, under in pairs
    )


def _is_total(cells: list[str], at_end: bool) -> bool:
    """A word for a total, and after it nothing but numbers."""
    filled = filter(None, map(str.strip, cells))
    first = next(filled, "")
    label = TOTAL.fullmatch(first) if len(first) < 60 else None
    if not label or not (at_end or label["anywhere"]):
        return False
    rest = list(filled)
    return bool(rest or label["amount"]) and all(map(_is_number, rest))


def _is_number(cell: str) -> bool:
    return len(cell) < 60 and bool(NUMBER.fullmatch(cell))
