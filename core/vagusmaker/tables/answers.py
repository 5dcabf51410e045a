"""A task's input file, written again with each row's answer beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vagusmaker.tables.columns import column_key
from vagusmaker.tables.writer import write_records


class RowResult(NamedTuple):
    answer: str
    status: str
    votes_for: int
    votes_against: int


PENDING = (None, "pending", None, None)
SKIPPED = (None, "skipped", None, None)


def write_answers(
    out: Path,
    columns: Sequence[str],
    rows: Iterable[tuple[int | None, list[str]]],
    results: Iterable[RowResult],
    protect: Iterable[Path],
) -> Path | None:
    """Write each row's cells and then its result. Return what `write_records` returns.

    Each row comes with its step, or with None if it is skipped. Steps past the end of `results` are pending.
    """
    remaining = iter(results)
    records = ([*cells, *(SKIPPED if step is None else next(remaining, PENDING))] for step, cells in rows)
    return write_records(out, _header(columns), records, protect)


def _header(columns: Sequence[str]) -> list[str]:
    """The input's columns, then the result columns. An input column with a clashing name gets a prefix."""
    taken = {*map(column_key, columns), *RowResult._fields}
    header = []
    for name in columns:
        if column_key(name) in RowResult._fields:
            while column_key(name) in taken:
                name = f"input_{name}"
            taken.add(column_key(name))
        header.append(name)
    return [*header, *RowResult._fields]
