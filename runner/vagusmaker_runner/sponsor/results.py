"""A task's answers, a line each, straight from the chain."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import BinaryIO

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Kind, row_number, skipped_rows
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import answer_text, as_line, best_kind
from vagusmaker_runner.sponsor.overview import logs_incomplete


def read_answers(session: Session, task: Task, view: TaskView) -> Iterator[str | None]:
    """One for each step so far, or for each row of a table. None is an undecided step or a skipped row."""
    kind, why = best_kind(task, session.store)
    if kind is None:
        session.say(f"The answers are in hexadecimal, because the task's kind or spec is missing: {why}")
    elif isinstance(kind, OpenAnswers):
        session.say(
            "The task's spec is not in this home, so any rows that it skipped have no line here. "
            "To get a line for every row, pass --gateway or --ipfs, or run `vagusmaker task import-evidence`."
        )
    answers = _answers(task, view, kind)
    if not (kind and skipped_rows(kind)):
        return answers
    rows = row_number(kind, view.step) - 1 if view.step < kind.steps else kind.steps + skipped_rows(kind)
    return _with_skipped_rows(answers, kind, rows)


def _answers(task: Task, view: TaskView, kind: Kind | None) -> Iterator[str | None]:
    """None for an undecided step. A gap in the logs must not shift the lines that follow it."""
    step = 0
    for settlement, count in decided_steps(task, task.events(last=view.block)):
        if settlement.first_step != step or count > len(settlement.steps):
            raise logs_incomplete(task)
        for result in map(settlement.result, range(count)):
            yield None if result.status == "undecided" else answer_text(kind, result.answer)
        step += count
    if step != view.step:
        raise logs_incomplete(task)


def _with_skipped_rows(answers: Iterable[str | None], kind: Kind, rows: int) -> Iterator[str | None]:
    """One for each of the table's first `rows` rows."""
    last = 0
    for step, answer in enumerate(answers):
        number = row_number(kind, step)
        yield from repeat(None, number - last - 1)
        yield answer
        last = number
    yield from repeat(None, rows - last)


def write_answers(answers: Iterable[str | None], stream: BinaryIO) -> int:
    """Write a line for each answer, and return how many there were."""
    lines = 0
    for answer in answers:
        stream.write(f"{as_line(answer or '')}\n".encode())
        lines += 1
    stream.flush()
    return lines
