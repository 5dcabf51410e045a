"""The `rows` kind: one question for each row of a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from vagusmaker.answers.form import Form
from vagusmaker.evidence.store import EvidenceInvalid, Store
from vagusmaker.kinds.base import BadSetting, Pass, Question
from vagusmaker.kinds.rows.origin import TableOrigin, mark, put_rows
from vagusmaker.kinds.rows.questions import PREVIOUS, braced_names, fill
from vagusmaker.kinds.rows.settings import Asking, Settings, Spec
from vagusmaker.kinds.rows.source import input_path, read_input, rows_to_skip
from vagusmaker.kinds.typed import Field, TypedKind, seed_salt
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.tables.columns import column_key
from vagusmaker.tables.reader import Table
from vagusmaker.textfiles import quote


class Rows(TypedKind):
    name = "rows"
    keys = tuple(Settings.model_fields)
    table_origin: TableOrigin

    def __init__(
        self, spec: Spec, store: Store, table: Table | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._spec, self._store = spec, store
        self.form: Form = spec.form(spec.examples or (), bool(spec.unwrap or not spec.choices))
        self.table_origin = TableOrigin(spec, store, table, notes)
        self.steps = self.table_origin.steps
        self.steps_per_reply = self.steps_per_row = len(self.form.names)
        self.independent = not spec.sequential
        self.job_pass, self.earlier_tasks = spec.job_pass or Pass.ROSTER, spec.earlier or ()
        self.fresh_since = spec.fresh or 0
        self.seed_salt = seed_salt(self.job_pass, self.fresh_since)
        self.malformed_reply_advice = (
            "show the form of the answer in the prompt, or use another model"
            if spec.pattern
            else "the whole reply must be one of `choices`, so ask for that alone in the prompt, with examples"
            if spec.choices
            else "add `examples` to the task file, or use another model"
        )

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        return cls.first_steps(settings, folder, store, None)

    @classmethod
    def first_steps(cls, keys: Mapping[str, Any], folder: Path, store: Store, limit: int | None) -> Self:
        settings = Settings.model_validate(keys)
        table, columns = read_input(input_path(folder, settings.input), settings, limit)
        examples = list(_examples(settings, columns))
        skipped, notes = rows_to_skip(table, columns, settings)
        if skipped.count == table.size:
            fix = "raise --limit, or use another column" if table.cut_short else "use another column"
            where = f"the first {table.size:,} rows of " * table.cut_short
            raise BadSetting(
                "prompt", f"the columns that the prompt uses are empty in {where}{table.path}; {fix}"
            )
        asked = (cells for number, cells in enumerate(table.select(columns), 1) if number not in skipped)
        spec = Spec(
            **settings.model_dump(include=set(Asking.model_fields)),
            lessons=[lesson.text for lesson in settings.lessons] or None,
            examples=examples or None,
            unwrap=True if settings.choices else None,
            columns=columns,
            pages=put_rows(store, asked),
            cut_short=table.cut_short,
            skipped=skipped.bits or None,
        )
        return cls(spec, store, table, notes)

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], store: Store) -> Self:
        try:
            return cls(Spec.model_validate(spec), store)
        except ValidationError as error:
            fault = error.errors()[0]
            where = quote(fault["loc"][0]) if fault["loc"] else "its keys"
            raise EvidenceInvalid(f"the task's spec is not valid at {where}: {fault['msg']}") from None

    def spec(self) -> dict[str, Any]:
        fields = self._spec.model_dump(
            mode="json", exclude={"pages", "skipped", "omitted"}, exclude_none=True
        )
        bits = {key: value for key in ("skipped", "omitted") if (value := getattr(self._spec, key))}
        return fields | bits | {"pages": list(map(list, self._spec.pages))}

    def part(
        self,
        steps: Iterable[tuple[int, str]],
        job_pass: Pass,
        earlier: Iterable[int],
        since: int,
        initial: str | None = None,
    ) -> Self:
        """A task of only these steps, which ascend. Each comes with the rival answers that a second look shows.

        `since` is that of a fresh start, or 0. A sequential task goes on from the answer `initial`.
        """
        origin, skipped, omitted = self.table_origin, bytearray(), bytearray()

        def rows() -> Iterator[list[str]]:
            last = 0
            by_row = groupby(steps, lambda each: origin.row_number(each[0]))
            for stored, (number, group) in enumerate(by_row):
                for gap in range(last + 1, number):
                    mark(skipped, gap)
                last, asked = number, dict(group)
                fields = set(map(origin.field, asked))
                for place, name in enumerate(origin.fields, stored * len(origin.fields) + 1):
                    if name not in fields:
                        mark(omitted, place)
                rivals = ["\n\n".join(asked.values())] * (job_pass is Pass.SECOND_LOOK)
                yield origin.stored_row(next(iter(asked))) + rivals
            for gap in range(last + 1, origin.size + 1):
                mark(skipped, gap)

        changes = {
            "pages": put_rows(self._store, rows()),
            "skipped": bytes(skipped) or None,
            "omitted": bytes(omitted) or None,
            "job_pass": None if job_pass is Pass.ROSTER else job_pass,
            "earlier": sorted(earlier) or None,
            "fresh": since or None,
            "initial": self._spec.initial if initial is None else initial,
        }
        return type(self)(self._spec.model_copy(update=changes), self._store, notes=origin.notes)

    def asks_as(self, other: Self) -> bool:
        """Whether both make the same question of the same row."""
        mine, theirs = ((each._spec.prompt, each._spec.lessons, each.form.identity) for each in (self, other))
        return mine == theirs

    def field(self, question: Question) -> Field:
        values = self.table_origin.cells(question.step)
        name, source = self._name_and_source(question.step)
        if not self.independent:
            values[PREVIOUS] = self._previous(question)
        # Lessons are added after filling, so that braces in them stay text.
        text = "\n\n".join([*(self._spec.lessons or ()), fill(self._spec.prompt, values)])
        return Field(self.form, name, text, source)

    def rivals(self, question: Question) -> str:
        return self.table_origin.stored_row(question.step)[-1] if self.job_pass is Pass.SECOND_LOOK else ""

    def hash_of(self, field: Field, step: int) -> bytes:
        """In a sequence, the row's place is part of the question."""
        return field.hash if self.independent else field.hash + self.table_origin.row_number(step).to_bytes(4)

    def explorer_title(self) -> str:
        rows = self.table_origin.rows_before(self.steps)
        return f"A {'table' if self.independent else 'sequence'} of {rows:,} row{'s' * (rows > 1)}"

    def first_step_of_reply(self, step: int) -> int:
        return self.table_origin.first_step_of_row(step) if self.form.has_fields else step

    def with_prompt_lessons(self, lessons: Sequence[str]) -> Self:
        other = copy(self)
        other._spec = self._spec.model_copy(update={"lessons": list(lessons) or None})
        return other

    def parse(self, question: Question, reply: str) -> bytes:
        return self.form.parse(reply, *self._name_and_source(question.step))

    def read(self, question: Question, text: str) -> bytes:
        return self.form.read(text, *self._name_and_source(question.step))

    def _name_and_source(self, step: int) -> tuple[str, str]:
        """Reading an answer needs no prompt, and so no previous answer."""
        origin = self.table_origin
        return origin.field(step), _as_source(origin.cells(step).values()) if self.form.has_quotes else ""

    def _previous(self, question: Question) -> str:
        if question.step == 0:
            return self._spec.initial or ""
        if not is_hashed(question.state):
            return self.show(question.state)
        if to_word(question.previous) != question.state:
            raise ValueError(f"the previous answer given for step {question.step} does not match its state")
        return self.show(question.previous)


def _as_source(cells: Iterable[str]) -> str:
    # No answer can hold a zero, so no quote can span two cells.
    return "\0".join(cells)


def _examples(settings: Settings, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each example as a model is shown it."""
    needed = [*columns, *({PREVIOUS} & set(braced_names(settings.prompt)))]
    for number, example in enumerate(settings.examples, 1):
        try:
            if isinstance(example.question, str):
                question = source = example.question
            else:
                cells = {column_key(name): cell.strip() for name, cell in example.question.items()}
                if cells.keys() != set(map(column_key, needed)):
                    raise ValueError(
                        f"its question needs the prompt's columns: {', '.join(map(quote, needed))}"
                    )
                question = fill(settings.prompt, {name: cells[column_key(name)] for name in needed})
                source = _as_source(cells.values())
            yield question, settings.form().example_reply(example.reply, source)
        except ValueError as error:
            raise BadSetting("examples", f"example {number}: {error}") from None
