"""A task that asks one question about each row of a table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceInvalid, Store
from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.kinds.rows.chunks import StoredRows, count_rows, put_rows
from vagusmaker.kinds.rows.replies import Choices, Pattern, encode_answer, normalise
from vagusmaker.kinds.rows.settings import Asking, Settings, Spec
from vagusmaker.kinds.rows.skipped import SkippedRows
from vagusmaker.kinds.rows.source import read_input, readings, rows_to_skip
from vagusmaker.kinds.rows.template import PREVIOUS, fill
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_hashed, to_word
from vagusmaker.tables import Table
from vagusmaker.textfiles import quote, suggest


class Rows(Kind):
    name = "rows"
    keys = tuple(Settings.model_fields)

    def __init__(
        self, spec: Spec, store: Store, table: Table | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._spec = spec
        self._rows = StoredRows(store, spec.pages, len(spec.columns))
        self._finder = Choices(spec.choices or ()) if spec.pattern is None else Pattern(spec.pattern)
        self.steps = count_rows(spec.pages)
        self.independent = not spec.sequential
        self.columns: Sequence[str] = spec.columns
        self.choices: Sequence[str] | None = spec.choices
        self.cut_short = spec.cut_short
        self._skipped = SkippedRows(spec.skipped or b"")
        self.skipped = self._skipped.count
        # The input is no part of the spec, so only a task built from its task file has these.
        self._table = table
        self.source = table.path if table else None
        self.notes = notes
        # The input's column that a gold file names rows by, if it has such a column.
        self.id_column = "id"

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        return cls._from_table(settings, folder, store, None)

    @classmethod
    def first_steps(cls, settings: Mapping[str, Any], folder: Path, store: Store, limit: int) -> Self:
        return cls._from_table(settings, folder, store, limit)

    @classmethod
    def _from_table(cls, keys: Mapping[str, Any], folder: Path, store: Store, limit: int | None) -> Self:
        settings = Settings.model_validate(keys)
        # Unlike Path's, this leaves a name such as "~draft.csv" as it is.
        source = folder / os.path.expanduser(settings.input)  # noqa: PTH111
        table, columns = read_input(source, settings, limit)
        bits, notes = rows_to_skip(table, columns, settings)
        skipped = SkippedRows(bits)
        asked = (cells for number, cells in enumerate(table.select(columns), 1) if number not in skipped)
        spec = Spec(
            **settings.model_dump(include=set(Asking.model_fields)),
            lessons=[lesson.text for lesson in settings.lessons] or None,
            columns=columns,
            pages=put_rows(store, asked),
            cut_short=table.cut_short,
            skipped=bits or None,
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
        fields = {key: value for key, value in self._spec if value is not None}
        return fields | {"pages": list(map(list, self._spec.pages))}

    def cells(self, step: int) -> list[str]:
        """A row's cell in each of `columns`."""
        return self._rows[step]

    def row_number(self, step: int) -> int:
        return self._skipped.row_number(step)

    def table(self, source: Path) -> Table:
        """The input as the task read it. Any other file must hold the task's rows."""
        if self._table and source == self.source:
            return self._table
        for table in readings(source, self.columns, self.steps + self.skipped if self.cut_short else None):
            if self._matches(table):
                return table
        raise BadInput(f"{source} has changed since the task was made; name the table as it was then")

    def steps_in(self, table: Table) -> Iterator[tuple[int | None, list[str]]]:
        """Each row of `self.table(...)` with its step, or with None if it is skipped."""
        steps = count()
        for number, cells in enumerate(table, 1):
            # A blank row is never a step, even if the spec does not list it.
            yield None if number in self._skipped or not "".join(cells).strip() else next(steps), cells

    def row_ids(self, source: Path) -> Iterator[str]:
        """Each step's id in a gold file."""
        return (name for step, name in self.named_rows(source) if step is not None)

    def named_rows(self, source: Path) -> Iterator[tuple[int | None, str]]:
        """Each row's step, as in `steps_in`, and its id: its cell in `id_column`, or else its number from 1."""
        table = self.table(source)
        position = table.position(self.id_column) if self.id_column != "id" or table.has("id") else None
        for number, (step, cells) in enumerate(self.steps_in(table), 1):
            yield step, str(number) if position is None else cells[position].strip()

    def _matches(self, table: Table) -> bool:
        positions = [table.position(name) for name in self.columns]
        found = 0
        for step, cells in self.steps_in(table):
            if step is not None:
                if step == self.steps or [cells[position].strip() for position in positions] != self.cells(
                    step
                ):
                    return False
                found += 1
        return found == self.steps

    def prompt(self, question: Question) -> str:
        values = dict(zip(self.columns, self.cells(question.step), strict=True))
        if not self.independent:
            values[PREVIOUS] = self._previous(question)
        # Lessons are added after filling, so that braces in them stay text.
        return "\n\n".join([*(self._spec.lessons or ()), fill(self._spec.prompt, values)])

    def with_lessons(self, lessons: Sequence[str]) -> Self:
        """The same task, with these lessons in place of its own."""
        other = copy(self)
        other._spec = self._spec.model_copy(update={"lessons": list(lessons) or None})
        return other

    def parse(self, question: Question, reply: str) -> bytes:
        return self._finder.find(reply)

    def show(self, answer: bytes) -> str:
        return super().show(answer.rstrip(b"\0"))

    def read(self, question: Question, text: str) -> bytes:
        try:
            return self._finder.find(text) if self.choices else encode_answer(normalise(text))
        except Discard:
            cure = suggest(text, self.choices) if self.choices else f"give 1 to {MAX_ANSWER_BYTES:,} bytes"
            raise BadInput(f"{quote(text)} is not an answer to this task; {cure}") from None

    def _previous(self, question: Question) -> str:
        if question.step == 0:
            return self._spec.initial or ""
        if not is_hashed(question.state):
            return self.show(question.state)
        if to_word(question.previous) != question.state:
            raise ValueError(f"the previous answer given for step {question.step} does not match its state")
        return self.show(question.previous)
