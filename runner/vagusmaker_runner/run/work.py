"""Putting a funded task to its voters until it ends or cannot go on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from vagusmaker.chain.task import Status, Task
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Pass
from vagusmaker_runner.program.desk import Desk
from vagusmaker_runner.progress import OnPulse
from vagusmaker_runner.run.follower import Follower
from vagusmaker_runner.run.job import Job


class Worked(NamedTuple):
    # The work that stopped short, if any did.
    stopped: "Work | None"
    # The rows that were decided before this command.
    reused: int
    # What a program itself got wrong.
    failure: str | None = None


class Work(ABC):
    """One pass's task. Its constructor blocks, so it runs in the worker."""

    def __init__(self, job: Job, job_pass: Pass, task: Task) -> None:
        self.job, self.task, self._pass = job, task, job_pass
        # Where the nodes get the questions.
        self.store: Store = job.session.store
        self.kind = task.kind(self.store)
        self.number = job.index_task(job_pass, task)
        follower = Follower(job.session, task, self.kind, self.number)
        self.follower = job.worker.resources.enter_context(closing(follower))
        self.follower.catch_up()
        job.worked_on.add(task.id)
        job.record.begin(task)
        # What ended the work, where the chain does not show it, and the commands that remove that.
        self.obstacles: list[str] = []
        self.cures: list[str] = []

    async def run(self, desk: Desk | None = None, on_pulse: OnPulse | None = None) -> bool:
        """Returns whether the task is complete. An open-ended one has a `desk`, and shares its job's progress."""
        run, self._desk, self._on_pulse = self.job.worker.run, desk, on_pulse
        if (await run(self.task.view)).takes_votes:
            await self._get_votes()
        await run(self.follower.catch_up)
        await run(self.job.note_if_ended, self._pass, self.task)
        return (await run(self.task.view)).status is Status.COMPLETED

    @abstractmethod
    async def _get_votes(self) -> None:
        """Until the task takes no more, or there are `obstacles`."""

    @contextmanager
    def _progress(self, step: int) -> Iterator[OnPulse]:
        kind, shared = self.kind, self._on_pulse
        unit = "fields" if kind.steps_per_reply > 1 else "rows" if kind.table_origin else "steps"
        with nullcontext(shared) if shared else self.job.request.progress(step, kind.steps) as on_pulse:
            yield lambda pulse: on_pulse(pulse._replace(unit=unit))
