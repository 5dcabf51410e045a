"""Running a program against the voters. An answer reaches it as soon as the turns decide it, and settles later."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.protocol.questions import QuestionSet
from vagusmaker_runner.program import branches
from vagusmaker_runner.program.code import Main, loaded
from vagusmaker_runner.program.desk import Desk
from vagusmaker_runner.program.row import RowRun, Site, input_rows
from vagusmaker_runner.run.answers import Asked, rivals
from vagusmaker_runner.run.decisions import Decision, Standard
from vagusmaker_runner.run.index import QuestionIndex

# Another row starts only while fewer questions than this wait for the seats, so that rows finish as the work goes.
BACKLOG = 32
MOST_ROWS = 4_096


class LiveRun:
    """`open_desk` is called when a pass first has a question to ask, unless its desk was added.

    `seen` has the questions that already count toward `max_questions`.
    """

    def __init__(
        self,
        program: Program,
        index: QuestionIndex,
        standard: Standard,
        open_desk: Callable[[Pass, ProgramQuestion], Awaitable[Desk]] | None,
        seen: QuestionSet,
    ) -> None:
        self._program, self._index, self._standard, self._open_desk = program, index, standard, open_desk
        self.desks: dict[Pass, Desk] = {}
        # These are the run's own tasks, so that a program which cancels an `ask` does not fund a second one.
        self._openings: dict[Pass, asyncio.Task[None]] = {}
        self._moved = asyncio.Event()
        # The tasks whose outcomes it has used.
        self.tasks: set[int] = set()
        self.rows_done = self.rows_reused = 0
        self._seen = seen
        # The line that wanted more than `max_questions`.
        self.over_limit_at: Site | None = None
        # Whether a task ran out of steps, as one that an earlier form of the program used can.
        self._is_task_full = False
        # Whether a row has met an undecided question. Which of its branches meets one first may differ in a replay.
        self._has_undecided = False

    @property
    def may_get_further(self) -> bool:
        """Whether there is a reason, other than in the program, why a replay could come to a new question."""
        return (
            self._is_task_full or self._has_undecided or any(desk.has_changed for desk in self.desks.values())
        )

    def add_desk(self, job_pass: Pass, desk: Desk) -> None:
        self.desks[job_pass], desk.on_change = desk, self._moved.set

    @property
    def questions(self) -> int:
        return self._seen.size

    async def run(self) -> None:
        """Until every row has ended, or can go no further."""
        try:
            with loaded(self._program.path) as main:
                async with asyncio.TaskGroup() as rows:
                    for started, (_, row) in enumerate(input_rows(self._program)):
                        while started - self.rows_done >= MOST_ROWS or self._is_busy():
                            self._moved.clear()
                            await self._moved.wait()
                        rows.create_task(self._run_row(main, row))
                        await asyncio.sleep(0)
            await asyncio.gather(*self._openings.values())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            for opening in self._openings.values():
                opening.cancel()
            await asyncio.gather(*self._openings.values(), return_exceptions=True)

    def _is_busy(self) -> bool:
        return (
            not all(each.done() for each in self._openings.values())
            or sum(desk.backlog for desk in self.desks.values()) >= BACKLOG
        )

    async def _run_row(self, main: Main, row: dict[str, str] | None) -> None:
        is_reused = row is not None

        async def resolve(question: ProgramQuestion, site: Site) -> Sequence[Asked] | None:
            nonlocal is_reused
            fields = [Asked(each, key := each.hash, self._decide(key)) for each in question.fields]
            while any(each.decision.needs for each in fields):
                is_reused = False
                if not (self._counts(fields, site) and await self._put(question, fields)):
                    return None
                fields = [each._replace(decision=self._decide(each.hash)) for each in fields]
            self._seen.add(each.hash for each in fields)
            self._has_undecided |= not all(each.decision.answer for each in fields)
            is_reused = is_reused and not any(map(self._is_new, fields))
            return fields

        if row is not None:
            await RowRun(self._program, resolve).run(main, row)
        self.rows_done += 1
        self.rows_reused += is_reused
        self._moved.set()

    def _is_new(self, asked: Asked) -> bool:
        outcome = asked.decision.outcome
        starts = ((desk.source.task, desk.first_step) for desk in self.desks.values())
        return bool(outcome and any(outcome.task == task and outcome.step >= step for task, step in starts))

    def _counts(self, fields: Sequence[Asked], site: Site) -> bool:
        """Whether the question is within `max_questions`."""
        new = {each.hash for each in fields if each.hash not in self._seen}
        if new and self._seen.size + len(new) > self._program.steps:
            self.over_limit_at = self.over_limit_at or site
            return False
        self._seen.add(new)
        return True

    def _decide(self, key: bytes) -> Decision:
        unsettled = [(desk.source, outcome) for desk in self.desks.values() if (outcome := desk.outcome(key))]
        decision = self._standard.decide(self._index.find(key) + unsettled)
        self.tasks.update(decision.tasks)
        return decision

    async def _open(
        self, job_pass: Pass, question: ProgramQuestion, earlier: list[asyncio.Task[None]]
    ) -> None:
        assert self._open_desk
        branches.current.set(None)  # the tasks that this one starts are not the program's
        try:
            await asyncio.gather(*earlier)
            self.add_desk(job_pass, await self._open_desk(job_pass, question))
        finally:
            self._moved.set()

    async def _put(self, question: ProgramQuestion, fields: Sequence[Asked]) -> bool:
        """Wait until the fields have come a step nearer to their answers. False if they cannot."""
        waits = []
        for each in fields:
            if not (needs := each.decision.needs):
                continue
            # A second look shows replies, which are in the evidence only once their window is signed.
            if (
                needs is Pass.SECOND_LOOK
                and (roster := self.desks.get(Pass.ROSTER))
                and roster.outcome(each.hash)
            ):
                await roster.until_settled(each.hash)
                return True
            if needs not in self.desks:
                if needs not in self._openings:
                    self._openings[needs] = asyncio.create_task(
                        self._open(needs, question, [*self._openings.values()])
                    )
                await asyncio.shield(self._openings[needs])
                return True
            shown = rivals(self._program, each) if needs is Pass.SECOND_LOOK else ""
            if not (outcome := self.desks[needs].put(question, each.name, each.hash, shown)):
                self._is_task_full = True
                return False
            waits.append(outcome)
        await asyncio.wait(waits)
        return True
