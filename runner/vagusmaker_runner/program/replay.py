"""A program's answers, found by running it again on what has settled."""

import asyncio
import inspect
import json
import pickle
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, is_dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from vagusmaker.answers.types import Value
from vagusmaker.ask import Undecided
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.protocol.questions import QuestionSet
from vagusmaker.tables.answers import FIXED_COLUMNS, STATUSES, RowResult, RowStatus, output_header
from vagusmaker.tables.cells import cell_text
from vagusmaker.tables.columns import column_key
from vagusmaker.tables.writer import Style
from vagusmaker_runner.ask_log import AskLog
from vagusmaker_runner.program.code import Main, loaded, summary_of, traceback_of
from vagusmaker_runner.program.row import Ending, RowRun, Site, input_rows
from vagusmaker_runner.run.answers import Answers, Asked, Census, Entry, Row, row_result
from vagusmaker_runner.run.decisions import Decision

MOST_TRACEBACKS = 3
# Python refuses to write a longer integer as text.
_LONGEST_INT = 10**4000

Decide = Callable[[bytes], Decision]


@dataclass
class SiteCounts:
    """Of the questions that one `ask` in the source put first."""

    asks: int = 0
    questions: int = 0
    votes: int = 0
    dissent: int = 0
    discarded: int = 0
    undecided: int = 0


@dataclass
class _RowTrace:
    number: int
    status: RowStatus = "confirmed"
    # The question that the voters were closest on.
    closest: Asked | None = None
    # Its first question that has no outcome.
    missing: str = ""
    entries: list[Entry] = field(default_factory=list)

    def add(self, asked: Asked) -> None:
        decision = asked.decision
        if not (decision.answer and (shown := decision.shown)):
            return
        self.status = min(self.status, decision.status, key=STATUSES.index)
        other = self.closest and self.closest.decision.shown
        if not other or shown.votes_for - shown.votes_against < other.votes_for - other.votes_against:
            self.closest = asked


class Replay(Answers):
    """Call `run` first. The rows then come from a private file, so that memory does not grow with them."""

    kind: Program
    prompt_columns = ("question", "field")

    def __init__(self, program: Program, decide: Decide, *, logs_asks: bool = False) -> None:
        self.kind, self._decide, self._logs_asks = program, decide, logs_asks
        self.style = program.table.style if program.table else Style()
        self.is_ready = False
        # The questions that it asked and that have an outcome.
        self.decided = QuestionSet()
        self._entries: list[Entry] | None = None
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    async def run(self) -> None:
        self.is_ready = False
        self.census, self.sites = Census(), defaultdict[Site, SiteCounts](SiteCounts)
        # Each different error: its traceback, its first row, and how many rows raised it.
        self.errors: dict[object, tuple[str, int]] = {}
        self.error_rows: Counter[object] = Counter()
        # The first row that is pending, and the question that it waits for.
        self.missing: tuple[int, str] | None = None
        self._columns: dict[str, None] = {}
        self.decided = QuestionSet()
        self.ask_log = AskLog(self.kind)
        self._spool.seek(0)
        with loaded(self.kind.path) as main:
            for number, (cells, row) in enumerate(input_rows(self.kind), 1):
                values, result = (
                    ({}, RowResult("skipped")) if row is None else await self._row(main, number, row)
                )
                self._columns |= dict.fromkeys(values)
                self.census.rows[result.status] += 1
                pickle.dump((cells, values, tuple(result)), self._spool)
        self._columns = self._columns or {"answer": None}
        self.header = output_header(self.kind.table.columns if self.kind.table else (), list(self._columns))
        self.is_ready = True

    def rows(self) -> Iterator[Row]:
        self._spool.seek(0)
        for number in range(1, self.census.rows.total() + 1):
            cells, values, result = pickle.load(self._spool)
            yield Row(number, cells, list(map(values.get, self._columns)), RowResult(*result))

    def entries(self) -> Iterator[Entry]:
        """Each field that has an answer, and each undecided one that stops a row."""
        if self._entries is None:
            again = Replay(self.kind, self._decide)
            self._entries = again._entries = []
            with ThreadPoolExecutor(1) as thread:  # the caller may be in an event loop
                thread.submit(asyncio.run, again.run()).result()
        return iter(self._entries)

    async def _row(self, main: Main, number: int, row: dict[str, str]) -> tuple[dict[str, Value], RowResult]:
        trace = _RowTrace(number)
        running = RowRun(self.kind, partial(self._resolve, trace))
        ending = await running.run(main, row)
        if ending.has_returned:
            try:
                values = _columns(ending.value)
            except Exception as fault:  # the value's own code may raise anything
                ending = Ending(error=fault)
            else:
                result = row_result(self.kind, [trace.closest]) if trace.closest else RowResult(trace.status)
                return values, result._replace(status=trace.status)
        if (error := _cause(ending.error)) is None:
            self.missing = self.missing or (number, trace.missing)
            return {}, RowResult("pending")
        if isinstance(error, Undecided):
            return {}, self._undecided(trace, error, running.undecided.get(error, ()))
        frames = (text := traceback_of(error)).rpartition("\n")[0], type(error)
        if frames in self.errors or len(self.errors) < MOST_TRACEBACKS:
            self.errors.setdefault(frames, (text, number))
            self.error_rows[frames] += 1
        return {}, RowResult("failed", reason=_writable(summary_of(error))[:1000])

    def _undecided(self, trace: _RowTrace, error: Undecided, fields: Sequence[Asked]) -> RowResult:
        if self._entries is not None:
            self._entries += trace.entries
        fields = [each for each in fields if not each.decision.answer]
        result = row_result(self.kind, fields) if fields else RowResult("undecided")
        question = _writable(" ".join(error.question.split())[:200])
        return result._replace(
            reason=f"{result.reason or 'raised by the program'}, on the question: {question}"
        )

    async def _resolve(
        self, trace: _RowTrace, question: ProgramQuestion, site: Site
    ) -> Sequence[Asked] | None:
        fields = [Asked(each, key := each.hash, self._decide(key)) for each in question.fields]
        counts = self.sites[site]
        counts.asks += 1
        for each in fields:
            trace.add(each)
            is_new = each.hash not in self.decided and not each.decision.needs
            if self._logs_asks:
                self.ask_log.add(trace.number, each)
            if is_new:
                self.decided.add([each.hash])
                self._count(counts, trace.number, each.decision)
            if self._entries is not None and (is_new or not each.decision.answer):
                entry = Entry(trace.number, [question.prompts[0], each.name], [each])
                (self._entries if each.decision.answer else trace.entries).append(entry)
        if any(each.decision.needs for each in fields):
            trace.missing = trace.missing or question.prompts[0]
            return None
        return fields

    def _count(self, counts: SiteCounts, row: int, decision: Decision) -> None:
        self.census.add_decision(row, decision)
        if outcome := decision.outcome or decision.ruled:
            counts.questions += 1
            counts.votes += outcome.votes_for + outcome.votes_against
            counts.dissent += outcome.votes_against
            counts.discarded += outcome.discarded
            counts.undecided += outcome.status == "undecided"


def _cause(error: BaseException | None) -> BaseException | None:
    """A task group wraps its errors. The row is undecided only if they all are `Undecided`."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.split(Undecided)[1] or error).exceptions[0]
    return error


def _columns(returned: object) -> dict[str, Value]:
    if is_dataclass(returned) and not isinstance(returned, type):
        returned = asdict(returned)
    if not isinstance(returned, Mapping):
        return {"answer": _cell(returned)}
    names = map(_writable, map(str, returned))
    own = (f"answer_{name}" if column_key(name) in FIXED_COLUMNS else name for name in names)
    return dict(zip(own, map(_cell, returned.values()), strict=True))


def _cell(value: Any) -> Value:
    if value is None or type(value) in (bool, Decimal, date):
        return value  # type: ignore[no-any-return]
    if isinstance(value, int | float):
        return (
            int(value)
            if isinstance(value, int) and abs(value) < _LONGEST_INT
            else Decimal(value if isinstance(value, int) else str(value))
        )
    if isinstance(value, list | tuple | dict):
        value = json.dumps(value, default=_json_value, ensure_ascii=False)
    return _writable(str.__str__(value) if isinstance(value, str) else _json_value(value))


def _json_value(value: object) -> str:
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("the result holds a call that was never awaited; write `await` before it")
    if not isinstance(value, Decimal | date):
        raise TypeError(
            f"a {type(value).__name__} cannot be written; return text, numbers, dates, or lists and dicts of those"
        )
    return cell_text(value)


def _writable(text: str) -> str:
    return text.encode(errors="replace").decode()
