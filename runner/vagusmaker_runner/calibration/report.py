"""A task's failures by cause, and a gold file of the steps that a person resolved."""

from pathlib import Path
from typing import Any

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Kind, row_number
from vagusmaker.tables.writer import check_output, write_records
from vagusmaker_agents.calibration.failures import HEADINGS, FailureReport
from vagusmaker_agents.calibration.gold import COLUMNS, PREVIOUS


def report_task(
    task: Task, store: Store, *, gold: Path | None, source: Path | None, id_column: str, force: bool
) -> dict[str, Any]:
    """Return what `task report --json` prints. `source` is the task's input, for the ids in `gold`."""
    if id_column != "id" and not source:
        raise BadInput("--id-column names a column of the task's table; pass that table with --input FILE")
    if gold:
        check_output(gold, [source])
        if gold.exists() and not force:
            raise BadInput(f"{gold} exists, and may hold somebody's labels; name a new file, or pass --force")
    report = FailureReport(task, store)
    kept = _write_gold(report, task.kind(store), gold, source, id_column) if gold else None

    failures: dict[str, list[dict[str, Any]]] = {heading: [] for heading in HEADINGS}
    for (heading, failure, cause), group in sorted(report.groups.items(), key=lambda item: -item[1].count):
        found = {"count": group.count, "voters": dict(group.voters.most_common()), "steps": group.first_steps}
        failures[heading].append({"failure": failure, "cause": cause} | found)
    return {
        "task": task.id,
        "steps": report.steps,
        "failures": failures,
        "models": report.models,
        "resolved": len(report.resolved),
        "gold": gold and str(gold),
        "kept": kept and str(kept),
    }


def _write_gold(
    report: FailureReport, kind: Kind, gold: Path, source: Path | None, id_column: str
) -> Path | None:
    # "row N" names a row by its position, whatever ids the input has.
    ids = {each.step: f"row {row_number(kind, each.step)}" for each in report.resolved}
    if source and kind.table_origin:
        named = kind.table_origin.with_file(source).row_ids(id_column)
        ids = {step: name for step, name in named if step is not None and step in ids}
    header = [*COLUMNS, PREVIOUS] if kind.state_is_answer else COLUMNS
    rows = [
        (ids[step], kind.show(answer), kind.show(previous))[: len(header)]
        for step, answer, previous in report.resolved
    ]
    return write_records(gold, header, rows)
