"""What defines a `rows` task: in a task file, and in its stored spec."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    InstanceOf,
    StrictBool,
    StrictStr,
    field_validator,
    model_validator,
)

from vagusmaker.answers.form import MAX_EXAMPLES, MAX_FIELDS, WHOLE, Form, field_types
from vagusmaker.answers.pattern import Pattern
from vagusmaker.answers.types import Choices, TypeName, type_name
from vagusmaker.evidence.documents import Link
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.rows.questions import PREVIOUS, braced_names
from vagusmaker.kinds.typed import PromptText, TaskNumber
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES
from vagusmaker.tables.delimited import Quotes
from vagusmaker.tables.lines import MAX_COLUMNS, MAX_ROWS

MAX_LESSONS = 100
LessonText = Annotated[StrictStr, Field(min_length=1, max_length=1_000)]
# A page or a chunk: how many rows lie under it, and where it is.
Part = tuple[Annotated[int, Field(strict=True, gt=0)], InstanceOf[Link]]


def count_rows(parts: Iterable[Part]) -> int:
    return sum(count for count, _ in parts)


class Lesson(BaseModel, extra="forbid", frozen=True):
    """A line to put above the prompt, with the evidence that `tune` found for it."""

    text: LessonText
    models: list[str] = []
    rows: int = 0
    right_without: int = 0
    right_with: int = 0
    p_value: float = 1
    lessons_tried: int = 0


class Example(BaseModel, extra="forbid", frozen=True):
    """A question may be given as the cells of a row, and a reply as its fields."""

    question: PromptText | dict[str, str]
    reply: PromptText | dict[str, str]

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, typed: Any) -> Any:
        match typed:
            case [question, reply]:
                return {"question": question, "reply": reply}
            case dict():
                return typed
        raise ValueError("write each as `- [question, reply]`, or with the keys `question` and `reply`")


class Asking(BaseModel, extra="forbid", frozen=True):
    """How a row becomes a question, and a reply an answer."""

    prompt: PromptText
    system: PromptText | None = None
    answer: TypeName | None = None
    # Pairs, since a stored map does not keep its order.
    fields: list[tuple[str, TypeName]] | None = None
    choices: list[StrictStr] | None = None
    pattern: Annotated[StrictStr, Field(max_length=1_000)] | None = None
    initial: Annotated[StrictStr, Field(max_length=MAX_ANSWER_BYTES)] | None = None

    def form(self, examples: Iterable[tuple[str, str]] = (), unwrap: bool = True) -> Form:
        types = dict(self.fields or [(WHOLE, self.answer or self.choices or "text")])
        return Form(types, self.system, list(examples), self.pattern, not self.choices, unwrap)

    @property
    def sequential(self) -> bool:
        return PREVIOUS in braced_names(self.prompt)

    @field_validator("answer", mode="before")
    @classmethod
    def _check_answer(cls, typed: object) -> TypeName | None:
        if isinstance(typed, dict):
            raise ValueError("this is one type; for several, use the key `fields`")
        return None if typed is None else type_name(typed)

    @field_validator("fields", mode="before")
    @classmethod
    def _check_fields(cls, typed: Any) -> list[tuple[str, TypeName]] | None:
        if isinstance(typed, list) and all(isinstance(pair, list | tuple) for pair in typed):
            typed = {str(name): each for name, each in typed}
        if not isinstance(typed, dict | None):
            raise ValueError("put each field on an indented line, with its type, as in `total: number`")
        return None if typed is None else list(field_types(typed).items())

    @field_validator("choices")
    @classmethod
    def _check_choices(cls, choices: list[str] | None) -> list[str] | None:
        if choices is not None:
            Choices(choices)
        return choices

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        # A `|` block ends in a line break that nobody means to match.
        pattern = pattern.rstrip("\n")
        Pattern(pattern)
        return pattern

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        forms = [key for key in ("answer", "fields", "choices") if getattr(self, key) is not None]
        if len(forms) > 1:
            raise ValueError(f"`{forms[0]}` and `{forms[1]}` both say what the answer is; keep one")
        if not forms and self.pattern is None:
            raise ValueError("say what the answer is with `answer`, `fields`, `choices` or `pattern`")
        if self.fields and self.pattern and set(Pattern(self.pattern).names) != set(dict(self.fields)):
            raise ValueError("`pattern` needs one named group for each of `fields`, as in (?P<total>.+)")
        self.form()
        if self.fields and self.sequential:
            raise ValueError("{previous} stands for one answer, so it cannot go with several fields")
        if self.sequential and self.initial is None:
            raise ValueError("the prompt uses {previous}; add `initial`, its value for the first row")
        if self.initial is not None and not self.sequential:
            raise ValueError("`initial` is only for a prompt that uses {previous}; use that, or remove it")
        return self


def _check_file_name(name: str) -> str:
    if any(character < " " for character in name):
        raise ValueError("a file name holds a control character; use 'single quotes' around backslashes")
    return name


FileName = Annotated[str, Field(min_length=1), AfterValidator(_check_file_name)]


class TableSettings(BaseModel, extra="forbid", frozen=True):
    """How to read the input."""

    sheet: str | None = None
    encoding: str | None = None
    quotes: Quotes | None = None
    totals_and_units: Literal["skip", "ask"] | None = None


class Settings(Asking, TableSettings, frozen=True):
    input: FileName
    examples: Annotated[list[Example], Field(max_length=MAX_EXAMPLES)] = []
    lessons: Annotated[list[Lesson], Field(max_length=MAX_LESSONS)] = []

    @model_validator(mode="before")
    @classmethod
    def _fields_from_groups(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """A pattern's named groups are fields, of text unless they are given a type."""
        try:
            names = Pattern(keys["pattern"][:1_000]).names
        except (KeyError, TypeError, ValueError):
            return keys
        typed = keys.get("fields", {})
        if len(names) < 2 or not isinstance(typed, dict):
            return keys
        if "answer" in keys:
            raise ValueError("the named groups in `pattern` are fields, so give their types under `fields`")
        fields = dict.fromkeys(names, keys.get("choices", "text")) | typed
        return {key: value for key, value in keys.items() if key != "choices"} | {"fields": fields}


class Spec(Asking, frozen=True):
    columns: Annotated[list[StrictStr], Field(max_length=MAX_COLUMNS)]
    pages: list[Part]
    cut_short: StrictBool
    # The bits of `Skips`, up to the last byte that has one set. `pages` hold only the other rows.
    skipped: Annotated[bytes, Field(strict=True, min_length=1, max_length=MAX_ROWS // 8)] | None = None
    lessons: Annotated[list[LessonText], Field(max_length=MAX_LESSONS)] | None = None
    examples: Annotated[list[tuple[StrictStr, StrictStr]], Field(max_length=MAX_EXAMPLES)] | None = None
    # Whether a choice may come in wrapping. Specs from before that was allowed lack the key.
    unwrap: Literal[True] | None = None
    # A bit for each field of each row in `pages`, set if it is not asked.
    omitted: (
        Annotated[bytes, Field(strict=True, min_length=1, max_length=MAX_ROWS * MAX_FIELDS // 8)] | None
    ) = None
    # In a second look, each stored row has one more cell, which shows the rival answers.
    job_pass: Pass | None = None
    earlier: list[TaskNumber] | None = None
    # After --fresh, the number of the job's first task.
    fresh: TaskNumber | None = None

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not 0 < count_rows(self.pages) <= MAX_ROWS:
            raise ValueError(f"a task must have 1 to {MAX_ROWS:,} rows")
        bits = int.from_bytes(self.skipped or b"", "little")
        if bits.bit_length() > count_rows(self.pages) + bits.bit_count():
            raise ValueError("the spec is damaged: it skips a row that the table does not have")
        bits, fields = (
            int.from_bytes(self.omitted or b"", "little"),
            count_rows(self.pages) * len(self.fields or "1"),
        )
        if bits.bit_length() > fields or bits.bit_count() == fields:
            raise ValueError("the spec is damaged: it omits every field, or one that the table does not have")
        return self
