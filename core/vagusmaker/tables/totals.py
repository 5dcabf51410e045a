"""Rows that look like a table's totals or units, and not like its data."""

import re
from collections.abc import Iterator
from itertools import islice

from vagusmaker.tables.reader import Table

# A plain "Total" may be a name, so it counts only among this many rows at the end.
LAST_ROWS = 3
AMOUNT = r"(?:[A-Z]{3} ?)?[-+(\u2212$€£¥ ]*\d[\d.,'\s]*(?:[%$€£¥)]|[^\W\d]+)?"
NUMBER = re.compile(rf"{AMOUNT}|=(?:SUM|SUBTOTAL)\(.*")
TOTAL = re.compile(
    r"(?i:(?P<anywhere>sub[- ]?total|grand total|zwischensumme|sous-total|小[计計])"
    r"|totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme|razem|итого|всего|[合总總][计計]|합계)"
    rf"\s*:?\s*(?P<amount>{AMOUNT})?"
)
UNIT = re.compile(
    r"[(\[][^()\[\]]{1,15}[)\]]|[%$€£¥]|°[CF]?|[kmµ]?g|[kcm]?m[23²³]?|m?[slL]|min|h|lbs?|oz|ft|k?Wh?|k?m/[sh]"
    r"|USD|EUR|GBP|CHF|JPY|pcs|days|years|stars"
)
# What a row of units has in the columns that have none.
NO_UNIT = re.compile(r"(?i)-*|units?:?|text|n/a")


def totals_and_units(table: Table) -> Iterator[tuple[int, str, list[str]]]:
    """Each such row's number, what it looks like, and its cells."""
    if table.size > 1:
        first, second = islice(table, 2)
        if _is_units(first, second):
            yield 1, "a row of units", first
    for number, cells in enumerate(islice(table, 1, None), 2):
        if _is_total(cells, not table.cut_short and number > table.size - LAST_ROWS):
            yield number, "a total", cells


def _is_units(cells: list[str], below: list[str]) -> bool:
    """Nothing but units, one of them above a number."""
    pairs = [(cell.strip(), under.strip()) for cell, under in zip(cells, below, strict=True)]
    return all(UNIT.fullmatch(cell) or NO_UNIT.fullmatch(cell) for cell, _ in pairs) and any(
        UNIT.fullmatch(cell) and _is_number(under) for cell, under in pairs
    )


def _is_total(cells: list[str], at_end: bool) -> bool:
    """A word for a total, and after it nothing but numbers."""
    filled = filter(None, map(str.strip, cells))
    first = next(filled, "")
    label = TOTAL.fullmatch(first) if len(first) < 60 else None
    if not label or not (at_end or label["anywhere"]):
        return False
    rest = list(filled)
    return bool(rest or label["amount"]) and all(map(_is_number, rest))


def _is_number(cell: str) -> bool:
    return len(cell) < 60 and bool(NUMBER.fullmatch(cell))
