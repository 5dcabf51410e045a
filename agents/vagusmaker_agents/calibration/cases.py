"""The steps that are sampled, and the gold file that gives their right answers."""

import random
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Question, field_of, row_number, steps_of_reply
from vagusmaker.kinds.rows.origin import TableOrigin
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.tables.cells import unguarded
from vagusmaker.tables.columns import UnknownColumn, column_key
from vagusmaker.tables.reader import Table, read_table
from vagusmaker.textfiles import quote

PREVIOUS = "previous"
MAX_GOLD_ROWS = 200_000
_IDS_SHOWN = 8


class Case(NamedTuple):
    question: Question
    right: bytes | None = None


def after_answer(kind: Kind, question: Question, answer: bytes) -> Question | None:
    """The next step's question, or None if `answer` is illegal."""
    state = kind.next_state(question.step, question.state, to_word(answer))
    if state is None:
        return None
    return Question(question.step + 1, state, answer if kind.state_is_answer and is_hashed(state) else b"")


def fields_of(kind: Kind) -> list[str]:
    """Empty if a row has only one answer."""
    return list(filter(None, kind.table_origin.fields)) if kind.table_origin else []


def row_count(kind: Kind) -> int:
    """A row, here, is the steps that one reply answers."""
    return -(-kind.steps // kind.steps_per_reply)


def by_row(kind: Kind, cases: Iterable[Case]) -> list[list[Case]]:
    """The cases must be in order."""
    return [list(row) for _, row in groupby(cases, lambda case: kind.first_step_of_reply(case.question.step))]


def random_rows(kind: Kind, count: int, seed: int) -> list[list[Question]]:
    """The questions of each, at the first state."""
    # Drawn one by one, so that a larger sample begins with the smaller one and can reuse its replies.
    chance = random.Random(seed)
    firsts: dict[int, None] = {}
    while len(firsts) < min(count, row_count(kind)):
        firsts[kind.first_step_of_reply(chance.randrange(kind.steps))] = None
    return [steps_of_reply(kind, Question(first, kind.start())) for first in firsts]


def step_ids(kind: Kind, steps: list[int], id_column: str) -> list[str]:
    """The ids that these steps' rows have in a gold file."""
    origin = kind.table_origin
    if not (steps and origin and origin.path):
        return [str(row_number(kind, step)) for step in steps]
    wanted = set(map(kind.first_step_of_reply, steps))
    ids = {step: name for step, name in origin.row_ids(id_column) if step in wanted}
    return [ids[kind.first_step_of_reply(step)] for step in steps]


class _Label(NamedTuple):
    id: str
    # By field.
    answers: dict[str, str]
    previous: str


def read_gold(path: Path, kind: Kind, least: int, id_column: str = "id") -> list[Case]:
    """The steps that have an answer and can be asked, in order. Fewer than `least` rows are refused."""
    labelled = _read_labels(path, kind, id_column if kind.table_origin else "id")
    labels = _match_steps(path, kind, labelled, id_column)
    cases: list[Case] = []
    for first, label in sorted(labels.items()):
        try:
            for step in range(first, first + len(label.answers)):
                text = label.answers[field_of(kind, step)]
                if text and (question := _question(kind, step, labels, cases)):
                    cases.append(Case(question, kind.read(question, text)))
        except BadInput as error:
            raise BadInput(f"{path}, id {quote(label.id)}: {error}") from None
    if (usable := len({row_number(kind, case.question.step) for case in cases})) < least:
        unusable = len(labels) - usable
        why = f" ({unusable:,} more need the answer of the previous row too)" if unusable else ""
        raise BadInput(
            f"{path} has {usable:,} usable answers{why}, and at least {least:,} are needed; "
            f"label {least - usable:,} more rows"
        )
    return cases


def _read_table(path: Path, id_column: str, fields: list[str]) -> tuple[Table, str]:
    """The gold file, and its column of ids, which has the input's name for it or is called `id`."""
    names = [
        name for name in dict.fromkeys([id_column, "id"]) if column_key(name) not in map(column_key, fields)
    ]
    if not names:
        raise BadInput(
            f"the task has a field called {quote(id_column)}, so that column of {path} cannot also name the rows; "
            "give calibrate or tune another column that it shares with the input, as in --id-column NAME"
        )
    for name in names:
        try:
            return read_table(path, (name, *(fields or ["answer"])), MAX_GOLD_ROWS), name
        except UnknownColumn as error:
            fault = error
        if fault.name in fields:
            raise BadInput(f"{fault.fault}; add a column for each field, even if it stays empty{fault.doubt}")
        if fault.name == "answer":
            raise BadInput(f"{fault.fault}; use that name for the column of right answers{fault.doubt}")
    raise BadInput(
        f"{path} has no column {quote(id_column)}; add one with each row's id or number, "
        f"or give calibrate or tune a column that it shares with the input, as in --id-column NAME{fault.doubt}"
    )


def _read_labels(path: Path, kind: Kind, id_column: str) -> dict[str, _Label]:
    fields = fields_of(kind)
    table, name = _read_table(path, id_column, fields)
    if table.cut_short:
        raise BadInput(f"{path} has over {MAX_GOLD_ROWS:,} rows; keep a random sample of them")
    spec, plain = kind.spec() if kind.table_origin else {}, table
    types = dict(spec.get("fields") or [("", spec.get("answer"))])
    # A workbook may show a date as 03/04/26, or round a number.
    by_value = [field for field, typed in types.items() if typed in ("date", "number", "integer")]
    if by_value and path.suffix.lower() == ".xlsx":
        plain = read_table(path, [name], MAX_GOLD_ROWS, iso_dates=True)
    columns = [(plain if field in by_value else table).select([field or "answer"]) for field in types]
    previous = [PREVIOUS] if table.has(PREVIOUS) and not fields else []
    labels = []
    for (row_id, *before), *cells in zip(table.select([name, *previous]), *columns, strict=True):
        answers = {field: unguarded(cell) for field, [cell] in zip(types, cells, strict=True)}
        label = _Label(unguarded(row_id), answers, unguarded("".join(before)))
        # A row without an answer is one that nobody has labelled yet.
        if any(label.answers.values()):
            labels.append(label)
    if twice := [name for name, count in Counter(label.id for label in labels).items() if count > 1]:
        raise BadInput(f"{path} has more than one answer for {_some(twice)}; keep one answer for each")
    return {label.id: label for label in labels}


def _match_steps(path: Path, kind: Kind, labels: dict[str, _Label], id_column: str) -> dict[int, _Label]:
    """The labels by their row's first step. Those of skipped rows are left out."""
    origin = kind.table_origin
    source = origin and origin.path
    # pandas writes whole numbers as 12.0 in a column that has a gap.
    plain = {name: re.sub(r"^([0-9]+)\.0+$", r"\1", name) for name in labels}
    numbers = {}
    for name in labels:
        typed = re.fullmatch(r"row ([0-9]{1,20})" if source else r"(?:row )?([0-9]{1,20})", plain[name])
        if typed and 1 <= int(typed[1]) <= (origin.size if origin else kind.steps):
            numbers[name] = int(typed[1])
    if origin and source:
        rows = _rows_by_id(origin, id_column, {*labels, *plain.values()})
        numbers |= {name: row for name in labels if (row := rows.get(name) or rows.get(plain[name]))}
        _refuse_blank_rows(path, origin.file, numbers)

    if unknown := [name for name in labels if name not in numbers]:
        raise BadInput(
            f"{path} has {_some(unknown)}, which no row of the task has; an id is a cell of the input's `id` "
            "column or, if it has none, a row's number from 1. "
            "calibrate and tune can use another column, with --id-column NAME"
        )
    uses = Counter(numbers.values())
    if same := [name for name in labels if uses[numbers[name]] > 1]:
        raise BadInput(f"{path} names one row twice, with {_some(same)}; keep one")
    row_of = partial(row_number, kind)
    steps = {name: bisect_left(range(kind.steps), row, key=row_of) for name, row in numbers.items()}
    return {
        step: labels[name]
        for name, step in steps.items()
        if step < kind.steps and row_of(step) == numbers[name]
    }


def _rows_by_id(origin: TableOrigin, id_column: str, names: Collection[str]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for number, (_, name) in enumerate(origin.row_ids(id_column), 1):
        if name in names and numbers.setdefault(name, number) != number:
            raise BadInput(
                f"{origin.path} has more than one row with the id {quote(name)}; make the ids unique, "
                "or take the ids from another column with --id-column NAME"
            )
    return numbers


def _refuse_blank_rows(path: Path, table: Table, numbers: dict[str, int]) -> None:
    """Nobody labels a blank row, so such a label shows that the rows were counted without the blank ones."""
    names = {number: name for name, number in numbers.items()}
    for number, cells in enumerate(table, 1):
        if number in names and not "".join(cells).strip():
            raise BadInput(
                f"{path} has an answer for {_some([names[number]])}, but row {number:,} of {table.path} is blank; "
                "count the blank rows too when you number the rows, or delete that answer"
            )


def _question(kind: Kind, step: int, labels: dict[int, _Label], earlier: list[Case]) -> Question | None:
    if kind.independent or step == 0:
        return Question(step, kind.start())
    if kind.state_is_answer:
        text = labels[step - 1].answers[""] if step - 1 in labels else labels[step].previous
        before = Question(step - 1, kind.start())
        return after_answer(kind, before, kind.read(before, text)) if text else None
    # Any other state follows only from an unbroken run of answers.
    if earlier and earlier[-1].question.step == step - 1:
        return after_answer(kind, earlier[-1].question, earlier[-1].right or b"")
    return None


def _some(ids: Collection[str]) -> str:
    shown = ", ".join(map(quote, list(ids)[:_IDS_SHOWN]))
    more = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return f"the id{'s' * (len(ids) > 1)} {shown}{more}"
