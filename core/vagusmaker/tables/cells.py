"""The values that a written table can hold, and their text."""

import re
from datetime import date
from decimal import Decimal

Cell = str | bool | int | float | Decimal | date | None

# Spreadsheets skip leading space, and some accept the full-width signs too. A cell that already looks
# guarded is guarded again, so that taking the guard off always gives back the cell.
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20])")
NUMBER_OR_SIGN = re.compile(r"'* *[-+][0-9.,]*(?:(?<=[0-9])[eE][-+]?[0-9]+)?%? *")


def cell_text(cell: Cell) -> str:
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case Decimal():
            return f"{cell:f}"
        case date():
            return cell.isoformat()
    return str(cell)


def guarded(cell: Cell) -> str:
    """The cell's text, with an apostrophe before it if a spreadsheet would run it as a formula."""
    text = cell_text(cell)
    return "'" + text if _needs_guard(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_guard(text) else text


def _needs_guard(text: str) -> bool:
    return bool(FORMULA.match(text)) and not NUMBER_OR_SIGN.fullmatch(text)
