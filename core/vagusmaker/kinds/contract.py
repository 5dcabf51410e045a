"""The `contract` kind: one question, whose spec a contract wrote with `Questions.sol`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator

from vagusmaker.answers.form import WHOLE, Form
from vagusmaker.answers.types import TypeName, type_name
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import BadSetting, Question
from vagusmaker.kinds.typed import Field, PromptText, TypedKind


class Spec(BaseModel, extra="forbid", frozen=True):
    prompt: PromptText
    answer: Annotated[TypeName, BeforeValidator(type_name)]


class ContractQuestion(TypedKind):
    name = "contract"
    steps = 1
    independent = True

    def __init__(self, spec: Spec) -> None:
        self._spec, self._form = spec, Form({WHOLE: spec.answer})

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        raise BadSetting("kind", "only a contract can ask a question of this kind; use `kind: rows`")

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], store: Store) -> Self:
        return cls(Spec.model_validate(spec))

    def spec(self) -> dict[str, Any]:
        return self._spec.model_dump()

    def field(self, question: Question) -> Field:
        prompt = self._spec.prompt
        return Field(self._form, WHOLE, prompt, prompt if self._form.has_quotes else "")

    def explorer_title(self) -> str:
        return "A contract's question"
