"""The `rows` kind: one question for each row of a table."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceInvalid, Store
from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.kinds.rows.origin import TableOrigin, put_rows
from vagusmaker.kinds.rows.questions import PREVIOUS, Choices, Pattern, encode_answer, fill, normalise
from vagusmaker.kinds.rows.settings import Asking, Settings, Spec, count_rows
from vagusmaker.kinds.rows.source import input_path, read_input, rows_to_skip
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_hashed, to_word
from vagusmaker.tables.reader import Table
from vagusmaker.textfiles import quote, suggest


class Rows(Kind):
    name = "rows"
    keys = tuple(Settings.model_fields)
    table_origin: TableOrigin

    def __init__(
        self, spec: Spec, store: Store, table: Table | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._spec = spec
        self._finder = Choices(spec.choices or ()) if spec.pattern is None else Pattern(spec.pattern)
        self.steps = count_rows(spec.pages)
        self.independent = not spec.sequential
        self.table_origin = TableOrigin(spec, store, table, notes)
        self.malformed_reply_advice = (
            "the whole reply must be one of `choices`, so ask for that alone in the prompt, with examples"
            if spec.choices
            else "show the form of the answer in the prompt, or use another model"
        )

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        return cls.first_steps(settings, folder, store, None)

    @classmethod
    def first_steps(cls, keys: Mapping[str, Any], folder: Path, store: Store, limit: int | None) -> Self:
        settings = Settings.model_validate(keys)
        table, columns = read_input(input_path(folder, settings.input), settings, limit)
        skipped, notes = rows_to_skip(table, columns, settings)
        asked = (cells for number, cells in enumerate(table.select(columns), 1) if number not in skipped)
        spec = Spec(
            **settings.model_dump(include=set(Asking.model_fields)),
            lessons=[lesson.text for lesson in settings.lessons] or None,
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
        fields = {key: value for key, value in self._spec if value is not None}
        return fields | {"pages": list(map(list, self._spec.pages))}

    def prompt(self, question: Question) -> str:
        values = self.table_origin.cells(question.step)
        if not self.independent:
            values[PREVIOUS] = self._previous(question)
        # Lessons are added after filling, so that braces in them stay text.
        return "\n\n".join([*(self._spec.lessons or ()), fill(self._spec.prompt, values)])

    def with_prompt_lessons(self, lessons: Sequence[str]) -> Self:
        other = copy(self)
        other._spec = self._spec.model_copy(update={"lessons": list(lessons) or None})
        return other

    def parse(self, question: Question, reply: str) -> bytes:
        return self._finder.find(reply)

    def show(self, answer: bytes) -> str:
        return super().show(answer.rstrip(b"\0"))

    def read(self, question: Question, text: str) -> bytes:
        choices = self._spec.choices
        try:
            return self._finder.find(text) if choices else encode_answer(normalise(text))
        except Discard:
            fix = suggest(text, choices) if choices else f"use 1 to {MAX_ANSWER_BYTES:,} bytes"
            raise BadInput(f"{quote(text)} is not an answer to this task; {fix}") from None

    def _previous(self, question: Question) -> str:
        if question.step == 0:
            return self._spec.initial or ""
        if not is_hashed(question.state):
            return self.show(question.state)
        if to_word(question.previous) != question.state:
            raise ValueError(f"the previous answer given for step {question.step} does not match its state")
        return self.show(question.previous)
