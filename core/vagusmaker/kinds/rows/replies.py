"""The two ways to find the answer in a reply: a list of choices, or a pattern."""

import math
import unicodedata
from collections.abc import Sequence

import regex

from vagusmaker.kinds.base import Discard
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_votable
from vagusmaker.textfiles import quote

# Latin, ideographic, full-width, Devanagari, Urdu, Armenian and Ethiopic.
FULL_STOPS = tuple(".\u3002\uff0e\u0964\u06d4\u0589\u1362")
MATCH_SECONDS = 0.5
MAX_PATTERN_SIZE = 200_000
AMBIGUOUS = "several different answers"
TOO_SLOW = "pattern took too long"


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
