"""A run from start to end: put what is open to the voters, write the output, and audit it."""

from contextlib import suppress

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import kept_note
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.rows import Rows
from vagusmaker.taskfile import TaskFile
from vagusmaker_runner.program.job import ProgramJob
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.run.answers import Answers
from vagusmaker_runner.run.decisions import LastRun, Standard
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.run.local_job import LocalJob
from vagusmaker_runner.run.output import Output
from vagusmaker_runner.run.pool_job import PoolJob
from vagusmaker_runner.run.request import RunRequest
from vagusmaker_runner.run.result import Front, RunResult, report
from vagusmaker_runner.run.steps import StepAnswers, work_on_steps
from vagusmaker_runner.run.table import TableAnswers, work_on_table
from vagusmaker_runner.worker import Worker


async def run_job(request: RunRequest, front: Front) -> RunResult:
    """The output is written however the work ends, once it has begun."""
    async with Worker() as worker:
        job = await worker.run(_open, request, worker)
        answers: Answers
        if isinstance(kind := job.file.kind, Rows):
            answers = table = TableAnswers(kind, job.index, job.standard)
            working = work_on_table(job, table)
        elif isinstance(kind, Program):
            program = ProgramJob(job, kind)
            answers, working = program.answers, program.work()
        else:
            answers = steps = StepAnswers(job)
            working = work_on_steps(job, steps)
        try:
            worked = await working
        except BaseException:
            with suppress(VagusError):  # the first failure is the one to report
                if job.worked_on and answers.is_ready:
                    note = kept_note((await worker.run(_write, job, answers)).kept)
                    job.say(
                        f"The answers so far are in {request.out}. Run the same command again to go on.{note}"
                    )
            raise
        finally:
            await job.close()
        output = await worker.run(_write, job, answers)
        if not worked.stopped:
            await worker.run(job.note_done)
        if output.kept:
            job.say(kept_note(output.kept).strip())
        result = await worker.run(report, job, answers, output, worked, front)
        job.record.end(result.outcome, result.reason)
        return result


def _open(request: RunRequest, worker: Worker) -> Job:
    return PoolJob(request, request.pool, worker) if request.pool else LocalJob(request, worker)


def _write(job: Job, answers: Answers) -> Output:
    request = job.request
    output = Output(answers, request.out, job.file.inputs)
    tasks = answers.census.recorded_tasks(job.index)
    last = LastRun(
        standard=job.standard, limit=request.limit, table=request.table, spec=job.spec, tasks=tasks
    )
    last.save(job.session.home, request.task_file)
    job.record.keep_rows(answers.kind, answers.header, output.records(), output.ask_log, tasks)
    return output


def answers_to_review(file: TaskFile, index: QuestionIndex, standard: Standard) -> Answers:
    if isinstance(file.kind, Rows) and file.kind.independent:
        return TableAnswers(file.kind, index, standard)
    if isinstance(file.kind, Program):
        return Replay(file.kind, lambda key: standard.decide(index.find(key)))
    raise BadInput(
        f"each step of {file.path} builds on the one before, so it stops at a step that the voters cannot decide; "
        "decide that with `vagusmaker task resolve`"
    )
