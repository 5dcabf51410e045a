"""Writing a table so that it appears whole or not at all, and opens safely in a spreadsheet."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from pydantic import TypeAdapter

from vagusmaker.errors import BadInput
from vagusmaker.files import output_file, starts_with
from vagusmaker.tables import jsonlines
from vagusmaker.tables.columns import unique_names

Cell = str | int | float | None

DELIMITERS = {".csv": ",", ".tsv": "\t"}
# Spreadsheets skip leading space, and some accept the full-width signs too.
FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
NUMBER_OR_SIGN = re.compile(r" *[-+][0-9.,]*(?:(?<=[0-9])[eE][-+]?[0-9]+)?%? *")
PENDING_CELL = ("status", "pending")
JSON_ROW = TypeAdapter(dict[str, object])


def check_output(path: Path, protect: Iterable[Path | None] = ()) -> None:
    """As `check_writable`, for a table."""
    if path.suffix.lower() not in (*DELIMITERS, *jsonlines.SUFFIXES):
        raise BadInput(f"cannot tell the format of {path}; end its name in .csv, .tsv or .jsonl")
    check_writable(path, protect)


def check_writable(path: Path, protect: Iterable[Path | None]) -> None:
    """Refuse a `path` that cannot be written, or that is one of the `protect` files under any name."""
    try:
        target = Path(os.path.realpath(path))
        if target.exists():
            if not target.is_file() or not os.access(target, os.W_OK):
                raise BadInput(f"{path} is not a file that you may write to; choose another output file")
            for other in filter(None, protect):
                if other.exists() and target.samefile(other):
                    raise BadInput(f"writing {path} would overwrite {other}; choose another output file")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}; choose another output file") from None


def write_records(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]], protect: Iterable[Path] = ()
) -> Path | None:
    """Write CSV, TSV or JSON Lines, by the suffix of `path`. On any error, the old file stays as it was.

    Returns where the old file was kept, if it had a cell that the new one lacks.
    """
    check_output(path, protect)
    delimiter = DELIMITERS.get(path.suffix.lower())
    with (
        output_file(path, partial(_has_every_cell, delimiter)) as output,
        output.draft.open("w", encoding="utf-8", newline="") as file,
    ):
        if delimiter:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerow(map(_as_text, header))
            writer.writerows(map(_as_text, row) for row in rows)
        else:
            keys = unique_names(header)
            file.writelines(jsonlines.to_json(dict(zip(keys, row, strict=True))) + "\n" for row in rows)
    return output.kept


def _as_text(cell: Cell) -> Cell:
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER_OR_SIGN.fullmatch(cell):
        return "'" + cell
    return cell


def _has_every_cell(delimiter: str | None, new: Path, old: Path) -> bool:
    """Whether the new table only fills in the old one: its empty cells, its pending rows, or further rows."""
    try:
        return starts_with(new, old) or all(
            new_row.get(column) == cell or cell in ("", None) or (column, cell) == PENDING_CELL
            for old_row, new_row in zip(
                _rows(old, delimiter), chain(_rows(new, delimiter), repeat({})), strict=False
            )
            for column, cell in old_row.items()
        )
    except (ValueError, csv.Error, RecursionError):
        return False  # it is not a table that VagusMaker wrote


def _rows(path: Path, delimiter: str | None) -> Iterator[dict[str, object]]:
    """Each row's cells by column, the header's too."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        if delimiter:
            rows = csv.reader(file, delimiter=delimiter, strict=True)
            columns = unique_names(next(rows, []))
            for row in chain([columns], rows):
                yield dict(zip(columns, row, strict=True))
        else:
            yield from map(JSON_ROW.validate_json, file)
