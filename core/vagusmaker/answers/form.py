"""The form of an answer: what a model is told to reply, and how each field is read from its reply."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property, lru_cache
from hashlib import blake2b

from vagusmaker.answers.pattern import Pattern
from vagusmaker.answers.types import TYPES, AnswerType, Choices, Text, TypeName, Value, type_name, unwrappings
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Chat, Discard, Prompt
from vagusmaker.tables.answers import FIXED_COLUMNS
from vagusmaker.tables.columns import column_key
from vagusmaker.textfiles import quote

# The name of the only field of an answer that has no fields.
WHOLE = ""
# A field's vote for "not stated".
NULL = b"null"
AMBIGUOUS = "several different answers"
MISSING_FIELD = "field missing from the reply"
MAX_FIELDS = 64
MAX_EXAMPLES = 100
MAX_INSTRUCTION = 20_000
# Those of the output and the review sheet.
_COLUMNS = (*FIXED_COLUMNS, "row", "candidates", "key")

Example = tuple[str, str]


class Form:
    """With `instructs`, the prompt ends by saying how to reply. `unwrap` is false for choices in old specs."""

    def __init__(
        self,
        types: Mapping[str, TypeName],
        system: str | None = None,
        examples: Sequence[Example] = (),
        pattern: str | None = None,
        instructs: bool = True,
        unwrap: bool = True,
    ) -> None:
        self.names = list(types)
        self.has_fields = self.names != [WHOLE]
        self.has_quotes = "quote" in types.values()
        self.types: dict[str, AnswerType] = {
            name: TYPES[each] if isinstance(each, str) else Choices(each, unwrap)
            for name, each in types.items()
        }
        self._pattern = Pattern(pattern) if pattern else None
        self._instructs = instructs and not pattern
        self._system, self._examples = system, examples
        if len(self._instruction) > MAX_INSTRUCTION:
            raise ValueError(
                f"the choices are listed in every prompt, so keep them under {MAX_INSTRUCTION:,} characters"
            )
        parts = [list(types.items()), pattern, system, examples, self._instruction]
        self.identity = blake2b(json.dumps(parts).encode()).digest()

    def prompt(self, text: str, rivals: str = "") -> Prompt:
        """All that a model is sent. A second look has `rivals`."""
        if rivals:
            # The prompt stays last, since its ending is what makes a small model answer and not explain.
            text = (
                "Earlier replies to the question at the end disagreed, and any of them may be wrong:\n"
                f"{rivals}\n\nGive your own answer.\n\n{text}"
            )
        if self._earlier or self._schema:
            return Chat(self._instructed(text), self._earlier, self._schema)
        return self._instructed(text)

    def _instructed(self, text: str) -> str:
        return f"{text.rstrip()}\n\n{self._instruction}" if self._instructs else text

    def question_hash(self, text: str, name: str, source: str) -> bytes:
        """What a field of a question is known by."""
        return blake2b(self.identity + json.dumps([text, name, source]).encode(), digest_size=16).digest()

    def parse(self, reply: str, name: str, source: str) -> bytes:
        """One field's answer in a reply to a question about `source`. Raises `Discard`."""
        found = {self._canonical(text, name, source) for text in self._texts(reply, name)}
        # Picking one of two answers would be a repair.
        if len(found) != 1:
            raise Discard(AMBIGUOUS if found else Discard.MALFORMED)
        return found.pop()

    def read(self, text: str, name: str, source: str) -> bytes:
        """One field's answer as a person typed it."""
        try:
            return self._canonical(text, name, source)
        except Discard:
            what = f"to {quote(name)}" if name else "to this task"
            null = " (null means that it is not stated)" * self.has_fields
            raise BadInput(
                f"{quote(text)} is not an answer {what}; {self.types[name].advice(text)}{null}"
            ) from None

    def value(self, answer: bytes, name: str) -> Value:
        """A seat can sign any bytes, so an answer that is not of its type stays text."""
        text, answer_type = answer.decode(errors="replace"), self.types[name]
        if self.has_fields and answer == NULL:
            return None
        return answer_type.value(text) if answer_type.canonical(text) == text else text

    def example_reply(self, reply: str | Mapping[str, str], source: str) -> str:
        """An example's reply as a model is shown it. Raises `ValueError` if a model's would be discarded."""
        if not isinstance(reply, str) and (self._pattern or not self.has_fields):
            raise ValueError("its reply must be text, written as a model should write it")
        text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        answers = []
        for name in self.names:
            try:
                answers.append(self.parse(text, name, source))
            except Discard as discard:
                where = f"for {quote(name)}, " * bool(name)
                raise ValueError(
                    f"{where}its reply {quote(text)} would be discarded ({discard.reason})"
                ) from None
        # A small model copies spaces badly, and where a schema forbids them it writes null or nonsense instead.
        return text if isinstance(reply, str) else self.to_json(answers, space="")

    def to_json(self, answers: Sequence[bytes], space: str = " ") -> str:
        """An answer for each field, as one object. An empty one is left out."""
        members = (
            f"{json.dumps(name, ensure_ascii=False)}:{space}{self._json(answer, name)}"
            for name, answer in zip(self.names, answers, strict=True)
            if answer
        )
        return "{" + f",{space}".join(members) + "}"

    def _json(self, answer: bytes, name: str) -> str:
        value = self.value(answer, name)
        return (
            json.dumps(str(value), ensure_ascii=False) if isinstance(value, str | date) else answer.decode()
        )

    def _canonical(self, text: str, name: str, source: str) -> bytes:
        # "Null" may be somebody's name.
        spelling = text.strip() if isinstance(self.types[name], Text) else text.strip().lower()
        if self.has_fields and spelling == "null":
            return NULL
        return self.types[name].read(text, source)

    def _texts(self, reply: str, name: str) -> set[str]:
        """What the reply says for the field, before its type is applied."""
        if self._pattern:
            return self._pattern.find(reply, name)
        if self.has_fields:
            members = _members(reply[reply.find("{") : reply.rfind("}") + 1])
            if members and _key(name) not in members:
                raise Discard(MISSING_FIELD)
            return members.get(_key(name), set())
        if self._instructs and "{" in reply:
            *_, inner = unwrappings(reply.strip())
            if list(members := _members(inner)) == ["answer"]:
                return members["answer"] - {"null"}
        return {reply}

    @cached_property
    def _instruction(self) -> str:
        """This is part of every typed question, so changing a word changes the meaning of stored specs."""
        if not self._instructs:
            return ""
        if not self.has_fields:
            return f"Reply with only {self.types[WHOLE].wanted}."
        lines = (
            f"{json.dumps(name, ensure_ascii=False)}: {each.wanted}" for name, each in self.types.items()
        )
        return "\n".join(
            ["Reply with only a JSON object that has these keys. Use null for what is not stated.", *lines]
        )

    @cached_property
    def _earlier(self) -> tuple[tuple[str, str], ...]:
        messages = [("system", self._system)] if self._system else []
        for question, reply in self._examples:
            messages += [("user", self._instructed(question)), ("assistant", reply)]
        return tuple(messages)

    @cached_property
    def _schema(self) -> str:
        # A schema must be of an object, and would stop a model from following examples of a bare answer.
        if not self._instructs or (self._examples and not self.has_fields):
            return ""
        properties = {
            name or "answer": {"anyOf": [each.schema, {"type": "null"}]} if name else each.schema
            for name, each in self.types.items()
        }
        closed = {"required": list(properties), "additionalProperties": False}
        return json.dumps({"type": "object", "properties": properties, **closed})


def field_types(fields: Mapping[str, object], reserved: Sequence[str] = _COLUMNS) -> dict[str, TypeName]:
    """Checks the names and types of fields. Raises `ValueError` with the fix."""
    if not 0 < len(fields) <= MAX_FIELDS:
        raise ValueError(f"name 1 to {MAX_FIELDS} fields, each with its type, as in `total: number`")
    types: dict[str, TypeName] = {}
    for name, typed in fields.items():
        if not (isinstance(name, str) and _key(name) and len(name) <= 100 and name.isprintable()):
            raise ValueError(f"{quote(name)} cannot name a field; use 1 to 100 printable characters")
        if column_key(name) in reserved or _key(name) in map(_key, types):
            raise ValueError(
                f"the output or the review sheet would have two columns called {quote(name)}; rename it"
            )
        try:
            types[name] = each = type_name(typed)
        except ValueError as error:
            raise ValueError(f"for {quote(name)}, {error}") from None
        if isinstance(each, list) and Choices(each).canonical("null"):
            raise ValueError(f"every field may be null, which means not stated; remove it from {quote(name)}")
    return types


def _key(name: str) -> str:
    return column_key(name.replace("_", " "))


@lru_cache(256)
def _members(text: str) -> dict[str, set[str]]:
    """The plain values under each key of a JSON object, as text. Empty if it is not one."""
    members: dict[str, set[str]] = {}
    with suppress(ValueError, RecursionError):
        pairs = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple, strict=False)
        for key, value in pairs if isinstance(pairs, tuple) else ():
            texts = members.setdefault(_key(key), set())
            if isinstance(value, str | bool | None):
                texts.add(value if isinstance(value, str) else json.dumps(value))
    return members
