"""The home's index from each question to the tasks and steps that decided it. The chain is the record."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import msgpack

from vagusmaker.chain.rulings import read_rulings
from vagusmaker.chain.task import Task
from vagusmaker.kinds.base import Kind, Pass, Question
from vagusmaker.kinds.rows import Rows
from vagusmaker.outcomes import Candidate, Outcome, Unusable
from vagusmaker.protocol.rule import Rule
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.database import Database
from vagusmaker_runner.run.follower import Follower
from vagusmaker_runner.session import Session


class Source(NamedTuple):
    """A task, as far as reusing its outcomes goes."""

    task: int
    job_pass: Pass
    rule: Rule
    rosters: frozenset[str]
    max_tokens: Sequence[int]
    # If --fresh asked its questions again: the tasks before this one no longer answer them.
    since: int
    rulings: Mapping[int, bytes]


class QuestionIndex:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._database = Database(session.home)
        self._created: dict[int, str] = {}
        self._sources: dict[int, Source | None] = {}
        self.close = self._database.close

    def add(
        self, task: Task, job_pass: Pass, rosters: Iterable[str], max_tokens: Sequence[int], since: int
    ) -> int:
        """Note that the task has the votes of these rosters, and return its number in the index."""
        with self._database.writing() as database:
            database.execute(
                "INSERT OR IGNORE INTO tasks VALUES (NULL, ?1, ?2, ?3, ?4, ?5, 0, ?6, ?2)",
                (task.id, task.created_hash, job_pass, json.dumps(max_tokens), since, task.created_block),
            )
            number = self.number_of(task)
            database.executemany(
                "INSERT OR IGNORE INTO rosters VALUES (?, ?)", [(number, each) for each in rosters]
            )
        self._sources.pop(number, None)
        self.source(number)
        return number

    def number_of(self, task: Task) -> int:
        found = self._database.read(
            "SELECT source FROM tasks WHERE task = ? AND created = ?", task.id, task.created_hash
        )
        return found[0][0] if found else 0

    def source_of(self, task: Task) -> Source | None:
        return self.source(number) if (number := self.number_of(task)) else None

    def created_hash(self, task_id: int) -> str:
        """Of a task that has given an outcome. This needs no chain."""
        return self._created[task_id]

    def withdraw(self, task: Task) -> None:
        """No roster reuses the task's votes any more. Its rulings stand."""
        with self._database.writing() as database:
            database.execute("DELETE FROM rosters WHERE source = ?", (number := self.number_of(task),))
        self._sources.pop(number, None)

    def find(self, question: bytes) -> list[tuple[Source, Outcome]]:
        """All the outcomes that the question has had on this chain, oldest first."""
        query = "SELECT source, outcome FROM outcomes WHERE question = ? ORDER BY source, step"
        found = self._database.read(query, question)
        # Loading a source may replace its outcomes.
        if any(number not in self._sources for number, _ in found):
            for number, _ in found:
                self.source(number)
            return self.find(question)
        known = [(source, _unpack(packed)) for number, packed in found if (source := self._sources[number])]
        return sorted(known, key=lambda each: each[0].task) if len(known) > 1 else known

    def outcomes_of(self, number: int) -> Iterator[Outcome]:
        query, step = (
            "SELECT outcome FROM outcomes WHERE source = ? AND step >= ? ORDER BY step LIMIT 1000",
            0,
        )
        while page := self._database.read(query, number, step):
            yield from (_unpack(packed) for (packed,) in page)
            step += len(page)

    def keep_gold(self, answers: Iterable[tuple[bytes, bytes]]) -> None:
        with self._database.writing() as database:
            database.executemany("INSERT OR REPLACE INTO gold VALUES (?, ?)", answers)

    def source(self, number: int) -> Source | None:
        """None if this chain does not have the task."""
        if number not in self._sources:
            self._sources[number] = self._load(number)
        return self._sources[number]

    def _load(self, number: int) -> Source | None:
        session, chain = self._session, self._session.chain
        [(task_id, created, job_pass, max_tokens, since, steps, block, settled)] = self._database.read(
            "SELECT task, created, pass, max_tokens, since, steps, block, settled FROM tasks WHERE source = ?",
            number,
        )
        if task_id > session.deployment.manager.read("taskCount"):
            return None
        task = session.task(task_id)
        if task.created_hash != created:
            return None
        self._created[task_id] = created
        # A devnet that is killed can lose its latest blocks.
        if block > chain.head() or chain.block(block)["hash"] != settled:
            with self._database.writing() as database:
                database.execute("DELETE FROM outcomes WHERE source = ?", (number,))
                start = "UPDATE tasks SET steps = 0, block = ?, settled = created WHERE source = ?"
                database.execute(start, (task.created_block, number))
            steps = 0
        if steps < task.view().step:
            with closing(Follower(session, task, task.kind(session.store), number)) as follower:
                follower.catch_up()
        rosters = frozenset(
            row[0] for row in self._database.read("SELECT roster FROM rosters WHERE source = ?", number)
        )
        rulings = read_rulings(task, session.deployment)
        return Source(task_id, Pass(job_pass), task.rule, rosters, json.loads(max_tokens), since, rulings)


def _unpack(packed: bytes) -> Outcome:
    outcome = Outcome._make(msgpack.unpackb(packed, use_list=False))
    if outcome.status != "undecided":
        return outcome
    unusable = outcome.unusable and Unusable(*outcome.unusable)
    return outcome._replace(candidates=[Candidate(*each) for each in outcome.candidates], unusable=unusable)


def ruled_answers(home: Home, kind: Kind) -> dict[int, bytes]:
    """What a person has ruled on a table's steps, with whatever lessons it had then."""
    with closing(Database(home)) as database:
        gold: dict[bytes, bytes] = dict(map(tuple, database.read("SELECT question, answer FROM gold")))
    if not (gold and isinstance(kind, Rows) and kind.independent):
        return {}
    bare = kind.with_prompt_lessons([])
    hashes = (bare.question_hash(Question(step, kind.start())) for step in range(kind.steps))
    return {step: gold[each] for step, each in enumerate(hashes) if each in gold}
