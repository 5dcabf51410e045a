"""Kinds whose questions have typed answers, and mean the same in any task. A job reuses their outcomes."""

from abc import abstractmethod
from typing import Annotated, NamedTuple

import pydantic

from vagusmaker.answers.form import Form
from vagusmaker.answers.types import Value
from vagusmaker.kinds.base import Discard, Kind, Pass, Prompt, Question, final_part, read_reply

MAX_PROMPT = 100_000
PromptText = Annotated[pydantic.StrictStr, pydantic.Field(min_length=1, max_length=MAX_PROMPT)]
TaskNumber = Annotated[int, pydantic.Field(strict=True, gt=0, lt=2**63)]


class Field(NamedTuple):
    """One field of one question, which is what a step asks."""

    form: Form
    name: str
    text: str
    # What a quote must come from. Empty if the form has none.
    source: str

    @property
    def hash(self) -> bytes:
        return self.form.question_hash(self.text, self.name, self.source)

    def read(self, typed: str) -> bytes:
        return self.form.read(typed, self.name, self.source)

    def value(self, answer: bytes) -> Value:
        return self.form.value(answer, self.name)


class TypedKind(Kind):
    @abstractmethod
    def field(self, question: Question) -> Field: ...

    def rivals(self, question: Question) -> str:
        """The answers that a second look shows."""
        return ""

    def question_hash(self, question: Question) -> bytes:
        return self.hash_of(self.field(question), question.step)

    def hash_of(self, field: Field, step: int) -> bytes:
        return field.hash

    def prompt(self, question: Question) -> str:
        whole = self.whole_prompt(question)
        return whole if isinstance(whole, str) else whole.text

    def whole_prompt(self, question: Question) -> Prompt:
        field = self.field(question)
        return field.form.prompt(field.text, self.rivals(question))

    def parse(self, question: Question, reply: str) -> bytes:
        form, name, _, source = self.field(question)
        return form.parse(reply, name, source)

    def read(self, question: Question, text: str) -> bytes:
        return self.field(question).read(text)

    def show(self, answer: bytes) -> str:
        return super().show(answer.rstrip(b"\0"))


def read_fields(kind: Kind, question: Question, reply: str) -> dict[str, bytes | Discard]:
    """What each field takes from a reply, whichever of them the step is."""
    field = kind.field(question) if isinstance(kind, TypedKind) and kind.steps_per_reply > 1 else None
    found: dict[str, bytes | Discard] = {}
    for name in field.form.names if field else [""]:
        try:
            found[name] = (
                field.form.parse(final_part(reply), name, field.source)
                if field
                else read_reply(kind, question, reply)
            )
        except Discard as discard:
            found[name] = discard
    return found


def seed_salt(job_pass: Pass, fresh: int) -> int:
    """A server that honours seeds would otherwise repeat an earlier pass's replies, or an earlier start's."""
    return 3 * fresh + [Pass.ROSTER, Pass.PANEL, Pass.SECOND_LOOK].index(job_pass)
