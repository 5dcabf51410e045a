"""Keeping the index of questions up to date with one task."""

import threading

import msgpack

from vagusmaker.chain.task import Task
from vagusmaker.history import History, decided_steps
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.typed import TypedKind
from vagusmaker.outcomes import Outcome, outcomes
from vagusmaker.protocol.answers import to_word
from vagusmaker_runner.run.database import Database
from vagusmaker_runner.session import Session


class Follower:
    """Copies a task's outcomes to the index as they settle, so that there is an output even if the chain dies."""

    def __init__(self, session: Session, task: Task, kind: Kind, number: int) -> None:
        self.task, self.kind, self._store, self._number = task, kind, session.store, number
        self._database = Database(session.home)
        self.history, self._cursor = History(task), task.cursor()
        self._lock = threading.Lock()
        [(self.steps,)] = self._database.read("SELECT steps FROM tasks WHERE source = ?", number)
        self._previous = b""

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def catch_up(self) -> None:
        task = self.task
        with self._lock:
            for settlement, count in decided_steps(task, self._cursor.poll(), self.history):
                if settlement.first_step + count <= self.steps:
                    self._previous = settlement.result(count - 1).answer
                    continue
                added = [
                    (self._hash(outcome, settlement.question(index)), outcome)
                    for index, outcome in enumerate(
                        outcomes(task.id, settlement, range(count), self.kind, self._store)
                    )
                ]
                block, self.steps = settlement.event.block, settlement.first_step + count
                settled = task.chain.block(block)["hash"]
                with self._database.writing() as database:
                    database.executemany(
                        "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)",
                        [(self._number, outcome.step, key, msgpack.packb(outcome)) for key, outcome in added],
                    )
                    database.execute(
                        "UPDATE tasks SET steps = ?, block = ?, settled = ? WHERE source = ?",
                        (self.steps, block, settled, self._number),
                    )

    def _hash(self, outcome: Outcome, digest: bytes) -> bytes | None:
        previous, self._previous = self._previous, outcome.answer
        if not isinstance(self.kind, TypedKind):
            return None
        return self.kind.question_hash(Question(outcome.step, to_word(previous), previous, digest))
