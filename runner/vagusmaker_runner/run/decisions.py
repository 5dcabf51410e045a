"""Which of a question's outcomes a job accepts, and which pass must ask it if there is none."""

import os
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Kind, Pass
from vagusmaker.kinds.registry import put_spec
from vagusmaker.outcomes import Outcome
from vagusmaker.protocol.rule import Rule, confirms
from vagusmaker.tables.answers import RowStatus
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.index import Source
from vagusmaker_runner.session import Session


class Decision(NamedTuple):
    # The votes that stand, if any do, and the pass that they are from.
    outcome: Outcome | None = None
    by: Pass = Pass.ROSTER
    # The pass that has yet to ask the question.
    needs: Pass | None = None
    # A person's answer, and the votes that it stands beside.
    ruling: bytes = b""
    ruled: Outcome | None = None
    # The tasks whose votes led here.
    tasks: Sequence[int] = ()

    @property
    def status(self) -> RowStatus:
        if self.ruling and not (self.outcome and self.outcome.answer == self.ruling):
            return "resolved"
        if not self.outcome:
            return "pending"
        return "second_look" if self.by is Pass.SECOND_LOOK else self.outcome.status

    @property
    def answer(self) -> bytes:
        return self.ruling or (self.outcome.answer if self.outcome else b"")

    @property
    def shown(self) -> Outcome | None:
        """The votes at the task and step that the output names."""
        return self.ruled if self.ruled and self.status == "resolved" else self.outcome


class Standard(BaseModel):
    """What a job asks of the votes that it reuses."""

    # For each of its passes: a digest of the voters, and each one's limit on tokens.
    rosters: dict[Pass, str]
    max_tokens: dict[Pass, list[int]]
    lead: int
    k: int
    # With --fresh, the first task that counts.
    since: int = 0

    @property
    def job(self) -> str:
        """It marks every task of a job with this whole roster, whatever its pass."""
        return f"job of {self.rosters.get(Pass.ROSTER)}"

    def decide(self, found: Sequence[tuple[Source, Outcome]], preferred: int = 0) -> Decision:
        """The oldest outcome that will do stands, so that asking again cannot wear `k` away.

        A sequence keeps to its `preferred` task for as long as it can, since later steps built on that one's answers.
        """
        own = [
            (source, outcome)
            for source, outcome in found
            if self.rosters.get(source.job_pass) in source.rosters
        ]
        since = max([self.since, *(source.since for source, _ in found if self.job in source.rosters)])
        own = [(source, outcome) for source, outcome in own if source.task >= since]
        good: dict[Pass, Outcome] = {}
        for source, outcome in own:
            if (source.job_pass not in good or source.task == preferred) and self._accepts(source, outcome):
                good[source.job_pass] = outcome
        decision = self._by_votes(good, {source.job_pass for source, _ in own})
        for source, outcome in reversed(found):
            if ruling := source.rulings.get(outcome.step):
                return decision._replace(needs=None, ruling=ruling, ruled=outcome)
        return decision

    def _by_votes(self, good: dict[Pass, Outcome], asked: set[Pass]) -> Decision:
        panel, roster, second = good.get(Pass.PANEL), good.get(Pass.ROSTER), good.get(Pass.SECOND_LOOK)
        tasks = [outcome.task for outcome in good.values()]
        if not roster:
            if panel and panel.answer:
                return Decision(panel, Pass.PANEL, tasks=tasks)
            is_new = Pass.PANEL in self.rosters and not panel and Pass.ROSTER not in asked
            return Decision(needs=Pass.PANEL if is_new else Pass.ROSTER, tasks=tasks)
        if len(roster.candidates) < 2 or Pass.SECOND_LOOK not in self.rosters:
            return Decision(roster, tasks=tasks)
        if second and second.answer:
            return Decision(second, Pass.SECOND_LOOK, tasks=tasks)
        return Decision(roster, needs=None if second else Pass.SECOND_LOOK, tasks=tasks)

    def _accepts(self, source: Source, outcome: Outcome) -> bool:
        if outcome.status == "undecided":
            limits = zip(self.max_tokens[source.job_pass], source.max_tokens, strict=True)
            return not (outcome.hit_max_tokens and any(new > old for new, old in limits))
        is_as_strict = source.rule.lead >= self.lead and source.rule.k >= self.k
        if is_as_strict or outcome.status == "resolved" or source.job_pass is Pass.PANEL:
            return True
        return confirms(Rule(self.lead, self.k, 1), *outcome.standing)


class LastRun(BaseModel):
    """How a task file was last run in a home."""

    standard: Standard
    limit: int | None
    table: Path | None
    # The CID of the whole table's spec.
    spec: str
    # What its answers rest on: each task's number, the hash of the block that made it, and whether its votes count.
    tasks: list[tuple[int, str, bool]]

    def save(self, home: Home, task_file: Path) -> None:
        home.write_json(job_name(task_file), self.model_dump(mode="json"))

    @classmethod
    def find(cls, home: Home, task_file: Path) -> Self | None:
        saved = home.read_json(job_name(task_file))
        return saved and cls.model_validate(saved)

    @classmethod
    def load(cls, home: Home, task_file: Path) -> Self:
        if not (last := cls.find(home, task_file)):
            raise BadInput(f"this home has no run of {task_file}; run it first, with the same --home")
        return last

    def tasks_on(self, session: Session) -> Iterator[tuple[Task, bool]]:
        """Those that this chain has."""
        count = session.deployment.manager.read("taskCount")
        for number, created, counts in self.tasks:
            if number <= count and (task := session.task(number)).created_hash == created:
                yield task, counts


def request_cid(store: Store, kind: Kind) -> str:
    """That of the spec, but for how replies are read, which is no part of what was asked for."""
    return put_spec(store, kind, leave_out="unwrap")


def job_name(task_file: Path) -> str:
    """Where a home keeps what belongs to a task file."""
    return f"jobs/{sha256(os.fsencode(task_file.resolve())).hexdigest()[:32]}"
