"""The sheet that a person fills in, and reading it back as a spreadsheet saves it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from vagusmaker.answers.types import Date, Number
from vagusmaker.errors import BadInput
from vagusmaker.kinds.typed import Field
from vagusmaker.tables.answers import set_apart
from vagusmaker.tables.cells import unguarded
from vagusmaker.tables.reader import Table, read_table
from vagusmaker.tables.writer import write_records
from vagusmaker.textfiles import quote
from vagusmaker_runner.run.answers import Answers, Asked, Entry, why_undecided

MOST_FAULTS = 20
# Such as 1.234,50 €.
_DECIMAL_COMMA = re.compile(r"\D{0,4}[0-9][0-9.\s]*,[0-9]{1,2}\D{0,4}")


class Ruling(NamedTuple):
    row: int
    asked: Asked
    answer: bytes


class _Line(NamedTuple):
    row: str
    key: str
    # The prompt's cells that the sheet still has, by their place among those.
    cells: dict[int, str]
    answers: list[str]


def key_of(entry: Entry) -> str:
    """It finds the question again if rows have moved. The letter keeps a spreadsheet from reading a number."""
    return "q" + blake2b(b"".join(each.hash for each in entry.asked), digest_size=6).hexdigest()


def field_to_rule(asked: Asked) -> Field:
    """What reads a person's answer. A ruling stands beside votes, so there must be some."""
    if not (asked.field and (asked.decision.outcome or asked.decision.ruled)):
        raise BadInput("the voters have not been asked this yet; finish the run first")
    return asked.field


def write_sheet(
    path: Path, answers: Answers, entries: Iterable[Entry], protect: Iterable[Path]
) -> Path | None:
    """It shows no confirmed answer, so that a sampled row is answered unseen. Returns where an old file was kept."""
    header = ["row", *_shown_columns(answers), "candidates", *answers.answer_columns, "key"]
    blank = [None] * len(answers.answer_columns)
    rows = (
        [entry.row, *entry.cells, why_undecided(answers.kind, entry.asked)[0], *blank, key_of(entry)]
        for entry in entries
    )
    # A sheet is for a spreadsheet, which needs the mark in order to show accents.
    return write_records(path, header, rows, protect, answers.style._replace(byte_order_mark=True))


def read_sheet(path: Path, answers: Answers, is_table_unchanged: bool) -> list[Ruling]:
    """Every answer that is filled in. If any is at fault, the error names each such row."""
    table = read_table(path, ["row", *answers.answer_columns], iso_dates=True)
    lines = [line for line in _lines(table, answers) if any(line.answers)]
    has_decimal_commas = table.style.delimiter == ";" or any(
        _DECIMAL_COMMA.fullmatch(typed) for line in lines for typed in line.answers
    )
    wanted = {line.key or line.row for line in lines}
    entries = defaultdict(list)
    for entry in answers.entries():
        for name in wanted & {key_of(entry), str(entry.row)}:
            entries[name].append(entry)

    rulings: dict[bytes, Ruling] = {}
    faults = []
    for line in lines:
        try:
            if not (line.key or line.cells or is_table_unchanged):
                raise BadInput(
                    "the table has changed since the last run, so the number may mean another row; run it again"
                )
            entry = _entry_for(line, entries[line.key or line.row])
            for asked, typed in zip(entry.asked, line.answers, strict=True):
                if typed:
                    ruling = Ruling(entry.row, asked, _read(answers, asked, typed, has_decimal_commas))
                    if (first := rulings.setdefault(asked.hash, ruling)).answer != ruling.answer:
                        raise BadInput(
                            f"the sheet also gives {quote(answers.kind.show(first.answer))} for this question; keep one"
                        )
        except BadInput as error:
            faults.append(f"Row {line.row or 'without a number'}: {error}.")
    if faults:
        more = [f"And {len(faults) - MOST_FAULTS:,} more."] * (len(faults) > MOST_FAULTS)
        raise BadInput(
            " ".join([f"nothing in {path} was applied.", *faults[:MOST_FAULTS], *more]).replace("?.", "?")
        )
    if not rulings:
        raise BadInput(f"{path} has no answers; fill in {', '.join(answers.answer_columns)}, and save it")
    return list(rulings.values())


def _shown_columns(answers: Answers) -> list[str]:
    return set_apart(answers.prompt_columns, ["row", "candidates", *answers.answer_columns, "key"])


def _lines(table: Table, answers: Answers) -> Iterator[_Line]:
    shown = {at: name for at, name in enumerate(_shown_columns(answers)) if table.has(name)}
    names = ["row", *answers.answer_columns, *shown.values(), *["key"] * table.has("key")]
    for cells in table.select(names):
        found = dict(zip(names, map(unguarded, cells), strict=True))
        row = re.sub(r"(?<=[0-9])(?:[,.' ](?=[0-9]{3}\b)|\.0$)", "", found["row"])
        typed = [found[name] for name in answers.answer_columns]
        yield _Line(row, found.get("key", "").lower(), {at: found[name] for at, name in shown.items()}, typed)


def _entry_for(line: _Line, found: list[Entry]) -> Entry:
    if not line.key:
        found = [
            each
            for each in found
            if all(each.cells[at].split() == cell.split() for at, cell in line.cells.items())
        ]
    if not found or len({key_of(each) for each in found}) > 1:
        raise BadInput("the job does not have this question now; delete the line, or write the sheet again")
    return found[0]


def _read(answers: Answers, asked: Asked, typed: str, has_decimal_commas: bool) -> bytes:
    field, outcome = field_to_rule(asked), asked.decision.outcome
    for answer, votes, _ in outcome.candidates if outcome else ():
        if typed == f"{answers.kind.show(answer)} ({votes})":  # copied with its votes
            return field.read(answers.kind.show(answer))
    if typed == why_undecided(answers.kind, [asked])[0]:
        raise BadInput("the answer is the whole list of candidates; keep the right one")
    answer_type = field.form.types[field.name]
    if (
        has_decimal_commas
        and isinstance(answer_type, Number)
        and re.search(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,])", typed)
    ):
        raise BadInput(
            f"{quote(typed)} could be thousands or decimals; leave out the mark, or add a last 0 as in 1.2500"
        )
    try:
        return field.read(typed)
    except BadInput as error:
        if isinstance(answer_type, Date):
            raise BadInput(f"{error}. If a spreadsheet rewrote it, save the sheet as .xlsx") from None
        raise
