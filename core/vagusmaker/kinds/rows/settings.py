"""What defines a `rows` task: in a task file, and in its stored spec."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, InstanceOf, StrictBool, StrictStr, field_validator, model_validator

from vagusmaker.evidence.documents import Link
from vagusmaker.kinds.rows.questions import PREVIOUS, Choices, Pattern, braced_names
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


class Asking(BaseModel, extra="forbid", frozen=True):
    """How a row becomes a question, and a reply an answer."""

    prompt: Annotated[StrictStr, Field(min_length=1, max_length=100_000)]
    choices: Annotated[list[StrictStr], Field(max_length=10_000)] | None = None
    pattern: Annotated[StrictStr, Field(max_length=1_000)] | None = None
    initial: Annotated[StrictStr, Field(max_length=MAX_ANSWER_BYTES)] | None = None

    @property
    def sequential(self) -> bool:
        return PREVIOUS in braced_names(self.prompt)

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
        if (self.choices is None) == (self.pattern is None):
            raise ValueError("set exactly one of `choices` and `pattern`")
        if self.sequential and self.initial is None:
            raise ValueError("the prompt uses {previous}; add `initial`, its value for the first row")
        if self.initial is not None and not self.sequential:
            raise ValueError("`initial` is only for a prompt that uses {previous}; use that, or remove it")
        return self


class Settings(Asking, frozen=True):
    input: Annotated[str, Field(min_length=1)]
    lessons: Annotated[list[Lesson], Field(max_length=MAX_LESSONS)] = []
    quotes: Quotes | None = None
    totals_and_units: Literal["skip", "ask"] | None = None

    @field_validator("input")
    @classmethod
    def _check_input(cls, name: str) -> str:
        if any(character < " " for character in name):
            raise ValueError("a file name holds a control character; use 'single quotes' around backslashes")
        return name


class Spec(Asking, frozen=True):
    columns: Annotated[list[StrictStr], Field(max_length=MAX_COLUMNS)]
    pages: list[Part]
    cut_short: StrictBool
    # The bits of `SkippedRows`, up to the last byte that has one set. `pages` hold only the other rows.
    skipped: Annotated[bytes, Field(strict=True, min_length=1, max_length=MAX_ROWS // 8)] | None = None
    lessons: Annotated[list[LessonText], Field(max_length=MAX_LESSONS)] | None = None

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not 0 < count_rows(self.pages) <= MAX_ROWS:
            raise ValueError(f"a task must have 1 to {MAX_ROWS:,} rows")
        bits = int.from_bytes(self.skipped or b"", "little")
        if bits.bit_length() > count_rows(self.pages) + bits.bit_count():
            raise ValueError("the spec is damaged: it skips a row that the table does not have")
        return self
