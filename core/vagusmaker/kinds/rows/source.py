"""A task's input table: the columns that its prompt uses, and the rows that are asked."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import BadSetting
from vagusmaker.kinds.rows.settings import Settings
from vagusmaker.kinds.rows.skipped import SkippedRows, mark
from vagusmaker.kinds.rows.template import PREVIOUS, braced_names, miswritten, must_be_column
from vagusmaker.tables import Table, UnknownColumn, read_table
from vagusmaker.tables.delimited import AmbiguousQuotes
from vagusmaker.tables.totals import totals_and_units
from vagusmaker.textfiles import quote

MOST_NOTES = 5
VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")


def input_path(folder: Path, name: str) -> Path:
    # Unlike Path.expanduser, this leaves a name such as "~draft.csv" as it is.
    return folder / os.path.expanduser(name)  # noqa: PTH111


def read_input(source: Path, settings: Settings, limit: int | None) -> tuple[Table, list[str]]:
    """The input, and those of its columns that the prompt uses."""
    names = braced_names(settings.prompt)
    try:
        table = read_table(source, list(filter(must_be_column, names)), limit, settings.quotes)
    except UnknownColumn as error:
        hint = "(to keep braces as text, double them)"
        raise BadSetting("prompt", f"{error} {hint}", containing="{" + error.name) from None
    except AmbiguousQuotes as error:
        raise BadInput(
            f"{error.fault}; add `quotes: text` to the task file if every quotation mark is part of the text, "
            "or `quotes: csv` if they enclose cells, as a spreadsheet writes them"
        ) from None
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


def rows_to_skip(table: Table, columns: Sequence[str], settings: Settings) -> tuple[SkippedRows, list[str]]:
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
    skipped = SkippedRows(bytes(bits))
    if skipped.count == table.size:
        fix = "raise --limit, or use another column" if table.cut_short else "use another column"
        where = f"the first {table.size:,} rows of " * table.cut_short
        raise BadSetting(
            "prompt", f"the columns that the prompt uses are empty in {where}{table.path}; {fix}"
        )
    return skipped, notes


def readings(source: Path, columns: Sequence[str], limit: int | None) -> Iterator[Table]:
    """The table as read with each possible `quotes` setting, since a spec does not say which was used."""
    with suppress(AmbiguousQuotes):
        yield read_table(source, columns, limit)
    for quotes in ("text", "csv"):
        with suppress(BadInput):
            yield read_table(source, columns, limit, quotes)
