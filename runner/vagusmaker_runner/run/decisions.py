"""Which of a question's outcomes a job accepts, and which pass must ask it if there is none."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Pass
from vagusmaker.outcomes import Outcome
from vagusmaker.protocol.rule import Rule, confirms
from vagusmaker.tables.answers import RowStatus
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.index import Source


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

    def decide(self, found: Sequence[tuple[Source, Outcome]], preferred: int = 0) -> Decision:
        """The oldest outcome that will do stands, so that asking again cannot wear `k` away.

        A sequence keeps to its `preferred` task for as long as it can, since later steps built on that one's answers.
        """
        own = [
            (source, outcome)
            for source, outcome in found
            if self.rosters.get(source.job_pass) in source.rosters
        ]
        since = max([self.since, *(source.since for source, _ in own)])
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

    def save(self, home: Home, task_file: Path) -> None:
        home.write_json(job_name(task_file), self.model_dump(mode="json"))

    @classmethod
    def load(cls, home: Home, task_file: Path) -> Self:
        saved = home.read_json(job_name(task_file))
        if saved is None:
            raise BadInput(f"this home has no run of {task_file}; run it first, with the same --home")
        return cls.model_validate(saved)


def job_name(task_file: Path) -> str:
    """Where a home keeps what belongs to a task file."""
    return f"jobs/{sha256(os.fsencode(task_file.resolve())).hexdigest()[:32]}"
