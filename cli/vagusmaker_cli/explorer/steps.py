"""Reading a task's steps from its windows. A long task is read a slice at a time, so that no request waits for it."""

import threading
import time
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, groupby, starmap

from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store
from vagusmaker.history import History, Settlement, decided_steps
from vagusmaker.kinds.base import Kind, Pass, Question, field_of, row_number
from vagusmaker.kinds.typed import TypedKind
from vagusmaker.outcomes import Outcome, outcomes
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.tables.answers import STATUSES, RowStatus, answer_columns
from vagusmaker.tables.columns import column_key
from vagusmaker_runner.row_table import Layout, RowQuestion, RowTable
from vagusmaker_runner.run.decisions import Decision

# The first slice stops at so many steps, so that a long task's first rows show at once.
FIRST_STEPS = 256


class StepReader(ABC):
    """Hold `lock` to use it."""

    def __init__(self, task: Task) -> None:
        self.task, self.lock = task, threading.RLock()
        self._start()

    def _start(self) -> None:
        self.steps = 0
        self._history, self._cursor = History(self.task), self.task.cursor()
        self._parts: Iterator[int] = iter(())

    def read(self, steps: int, deadline: float) -> bool:
        """Go on until it has so many steps, and return True, or until the deadline. It always makes some progress."""
        goal = steps if self.steps else min(steps, FIRST_STEPS)
        try:
            while self.steps < goal:
                if not (count := next(self._parts, 0)):
                    settlements = decided_steps(self.task, self._cursor.poll(), self._history)
                    self._parts = chain.from_iterable(starmap(self._add, settlements))
                    if not (count := next(self._parts, 0)):
                        return True
                self.steps += count
                if time.monotonic() > deadline:
                    break
        except BaseException:
            self._start()  # a settlement may have been read in part
            raise
        return self.steps >= steps

    @abstractmethod
    def _add(self, settlement: Settlement, count: int) -> Iterator[int]:
        """Read the settlement's first `count` steps in parts, and yield how many each part had."""


class StepMarks(StepReader):
    """How each step ended. It needs no evidence."""

    def _start(self) -> None:
        super()._start()
        # For each step, 1 if it was not confirmed or had a vote against it, and a hash of its answer.
        self.disputed, self._answers = bytearray(), array("q")
        self._unconfirmed: dict[int, RowStatus] = {}

    def _add(self, settlement: Settlement, count: int) -> Iterator[int]:
        for step, (_, answer, dissents) in enumerate(settlement.steps[:count], settlement.first_step):
            if answer == NO_ANSWER or settlement.resolved:
                self._unconfirmed[step] = "resolved" if settlement.resolved else "undecided"
            self.disputed.append(step in self._unconfirmed or any(turn for _, _, turn in dissents))
            self._answers.append(hash(answer))
        yield count

    def unconfirmed(self, rulings: Mapping[int, bytes]) -> dict[int, RowStatus]:
        read = (each for each in rulings.items() if each[0] < self.steps)
        changed = (step for step, answer in read if hash(to_word(answer)) != self._answers[step])
        return self._unconfirmed | dict.fromkeys(changed, "resolved")


def count_statuses(
    kind: Kind, steps: int, total: int, unconfirmed: Mapping[int, RowStatus]
) -> Counter[RowStatus]:
    """Of a table's rows, or else of the steps. `steps` of the `total` have been decided."""
    row_of = kind.table_origin.rows_before if kind.table_origin else int
    done, worst = row_of(steps), dict[int, RowStatus]()
    for step, status in unconfirmed.items():
        if (row := row_of(step)) < done:
            worst[row] = min(worst.get(row, status), status, key=STATUSES.index)
    counts = Counter(worst.values())
    counts["second_look" if kind.job_pass is Pass.SECOND_LOOK else "confirmed"] = done - len(worst)
    counts["pending"] = row_of(total) - done
    return +counts


class TaskRows(StepReader):
    """One task's table, from the chain and the evidence alone. Without a table's spec, each step is a row."""

    def __init__(self, task: Task, kind: Kind, store: Store) -> None:
        self._kind, self._store, self._origin = kind, store, kind.table_origin
        names = self._origin.columns if self._origin else ["question"] * isinstance(kind, TypedKind)
        self._id = next((name for name in names if column_key(name) == "id"), "")
        self._columns = [name for name in names if name != self._id]
        super().__init__(task)

    def _start(self) -> None:
        super()._start()
        answers = answer_columns(self._origin.fields if self._origin else [""])
        self.table = RowTable.create(Layout("row" if self._origin else "step", self._columns, answers))
        # The rows of the steps before this one are in the table, decided or not.
        self._listed = 0

    def read(self, steps: int, deadline: float) -> bool:
        """Then it lists the rows that are still to come."""
        if not super().read(steps, deadline):
            return False
        while self._origin and self._listed < self._kind.steps:
            self._put(self._listed, {})
            if time.monotonic() > deadline:
                return False
        return True

    def _add(self, settlement: Settlement, count: int) -> Iterator[int]:
        found = outcomes(self.task.id, settlement, range(count), self._kind, self._store)
        for _, group in groupby(found, lambda outcome: row_number(self._kind, outcome.step)):
            decided = {outcome.step: outcome for outcome in group}
            first = min(decided)
            self._put(first, decided, settlement.question(first - settlement.first_step))
            yield len(decided)

    def _put(self, step: int, decided: Mapping[int, Outcome], digest: bytes = b"") -> None:
        """The row that has this step. Its earlier fields, if it has any, came in the window before."""
        kind, number = self._kind, row_number(self._kind, step)
        is_split = self._origin and step and row_number(kind, step - 1) == number
        questions = self.table.questions(number, 0, step - kind.first_step_of_reply(step)) if is_split else []
        cells = self._cells(step, digest)
        while step < kind.steps and row_number(kind, step) == number:
            outcome = decided.get(step)
            decision = Decision(outcome, kind.job_pass if outcome and outcome.answer else Pass.ROSTER)
            questions.append(RowQuestion.of(kind, "", field_of(kind, step), decision))
            step += 1
        shown = [cells.get(name, "") for name in self._columns]
        self.table.put_asked(number if self._origin else step - 1, cells.get(self._id, ""), shown, questions)
        self._listed = max(self._listed, step)

    def _cells(self, step: int, digest: bytes) -> dict[str, str]:
        with suppress(EvidenceUnavailable, EvidenceInvalid):
            if self._origin:
                return self._origin.cells(step)
            if isinstance(self._kind, TypedKind):
                _, name, text, _ = self._kind.field(Question(step, NO_ANSWER, digest=digest))
                return {"question": f"{name}: " * bool(name) + text.partition("\0")[0]}
        return {}
