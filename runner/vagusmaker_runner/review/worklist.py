"""The rows that wait for a person in the review page, and the answers that are typed but not yet recorded."""

import json
import threading
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path

from vagusmaker.answers.form import NULL
from vagusmaker.answers.types import Boolean, Choices
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Chat
from vagusmaker.kinds.typed import Field
from vagusmaker.outcomes import REPLY_CHARACTERS
from vagusmaker_runner import Json
from vagusmaker_runner.home import Home
from vagusmaker_runner.review.actions import Review
from vagusmaker_runner.review.sheet import Ruling, field_to_rule, key_of
from vagusmaker_runner.run.answers import Answers, Asked, Entry
from vagusmaker_runner.run.decisions import job_name

MOST_CHOICES = 12
# By an entry's key, the text that is typed in each of its fields.
Drafts = dict[str, list[str]]


class Worklist:
    """Safe to share between threads. Nothing that it returns tells how the voters answered a sampled row."""

    def __init__(self, review: Review, home: Home, task_file: Path, size: int | None) -> None:
        self._review, self._home, self._title = review, home, task_file.name
        self._file = f"{job_name(task_file)}-drafts"
        self._recording = threading.Lock()
        self._load(size)
        if self._entries:
            # Whatever needs the terminal, a password or a damaged file, comes before any work is done.
            _ = review.sender, self._drafts()

    def overview(self) -> Json:
        entries, drafts = self._entries, self._drafts()
        rows = [{"key": key, "row": entry.row, "answered": key in drafts} for key, entry in entries.items()]
        return {"title": self._title, "rows": rows}

    def row(self, key: str) -> Json:
        entry = self._entry(key)
        typed = self._drafts().get(key) or [""] * len(entry.asked)
        prompt = _prompt(_field(entry.asked[0]))
        return self._heading(entry) | {
            "prompt": prompt,
            "fields": [
                self._describe(asked, entry.is_undecided) | _reading(asked, text)
                for asked, text in zip(entry.asked, typed, strict=True)
            ],
        }

    def keep(self, key: str, typed: Sequence[str]) -> list[Json]:
        """Save a row's text whether or not it fits, and say how each field reads."""
        entry = self._entry(key)
        if len(typed) != len(entry.asked):
            raise BadInput(f"row {entry.row:,} takes one text for each of its {len(entry.asked)} fields")
        with self._home.lock(self._file):
            drafts = self._drafts() | {key: list(typed)}
            self._save({each: texts for each, texts in drafts.items() if "".join(texts).strip()})
        return list(map(_reading, entry.asked, typed))

    def pending(self) -> Json:
        """All that `record` would record, and the digest that it takes as proof that a person was shown this."""
        entries = self._entries
        drafts = self._drafts_for(entries)
        rows = [
            self._heading(entries[key])
            | {"key": key, "fields": list(map(_reading, entries[key].asked, typed))}
            for key, typed in drafts.items()
        ]
        return {"rows": rows, "digest": _digest(drafts)}

    def record(self, digest: str) -> Json:
        """Drafts are dropped only once they are on chain, and only if they have not been changed meanwhile."""
        with self._recording:
            drafts = self._drafts_for(self._entries)
            if not drafts or digest != _digest(drafts):
                raise BadInput(
                    "the answers have changed since this list was made; reload the page to see them"
                )
            result = self._review.record(partial(self._rulings, drafts))
            self._load(None)
            with self._home.lock(self._file):
                self._save({key: typed for key, typed in self._drafts().items() if typed != drafts.get(key)})
        return result

    def _load(self, size: int | None) -> None:
        with self._review.answers() as answers:
            entries, self.counts = self._review.waiting(answers, size)
        self._columns, self._show = answers.prompt_columns, answers.kind.show
        # A program's fields are drawn one by one, and a reply for one of them gives the others away.
        self._unseen = {_field(each.asked[0]).text for each in entries.values() if not each.is_undecided}
        self._entries = entries

    def _rulings(self, drafts: Drafts, answers: Answers) -> list[Ruling]:
        found: dict[str, Entry] = {}
        for entry in answers.entries():
            if (key := key_of(entry)) in drafts:
                found.setdefault(key, entry)
        rulings = []
        for key, typed in drafts.items():
            row = self._entries[key].row
            if key not in found:
                raise BadInput(
                    f"the job no longer has the question of row {row:,}; undo the change to its files, "
                    "or start `vagusmaker review --web` again"
                )
            try:
                rulings += [
                    Ruling(found[key].row, asked, field_to_rule(asked).read(text))
                    for asked, text in zip(found[key].asked, typed, strict=True)
                    if text.strip()
                ]
            except BadInput as error:
                raise BadInput(f"in row {row:,}, {error}") from None
        return rulings

    def _entry(self, key: str) -> Entry:
        if not (entry := self._entries.get(key)):
            raise BadInput("that row no longer waits for an answer; reload the page")
        return entry

    def _heading(self, entry: Entry) -> Json:
        cells = list(zip(self._columns, entry.cells, strict=True))
        return {"row": entry.row, "sampled": not entry.is_undecided, "cells": cells}

    def _describe(self, asked: Asked, shows_votes: bool) -> Json:
        """`settled` is the answer of a field that needs none. `options` are the candidates, and then the choices."""
        field, decision = _field(asked), asked.decision
        answer_type = field.form.types[field.name]
        outcome = decision.outcome if shows_votes and decision.status == "undecided" else None
        options: dict[str, Json] = {}
        for answer, votes, reply in outcome.candidates if outcome else ():
            text, cut = self._show(answer), "…" * (len(reply) == REPLY_CHARACTERS)
            shown = None if field.text in self._unseen else cut + reply
            # A seat can sign any bytes, and a long answer is only its hash if the evidence is missing.
            fits = _reading(asked, text)["answer"] == text and text.encode() == answer.rstrip(b"\0")
            options[text] = {"votes": votes, "reply": shown, "fits": fits}
        choices = answer_type.names if isinstance(answer_type, Choices) else []
        choices = ["true", "false"] if isinstance(answer_type, Boolean) else choices
        for text in choices * (len(choices) <= MOST_CHOICES) + [NULL.decode()] * field.form.has_fields:
            options.setdefault(text, {"fits": True})
        # Of a sampled row, only what the person has recorded beside these very votes.
        settled = decision.answer if shows_votes else decision.ruling * (decision.ruled == decision.outcome)
        return {
            "wanted": answer_type.wanted,
            "nullable": field.form.has_fields,
            "reason": outcome and outcome.reason,
            "settled": self._show(settled) if settled else None,
            "options": [{"answer": text, **option} for text, option in options.items()],
        }

    def _drafts(self) -> Drafts:
        return self._home.read_json(self._file) or {}

    def _drafts_for(self, entries: dict[str, Entry]) -> Drafts:
        """The others stay on file, since an edit to the task file may be undone."""
        drafts = self._drafts()
        return {key: drafts[key] for key in entries if key in drafts}

    def _save(self, drafts: Drafts) -> None:
        self._home.write_json(self._file, drafts)


def _field(asked: Asked) -> Field:
    assert asked.field, "only typed answers are reviewed"
    return asked.field


def _prompt(field: Field) -> list[tuple[str, str]]:
    """The messages that a voter was sent, as role and text. A program's first wording stands for all."""
    prompt = field.form.prompt(field.text.partition("\0")[0])
    return [*prompt.earlier, ("user", prompt.text)] if isinstance(prompt, Chat) else [("user", prompt)]


def _reading(asked: Asked, typed: str) -> Json:
    reading: Json = {"name": asked.name, "typed": typed, "answer": None, "error": None}
    try:
        return reading | {"answer": field_to_rule(asked).read(typed).decode()} if typed.strip() else reading
    except BadInput as error:
        return reading | {"error": str(error)}


def _digest(drafts: Drafts) -> str:
    return sha256(json.dumps(drafts).encode()).hexdigest()
