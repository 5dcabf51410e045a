"""The output of a job: its input's columns, then each row's answer and how it was decided."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from vagusmaker.tables.columns import column_key, unique_names

RowStatus = Literal["confirmed", "second_look", "resolved", "undecided", "pending", "skipped", "failed"]
# A row has the first of these that any of its questions has.
STATUSES: tuple[RowStatus, ...] = ("pending", "undecided", "resolved", "second_look", "confirmed")


class RowResult(NamedTuple):
    """The columns that follow a row's answer."""

    status: RowStatus
    votes_for: int | None = None
    votes_against: int | None = None
    # With fields, one number for each, with spaces between. A task that decided them all stands once.
    task: int | str | None = None
    step: int | str | None = None
    candidates: str | None = None
    reason: str | None = None


# These columns always have these names. The later ones give way to a user's column.
FIXED_COLUMNS = RowResult._fields[:3]


def answer_columns(names: Sequence[str]) -> list[str]:
    return [name or "answer" for name in names]


def output_header(columns: Sequence[str], answers: Sequence[str]) -> list[str]:
    header = [*set_apart(columns, [*answers, *FIXED_COLUMNS]), *answers]
    return header + unique_names([*map(column_key, header), *RowResult._fields])[len(header) :]


def set_apart(columns: Sequence[str], ours: Sequence[str]) -> list[str]:
    """An input's columns, with a prefix for each that has the name of one of ours."""
    reserved = set(map(column_key, ours))
    taken = {*map(column_key, columns), *reserved}
    header = []
    for name in columns:
        if column_key(name) in reserved:
            while column_key(name) in taken:
                name = f"input_{name}"
            taken.add(column_key(name))
        header.append(name)
    return header
