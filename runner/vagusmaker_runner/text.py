"""Pieces of messages. Text that comes from users and models is made safe to show."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from vagusmaker.errors import BadInput

if TYPE_CHECKING:
    from vagusmaker.chain.contract import Token

# Control characters other than tab and newline, marks that reorder text, and lone surrogates.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text, with the characters that would control a terminal replaced by their escape codes."""
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(re.sub(r"\s*[\n\t]\s*", " ", text.strip()))


def aligned(fields: Mapping[str, object]) -> str:
    """One line for each name and value, with the values in a column."""
    width = max(map(len, fields))
    return "\n".join(f"{name:{width}}  {value}" for name, value in fields.items())


def amount(token: "Token", units: int) -> str:
    """Anyone may create a task, so its token may lack decimals or have any text as its symbol."""
    try:
        return one_line(token.show(units))
    except BadInput:
        return f"{units:,} units"


def scope_name(scope: int | None) -> str:
    """A safety scope is a task's number, or 0 or None for the whole system."""
    return f"task {scope}" if scope else "the system"
