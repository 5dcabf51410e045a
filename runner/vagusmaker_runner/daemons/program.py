"""A sponsor's relay that runs the program, for seats that others hold."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.program import Program
from vagusmaker.protocol.questions import QuestionSet
from vagusmaker.tables.writer import check_output
from vagusmaker.taskfile import load_task
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.scheduler import until_first
from vagusmaker_runner import Json
from vagusmaker_runner.program.desk import Desk
from vagusmaker_runner.program.live import LiveRun
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.program.report import failure_of, program_data, program_notes, result_lines
from vagusmaker_runner.program.row import Site
from vagusmaker_runner.run.decisions import LastRun, Standard
from vagusmaker_runner.run.follower import Follower
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.output import Output
from vagusmaker_runner.session import Session

FOLLOW_SECONDS = 0.5


class ProgramRequest(NamedTuple):
    task_file: Path
    out: Path


class RelayedProgram:
    """It reuses the answers of the tasks that its own task's spec builds on."""

    def __init__(self, session: Session, task: Task, request: ProgramRequest) -> None:
        self._session, self._task, self._request = session, task, request
        self._file = load_task(request.task_file, session.store)
        if not (isinstance(self._file.kind, Program) and task.terms.open_ended):
            raise BadInput(f"task {task.id} and {request.task_file} must both be of the kind `program`")
        self._program = self._file.kind
        check_output(request.out, self._file.inputs, self._program.table or ())
        roster = {Pass.ROSTER: task.created_hash}
        self._standard = Standard(
            rosters=roster, max_tokens={Pass.ROSTER: []}, lead=task.rule.lead, k=task.rule.k
        )

    async def run(self, blocks: Store, serve: Callable[[Feed], Awaitable[object]] | None) -> Json:
        """`serve` relays the task until it ends, and is None if it has ended. Questions go to `blocks`."""
        session, task, over_limit_at = self._session, self._task, None
        kind = task.kind(session.store)
        with closing(QuestionIndex(session)) as index:
            for each in (*map(session.task, kind.earlier_tasks), task):
                its = each.kind(session.store)
                number = index.add(
                    each, its.job_pass, [task.created_hash, self._standard.job], [], its.fresh_since
                )
            with closing(Follower(session, task, kind, number)) as follower:
                await asyncio.to_thread(follower.catch_up)
                if serve:
                    desk = Desk(session, index, number, follower, blocks)
                    over_limit_at = await self._run_live(index, desk, serve)
                while follower.steps < (await asyncio.to_thread(task.view)).step:
                    await asyncio.sleep(FOLLOW_SECONDS)
                    await asyncio.to_thread(follower.catch_up)
            replay = Replay(self._program, lambda key: self._standard.decide(index.find(key)))
            await replay.run()
            output = Output(replay, self._request.out, self._file.inputs)
            tasks = replay.census.recorded_tasks(index)
        last = LastRun(standard=self._standard, limit=None, table=None, spec="", tasks=tasks)
        last.save(session.home, self._request.task_file)

        data, failure = (
            program_data(replay),
            failure_of(replay, over_limit_at, is_stopped=bool(replay.missing)),
        )
        if replay.missing and not failure:
            failure = f"task {task.id} has ended, and rows are pending; create another from the same task file to go on"
        text = "\n".join(
            [
                *program_notes(replay, data),
                f"The answers are in {self._request.out}.",
                *result_lines(replay, data),
            ]
        )
        about = {
            "out": str(self._request.out),
            "kept": output.kept and str(output.kept),
            "rows": dict(replay.census.rows),
        }
        return data | about | {"reason": failure, "text": text}

    async def _run_live(
        self, index: QuestionIndex, desk: Desk, serve: Callable[[Feed], Awaitable[object]]
    ) -> Site | None:
        live = LiveRun(self._program, index, self._standard, None, QuestionSet())
        live.add_desk(Pass.ROSTER, desk)

        async def ask() -> None:
            await live.run()
            desk.close()
            await asyncio.Future()

        async def follow() -> None:
            while True:
                await asyncio.sleep(FOLLOW_SECONDS)
                with suppress(ChainUnavailable):  # the relay reports that, and waits
                    await asyncio.to_thread(desk.catch_up)

        await until_first(desk.feed_while(serve(desk.feed)), ask(), follow())
        return live.over_limit_at
