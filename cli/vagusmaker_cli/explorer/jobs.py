"""The jobs that the home has noted, as far as this chain has their tasks, and their tables."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from vagusmaker.errors import VagusError
from vagusmaker_cli.explorer.tasks import TaskReport
from vagusmaker_runner.home import Home
from vagusmaker_runner.job_record import JobNote, job_notes, rows_file
from vagusmaker_runner.row_table import RowTable


class RuledTable:
    """A table with the rulings that are on the chain now."""

    def __init__(self, table: RowTable) -> None:
        self._table, self._lock = table, threading.Lock()
        # How many of each task's rulings it has.
        self._applied: dict[int, int] = {}

    @contextmanager
    def with_rulings(self, reports: Sequence[TaskReport]) -> Iterator[RowTable]:
        with self._lock:
            for report in reports:
                if len(ruled := report.ruled) > self._applied.get(report.id, 0):
                    self._table.apply_rulings(
                        report.id, {each.step: report.kind.show(each.answer) for each in ruled}
                    )
                    self._applied[report.id] = len(ruled)
            yield self._table


class RecordedFile(NamedTuple):
    path: Path
    # Each run replaces the file, and so changes this.
    version: str


@dataclass
class Job:
    key: str
    note: JobNote
    # The tasks that its answers rest on or that are under way, and the others that its runs have had. Both ascend.
    passes: list[int]
    earlier: list[int]
    # The output of its last run, unless work has begun since.
    recorded: RecordedFile | None

    @property
    def name(self) -> str:
        return Path(self.note.file).name


class Jobs:
    """`is_on_chain` takes a task's number and the hash of the block that made it."""

    def __init__(self, home: Home, is_on_chain: Callable[[int, str], bool]) -> None:
        self._home, self._is_on_chain = home, is_on_chain
        self.table = lru_cache(32)(lambda file: RuledTable(RowTable.open(file.path)))
        self._tasks_in = lru_cache(None)(_tasks_in)
        self.by_key: dict[str, Job] = {}
        # The name of the task file of each task that has one.
        self.names: dict[int, str] = {}

    def update(self) -> None:
        by_key, names = {}, dict[int, str]()
        for key, note in job_notes(self._home).items():
            own = self._present(sorted(note.tasks))
            names |= dict.fromkeys(own + self._present(sorted(note.created)), Path(note.file).name)
            recorded, rests_on = self._recorded(key) if note.has_rows else (None, [])
            if passes := sorted({*rests_on, *note.latest.intersection(own)}) or own[-1:]:
                by_key[key] = Job(key, note, passes, [task for task in own if task not in passes], recorded)
        self.by_key, self.names = by_key, names

    def of_task(self, task: int) -> Job | None:
        """The job whose run made it, before any that reuses its answers."""
        holding = [job for job in self.by_key.values() if task in job.passes or task in job.earlier]
        return min(holding, key=lambda job: job.name != self.names.get(task), default=None)

    def _present(self, tasks: Sequence[tuple[int, str]]) -> list[int]:
        return [task for task, created in tasks if self._is_on_chain(task, created)]

    def _recorded(self, key: str) -> tuple[RecordedFile | None, list[int]]:
        """The file and its tasks. If it cannot be used, the chain's table of the job's latest task stands in."""
        with suppress(OSError, sqlite3.Error, VagusError):
            stat = (path := rows_file(self._home, key)).stat()
            tasks = self._tasks_in(file := RecordedFile(path, f"{stat.st_ino} {stat.st_mtime_ns}"))
            if len(present := self._present(tasks)) == len(tasks):
                return file, present
        return None, []


def _tasks_in(file: RecordedFile) -> Sequence[tuple[int, str]]:
    with closing(RowTable.open(file.path)) as table:
        return table.layout.tasks
