"""The `program` kind: questions that the sponsor's Python code asks as it goes. Nothing here runs that code."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, StrictStr, ValidationError
from pydantic import Field as Limits

from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import EvidenceInvalid, Store, from_digest
from vagusmaker.kinds.base import BadSetting, Pass, Prompt, Question
from vagusmaker.kinds.program.questions import ProgramQuestion, StoredForm, StoredQuestion
from vagusmaker.kinds.rows.origin import Skips
from vagusmaker.kinds.rows.settings import FileName, TableSettings
from vagusmaker.kinds.rows.source import input_path, open_table, rows_to_skip
from vagusmaker.kinds.typed import Field, PromptText, TaskNumber, TypedKind, seed_salt
from vagusmaker.tables.reader import Table

# A question is needed from when it is asked until its window has settled. The relay chooses how large it is.
CACHED_CHARACTERS = 8_000_000
CACHED_FORMS = 64
# What a question is charged beyond its text, which also limits their number.
_OVERHEAD = 1_000
MAX_DOCUMENT_BYTES = 2 << 20
Budget = Annotated[int, Limits(ge=1, le=10**9)]
Document = TypeVar("Document", bound=BaseModel)


class Settings(TableSettings, frozen=True):
    program: FileName
    input: FileName | None = None
    max_questions: Budget = 10_000
    questions_per_row: Budget | None = None
    system: PromptText | None = None


class Spec(BaseModel, extra="forbid", frozen=True):
    # Only the file's name, for people.
    program: Annotated[StrictStr, Limits(max_length=255)]
    steps: Budget
    job_pass: Pass = Pass.ROSTER
    earlier: list[TaskNumber] = []
    fresh: TaskNumber | None = None


class Program(TypedKind):
    name = "program"
    keys = tuple(Settings.model_fields)
    independent = open_ended = True
    malformed_reply_advice = "give that `ask` some `examples`, or use another model"

    # Only a task that was loaded from its task file has these.
    path: Path
    table: Table | None = None
    skipped = Skips(b"")
    notes: Sequence[str] = ()
    limit: int | None = None
    system: str | None = None

    def __init__(self, spec: Spec, store: Store) -> None:
        self._spec, self._store = spec, store
        self.steps, self.job_pass, self.earlier_tasks = spec.steps, spec.job_pass, spec.earlier
        self.fresh_since = spec.fresh or 0
        self.seed_salt = seed_salt(spec.job_pass, self.fresh_since)
        self._questions: OrderedDict[bytes, StoredQuestion] = OrderedDict()
        self._cached, self._caching = 0, threading.Lock()
        self._form = lru_cache(CACHED_FORMS)(lambda cid: self._read(cid, StoredForm))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        own = Settings.model_validate(settings)
        path = input_path(folder, own.program)
        if not path.is_file():
            raise BadSetting("program", f"there is no file {path}; name the Python file that has `main`")
        kind = cls(Spec(program=path.name, steps=own.max_questions), store)
        kind.path, kind.system = path, own.system
        if own.input:
            kind.table = open_table(input_path(folder, own.input), (), None, own)
            kind.skipped, kind.notes = rows_to_skip(kind.table, (), own)
        rows = kind.table.size if kind.table else 1
        kind.steps_per_row = own.questions_per_row or -(-own.max_questions // rows)
        return kind

    @classmethod
    def first_steps(cls, settings: Mapping[str, Any], folder: Path, store: Store, limit: int) -> Self:
        """The rule is planned for the whole table, so that a full run can reuse these rows."""
        kind = cls.from_settings(settings, folder, store)
        kind.limit = limit
        return kind

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], store: Store) -> Self:
        return cls(Spec.model_validate(spec), store)

    def spec(self) -> dict[str, Any]:
        return self._spec.model_dump(mode="json", exclude_defaults=True)

    @property
    def source_files(self) -> list[Path]:
        return [self.path, *([self.table.path] if self.table else [])]

    def part(self, job_pass: Pass, earlier: Iterable[int], since: int, steps: int | None = None) -> Self:
        """One of the job's tasks."""
        changes = {
            "job_pass": job_pass,
            "earlier": sorted(earlier),
            "fresh": since or None,
            "steps": steps or self.steps,
        }
        return type(self)(self._spec.model_copy(update=changes), self._store)

    def field(self, question: Question) -> Field:
        stored = self._stored(question.digest)
        return ProgramQuestion(tuple(stored.prompts), self._form(stored.form.cid)).field(stored.field)

    def prompt_wording(self, question: Question, turn: int) -> Prompt:
        stored = self._stored(question.digest)
        return self._form(stored.form.cid).form.prompt(
            stored.prompts[turn % len(stored.prompts)], stored.rivals
        )

    def whole_prompt(self, question: Question) -> Prompt:
        return self.prompt_wording(question, 0)

    def describe(self, question: Question) -> str:
        name = self.field(question).name
        return self.prompt(question) + f"\n\nThis step is the field {name}." * bool(name)

    def explorer_title(self) -> str:
        return f"Program {self._spec.program}"

    def _stored(self, digest: bytes) -> StoredQuestion:
        if stored := self._questions.get(digest):
            return stored
        return self.keep(digest, self._read(from_digest(digest), StoredQuestion))

    def keep(self, digest: bytes, stored: StoredQuestion) -> StoredQuestion:
        """Whoever has just written a question can spare this process from reading it back."""
        names = self._form(stored.form.cid).form.names
        if stored.field not in names:
            raise EvidenceInvalid(
                f"the question {from_digest(digest)} asks for a field that its form does not have"
            )
        self.steps_per_reply = max(self.steps_per_reply, len(names))
        with self._caching:
            self._cached += (stored.size + _OVERHEAD) * (digest not in self._questions)
            self._questions[digest] = stored
            while self._cached > CACHED_CHARACTERS:
                self._cached -= self._questions.popitem(last=False)[1].size + _OVERHEAD
        return stored

    def _read(self, cid: str, shape: type[Document]) -> Document:
        """The relay wrote it, so it is checked."""
        try:
            return shape.model_validate(get_document(self._store, cid, MAX_DOCUMENT_BYTES))
        except ValidationError:
            raise EvidenceInvalid(f"document {cid} is not a program's question, or the form of one") from None
