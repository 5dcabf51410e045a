"""A program as a job of `run`. Its passes are open at the same time, since each answer may lead to a new question."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial

from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import to_digest
from vagusmaker.kinds.base import Pass, Question
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker_runner.program.desk import Desk
from vagusmaker_runner.program.live import LiveRun
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.program.report import failure_of
from vagusmaker_runner.progress import OnPulse
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.run.work import Work, Worked

# A row is pending after a live run only in the rare cases of `LiveRun.may_get_further`.
MOST_LIVE_RUNS = 3


class ProgramJob:
    def __init__(self, job: Job, program: Program) -> None:
        self._job, self._program = job, program
        self.answers = Replay(program, lambda key: job.standard.decide(job.index.find(key)), logs_asks=True)
        self._works: dict[asyncio.Task[bool], tuple[Work, Desk]] = {}
        self._opened = asyncio.Event()
        self._was_cut_short = False

    async def work(self) -> Worked:
        job, answers = self._job, self.answers
        stopped = over_limit_at = reused = None
        for note in self._program.notes:
            job.say(note)
        try:
            # An unfinished task goes on at once, since its own steps limit what it can ask.
            if not job.unfinished:
                await answers.run()
                rows = answers.census.rows
                reused = rows.total() - rows["pending"] - rows["skipped"]
            for _ in range(MOST_LIVE_RUNS if job.unfinished or answers.missing else 0):
                stopped = await self._run_live()
                reused = self._live.rows_reused if reused is None else reused
                over_limit_at = self._live.over_limit_at
                may_get_further = self._live.may_get_further or self._was_cut_short
                del self._live  # the replay needs its memory
                await answers.run()
                if stopped or over_limit_at or not (answers.missing and may_get_further):
                    break
        except BaseException:
            if self._job.worked_on:
                with suppress(Exception):  # the first failure is the one to report
                    await self.answers.run()
            raise
        if not stopped:
            stopped = await self._name_tasks()
        return Worked(stopped, reused or 0, failure_of(self.answers, over_limit_at, is_stopped=bool(stopped)))

    async def _run_live(self) -> Work | None:
        """Returns the work that stopped short, if any did."""
        job, table = self._job, self._program.table
        live = self._live = LiveRun(
            self._program, job.index, job.standard, self._open_desk, self.answers.decided
        )
        rows = min(table.size, self._program.limit or table.size) if table else 1
        with ExitStack() as stack:
            # Only at the first pulse, or the bar would hide a question to the user.
            bar = job.request.progress(0, rows if rows > 1 else self._program.steps)
            on_pulse = cache(partial(stack.enter_context, bar))
            self._on_pulse: OnPulse = lambda pulse: on_pulse()(
                pulse._replace(step=live.rows_done, unit="rows")
                if rows > 1
                else pulse._replace(step=live.questions, unit="questions at most")
            )
            running = asyncio.create_task(live.run())
            try:
                await self._until_first_ends(running)
                if running.done():
                    running.result()
                # A task that has been left open must end too, even if nothing needs it now.
                for name in list(job.unfinished) if running.done() else ():
                    await self._open_desk(name, None)
                running.cancel()
                return await self._close_desks()
            finally:
                for each in (running, *self._works):
                    each.cancel()
                await asyncio.gather(running, *self._works, return_exceptions=True)
                self._works.clear()

    async def _until_first_ends(self, running: asyncio.Task[None]) -> None:
        """A task that ends before the program does has stopped short, or is full."""
        while not any(each.done() for each in (running, *self._works)):
            self._opened.clear()
            opened = asyncio.create_task(self._opened.wait())
            try:
                await asyncio.wait([running, opened, *self._works], return_when=asyncio.FIRST_COMPLETED)
            finally:
                opened.cancel()
        self._was_cut_short = not running.done()

    async def _close_desks(self) -> Work | None:
        for _, desk in self._works.values():
            desk.close()
        stopped = [work for ending, (work, _) in self._works.items() if not await ending]
        return next(iter(stopped), None)

    async def _open_desk(self, name: Pass, first: ProgramQuestion | None) -> Desk:
        job = self._job
        if name in job.unfinished:
            task = await job.go_on_with(name)
        else:
            assert first
            kind = self._program.part(name, self._live.tasks | job.worked_on, job.standard.since)
            blocks = first.stored(first.fields[0].name).blocks()
            await job.worker.run(job.session.store.put, first.stored_form.blocks + blocks)
            question = Question(0, NO_ANSWER, digest=to_digest(blocks[-1][0]))
            # A program may catch an undecided first question, so no reply to it is a reason to fund nothing.
            by_panel = kind.steps * (Pass.PANEL in job.passes)
            task = await job.new_task(kind, question, needs_answer=False, by_panel=by_panel)
        return await self._serve(name, task)

    async def _serve(self, name: Pass, task: Task) -> Desk:
        job = self._job
        work = await job.worker.run(job.work_on, name, task)
        desk = Desk(job.session, job.index, work.number, work.follower, work.store)
        self._works[asyncio.create_task(desk.feed_while(work.run(desk, self._on_pulse)))] = work, desk
        self._opened.set()
        return desk

    def _earlier_than(self, task: int) -> Sequence[int]:
        return self._job.session.task(task).kind(self._job.session.store).earlier_tasks

    async def _name_tasks(self) -> Work | None:
        """The audit finds a job's tasks from its latest. If that does not name them all, add an empty one that does."""
        job, used = self._job, self.answers.census.tasks
        if not (tasks := used | job.worked_on):
            return None
        earlier_run = await job.worker.run(job.finished_task)
        for number in {max(tasks), earlier_run.id if earlier_run else 0} - {0}:
            if number >= max(tasks) and used <= {number, *await job.worker.run(self._earlier_than, number)}:
                job.worked_on.add(number)
                return None
        job.say("The answers rest on tasks that the latest does not name, so an empty task will record them.")
        self._on_pulse = lambda _: None
        kind = self._program.part(Pass.ROSTER, used, job.standard.since, steps=1)
        await self._serve(Pass.ROSTER, await job.new_task(kind, None))
        try:
            return await self._close_desks()
        finally:
            self._works.clear()
