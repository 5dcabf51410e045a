"""A job's rows with their answers, in SQLite, so that the explorer can search a million of them."""

import json
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from vagusmaker.errors import require_format
from vagusmaker.kinds.base import Kind
from vagusmaker.tables.answers import STATUSES, RowStatus
from vagusmaker_runner.run.answers import MOST_CANDIDATES
from vagusmaker_runner.run.decisions import Decision

FORMAT_VERSION = 1
QUESTION_CHARACTERS = 300
# Of each row's.
QUESTIONS_SEARCHED = 100
_SCHEMA = f"""
    -- The file is whole or absent, so it needs no journal.
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE layout (layout TEXT);
    -- `folded` is all that a search looks in, without letter case. `shown` is JSON of the cells, answers and note.
    CREATE TABLE rows (
        number INTEGER PRIMARY KEY, status TEXT, dissent INTEGER, discards INTEGER, id TEXT, folded TEXT, shown TEXT
    );
    CREATE INDEX by_status ON rows (status, dissent, discards);
    CREATE TABLE questions (
        number INTEGER, place INTEGER, text TEXT, field TEXT, task INTEGER, step INTEGER, voted_status TEXT,
        voted TEXT, ruling TEXT, candidates TEXT, dissent INTEGER, discards INTEGER, PRIMARY KEY (number, place)
    ) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
"""
_ROW = "SELECT number, id, status, dissent, discards, shown FROM rows"
_DISPUTED = "(dissent OR status NOT IN ('confirmed', 'pending', 'skipped'))"
_RULED_SINCE = "A person has ruled on one of its questions. Run the program again to get its answer."
_encode = json.JSONEncoder(ensure_ascii=False).encode


def set_apart(text: str) -> str:
    """Between Unicode's marks for text with a direction of its own, so that it cannot move the words around it."""
    return "\u2068" + re.sub("[\u2066-\u2069\n\r\x1c-\x1e\x85\u2029]", " ", text) + "\u2069"


class Layout(NamedTuple):
    # Without a table, each step stands for a row, under its own number.
    unit: Literal["row", "step"]
    columns: Sequence[str]
    answers: Sequence[str]
    # A program computes its answers. Elsewhere a row has one question for each.
    is_computed: bool = False
    # The tasks that the answers rest on, each with the hash of the block that made it.
    tasks: Sequence[tuple[int, str]] = ()


class RowQuestion(NamedTuple):
    # How a program's question begins. A table's are all the same prompt, and have none.
    text: str
    field: str
    task: int | None = None
    step: int | None = None
    voted_status: RowStatus = "pending"
    voted: str = ""
    ruling: str = ""
    candidates: str = ""
    dissent: int = 0
    discards: int = 0

    @classmethod
    def of(cls, kind: Kind, text: str, field: str, decision: Decision) -> Self:
        text = text[:QUESTION_CHARACTERS] + "…" * (len(text) > QUESTION_CHARACTERS)
        if not (votes := decision.outcome or decision.ruled):
            return cls(text, field)
        shown = decision.shown or votes
        listed = (
            f"{set_apart(kind.show(answer))} ({count})"
            for answer, count, _ in votes.candidates[:MOST_CANDIDATES]
        )
        return cls(
            text,
            field,
            shown.task,
            shown.step,
            (decision._replace(ruling=b"") if decision.ruling else decision).status,
            kind.show(votes.answer) if votes.answer and decision.outcome else "",
            kind.show(decision.ruling) if decision.ruling else "",
            "" if votes.answer else " | ".join(listed) or votes.reason,
            shown.votes_against,
            shown.discarded,
        )

    @property
    def answer(self) -> str:
        return self.ruling or self.voted

    @property
    def status(self) -> RowStatus:
        return self.voted_status if self.answer == self.voted else "resolved"


class TableRow(NamedTuple):
    number: int
    id: str
    status: RowStatus
    dissent: int
    discards: int
    cells: Sequence[str]
    answers: Sequence[str]
    # Why it has no answer.
    note: str


class Search(NamedTuple):
    text: str = ""
    status: str = ""
    dissent: bool = False
    discards: bool = False

    def where(self) -> tuple[str, dict[str, object]]:
        text = self.text.strip()
        digits = text.replace(",", "")
        tests = {
            "(instr(folded, :folded) OR number = :number)": text,
            "status = :status": self.status,
            "dissent > 0": self.dissent,
            "discards > 0": self.discards,
        }
        number = int(digits) if digits.isdecimal() and len(digits) < 18 else -1
        values = {"text": text, "folded": text.casefold(), "number": number, "status": self.status}
        return " AND ".join(test for test, is_set in tests.items() if is_set) or "1", values


class Tally(NamedTuple):
    statuses: Mapping[str, int]
    # How many have a vote against their answer, and how many a reply that was discarded.
    dissent: int
    discards: int


class RowTable:
    """One thread uses it at a time."""

    def __init__(self, database: sqlite3.Connection, is_read_only: bool) -> None:
        self._database, self._is_read_only = database, is_read_only
        self.layout = Layout(*json.loads(database.execute("SELECT layout FROM layout").fetchone()[0]))
        self._tally: Tally | None = None
        self.has_new_rulings = False

    @classmethod
    def create(cls, layout: Layout, path: Path | str = "") -> Self:
        """With no path it is a private temporary file."""
        database = sqlite3.connect(path, check_same_thread=False)
        database.executescript(_SCHEMA)
        database.execute("INSERT INTO layout VALUES (?)", (json.dumps(layout),))
        return cls(database, is_read_only=False)

    @classmethod
    def open(cls, path: Path) -> Self:
        """A finished file, which is only ever replaced whole."""
        database = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        require_format(path, database.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
        return cls(database, is_read_only=True)

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        self._database.close()

    def put_asked(self, number: int, id: str, cells: Sequence[str], questions: Sequence[RowQuestion]) -> None:
        """A row whose answers are those of its questions. With none, it is skipped."""
        status: RowStatus = (
            min((each.status for each in questions), key=STATUSES.index) if questions else "skipped"
        )
        given = {each.field or "answer": each.answer for each in questions}
        open_ones = (each for each in questions if each.status == "undecided")
        note = "; ".join(f"{each.field}: " * bool(each.field) + each.candidates for each in open_ones)
        self.put(
            number, id, cells, [given.get(name, "") for name in self.layout.answers], status, note, questions
        )

    def put(
        self,
        number: int,
        id: str,
        cells: Sequence[str],
        answers: Sequence[str],
        status: RowStatus,
        note: str,
        questions: Iterable[RowQuestion],
    ) -> None:
        dissent, discards, asked = 0, 0, []
        execute, self._tally = self._database.execute, None
        for place, each in enumerate(questions, 1):
            execute(
                "REPLACE INTO questions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (number, place, *each)
            )
            dissent, discards = dissent + each.dissent, discards + each.discards
            if each.text and place <= QUESTIONS_SEARCHED:
                asked.append(each.text)
        folded = "\n".join([id, *cells, *answers, note, *asked]).casefold()
        row = (number, status, dissent, discards, id, folded, _encode([cells, answers, note]))
        execute("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def apply_rulings(self, task: int, rulings: Mapping[int, str]) -> None:
        """A finished file is left as it is, and the rulings that it lacks go into a private copy."""
        query = "SELECT * FROM questions WHERE task = ? AND step IN (SELECT value FROM json_each(?))"
        for number, place, *fields in self._database.execute(
            query, (task, _encode(list(rulings)))
        ).fetchall():
            question, ruling = RowQuestion(*fields), rulings[fields[3]]
            if question.answer == ruling:
                continue
            if self._is_read_only:
                self._database.backup(copy := sqlite3.connect("", check_same_thread=False))
                self._database.close()
                self._database, self._is_read_only = copy, False
            self.has_new_rulings = True
            update = "UPDATE questions SET ruling = ? WHERE number = ? AND place = ?"
            self._database.execute(update, (ruling, number, place))
            row, questions = self.row(number), self.questions(number)
            assert row
            if self.layout.is_computed:
                self.put(
                    number, row.id, row.cells, [""] * len(row.answers), "pending", _RULED_SINCE, questions
                )
            else:
                self.put_asked(number, row.id, row.cells, questions)

    def tally(self) -> Tally:
        query = "SELECT status, count(*), sum(dissent > 0), sum(discards > 0) FROM rows GROUP BY status"
        if not self._tally:
            groups = self._database.execute(query).fetchall()
            dissent, discards = (sum(group[column] for group in groups) for column in (2, 3))
            self._tally = Tally({status: rows for status, rows, *_ in groups}, dissent, discards)
        return self._tally

    def find(self, search: Search, skip: int, most: int) -> tuple[int, list[TableRow]]:
        """How many rows match, and some of them in order. The row whose number or id was sought comes first."""
        where, values = search.where()
        [(found,)] = self._database.execute(f"SELECT count(*) FROM rows WHERE {where}", values)
        exact = "id != :text, number != :number, " * bool(values["text"])
        page = f"SELECT number FROM rows WHERE {where} ORDER BY {exact} number LIMIT {most} OFFSET {skip}"
        numbers = self._database.execute(page, values).fetchall() if found > skip else []
        return found, [row for (number,) in numbers if (row := self.row(number))]

    def row(self, number: int) -> TableRow | None:
        for *columns, shown in self._database.execute(f"{_ROW} WHERE number = ?", (number,)):
            return TableRow(*columns, *json.loads(shown))
        return None

    def neighbours(self, search: Search, number: int) -> dict[str, int | None]:
        """The numbers of the matching rows before and after this one, and of the next that is disputed."""
        where, values = search.where()
        ways = {
            "previous": "number < :here ORDER BY number DESC",
            "next": "number > :here ORDER BY number",
            "disputed": f"number > :here AND {_DISPUTED} ORDER BY number",
        }
        query = "SELECT (SELECT number FROM rows NOT INDEXED WHERE {} AND {} LIMIT 1)"
        return {
            name: self._database.execute(query.format(where, way), values | {"here": number}).fetchone()[0]
            for name, way in ways.items()
        }

    def questions(self, number: int, skip: int = 0, most: int = -1) -> list[RowQuestion]:
        """In the order in which the row asked them."""
        query = "SELECT * FROM questions WHERE number = ? AND place > ? ORDER BY place LIMIT ?"
        return [RowQuestion(*each[2:]) for each in self._database.execute(query, (number, skip, most))]

    def question_count(self, number: int) -> int:
        query = "SELECT coalesce(max(place), 0) FROM questions WHERE number = ?"
        return int(self._database.execute(query, (number,)).fetchone()[0])
