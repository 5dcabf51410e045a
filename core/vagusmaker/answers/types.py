"""Answer types. Votes agree when they mean the same, so each type has one canonical form that goes on chain.

Nodes and the audit must read a reply alike, so what a type accepts may grow but never change or shrink.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import regex

from vagusmaker.kinds.base import Discard
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_votable
from vagusmaker.textfiles import quote, suggest

# A type as people write it: its name, or a list of choices.
TypeName = str | list[str]
Value = str | int | Decimal | date | bool | None

INVENTED = "quote not in the question"
MAX_CHOICES = 10_000

# Latin, ideographic, full-width, Devanagari, Urdu, Armenian and Ethiopic.
FULL_STOPS = ".\u3002\uff0e\u0964\u06d4\u0589\u1362"
_WRAPPERS = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r"```(?:(?:json|text|txt|plaintext|markdown|md)[ \t]*\r?\n)?(?P<inner>.+)```",
        r"(\*{0,2}|__)(?:(?:final )?answer|label|result|output|category)(?:[:\uff1a]\1|\1[:\uff1a])(?P<inner>.+)",
        rf"(?P<inner>.+)[{FULL_STOPS}]",
        r"""(\*\*|__|[*_`"'])(?P<inner>(?:(?!\1).)+)\1""",
        "[\u201c\u201e\u2018\u00ab\u300c](?P<inner>[^\u201c\u201d\u00bb\u300d]+)[\u201c\u201d\u2019\u00bb\u300d]",
    )
]
_MOST_WRAPPERS = 8


def normalise(text: str) -> str:
    """One spelling for texts that look the same, so that equal answers vote together."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n")).strip()


def encode_answer(text: str) -> bytes:
    """`text` as a vote carries it."""
    # Zeros pad a word, and a lone surrogate has no UTF-8 form.
    if re.search(r"[\0\ud800-\udfff]", text):
        raise Discard(Discard.MALFORMED)
    answer = text.encode()
    if not is_votable(answer):
        raise Discard(Discard.TOO_LONG if answer else Discard.MALFORMED)
    return answer


def unwrappings(text: str) -> Iterator[str]:
    """The text, and then what is left as each wrapper comes off."""
    yield text
    for _ in range(_MOST_WRAPPERS):
        found = next(filter(None, (wrapper.fullmatch(text) for wrapper in _WRAPPERS)), None)
        if not found:
            return
        yield (text := found["inner"].strip())


class AnswerType(ABC):
    # What a model is told to reply with, and what a person is told to type.
    wanted: str
    schema: dict[str, Any] = {"type": "string"}  # noqa: RUF012

    def read(self, text: str, source: str) -> bytes:
        """The canonical form of `text`, which answers a question about `source`. Raises `Discard`."""
        for inner in unwrappings(normalise(text)):
            if len(inner) <= MAX_ANSWER_BYTES and (found := self.canonical(inner)) is not None:
                return encode_answer(found)
        raise Discard(Discard.MALFORMED)

    @abstractmethod
    def canonical(self, text: str) -> str | None:
        """None unless the whole text is a value of this type."""

    def value(self, canonical: str) -> Value:
        return canonical

    def advice(self, text: str) -> str:
        """For a person who typed something else."""
        return f"write {self.wanted}"


class Number(AnswerType):
    wanted = "a number"
    schema = {"type": "number"}  # noqa: RUF012

    _CURRENCY = (
        r"(?:(?:US|AU?|CA?|NZ|HK|R|S)?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK"
        r"|PLN|CZK|BRL|MXN|ZAR)"
    )
    _AMOUNT = re.compile(
        rf"(?:([-+]?){_CURRENCY}\s?)?([-+]?)([.0-9][-+0-9eE.,'\u2019\s]*?)(?:\s?{_CURRENCY})?"
    )
    # Each spelling, with the mark that it has between thousands. The first that fits wins, so 12,500 is whole.
    _SPELLINGS = (
        (re.compile(r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"), ""),
        (re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?"), ","),
        (re.compile(r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?"), ","),
        (
            re.compile(r"[1-9][0-9]{0,2}(?:[ '\u2019\u00a0\u202f][0-9]{3})+(?:[.,][0-9]+)?"),
            " '\u2019\u00a0\u202f",
        ),
        (re.compile(r"[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+,[0-9]+|(?:\.[0-9]{3}){2,})"), "."),
        (re.compile(r"[0-9]+,[0-9]{1,2}|0,[0-9]+"), ""),
    )

    def canonical(self, text: str) -> str | None:
        found = self._AMOUNT.fullmatch(text.replace("\u2212", "-"))
        if not found or (found[1] and found[2]):
            return None
        # Money rarely has three decimals, so €1.250 may well be over a thousand.
        if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", found[3]) and found[0].lstrip("-+") != found[3]:
            return None
        for spelling, marks in self._SPELLINGS:
            if spelling.fullmatch(found[3]):
                plain = f"{Decimal(found[3].translate(dict.fromkeys(map(ord, marks))).replace(',', '.')):f}"
                plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
                return f"-{plain}" if "-" in (found[1], found[2]) and plain != "0" else plain
        return None

    def value(self, canonical: str) -> Value:
        return Decimal(canonical)


class Integer(Number):
    wanted = "a whole number"
    schema = {"type": "integer"}  # noqa: RUF012

    def canonical(self, text: str) -> str | None:
        number = super().canonical(text)
        return None if number is None or "." in number else number

    def value(self, canonical: str) -> Value:
        return int(canonical)


class Date(AnswerType):
    wanted = "a date, as YYYY-MM-DD"

    _MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
    _FILLER = re.compile(
        r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b|(?<=[0-9])(?:st|nd|rd|th)\b"
    )
    _DAY, _MONTH, _YEAR = "(?P<day>[0-9]{1,2})", "(?P<month>[0-9]{1,2})", "(?P<year>[0-9]{4})"
    _ORDERS = tuple(
        map(
            re.compile,
            (
                f"{_YEAR} {_MONTH} {_DAY}(?:[t ]00:00(?::00)?z?)?",
                f"{_DAY} (?:of )?(?P<month>[a-z]{{3,9}}) {_YEAR}",
                f"(?P<month>[a-z]{{3,9}}) {_DAY} {_YEAR}",
                f"{_DAY} {_MONTH} {_YEAR}",
                f"{_MONTH} {_DAY} {_YEAR}",
            ),
        )
    )

    def canonical(self, text: str) -> str | None:
        words = " ".join(re.sub(r"[-/.,]", " ", self._FILLER.sub("", text.lower())).split())
        readings = set()
        for found in filter(None, (order.fullmatch(words) for order in self._ORDERS)):
            months = (
                number for number, name in enumerate(self._MONTHS, 1) if name.startswith(found["month"])
            )
            with suppress(ValueError):
                readings.add(date(int(found["year"]), int(next(months, found["month"])), int(found["day"])))
        # 03/04/2026 has two.
        return readings.pop().isoformat() if len(readings) == 1 else None

    def value(self, canonical: str) -> Value:
        return datetime.fromisoformat(canonical).date()

    def advice(self, text: str) -> str:
        return "write a date that can be read in only one way, such as 2026-03-04 or 4 March 2026"


class Boolean(AnswerType):
    wanted = "true or false"
    schema = {"type": "boolean"}  # noqa: RUF012

    def canonical(self, text: str) -> str | None:
        return {"true": "true", "yes": "true", "false": "false", "no": "false"}.get(text.lower())

    def value(self, canonical: str) -> Value:
        return canonical == "true"


class Text(AnswerType):
    """It has no wrapping, since a full stop or a quotation mark may be part of it."""

    wanted = "the answer as plain text"

    def read(self, text: str, source: str) -> bytes:
        return encode_answer(self.canonical(text))

    def canonical(self, text: str) -> str:
        return normalise(text)

    def advice(self, text: str) -> str:
        return f"use 1 to {MAX_ANSWER_BYTES:,} bytes"


class Quote(Text):
    wanted = "words copied exactly from the text"

    # A place within a word or a number. Scripts without spaces have no edges of words to respect.
    _LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]"
    _WITHIN = regex.compile(
        rf"(?<={_LETTER}){_LETTER}|(?<=[0-9][.,]|(?<!\w)[-\u2212])[0-9]|(?<=[0-9])[.,][0-9]", regex.V1
    )
    _MOST_PLACES = 1_000

    def read(self, text: str, source: str) -> bytes:
        *wrapped, inner = unwrappings(normalise(text))
        # A row's own underscores or label belong to it. Its other marks do not, since a model may or may not copy them.
        whole = (each for each in wrapped if re.fullmatch(r"\w(?:.*\w)?", each, re.DOTALL))
        for each in (*whole, inner):
            if found := self._find(each, source):
                return encode_answer(found)
        raise Discard(INVENTED if inner else Discard.MALFORMED)

    def _find(self, text: str, source: str) -> str | None:
        wanted = _fold(text)[1] if len(text) <= MAX_ANSWER_BYTES else ""
        source, folded, places = _fold_source(source)
        at = -1
        for _ in range(self._MOST_PLACES):
            if not wanted or (at := folded.find(wanted, at + 1)) < 0:
                break
            start, end = places[at], places[at + len(wanted) - 1] + 1
            if not (self._WITHIN.match(source, start) or self._WITHIN.match(source, end)):
                return source[start:end]
        return None

    def advice(self, text: str) -> str:
        return "copy the words from the row"


def _fold(text: str) -> tuple[str, str, list[int]]:
    """The text in NFC, the same without case or spaces, and where in the first each character of that is."""
    text = normalise(text)
    kept = [
        (place, part) for place, each in enumerate(text) if not each.isspace() for part in each.casefold()
    ]
    folded = "".join(part for _, part in kept).replace("\u2019", "'")
    return text, folded, [place for place, _ in kept]


_fold_source = lru_cache(16)(_fold)


class Choices(AnswerType):
    def __init__(self, choices: Sequence[str], unwrap: bool = True) -> None:
        self._unwrap = unwrap
        self._choices: dict[str, str] = {}
        if len(choices) > MAX_CHOICES:
            raise ValueError(f"list at most {MAX_CHOICES:,}")
        for choice in choices:
            key = _choice_key(choice)
            if key in self._choices:
                raise ValueError(
                    f"{quote(self._choices[key])} and {quote(choice)} match the same replies; keep one"
                )
            try:
                self._choices[key] = encode_answer(choice.strip()).decode()
            except Discard:
                raise ValueError(f"each must be text of 1 to {MAX_ANSWER_BYTES:,} bytes") from None
        if len(self._choices) < 2:
            raise ValueError("list at least two, as in [positive, negative]")
        self.names = list(self._choices.values())
        self.wanted = "one of: " + ", ".join(self.names)
        self.schema = {"type": "string", "enum": self.names}

    def read(self, text: str, source: str) -> bytes:
        if choice := self.canonical(text):
            return choice.encode()
        if self._unwrap:
            return super().read(text, source)
        raise Discard(Discard.MALFORMED)

    def canonical(self, text: str) -> str | None:
        return self._choices.get(_choice_key(text))

    def advice(self, text: str) -> str:
        return suggest(text, self.names)


def _choice_key(text: str) -> str:
    text = normalise(text)
    if len(text) > 1 and text[-1] in FULL_STOPS:
        text = text[:-1].rstrip()
    # Converting to upper case first, and dropping the dot, also pairs the Turkish forms of I.
    return unicodedata.normalize("NFC", text.upper().casefold().replace("i\u0307", "i"))


TYPES = {
    "integer": Integer(),
    "number": Number(),
    "date": Date(),
    "boolean": Boolean(),
    "quote": Quote(),
    "text": Text(),
}


def type_name(typed: object) -> TypeName:
    """A type in the one spelling that specs hold. Raises `ValueError` with the fix."""
    if isinstance(typed, list | tuple) and all(isinstance(choice, str) for choice in typed):
        Choices(typed)
        return list(typed)
    name = typed.strip().lower() if isinstance(typed, str) else ""
    if name not in TYPES:
        raise ValueError(
            f"{quote(typed)} is not a type, or a list of choices such as [yes, no]; {suggest(name, TYPES)}"
        )
    return name
