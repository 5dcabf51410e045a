"""A program's list of dicts, such as a data frame's records, saved as a table file."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path

import numpy as np

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import draft_of
from vagusmaker.tables.jsonlines import to_json
from vagusmaker.textfiles import quote

FIX = 'pass a list of dicts, one for each row, such as frame.to_dict("records")'


def write_dicts(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """Write JSON Lines, replacing any file at `path`. On any error, that file stays as it was."""
    if not isinstance(records, Iterable) or isinstance(records, str | Mapping):
        raise BadInput(f"the rows are of type {type(records).__name__}; {FIX}")
    try:
        with draft_of(path) as draft, draft.open("wb") as file:
            file.writelines(_line(number, record) for number, record in enumerate(records, 1))
            if not file.tell():
                raise BadInput(f"there are no rows; {FIX}")
    except OSError as error:
        raise VagusError(f"cannot write {path}: {error.strerror or error}") from error


def _line(number: int, record: object) -> bytes:
    if not isinstance(record, Mapping):
        raise BadInput(f"row {number} is {quote(record)}, not a dict; {FIX}")
    try:
        return to_json(_plain(record)).encode() + b"\n"
    except UnicodeEncodeError:
        raise BadInput(f"row {number} has text with half of a surrogate pair; remove it") from None
    except RecursionError:
        raise BadInput(f"row {number} is nested too deeply, or holds itself; flatten it") from None
    except ValueError as error:
        raise BadInput(f"row {number}: {error}") from None


def _plain(value: object) -> object:
    """The value in the types that `to_json` takes."""
    # pandas has its own missing values.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    match value:
        case Enum():
            return _plain(value.value)
        case str() | int():
            return value
        case float() | np.floating():
            # One missing value makes floats of a column of whole numbers, so 12.0 stands for 12.
            return _plain(Decimal(np.format_float_positional(value, trim="-")))
        case Decimal():
            return None if value.is_nan() else value
        case np.datetime64():
            return _plain(value.astype("datetime64[us]").item())
        case np.timedelta64():
            return _plain(value.astype("timedelta64[us]").item())
        case np.generic():
            return _plain(value.item())
        case datetime():
            # A data frame holds a date as its midnight.
            return value.isoformat().removesuffix("T00:00:00")
        case date() | time():
            return value.isoformat()
        case Mapping():
            return _plain_mapping(value)
        case np.ndarray() if not value.ndim:
            return _plain(value[()])
        case list() | tuple() | np.ndarray():
            return [_plain(item) for item in value]
    if isinstance(value, bytes | bytearray) or type(value).__str__ is object.__str__:
        raise ValueError(f"{quote(value)} is of type {type(value).__name__}; convert it to text or a number")
    return str(value)


def _plain_mapping(mapping: Mapping[object, object]) -> dict[str, object]:
    result: dict[str, object] = {}
    for key, value in mapping.items():
        name = _plain(key)
        name = name if isinstance(name, str) else to_json(name)
        if name in result:
            raise ValueError(f"two keys are both written as {quote(name)}; rename one")
        result[name] = _plain(value)
    return result
