"""Writing a table so that it appears whole or not at all, and opens safely in a spreadsheet."""

import csv
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.files import output_file, starts_with
from vagusmaker.tables import jsonlines
from vagusmaker.tables.cells import Cell as Cell
from vagusmaker.tables.cells import guarded
from vagusmaker.tables.columns import unique_names
from vagusmaker.tables.delimited import DELIMITERS
from vagusmaker.tables.written import read_written

SUFFIXES = (".csv", ".tsv", ".xlsx", *jsonlines.SUFFIXES)
# The columns that say how a row's vote went, and so change when an undecided row is decided.
VOTE_COLUMNS = ("status", "votes_for", "votes_against", "task", "step", "candidates", "reason")


class Style(NamedTuple):
    """How to write a CSV file so that it opens in a spreadsheet as its input did."""

    delimiter: str = ","
    byte_order_mark: bool = False


def check_output(
    path: Path, protect: Iterable[Path | None] = (), rows: Iterable[Sequence[Cell]] = ()
) -> None:
    """As `check_writable`, for a table. Pass any `rows` that are known, to learn now if it cannot hold them."""
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(f"cannot tell the format of {path}; end its name in .csv, .tsv, .xlsx or .jsonl")
    check_writable(path, protect)
    if path.suffix.lower() == ".xlsx":
        from vagusmaker.tables.workbook_writer import fitted  # slow to import

        deque(fitted(path, rows), maxlen=0)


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
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    protect: Iterable[Path] = (),
    style: Style = Style(),  # noqa: B008
) -> Path | None:
    """Write a table in the format of `path`'s suffix. On any error, the old file stays as it was.

    Returns where the old file was kept, if it had a cell that the new one lacks.
    """
    check_output(path, protect)
    suffix = path.suffix.lower()
    with output_file(path, partial(_has_every_cell, suffix)) as output:
        if suffix == ".xlsx":
            from vagusmaker.tables.workbook_writer import fitted, write_workbook

            write_workbook(output.draft, header, fitted(path, rows))
        elif suffix in jsonlines.SUFFIXES:
            _write_json_lines(output.draft, header, rows)
        else:
            _write_delimited(
                output.draft, header, rows, style._replace(delimiter="\t") if suffix == ".tsv" else style
            )
    return output.kept


def _write_json_lines(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    keys = unique_names(header)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(jsonlines.to_json(dict(zip(keys, row, strict=True))) + "\n" for row in rows)


def _write_delimited(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]], style: Style) -> None:
    # Whoever reads the file tells its delimiter from the header.
    in_doubt = not set(DELIMITERS).isdisjoint("".join(header))
    with path.open("w", encoding="utf-8-sig" if style.byte_order_mark else "utf-8", newline="") as file:
        writer = partial(csv.writer, file, delimiter=style.delimiter)
        writer(quoting=csv.QUOTE_ALL if in_doubt else csv.QUOTE_MINIMAL).writerow(map(guarded, header))
        writer().writerows(map(guarded, row) for row in rows)


def _has_every_cell(suffix: str, new: Path, old: Path) -> bool:
    """Whether the new table only fills in the old one: its empty cells, its open rows, or further rows."""
    try:
        if suffix == ".xlsx":
            from vagusmaker.tables.workbook_writer import has_same_parts

            if not has_same_parts(new, old):
                return False
        elif starts_with(new, old):
            return True
        return all(map(_has_row, chain(_rows(new, suffix), repeat({})), _rows(old, suffix)))
    except (BadInput, ValueError):
        return False  # it is not a table that VagusMaker wrote


def _has_row(new: dict[str, str], old: dict[str, str]) -> bool:
    may_change: Sequence[str] = ()
    if old.get("status") == "pending":
        may_change = ["status"]
    elif old.get("status") in ("undecided", "failed") and new.get("status") in (
        "confirmed",
        "second_look",
        "resolved",
    ):
        may_change = VOTE_COLUMNS
    return all(cell in ("", new.get(column)) or column in may_change for column, cell in old.items())


def _rows(path: Path, suffix: str) -> Iterator[dict[str, str]]:
    """Each row's cells by column, the header's too."""
    rows = read_written(path, suffix)
    columns = unique_names(next(rows))
    for row in chain([columns], rows):
        yield dict(zip(columns, row, strict=True))
