"""A sponsor's regular expression, made safe to run on other people's nodes."""

import math
import unicodedata
from functools import lru_cache

import regex

from vagusmaker.answers.types import normalise
from vagusmaker.kinds.base import Discard
from vagusmaker.textfiles import quote

MATCH_SECONDS = 0.5
MAX_PATTERN_SIZE = 200_000
TOO_SLOW = "pattern took too long"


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
        self.names = sorted(self._pattern.groupindex, key=self._pattern.groupindex.__getitem__)
        # All of a reply's fields share one match, and so one time-out.
        self._matches = lru_cache(16)(self._match)

    def find(self, reply: str, name: str) -> set[str]:
        """All that the group of this name matches, or with no name the first group."""
        matches = self._matches(reply)
        if matches is None:
            raise Discard(TOO_SLOW)
        return {normalise(match[name or 1] or "") for match in matches} - {""}

    def _match(self, reply: str) -> list[regex.Match[str]] | None:
        try:
            return list(self._pattern.finditer(normalise(reply), timeout=MATCH_SECONDS))
        except (TimeoutError, MemoryError):
            return None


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
