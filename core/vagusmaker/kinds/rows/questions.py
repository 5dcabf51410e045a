"""How a row becomes a question, by a prompt's `{column}` placeholders, and how a reply becomes an answer."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

import regex

from vagusmaker.kinds.base import Discard
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_votable
from vagusmaker.tables.columns import column_key
from vagusmaker.textfiles import quote

PREVIOUS = "previous"
# A name in doubled braces, or a name in single ones.
BRACES = re.compile(r"\{(\{[^{}\n]+\})\}|\{([^{}\n]+)\}")
UNCLOSED = re.compile(r"\{(\w+)\b(?! *[:=,])")
# What sets JSON, code and sets apart from a name. An apostrophe within a word does not.
PUNCTUATION = re.compile(r"""[":,;=|<>\\]|(?<!\w)'|'(?![\w ])""")
# What stands between a key and its value, or between alternatives.
SEPARATORS = frozenset(":=|")
# A name as Python's format strings and Jinja write it: `price:.2f`, `row.text`, `row["text"]`, `text | trim`.
FORMATTED = re.compile(r"(.+):(?:[<>^]\d+|,|,?\.\d+[fs%]?|0?\d*[ds])")
JINJA = re.compile(r"""(?:\w+\.|\w+\[["'])?([\w ]+)(?:["']\])?\s*(?:\|.*)?""")

# Latin, ideographic, full-width, Devanagari, Urdu, Armenian and Ethiopic.
FULL_STOPS = tuple(".\u3002\uff0e\u0964\u06d4\u0589\u1362")
MATCH_SECONDS = 0.5
MAX_PATTERN_SIZE = 200_000
AMBIGUOUS = "several different answers"
TOO_SLOW = "pattern took too long"


def braced_names(prompt: str) -> list[str]:
    """Whatever stands in single braces, once each and in order. Some of it may not be a placeholder."""
    names = (match[2].strip() for match in BRACES.finditer(prompt) if match[2])
    return list(dict.fromkeys(filter(None, names)))


def must_be_column(name: str) -> bool:
    """Whether braces around `name` can only be a placeholder, so that it is an error if no column matches."""
    return name != PREVIOUS and any(map(str.isalpha, name)) and not PUNCTUATION.search(name)


def miswritten(prompt: str, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Braces that would be sent as text but seem meant as a placeholder, each with the likely name."""
    names = {column_key(name): name for name in (PREVIOUS, *columns) if name.strip()}
    used = set(map(column_key, braced_names(prompt)))
    for match in BRACES.finditer(prompt):
        inner = match[2] or match[1][1:-1]
        key = column_key(inner)
        if match[2]:
            if key in names:
                continue
            formatted = FORMATTED.fullmatch(key)
            meant = formatted[1] if formatted and formatted[1] in names else _nearest(key, names)
        elif inner != inner.strip():
            # Spaces within doubled braces are the habit of other template languages.
            jinja = JINJA.fullmatch(key[:200])
            meant = _nearest(jinja[1].strip() if jinja else key, names, 0 if jinja else 0.8)
        else:
            # Beside `{text}`, `{{text}}` is plainly an escape.
            meant = "" if key in used else _nearest(key, names, 0.75)
        if meant in names:
            yield match[0], names[meant]
    for match in UNCLOSED.finditer(BRACES.sub(" ", prompt)):
        if (key := column_key(match[1])) in names and key not in used:
            yield match[0], names[key]


def _nearest(key: str, names: Mapping[str, str], cutoff: float = 0.8) -> str:
    """`{"label": "x"}` and `{label=x}` are examples, however like a column's name they are."""
    possible = [name for name in names if SEPARATORS.intersection(key) <= set(name)]
    return next(iter(get_close_matches(key, possible, n=1, cutoff=cutoff)), "")


def fill(prompt: str, values: Mapping[str, str]) -> str:
    """Replace the placeholders in one pass, so that braces within a value stay text."""

    def replace(match: re.Match[str]) -> str:
        if escaped := match[1]:
            return escaped
        return values.get(match[2].strip(), match[0])

    return BRACES.sub(replace, prompt)


def encode_answer(text: str) -> bytes:
    """`text` as a vote carries it."""
    # Zeros pad a word, and a lone surrogate has no UTF-8 form.
    if regex.search(r"[\0\ud800-\udfff]", text):
        raise Discard(Discard.MALFORMED)
    answer = text.encode()
    if not is_votable(answer):
        raise Discard(Discard.TOO_LONG if answer else Discard.MALFORMED)
    return answer


def normalise(text: str) -> str:
    """One spelling for texts that look the same, so that equal answers vote together."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n")).strip()


class Choices:
    def __init__(self, choices: Sequence[str]) -> None:
        self._answers: dict[str, bytes] = {}
        for choice in choices:
            key = _choice_key(choice)
            if key in self._answers:
                first = self._answers[key].decode()
                raise ValueError(f"{quote(first)} and {quote(choice)} match the same replies; keep one")
            try:
                self._answers[key] = encode_answer(choice.strip())
            except Discard:
                raise ValueError(f"each must be text of 1 to {MAX_ANSWER_BYTES:,} bytes") from None
        if len(self._answers) < 2:
            raise ValueError("list at least two, as in [positive, negative]")

    def find(self, reply: str) -> bytes:
        answer = self._answers.get(_choice_key(reply))
        if answer is None:
            raise Discard(Discard.MALFORMED)
        return answer


class Pattern:
    def __init__(self, pattern: str) -> None:
        _check_cost(pattern)
        try:
            self._pattern = regex.compile(unicodedata.normalize("NFC", pattern), regex.MULTILINE)
        # The library's parser lets several kinds of error through on a malformed pattern.
        except Exception as error:
            raise ValueError(f"not a regular expression ({quote(str(error))}); correct it") from None
        if not self._pattern.groups:
            raise ValueError("put parentheses around the answer, as in 'Answer: (.+)'")

    def find(self, reply: str) -> bytes:
        try:
            matches = self._pattern.finditer(normalise(reply), timeout=MATCH_SECONDS)
            found = {normalise(match[1] or "") for match in matches} - {""}
        except (TimeoutError, MemoryError):
            raise Discard(TOO_SLOW) from None
        # Picking one of two answers would be a repair.
        if len(found) != 1:
            raise Discard(AMBIGUOUS if found else Discard.MALFORMED)
        return encode_answer(found.pop())


def _choice_key(text: str) -> str:
    text = normalise(text)
    if len(text) > 1 and text.endswith(FULL_STOPS):
        text = text[:-1].rstrip()
    # Converting to upper case first, and dropping the dot, also pairs the Turkish forms of I.
    return unicodedata.normalize("NFC", text.upper().casefold().replace("i\u0307", "i"))


def _check_cost(pattern: str) -> None:
    """Refuse a pattern that could exhaust a node's memory, which no time-out would prevent.

    Compiling writes out every required repeat, so repeats of groups multiply.
    """
    if regex.search(r"\(\?(?:[\w-]*[xfV][\w-]*[:)]|R|[-+]?[0-9]|&|P[>&])|\\g<", pattern):
        raise ValueError("recursion, \\g and the flags x, f and V are not supported; remove them")
    counts = [int(count) + 1 for count in regex.findall(r"(?<![)}])\{([0-9]+)", pattern)]
    nested = [int(count or 1) + 1 for count in regex.findall(r"(?<=[)}])(?:\{([0-9]+)|\+)", pattern)]
    if len(pattern) * max(counts, default=1) * math.prod(nested) > MAX_PATTERN_SIZE:
        raise ValueError("it has too many counted or nested repeats; use * in place of some")
