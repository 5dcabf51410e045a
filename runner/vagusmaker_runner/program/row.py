"""One row's run of `main`, with an `ask` that gets its answers from a resolver."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn, Unpack

from vagusmaker.ask import Answer, ChatOptions, Undecided, Wordings
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.tables.columns import column_key, unique_names
from vagusmaker_runner.program.branches import Branches
from vagusmaker_runner.program.code import Main
from vagusmaker_runner.run.answers import Asked

# A row may ask this many times `max_questions` in all, since a question that is repeated costs nothing.
REPEATS = 10
# The turns of the event loop without a question, after which no branch of a row can still be on its way to one.
QUIET_TURNS = 200
# The most questions, already decided, that a row is answered without a turn of the event loop.
ASKS_PER_TURN = 32

# The file and line of an `ask`.
Site = tuple[str, int]
# Gives each field of the question with its decision, or None if the question cannot be decided now.
Resolver = Callable[[ProgramQuestion, Site], Awaitable[Sequence[Asked] | None]]


class Runaway(Exception):
    pass


class Ending(NamedTuple):
    """A row that has neither returned nor raised is waiting for an answer."""

    has_returned: bool = False
    value: object = None
    error: BaseException | None = None


class InputRow(dict[str, str]):
    """A column is found whatever its letter case or spacing, as in a table's prompt."""

    def __missing__(self, name: str) -> str:
        if (column := self._alike(name)) is None:
            raise KeyError(name)
        return self[column]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._alike(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def _alike(self, name: object) -> str | None:
        alike = [each for each in self if isinstance(name, str) and column_key(str(each)) == column_key(name)]
        return alike[0] if len(alike) == 1 else None


def input_rows(program: Program) -> Iterator[tuple[list[str], dict[str, str] | None]]:
    """Each row's cells, and what `main` gets, which is None for a skipped row. With no input there is one row."""
    if not program.table:
        yield [], {}
        return
    names = unique_names(name.strip() for name in program.table.columns)
    for number, cells in enumerate(islice(program.table, program.limit), 1):
        yield (
            cells,
            None if number in program.skipped else InputRow(zip(names, map(str.strip, cells), strict=True)),
        )


class RowRun:
    def __init__(self, program: Program, resolve: Resolver) -> None:
        self._program, self._resolve = program, resolve
        self._asks, self._branches = 0, Branches()
        # The numbers of the asks that wait for their answers, in order.
        self._open: dict[int, None] = {}
        self._answered = asyncio.Event()
        # Set when a branch has to stop. The branches that have stopped wait for `_never`.
        self._stopped: asyncio.Future[Ending] = asyncio.Future()
        self._never: asyncio.Future[NoReturn] = asyncio.Future()
        self._is_alone = self._is_collected = False
        # The fields behind each `Undecided` that `ask` has raised.
        self.undecided: dict[BaseException, Sequence[Asked]] = {}

    async def run(self, main: Main, row: dict[str, str]) -> Ending:
        running = self._main = asyncio.create_task(self._call(main, row))
        try:
            await asyncio.wait([running, self._stopped], return_when=asyncio.FIRST_COMPLETED)
            if not (self._is_alone or (running.done() and running.result().has_returned)):
                await self._let_branches_finish()
            return running.result() if running.done() else self._stopped.result()
        finally:
            running.cancel()
            self._never.cancel()

    def ask(self, prompt: Wordings, answer: object = "text", **chat: Unpack[ChatOptions]) -> Answer[Any]:
        # It is no coroutine itself, so that it sees the line that calls it, also under `asyncio.gather`.
        caller = sys._getframe(1)
        chat.setdefault("system", self._program.system)
        return self._answer(
            ProgramQuestion.of(prompt, answer, **chat), (caller.f_code.co_filename, caller.f_lineno)
        )

    async def _call(self, main: Main, row: dict[str, str]) -> Ending:
        self._branches.watch()
        try:
            return Ending(True, await main(self.ask, row))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return Ending(error=error)

    async def _answer(self, question: ProgramQuestion, site: Site) -> Any:
        self._asks += 1
        if self._never.done():
            await self._abandon()
        if self._asks > (most := REPEATS * self._program.steps):
            message = (
                f"the row has called `ask` {most:,} times, which is {REPEATS} times max_questions, last at "
                f"{site[0]}, line {site[1]}; end that loop, or raise max_questions"
            )
            await self._stop(Ending(error=Runaway(message)))
        number, fields = self._asks, None
        self._open[number] = None
        try:
            resolving = self._resolved(question, site)
            fields = await (asyncio.Task(resolving) if self._needs_own_task() else resolving)
            # Of several questions that are undecided, the first to be asked raises first, as it does in a replay.
            while (
                fields
                and next(iter(self._open)) < number
                and not all(each.decision.answer for each in fields)
            ):
                await self._until_answered()
        finally:
            del self._open[number]
            self._answered.set()
        if fields is None:
            await self._stop(Ending())
        for each in fields:
            if not each.decision.answer and each.field and (outcome := each.decision.outcome):
                candidates = [each.field.value(candidate.answer) for candidate in outcome.candidates]
                undecided = Undecided(question.prompts[0], candidates, each.name)
                self.undecided[undecided] = fields
                raise undecided
        return question.value([each.decision.answer for each in fields])

    def _needs_own_task(self) -> bool:
        """A task costs a fifth of a replay, so an ask gets one only for a reason.

        Branches then take turns, other work gets its turn now and then, and a program's deep recursion cannot break off
        our work halfway.
        """
        if self._branches.has_any or not self._asks % ASKS_PER_TURN:
            return True
        try:
            sys._getframe(sys.getrecursionlimit() // 2)
        except ValueError:
            return False
        return True

    async def _resolved(self, question: ProgramQuestion, site: Site) -> Sequence[Asked] | None:
        try:
            return await self._resolve(question, site)
        except Exception as error:
            # It is no fault of the program's, so the program must not catch it.
            if not self._stopped.done():
                self._stopped.set_exception(error)
            return None

    async def _until_answered(self) -> None:
        self._answered.clear()
        await self._answered.wait()

    async def _stop(self, ending: Ending) -> NoReturn:
        """An exception could be caught, and the row would then go on without its answer."""
        if not self._stopped.done():
            self._is_alone = asyncio.current_task() is self._main
            self._stopped.set_result(ending)
        await asyncio.shield(self._never)
        raise AssertionError

    async def _abandon(self) -> None:
        """For a branch that outlives its row, perhaps by a bare `except`. It waits for ever, and holds up nothing."""
        loop = self._never.get_loop()
        if not self._is_collected and (branch := asyncio.current_task(loop)):
            asyncio._unregister_task(branch)
            branch._log_destroy_pending = False  # type: ignore[attr-defined]
        try:
            await loop.create_future()
        except GeneratorExit:
            # The garbage collector is closing it, outside its task. If it catches that too, it must wait again.
            self._is_collected = True
            raise

    async def _let_branches_finish(self) -> None:
        """So that how far a row gets does not depend on the order in which its answers came."""
        quiet, asks = 0, self._asks
        while quiet < QUIET_TURNS:
            if self._open:
                await self._until_answered()
            await asyncio.sleep(0)
            quiet, asks = 0 if self._open or asks != self._asks else quiet + 1, self._asks
