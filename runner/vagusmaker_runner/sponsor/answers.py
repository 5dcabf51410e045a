"""A task's answers as lines of text: those on the chain, and one that a person types."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, repeat
from typing import BinaryIO

from vagusmaker.answers.form import WHOLE
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import Store
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.rows import Rows
from vagusmaker.kinds.shipped import OpenAnswers, chain_kind
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_votable
from vagusmaker_runner.session import Session
from vagusmaker_runner.text import UNSAFE

_BREAKS_A_LINE = re.compile(f"{UNSAFE.pattern}|[\t\n\u2028\u2029]")


def best_kind(task: Task, store: Store) -> tuple[Kind | None, VagusError | None]:
    """The task's own kind, or else what the chain tells of it, with the reason for falling back."""
    try:
        return task.kind(store), None
    except VagusError as error:
        return chain_kind(task), error


def answer_text(kind: Kind | None, answer: bytes) -> str:
    return kind.show(answer) if kind else "0x" + answer.hex()


def as_line(text: str) -> str:
    """The text itself, or a JSON string where it would break the line or could be taken for one."""
    if not (text.startswith('"') or _BREAKS_A_LINE.search(text)):
        return text
    return _BREAKS_A_LINE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def from_line(line: str) -> str:
    with suppress(ValueError):
        if line.startswith('"') and as_line(text := json.loads(line)) == line:
            return str(text)
    return line


def read_answer(kind: Kind, question: Question, text: str) -> bytes:
    """Parse a person's answer. This repeats the contract's checks, since --calldata does not run them."""
    if re.search("[\ud800-\udfff]", text):
        raise BadInput("the answer is not UTF-8 text; set the terminal's encoding, and type it again")
    answer = kind.read(question, text)
    if not is_votable(answer):
        raise BadInput(f"an answer must be 1 to {MAX_ANSWER_BYTES:,} bytes of text; type another")
    if kind.next_state(question.step, question.state, answer) is None:
        raise BadInput(
            f"the task's rules do not allow {as_line(text)} at this step; `task show` prints the question"
        )
    return answer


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
    answers = _answers(task, view)
    if not isinstance(kind, Rows):
        return (answer_text(kind, answer) if answer else None for answer in answers)
    rows = kind.table_origin.row_number(view.step) - 1 if view.step < kind.steps else kind.table_origin.size
    return _by_row(answers, kind, rows)


def _answers(task: Task, view: TaskView) -> Iterator[bytes]:
    """Empty for an undecided step. A gap in the logs must not shift the lines that follow it."""
    step = 0
    for settlement, count in decided_steps(task, task.events(last=view.block)):
        if settlement.first_step != step or count > len(settlement.steps):
            raise logs_incomplete(task)
        yield from (settlement.result(index).answer for index in range(count))
        step += count
    if step != view.step:
        raise logs_incomplete(task)


def _by_row(answers: Iterable[bytes], kind: Rows, rows: int) -> Iterator[str | None]:
    """One for each of the table's first `rows` rows. A row's fields come as a JSON object."""
    origin, last = kind.table_origin, 0
    for number, steps in groupby(enumerate(answers), lambda each: origin.row_number(each[0])):
        if number > rows:
            break
        yield from repeat(None, number - last - 1)
        fields = {origin.field(step): answer for step, answer in steps if answer}
        if fields and kind.form.has_fields:
            yield kind.form.to_json([fields.get(name, b"") for name in origin.fields])
        else:
            yield kind.show(fields[WHOLE]) if fields else None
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


def logs_incomplete(task: Task) -> VagusError:
    return VagusError(f"{task.chain.label} left out some of the logs of task {task.id}; try another RPC URL")
