"""Checking a table's output against the chain: each answer and status, and that it is beside the row that was asked."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

from vagusmaker.answers.form import NULL
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.rulings import read_rulings
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.history import results
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.rows import Rows
from vagusmaker.tables.answers import STATUSES, RowResult, answer_columns
from vagusmaker.tables.columns import column_key
from vagusmaker.tables.written import read_written
from vagusmaker.textfiles import quote

_DIGEST = 8
# A step's question, its answer and its status.
_RECORD = 2 * _DIGEST + 1


class WrongAnswers(Exception):
    """The file says something that the chain does not."""


class AnswersCheck:
    """`task` is any task of the job. Afterwards, `tasks` has those that the file names."""

    def __init__(self, task: Task, store: Store, deployment: Deployment) -> None:
        self._store, self._deployment = store, deployment
        if not isinstance(kind := task.kind(store), Rows):
            raise BadInput(f"task {task.id} is not a table, so it has no output file to check")
        self._kind = kind
        self.tasks: dict[int, bytearray] = {}
        self._payer = task.payer
        self._rulings: dict[int, dict[int, bytes]] = {}
        self.rows = self.unanswered = 0

    def summary(self, path: Path) -> dict[str, str | int | None]:
        return {
            "file": str(path),
            "fault": self.fault(path),
            "rows": self.rows,
            "unanswered": self.unanswered,
        }

    def fault(self, path: Path) -> str | None:
        rows, names = read_written(path), answer_columns(self._kind.form.names)
        header = list(map(column_key, next(rows)))
        try:
            answers, (status, task, step) = (
                _last(header, names),
                _last(header, ["status", "task", "step"], "(_[0-9]+)?"),
            )
            # An input column is renamed only if one of ours has its name.
            asked = [_input(header[: answers[0]], name) for name in self._kind.table_origin.columns]
        except ValueError:
            expected = ", ".join([*self._kind.table_origin.columns, *names, *RowResult._fields])
            raise BadInput(f"{path} is not this job's output, which has the columns {expected}") from None
        for self.rows, cells in enumerate(rows, 1):
            try:
                found = self._check(
                    [cells[at] for at in asked], [cells[at] for at in answers], cells[task], cells[step]
                )
                self.unanswered += found[0] == "pending"
                if cells[status] not in found:
                    raise WrongAnswers(
                        f"its status is {quote(cells[status])}, and the chain makes it {found[0]}"
                    )
            except WrongAnswers as wrong:
                return f"{path}, row {self.rows:,}: {wrong}"
        return None

    def _check(self, asked: Sequence[str], answers: Sequence[str], tasks: str, steps: str) -> list[str]:
        """Returns the row's status, and any other that it may have."""
        names, statuses, is_ruled = self._kind.form.names, [], False
        places = list(_places(tasks, steps, len(names)))
        for name, cell, place in zip(names, answers, places, strict=True):
            if not place:
                if cell:
                    raise WrongAnswers("it has an answer, but names no step for it")
                statuses.append(0)
                continue
            where = f"step {place[1]} of task {place[0]}"
            record = self._record(*place)
            if len(record) < _RECORD or record[:_DIGEST] != _question_digest(asked, name):
                raise WrongAnswers(f"{where} did not decide this row")
            if record[_DIGEST:-1] not in map(_digest, self._readings(cell, name)):
                raise WrongAnswers(f"{quote(cell)} is not the answer that the chain has for {where}")
            statuses.append(record[-1])
            is_ruled |= place[1] in self._rulings[place[0]]
        status = STATUSES[min(statuses)]
        if status == "pending":
            return [status, "skipped"]
        # A ruling that agrees with its own step's votes may overrule those of a later task.
        return [status, "resolved"] if is_ruled and status != "undecided" else [status]

    def _readings(self, cell: str, name: str) -> Iterator[bytes]:
        """A spreadsheet may have saved a number or a date in its own way."""
        yield cell.encode()
        if not cell and self._kind.form.has_fields:
            yield NULL
        elif canonical := self._kind.form.types[name].canonical(cell):
            yield canonical.encode()

    def _record(self, task_id: int, step: int) -> bytes:
        if task_id not in self.tasks:
            self.tasks[task_id] = self._read(task_id)
        return bytes(self.tasks[task_id][step * _RECORD : (step + 1) * _RECORD])

    def _read(self, task_id: int) -> bytearray:
        try:
            task = Task(self._deployment, task_id)
        except BadInput:
            raise WrongAnswers(f"there is no task {task_id}") from None
        kind = task.kind(self._store)
        if not (isinstance(kind, Rows) and kind.asks_as(self._kind) and task.payer == self._payer):
            raise WrongAnswers(f"task {task_id} has other questions or another payer than this job")
        rulings, origin, records = read_rulings(task, self._deployment), kind.table_origin, bytearray()
        self._rulings[task_id] = rulings
        for step, answer, status, *_ in results(task):
            shown = "second_look" if answer and kind.job_pass is Pass.SECOND_LOOK else status
            if rulings.get(step, answer) != answer:
                answer, shown = rulings[step], "resolved"
            records += _question_digest(list(origin.cells(step).values()), origin.field(step)) + _digest(
                answer
            )
            records.append(STATUSES.index(shown))
        return records


def _last(header: Sequence[str], names: Sequence[str], suffix: str = "") -> list[int]:
    """Our columns come after the input's."""
    patterns = (re.escape(column_key(name)) + suffix for name in names)
    return [max(at for at, column in enumerate(header) if re.fullmatch(each, column)) for each in patterns]


def _input(header: Sequence[str], name: str) -> int:
    key = column_key(name)
    return (
        header.index(key)
        if key in header
        else max(at for at, column in enumerate(header) if re.fullmatch(f"(input_)+{re.escape(key)}", column))
    )


def _places(tasks: str, steps: str, fields: int) -> Iterator[tuple[int, int] | None]:
    each_task, each_step = tasks.split() or ["-"], steps.split() or ["-"] * fields
    each_task *= fields if len(each_task) == 1 else 1
    is_valid = all(re.fullmatch(r"-|[0-9]{1,18}", number) for number in each_task + each_step)
    if not is_valid or not len(each_task) == len(each_step) == fields:
        raise WrongAnswers("its task and step are not as they were written")
    for task, step in zip(each_task, each_step, strict=True):
        yield None if "-" in (task, step) else (int(task), int(step))


def _question_digest(cells: Sequence[str], field: str) -> bytes:
    return _digest("\0".join([*map(str.strip, cells), field]).encode())


def _digest(data: bytes) -> bytes:
    """Formats differ in how they keep a line break."""
    return blake2b(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), digest_size=_DIGEST).digest()
