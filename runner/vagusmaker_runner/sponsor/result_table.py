"""A task's answers as the table that `run` writes, read from the chain."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

from vagusmaker.answers.types import Value
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import Store
from vagusmaker.history import results
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.rows import Rows
from vagusmaker.tables.answers import RowResult, answer_columns, output_header, set_apart
from vagusmaker.tables.writer import check_output, write_records
from vagusmaker.taskfile import TaskFile, load_task
from vagusmaker_runner.home import Home
from vagusmaker_runner.job_record import job_notes
from vagusmaker_runner.run.answers import Asked, Row
from vagusmaker_runner.run.decisions import Decision, LastRun, Standard
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.output import Output
from vagusmaker_runner.run.table import TableAnswers
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import answer_text, best_kind, logs_incomplete

_ANY_ROSTER = "the task's"


class StoredAnswers(TableAnswers):
    """Without the input file: the rows that the task asked, each with its number and the cells that the prompt uses."""

    def __init__(self, kind: Rows, index: QuestionIndex, standard: Standard) -> None:
        self.kind, self._index, self._standard = kind, index, standard
        columns = ["row", *set_apart(kind.table_origin.columns, ["row"])]
        self.header = output_header(columns, answer_columns(kind.form.names))

    def _rows(self) -> Iterator[Row]:
        origin, not_asked = self.kind.table_origin, Asked(None, b"", Decision(needs=Pass.ROSTER))
        for number, group in groupby(enumerate(self._asked()), lambda each: origin.row_number(each[0])):
            steps = dict(group)
            by_field = {origin.field(step): each for step, each in steps.items()}
            cells: list[Value] = [number, *origin.cells(min(steps)).values()]
            yield self._row(number, cells, [by_field.get(name, not_asked) for name in origin.fields])


def write_table(session: Session, task: Task, steps: int, out: Path) -> tuple[int, Path | None]:
    """`steps` is how many the task has decided. Returns the number of rows, and where an old file was kept."""
    kind, why = best_kind(task, session.store)
    if not isinstance(kind, Rows):
        if why:
            session.say(f"The table has only the steps, since the task's spec is missing: {why}")
        check_output(out)

        def records() -> Iterator[list[str | int | None]]:
            count = 0
            for step, answer, status, votes_for, against in results(task):
                count += 1
                yield [
                    step,
                    answer_text(kind, answer) if answer else None,
                    *RowResult(status, votes_for, against, task.id, step),
                ]
            if count < steps:
                raise logs_incomplete(task)

        return steps, write_records(out, output_header(["step"], ["answer"]), records(), [])

    # An index of its own, so that the home's does not take these votes for those of a roster that it knows.
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedStore(Path(folder, "rows"))) as scratch:
        apart = Session(Home(Path(folder)), session.chain, session.store, None, None)
        apart.deployment = session.deployment
        with closing(QuestionIndex(apart)) as index:
            standard = _index_tasks(session, index, task, kind)
            if sum(1 for _ in index.outcomes_of(index.number_of(task))) < steps:
                raise logs_incomplete(task)
            file = _task_file(session.home, task, scratch)
            answers: TableAnswers = StoredAnswers(kind, index, standard)
            whole = TableAnswers(file.kind, index, standard) if file and isinstance(file.kind, Rows) else None
            if whole and whole.includes(answers):
                answers = whole
            else:
                session.say(
                    "This home lacks the task's input as it was, so the table has only the rows that the task "
                    "asked, and the columns that its prompt uses."
                )
            inputs = file.inputs if file else []
            check_output(out, inputs)
            kept = Output(answers, out, inputs).kept
            return answers.census.rows.total(), kept


def _index_tasks(session: Session, index: QuestionIndex, task: Task, kind: Rows) -> Standard:
    """The task, and those of its payer that it builds on. Their votes stand under the rules that they had."""
    rosters = dict.fromkeys(Pass, _ANY_ROSTER)
    standard = Standard(rosters=rosters, max_tokens={name: [] for name in Pass}, lead=0, k=0)
    for each in (*(session.task(number) for number in kind.earlier_tasks if number < task.id), task):
        if each.payer == task.payer:
            its = each.kind(session.store)
            index.add(each, its.job_pass, [_ANY_ROSTER, standard.job], [], its.fresh_since)
            if its.job_pass is not Pass.PANEL:
                standard.lead, standard.k = each.rule.lead, each.rule.k
    return standard


def _task_file(home: Home, task: Task, store: Store) -> TaskFile | None:
    """The one that made the task in this home, as it is now."""
    for note in job_notes(home).values():
        if (task.id, task.created_hash) in note.tasks | note.created:
            with suppress(BadInput):
                last = LastRun.find(home, path := Path(note.file))
                return load_task(path, store, last.limit if last else None, last.table if last else None)
    return None
