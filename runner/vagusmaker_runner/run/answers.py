"""A job's answers row by row, as its output and its review need them, and counts of how they stand."""

import random
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vagusmaker.answers.types import Value
from vagusmaker.kinds.base import Kind, Pass
from vagusmaker.kinds.typed import Field
from vagusmaker.outcomes import Outcome, Unusable
from vagusmaker.tables.answers import STATUSES, RowResult, RowStatus
from vagusmaker.tables.writer import Style
from vagusmaker_runner.run.decisions import Decision
from vagusmaker_runner.run.index import QuestionIndex

ROWS_SHOWN = 10
MOST_CANDIDATES = 5


class Asked(NamedTuple):
    """One field of a question, and how it stands. A kind that has no typed answers has no `field`."""

    field: Field | None
    hash: bytes
    decision: Decision

    @property
    def name(self) -> str:
        return self.field.name if self.field else ""


class Row(NamedTuple):
    number: int
    # The input's cells, the answers, and how those were decided.
    cells: Sequence[Value]
    values: Sequence[Value]
    result: RowResult
    asked: Sequence[Asked] = ()


class Entry(NamedTuple):
    """A line of the review sheet: its row, the cells that show its question, and a field for each answer column."""

    row: int
    cells: Sequence[str]
    asked: Sequence[Asked]

    @property
    def is_undecided(self) -> bool:
        return any(each.decision.status == "undecided" for each in self.asked)


class Answers(ABC):
    """Reads the index, and asks no model."""

    kind: Kind
    # Of the output.
    header: list[str]
    style = Style()
    # Of the review sheet.
    prompt_columns: Sequence[str] = ()
    answer_columns: Sequence[str] = ("answer",)

    # As of the last time that all the rows were read.
    census: "Census"
    # Whether the rows can be read.
    is_ready = True

    @abstractmethod
    def rows(self) -> Iterator[Row]: ...

    @abstractmethod
    def entries(self) -> Iterator[Entry]: ...

    def keep_gold(self) -> None:  # noqa: B027
        """Copy the rulings to where `calibrate` and `tune` find them. Those take only tables."""

    def count(self) -> "Census":
        deque(self.rows(), 0)
        return self.census

    def _counted(self, rows: Iterator[Row]) -> Iterator[Row]:
        self.census = Census()
        for row in rows:
            self.census.add(row)
            yield row


def row_status(asked: Sequence[Asked]) -> RowStatus:
    return min((each.decision.status for each in asked), key=STATUSES.index, default="confirmed")


def row_result(kind: Kind, asked: Sequence[Asked]) -> RowResult:
    """The votes are those of the field that was closest."""
    status, shown = row_status(asked), [each.decision.shown for each in asked]
    decided = [outcome for outcome in shown if outcome]
    if not decided:
        return RowResult(status)
    votes = min(
        decided, key=lambda outcome: (bool(outcome.answer), outcome.votes_for - outcome.votes_against)
    )
    task: int | str = votes.task
    step: int | str = votes.step
    if len(shown) > 1:
        step = " ".join(str(outcome.step) if outcome else "-" for outcome in shown)
        if any(outcome.task != task for outcome in decided):
            task = " ".join(str(outcome.task) if outcome else "-" for outcome in shown)
    return RowResult(status, votes.votes_for, votes.votes_against, task, step, *why_undecided(kind, asked))


def why_undecided(kind: Kind, asked: Sequence[Asked]) -> tuple[str | None, str | None]:
    """The candidates with their votes, and the reason, of each undecided field."""
    candidates, reasons = [], []
    for each in asked:
        if each.decision.status == "undecided" and (outcome := each.decision.outcome):
            label = f"{each.name}: " * bool(each.name)
            listed = (
                f"{kind.show(answer)} ({votes})" for answer, votes, _ in outcome.candidates[:MOST_CANDIDATES]
            )
            candidates += [label + " | ".join(listed)] * bool(outcome.candidates)
            reasons.append(label + outcome.reason)
    return "; ".join(candidates) or None, "; ".join(reasons) or None


def rivals(kind: Kind, asked: Asked) -> str:
    """What a second look shows: each candidate with a reply that gave it, shuffled and without its votes."""
    assert asked.decision.outcome
    candidates = sorted(asked.decision.outcome.candidates[:MOST_CANDIDATES])
    random.Random(asked.hash).shuffle(candidates)
    lines = [f"For {asked.name}:"] * bool(asked.name)
    for answer, _, reply in candidates:
        text = kind.show(answer)
        lines.append(f"- {text}" if reply in ("", text) else f"- {text}, from this reply: {reply}")
    return "\n".join(lines)


@dataclass
class UnusableRows:
    example: Unusable
    count: int = 0
    first_rows: list[int] = field(default_factory=list)
    last_row: int = 0


class Census:
    def __init__(self) -> None:
        self.rows: Counter[RowStatus] = Counter()
        self.steps: Counter[RowStatus] = Counter()
        self.needs: set[Pass] = set()
        # The rows that need no pass.
        self.settled_rows = 0
        self.by_panel = 0
        # The tasks whose votes are used, and those as well that hold a ruling which is.
        self.voted_in: set[int] = set()
        self.tasks: set[int] = set()
        # Undecided steps move no reputation, so nothing on chain singles out their cause.
        self.unusable: dict[str, UnusableRows] = {}
        self.turns: Counter[str] = Counter()
        self.apart: Counter[str] = Counter()

    def recorded_tasks(self, index: QuestionIndex) -> list[tuple[int, str, bool]]:
        """As `LastRun` keeps them."""
        return [(task, index.created_hash(task), task in self.voted_in) for task in sorted(self.tasks)]

    def add(self, row: Row) -> None:
        self.rows[row.result.status] += 1
        self.settled_rows += bool(row.asked) and not any(each.decision.needs for each in row.asked)
        for each in row.asked:
            self.add_decision(row.number, each.decision)

    def add_decision(self, row: int, decision: Decision) -> None:
        self.steps[status := decision.status] += 1
        self.by_panel += decision.by is Pass.PANEL
        self.voted_in.update(decision.tasks)
        self.tasks.update(decision.tasks)
        if decision.needs:
            self.needs.add(decision.needs)
        if decision.ruled:
            self.tasks.add(decision.ruled.task)
        if status == "undecided" and decision.outcome:
            self.add_undecided(row, decision.outcome)

    def add_undecided(self, row: int, outcome: Outcome) -> None:
        for name, turns, apart in outcome.apart:
            self.turns[name] += turns
            self.apart[name] += apart
        if outcome.unusable:
            group = self.unusable.setdefault(outcome.unusable.reason, UnusableRows(outcome.unusable))
            if group.last_row != row:
                group.count, group.last_row = group.count + 1, row
                group.first_rows += [row] * (group.count <= ROWS_SHOWN)
