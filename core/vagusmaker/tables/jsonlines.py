"""JSON Lines files: one object a line, whose keys are the columns."""

import json
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path

from vagusmaker.tables.cells import cell_text
from vagusmaker.tables.lines import MAX_COLUMNS, Lines
from vagusmaker.textfiles import quote

SUFFIXES = (".jsonl", ".ndjson")


class JsonText(str):
    """A value other than a string, as its JSON. Numbers keep every digit, and null is empty."""


NULL = JsonText("")


def to_json(value: object) -> str:
    if isinstance(value, JsonText):
        return value or "null"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return cell_text(value)
    if isinstance(value, Decimal | date):
        value = cell_text(value)
    return json.dumps(value, ensure_ascii=False)


class JsonLinesFile:
    missing_cell: str = NULL

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self._path = path
        self._encoding = encoding
        # A key may first appear on any line, so this is complete only once the file has been read.
        self.columns: list[str] = []

    def __iter__(self) -> Iterator[list[str]]:
        lines = Lines(self._path, self._encoding)
        known = set(self.columns)
        for line in lines:
            try:
                record = _record(line) if line.strip() else None
            except ValueError as error:
                raise lines.error(str(error)) from None
            if record is None:
                lines.end_row([])
                continue
            if not record.keys() <= known:
                self.columns += [key for key in record if key not in known]
                known.update(record)
                if len(known) > MAX_COLUMNS:
                    raise lines.error(f"the file has over {MAX_COLUMNS:,} different keys; use fewer")
            cells = [record.get(column, NULL) for column in self.columns]
            lines.end_row(cells)
            yield cells


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = next(key for key, _ in pairs if record.pop(key, record) is record)
        raise ValueError(f"the key {quote(repeated)} appears twice; keep one")
    return record


_decoder = json.JSONDecoder(
    parse_int=JsonText, parse_float=JsonText, parse_constant=JsonText, object_pairs_hook=_without_repeats
)


def _record(line: str) -> dict[str, str]:
    fix = 'write one whole object a line, as in {"text": "..."}'
    try:
        record = _decoder.decode(line)
        if not isinstance(record, dict):
            raise ValueError(f"not a JSON object; {fix}")
        if "\\ud" in line or "\\uD" in line:
            to_json(record).encode()
        return {key: _cell(value) for key, value in record.items()}
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at character {error.pos + 1}; {fix}") from None
    except UnicodeEncodeError:
        raise ValueError(r"a \u escape is only half of a surrogate pair; remove it") from None
    except RecursionError:
        raise ValueError("the object is nested too deeply; flatten it") from None


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return NULL if value is None else JsonText(to_json(value))
