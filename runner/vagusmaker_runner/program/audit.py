"""Checking a program against the chain, by running it on the answers that its job's tasks hold."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Pass
from vagusmaker.kinds.program import Program
from vagusmaker.tables.cells import cell_text
from vagusmaker.tables.written import read_written
from vagusmaker.taskfile import load_task
from vagusmaker.textfiles import quote
from vagusmaker_runner import Json
from vagusmaker_runner.home import Home
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.program.report import program_data
from vagusmaker_runner.run.decisions import Decision, Standard
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.session import Session
from vagusmaker_runner.worker import run_blocking

_ROSTER = "the job's"


def audit_program(
    session: Session, task: Task, store: Store, task_file: Path, limit: int | None, answers: Path | None
) -> Json:
    """It builds an index of its own from the chain, and trusts nothing in the home."""
    if not isinstance(latest := task.kind(store), Program):
        raise BadInput(f"task {task.id} is not a program's; leave out --program")
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedStore(Path(folder, "evidence"))) as scratch:
        if not isinstance(program := load_task(task_file, scratch, limit).kind, Program):
            raise BadInput(
                f"{task_file} is not of the kind `program`; pass the task file that task {task.id} ran"
            )
        apart = Session(Home(Path(folder)), session.chain, store, None, None)
        apart.deployment = session.deployment
        with closing(QuestionIndex(apart)) as index:
            tasks = [*(session.task(number) for number in latest.earlier_tasks if number < task.id), task]
            standard = _index_tasks(index, [each for each in tasks if each.payer == task.payer], store)
            standard.since = latest.fresh_since

            def decide(key: bytes) -> Decision:
                found = index.find(key)
                last = {source.job_pass: outcome for source, outcome in found}
                # A job asks again if replies ran into a limit on tokens, and that was raised.
                decision = standard.decide(
                    [(s, o) for s, o in found if not o.hit_max_tokens or o is last[s.job_pass]]
                )
                # The chain does not say whether a question that has no second look was to get one.
                return decision._replace(needs=None) if decision.outcome else decision

            steps = sum(each.view().step for each in tasks)
            replay = Replay(program, decide)
            run_blocking(replay.run())
    fault = None
    if replay.missing:
        fault = f"row {replay.missing[0]:,} asks {quote(replay.missing[1])}, which this job has not decided"
    elif steps and not replay.census.steps:
        fault = f"it asks none of the job's {steps:,} questions"
    elif answers:
        fault = _difference(replay, answers)
    found = {"file": str(task_file), "fault": fault, "rows": dict(replay.census.rows)}
    return found | {"questions": replay.decided.size, "steps": steps} | program_data(replay)


def _index_tasks(index: QuestionIndex, tasks: Sequence[Task], store: Store) -> Standard:
    """Returns the standard of the latest task that had the whole roster."""
    standard = Standard(
        rosters=dict.fromkeys(Pass, _ROSTER), max_tokens={name: [] for name in Pass}, lead=0, k=0
    )
    for task in tasks:
        kind = task.kind(store)
        index.add(task, kind.job_pass, [_ROSTER, standard.job], [], kind.fresh_since)
        if kind.job_pass is not Pass.PANEL:
            standard.lead, standard.k = task.rule.lead, task.rule.k
    return standard


def _difference(replay: Replay, answers: Path) -> str | None:
    """The input's cells, the answers and the status are compared."""
    written = read_written(answers)
    if next(written) != replay.header:
        return f"{answers} does not have the columns that the program gives: {', '.join(replay.header)}"
    for row, cells in zip_longest(replay.rows(), written):
        if not (row and cells):
            return f"{answers} does not have the {replay.census.rows.total():,} rows that the program gives"
        for name, given, cell in zip(
            replay.header, [*row.cells, *row.values, row.result.status], cells, strict=False
        ):
            if cell_text(given).splitlines() != cell.splitlines():
                where = f"{answers}, row {row.number:,}"
                return f"{where}: {name} is {quote(cell)}, and the program gives {quote(cell_text(given))}"
    return None
