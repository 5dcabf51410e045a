"""A program's question: from the arguments of `ask`, and as the documents that nodes read."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, InstanceOf, StrictStr, field_validator, model_validator
from pydantic import Field as Limits

from vagusmaker.answers.form import MAX_EXAMPLES, WHOLE, Form, field_types
from vagusmaker.answers.types import TypeName, type_name
from vagusmaker.evidence.documents import Link, document_blocks
from vagusmaker.evidence.store import Block
from vagusmaker.kinds.typed import MAX_PROMPT, Field, PromptText
from vagusmaker.tables.cells import cell_text
from vagusmaker.textfiles import quote

MAX_WORDINGS = 32
# The most in a question's wordings together, in what a second look adds, and in a form.
MAX_CHARACTERS = 200_000
_PYTHON_TYPES: dict[type, str] = {
    int: "integer",
    Decimal: "number",
    bool: "boolean",
    date: "date",
    str: "text",
}


class StoredForm(BaseModel, extra="forbid", frozen=True):
    """Many questions link to one of these."""

    types: list[tuple[StrictStr, TypeName]]
    system: PromptText | None
    examples: Annotated[list[tuple[StrictStr, StrictStr]], Limits(max_length=MAX_EXAMPLES)]

    @field_validator("types")
    @classmethod
    def _check_types(cls, types: list[tuple[str, TypeName]]) -> list[tuple[str, TypeName]]:
        if len(types) == 1 and types[0][0] == WHOLE:
            return [(WHOLE, type_name(types[0][1]))]
        return list(field_types(dict(types), reserved=()).items())

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        _ = self.form
        return self

    @cached_property
    def form(self) -> Form:
        return Form(dict(self.types), self.system, self.examples)

    @cached_property
    def blocks(self) -> list[Block]:
        return document_blocks(self.model_dump(mode="json"))

    @cached_property
    def link(self) -> Link:
        return Link(self.blocks[-1][0])


class StoredQuestion(BaseModel, extra="forbid", frozen=True):
    """One field of a question. A step names it by the digest of its CID."""

    form: InstanceOf[Link]
    prompts: Annotated[list[PromptText], Limits(min_length=1, max_length=MAX_WORDINGS)]
    field: StrictStr
    # What a second look shows.
    rivals: Annotated[StrictStr, Limits(max_length=MAX_CHARACTERS)] = ""

    @property
    def size(self) -> int:
        return len(self.rivals) + sum(map(len, self.prompts))

    def blocks(self) -> list[Block]:
        """Its root comes last. The form's blocks are apart."""
        return document_blocks({key: value for key, value in vars(self).items() if value or key != "rivals"})


class ProgramQuestion(NamedTuple):
    prompts: tuple[str, ...]
    stored_form: StoredForm

    @classmethod
    def of(
        cls,
        prompt: object,
        answer: object,
        *,
        system: str | None = None,
        examples: Sequence[Sequence[Any]] = (),
    ) -> Self:
        """From the arguments of `ask`. Raises `ValueError` with the fix."""
        prompts = tuple(prompt) if isinstance(prompt, list | tuple) else (prompt,)
        if not (0 < len(prompts) <= MAX_WORDINGS and all(isinstance(each, str) for each in prompts)):
            raise ValueError(f"a prompt is text, or a list of 1 to {MAX_WORDINGS} wordings of one question")
        for each in prompts:
            if not each.strip() or len(each) > MAX_PROMPT or "\0" in each:
                raise ValueError(f"a prompt has 1 to {MAX_PROMPT:,} characters, and no zero byte")
            each.encode()  # a lone surrogate would be stored as another character
        if sum(map(len, prompts)) > MAX_CHARACTERS:
            raise ValueError(f"the wordings of a question have at most {MAX_CHARACTERS:,} characters in all")
        # As JSON, the form is a key for the cache, and no longer shares any list that the program may change.
        types = (
            {name: _named(each) for name, each in answer.items()}
            if isinstance(answer, Mapping)
            else _named(answer)
        )
        return cls(prompts, _stored_form(_ARGUMENTS.encode([types, system, examples])))

    @property
    def fields(self) -> list[Field]:
        return [self.field(name) for name in self.stored_form.form.names]

    def field(self, name: str) -> Field:
        form, text = self.stored_form.form, "\0".join(self.prompts)
        return Field(form, name, text, text if form.has_quotes else "")

    def value(self, answers: Sequence[bytes]) -> Any:
        """What `ask` returns, given an answer for each field."""
        form = self.stored_form.form
        values = {name: form.value(answer, name) for name, answer in zip(form.names, answers, strict=True)}
        return values if form.has_fields else values[WHOLE]

    def stored(self, name: str, rivals: str = "") -> StoredQuestion:
        return StoredQuestion(
            form=self.stored_form.link, prompts=list(self.prompts), field=name, rivals=rivals
        )


def reply_text(reply: object) -> str:
    """A reply that a person gave as a value, or as a dict of fields, as a model would write it."""
    return (
        json.dumps(reply, default=_plain, ensure_ascii=False) if isinstance(reply, Mapping) else _plain(reply)
    )


def _plain(value: Any) -> str:
    if not isinstance(value, str | int | float | Decimal | date):
        raise ValueError(f"{quote(value)} is not text, a number, a date or a dict of those")
    return cell_text(value)


_ARGUMENTS = json.JSONEncoder(default=_plain)


def _named(answer: object) -> object:
    if not isinstance(answer, type):
        return answer
    if answer not in _PYTHON_TYPES:
        raise ValueError(
            f"an answer cannot be a {answer.__name__}; use int, Decimal, bool, date, str or a list of choices"
        )
    return _PYTHON_TYPES[answer]


@lru_cache(256)
def _stored_form(arguments: str) -> StoredForm:
    answer, system, examples = json.loads(arguments)
    types = field_types(answer, reserved=()) if isinstance(answer, dict) else {WHOLE: type_name(answer)}
    if not (system is None or (isinstance(system, str) and 0 < len(system) <= MAX_PROMPT)):
        raise ValueError(f"`system` is text of 1 to {MAX_PROMPT:,} characters")
    are_pairs = isinstance(examples, list) and all(
        isinstance(each, list) and len(each) == 2 for each in examples
    )
    if not are_pairs or len(examples) > MAX_EXAMPLES or len(arguments) > MAX_CHARACTERS:
        raise ValueError(
            f"`examples` is a list of up to {MAX_EXAMPLES} pairs of a question and its reply, "
            f"within {MAX_CHARACTERS:,} characters"
        )
    form, shown = Form(types), []
    for number, (question, reply) in enumerate(examples, 1):
        try:
            text = _plain(question)
            shown.append(
                (text, form.example_reply(reply if isinstance(reply, dict) else _plain(reply), text))
            )
        except ValueError as error:
            raise ValueError(f"example {number}: {error}") from None
    return StoredForm(types=list(types.items()), system=system, examples=shown)
