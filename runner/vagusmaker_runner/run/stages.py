"""A run from start to end: find or fund the task, put it to the voters, write the output, and audit it."""

from contextlib import closing

from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_runner.run.job import Job, RunRequest
from vagusmaker_runner.run.result import RunResult, Summarize, report
from vagusmaker_runner.run.work import Work
from vagusmaker_runner.worker import Worker


async def run_job(request: RunRequest, summarize: Summarize) -> RunResult:
    async with Worker() as worker:
        job = await worker.run(Job, request, worker)
        with closing(ReplyStore(job.replies_file)) as replies:
            earlier = await worker.run(job.earlier_task)
            work = Work(job, earlier or await job.new_task(replies), replies)
            await work.run()
        await worker.run(job.note_if_ended, work.task)
        return await worker.run(report, work, summarize)
