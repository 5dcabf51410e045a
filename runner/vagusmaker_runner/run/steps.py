"""A job whose kind has steps and no typed questions, such as Hanoi. It is one task, and nothing is reused."""

from collections.abc import Iterator

from vagusmaker.kinds.base import Pass, Question
from vagusmaker.tables.answers import output_header
from vagusmaker_runner.run.answers import Answers, Asked, Entry, Row, row_result
from vagusmaker_runner.run.decisions import Decision
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.run.work import Work, Worked


class StepAnswers(Answers):
    def __init__(self, job: Job) -> None:
        self.kind, self._job = job.file.kind, job
        self.header = output_header(["step"], ["answer"])
        self.work: Work | None = None

    def rows(self) -> Iterator[Row]:
        return self._counted(self._rows())

    def entries(self) -> Iterator[Entry]:
        """None, since a step that the voters cannot decide is resolved on chain, and not ruled on."""
        return iter(())

    def _rows(self) -> Iterator[Row]:
        for outcome in self._job.index.outcomes_of(self.work.number) if self.work else ():
            asked = [Asked(None, b"", Decision(outcome, tasks=[outcome.task]))]
            answer = self.kind.show(outcome.answer) if outcome.answer else None
            yield Row(outcome.step + 1, [outcome.step], [answer], row_result(self.kind, asked), asked)


async def work_on_steps(job: Job, answers: StepAnswers) -> Worked:
    run, kind = job.worker.run, job.file.kind
    if task := await run(job.finished_task):
        job.say(f"Task {task.id} has finished already, so no model is asked.")
    elif job.unfinished:
        task = await job.go_on_with(Pass.ROSTER)
    else:
        task = await job.new_task(kind, Question(0, kind.start()))
    answers.work = await run(job.work_on, Pass.ROSTER, task)
    reused = answers.work.follower.steps
    return Worked(None if await answers.work.run() else answers.work, reused)
