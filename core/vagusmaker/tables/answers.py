"""A task's input file, written again with each row's answer beside it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from vagusmaker.tables.columns import column_key
from vagusmaker.tables.reader import Table
from vagusmaker.tables.writer import check_output, write_records


class RowResult(NamedTuple):
    answer: str
    status: str
    votes_for: int
    votes_against: int


PENDING = (None, "pending", None, None)
SKIPPED = (None, "skipped", None, None)


class TableTask(Protocol):
    def table(self, source: Path) -> Table: ...

    def steps_in(self, table: Table) -> Iterator[tuple[int | None, list[str]]]: ...


def write_answers(
    kind: TableTask, source: Path, out: Path, results: Iterable[RowResult], protect: Iterable[Path] = ()
) -> Path | None:
    """Write every row of the task, as it was read. Return what `write_records` does.

    `results` has one for each step from 0, and steps past its end are pending.
    `source` is never overwritten; name the task file in `protect`.
    """
    protect = [source, *protect]
    check_output(out, protect)
    table = kind.table(source)
    remaining = iter(results)
    records = (
        [*cells, *(SKIPPED if step is None else next(remaining, PENDING))]
        for step, cells in kind.steps_in(table)
    )
    return write_records(out, _header(table.columns), records, protect)


def _header(columns: Sequence[str]) -> list[str]:
    """The input's columns and then ours. One of the input's that has a name of ours gets a prefix."""
    taken = {*map(column_key, columns), *RowResult._fields}
    header = []
    for name in columns:
        if column_key(name) in RowResult._fields:
            while column_key(name) in taken:
                name = f"input_{name}"
            taken.add(column_key(name))
        header.append(name)
    return [*header, *RowResult._fields]
