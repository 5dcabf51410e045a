"""The output file: every decided step, as the chain records it."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgpack

from vagusmaker.chain.task import Task
from vagusmaker.history import History, StepResult, decided_steps
from vagusmaker.tables.answers import RowResult
from vagusmaker.tables.writer import write_records
from vagusmaker.taskfile import TaskFile


class ResultsCopy:
    """A task's decided steps, copied to disk as they settle, so that there is an output even if the chain dies."""

    def __init__(self, task: Task, folder: Path) -> None:
        self._task = task
        self._history, self._cursor = History(task), task.cursor()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            for settlement, count in decided_steps(self._task, self._cursor.poll(), self._history):
                self._file.writelines(msgpack.packb(settlement.result(index)) for index in range(count))

    def __iter__(self) -> Iterator[StepResult]:
        with self._lock:
            self._file.seek(0)
            yield from map(StepResult._make, msgpack.Unpacker(self._file))

    def close(self) -> None:
        self._file.close()


def write_output(results: Iterable[StepResult], file: TaskFile, out: Path) -> Path | None:
    """Returns where an old file of that name was kept, if writing would have lost any of it."""
    kind = file.kind
    rows = (
        RowResult(
            kind.show(each.answer) if each.answer else "", each.status, each.votes_for, each.votes_against
        )
        for each in results
    )
    if kind.table_origin:
        return kind.table_origin.write_answers(out, rows, file.inputs)
    records = ((step, *row) for step, row in enumerate(rows))
    return write_records(out, ["step", *RowResult._fields], records, file.inputs)
