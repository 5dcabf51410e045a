"""How a row becomes a question, by a prompt's `{column}` placeholders."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from vagusmaker.errors import BadInput
from vagusmaker.tables.columns import column_key

PREVIOUS = "previous"
# The most characters that a row may put in its prompt. Repeated placeholders could otherwise fill a node's memory.
MAX_FILLED = 8_000_000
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


class PromptTooLarge(BadInput, ValueError):
    """As a `ValueError`, it makes a node refuse the question."""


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
    size = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal size
        text = match[1] or values.get(match[2].strip(), match[0])
        if (size := size + len(text)) > MAX_FILLED:
            raise PromptTooLarge(
                f"a row puts over {MAX_FILLED:,} characters in the prompt; shorten it, or use fewer placeholders"
            )
        return text

    return BRACES.sub(replace, prompt)
