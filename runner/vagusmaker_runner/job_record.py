"""What the home keeps of a job for the explorer: its name, its tasks, its cost, how it ended, and its rows.

The chain has none of that but the tasks. `task result` also finds a task's file through the notes.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Self

import psutil
from pydantic import BaseModel, ValidationError

from vagusmaker.answers.types import Value
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import draft_of
from vagusmaker.kinds.base import Kind
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.rows import Rows
from vagusmaker.tables.answers import RowResult, answer_columns
from vagusmaker.tables.cells import cell_text
from vagusmaker.tables.columns import column_key
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_runner.ask_log import AskLog
from vagusmaker_runner.home import Home
from vagusmaker_runner.progress import Say
from vagusmaker_runner.row_table import Layout, RowTable
from vagusmaker_runner.run.decisions import job_name

_NOTE, _ROWS = "-note.json", "-rows.sqlite"
# It may hold an API key.
_URL = re.compile(r"\b(https?|wss?)://\S*[^\s.,;:)]")


class Cost(BaseModel):
    calls: int
    tokens: int
    dollars: Decimal | None


class JobNote(BaseModel):
    file: str
    # Each task of its runs, and each that `task create` made from the file, with the hash of the block that made it.
    tasks: set[tuple[int, str]] = set()
    created: set[tuple[int, str]] = set()
    # The tasks that its latest run has worked on, and whether the recorded rows have all of that work.
    latest: set[int] = set()
    has_rows: bool = True
    # The id and the start time of the process that runs it, until that notes an outcome.
    process: tuple[int, float] | None = None
    outcome: str | None = None
    reason: str | None = None
    # Of all its runs, by the id of each count of calls. An edit to the job, or a fresh start, begins another count.
    usage: dict[str, Cost] = {}

    @property
    def is_running(self) -> bool:
        if self.process:
            with suppress(psutil.Error):  # the start time moves a little when the clock is set
                return abs(psutil.Process(self.process[0]).create_time() - self.process[1]) < 2
        return False


def job_notes(home: Home) -> dict[str, JobNote]:
    """By each job's key. A damaged note is left out, and the job's next run replaces it."""
    names = (file.name.removesuffix(_NOTE) for file in sorted((home.path / "jobs").glob(f"*{_NOTE}")))
    return {key: note for key in names if (note := _read_note(home, f"jobs/{key}{_NOTE}"))}


def rows_file(home: Home, key: str) -> Path:
    return home.path / "jobs" / f"{key}{_ROWS}"


def name_task(home: Home, task_file: Path, task: Task) -> None:
    """For a task that no run works on."""
    with _changed_note(home, task_file) as note:
        note.created.add((task.id, task.created_hash))


def _read_note(home: Home, name: str) -> JobNote | None:
    with suppress(BadInput, ValidationError):
        return JobNote.model_validate(home.read_json(name))
    return None


@contextmanager
def _changed_note(home: Home, task_file: Path) -> Iterator[JobNote]:
    name = job_name(task_file) + _NOTE
    with home.lock("job-notes"):
        file = os.fsencode(task_file.resolve()).decode(errors="replace")
        note = _read_note(home, name) or JobNote(file=file)
        yield note
        home.write_json(name, note.model_dump(mode="json"))


class JobRecord:
    """Of one run. Leaving it notes how the run ended, if it got as far as a task or an output."""

    def __init__(self, home: Home, task_file: Path, budget: CallBudget | None, say: Say) -> None:
        self._home, self._task_file, self._budget, self._say = home, task_file, budget, say
        self._has_begun = False
        self._ending: tuple[str, str | None] = ("paused", "it was interrupted, or it met an error")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_begun:
            # A full disk must not hide the run's own result.
            with suppress(OSError, VagusError), _changed_note(self._home, self._task_file) as note:
                note.process, (note.outcome, note.reason) = None, self._ending
                self._count(note)

    def begin(self, task: Task) -> None:
        # The task is paid for, so its work goes on even if this cannot be noted.
        with suppress(OSError, psutil.Error), self._running() as note:
            note.tasks.add((task.id, task.created_hash))
            note.latest.add(task.id)
            note.has_rows = False

    def _count(self, note: JobNote) -> None:
        if not (self._budget and (usage := self._budget.usage().values())):
            return
        costs = [each.cost for each in usage if each.cost is not None]
        note.usage[self._budget.id] = Cost(
            calls=sum(each.calls for each in usage),
            tokens=sum(each.prompt + each.reply for each in usage),
            dollars=sum(costs, Decimal()) if costs else None,
        )

    @contextmanager
    def _running(self) -> Iterator[JobNote]:
        with _changed_note(self._home, self._task_file) as note:
            if not self._has_begun:
                note.process, note.latest = (os.getpid(), psutil.Process().create_time()), set()
                note.outcome = note.reason = None
            self._has_begun = True
            self._count(note)
            yield note

    def end(self, outcome: str, reason: str | None) -> None:
        self._ending = outcome, reason and _URL.sub("its URL", reason.encode(errors="replace").decode())

    def keep_rows(
        self,
        kind: Kind,
        header: Sequence[str],
        records: Iterable[Sequence[Value]],
        asks: AskLog,
        tasks: Sequence[tuple[int, str, bool]],
    ) -> None:
        """The output's header and records. `tasks` are as `LastRun` keeps them."""
        path = self._home.path / f"{job_name(self._task_file)}{_ROWS}"
        try:
            with self._running() as note:
                note.has_rows = False
            if isinstance(kind, Rows | Program):
                with draft_of(path) as draft:
                    draft.touch(0o600)
                    _write_rows(draft, kind, header, records, asks, [each[:2] for each in tasks])
                with self._running() as note:
                    note.has_rows = True
        except (OSError, psutil.Error, sqlite3.Error) as error:
            self._say(f"The explorer will lack this job's rows, since {path} could not be written: {error}.")


def _write_rows(
    path: Path,
    kind: Rows | Program,
    header: Sequence[str],
    records: Iterable[Sequence[Value]],
    asks: AskLog,
    tasks: Sequence[tuple[int, str]],
) -> None:
    """The explorer has no login, so of the input it keeps only `id` and what the voters were shown."""
    file = kind.table_origin.file if isinstance(kind, Rows) else kind.table
    columns, ours = file.columns if file else [], -len(RowResult._fields)
    at_id = next((at for at, name in enumerate(columns) if column_key(name) == "id"), None)
    if isinstance(kind, Rows):
        shown = [at for at in map(kind.table_origin.file.position, kind.table_origin.columns) if at != at_id]
        layout = Layout("row", [columns[at] for at in shown], answer_columns(kind.form.names), False, tasks)
    else:
        shown, layout = [], Layout("row", ["First question"], header[len(columns) : ours], True, tasks)
    by_row = groupby(asks, itemgetter(0))
    asker, group = next(by_row, (0, iter(())))
    with closing(RowTable.create(layout, path)) as table:
        for number, record in enumerate(records, 1):
            id = "" if at_id is None else cell_text(record[at_id]).strip()
            questions = map(itemgetter(1), group if asker == number else ())
            if layout.is_computed:
                first, result = list(islice(questions, 1)), RowResult._make(record[ours:])
                cells, values = (
                    [first[0].text if first else ""],
                    [*map(cell_text, record[len(columns) : ours])],
                )
                table.put(
                    number, id, cells, values, result.status, result.reason or "", chain(first, questions)
                )
            else:
                table.put_asked(number, id, [cell_text(record[at]) for at in shown], list(questions))
            if asker == number:
                asker, group = next(by_row, (0, iter(())))
        table.commit()
