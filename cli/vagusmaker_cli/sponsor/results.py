"""A task's answers, a line each, straight from the chain."""

import sys
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import BinaryIO

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import kept_note, output_file
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Kind, row_number, skipped_rows
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker_cli.output import Output
from vagusmaker_cli.sponsor.answers import answer_text, as_line, best_kind
from vagusmaker_cli.sponsor.listing import overview
from vagusmaker_cli.sponsor.words import standing
from vagusmaker_runner.session import Session


def print_results(session: Session, task: Task, out: Output, file: Path | None, force: bool) -> None:
    if file:
        require_writable(file, force)
    view = task.view()
    kind, why = best_kind(task, session.store)
    if kind is None:
        out.say(f"The answers are in hexadecimal, for want of the task's kind and spec: {why}")
    elif isinstance(kind, OpenAnswers):
        out.say(
            "The task's spec is not at hand, so any rows that it skipped have no line here. "
            "To give each row its line, add --gateway or --ipfs, or import the task's evidence."
        )
    answers, lines = _answers(task, view, kind), view.step
    if kind and skipped_rows(kind):
        lines = row_number(kind, view.step) - 1 if view.step < kind.steps else kind.steps + skipped_rows(kind)
        answers = _with_skipped_rows(answers, kind, lines)
    if file:
        with output_file(file) as output, output.draft.open("wb") as stream:
            _write(answers, stream)
        out.result(
            overview(task, view) | {"file": str(file), "kept": output.kept and str(output.kept)},
            f"Wrote {lines:,} lines to {file}.{kept_note(output.kept)}",
        )
    elif out.json:
        out.result(overview(task, view) | {"answers": list(answers)}, "")
    else:
        _write(answers, sys.stdout.buffer)
    if view.step < task.terms.steps:
        out.say(f"That is {view.step:,} of {task.terms.steps:,} steps. The task is {standing(view)}.")


def require_writable(file: Path, force: bool) -> None:
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; make it, or name another file")
    if file.exists() and not file.is_file():
        raise BadInput(f"{file} is not an ordinary file; name one")
    if file.exists() and not force:
        raise BadInput(f"{file} exists; name another file, or give --force to replace it")


def logs_incomplete(task: Task) -> VagusError:
    return VagusError(f"{task.chain.label} left out some of the logs of task {task.id}; try another RPC URL")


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


def _write(answers: Iterable[str | None], stream: BinaryIO) -> None:
    stream.writelines(f"{as_line(answer or '')}\n".encode() for answer in answers)
    stream.flush()
