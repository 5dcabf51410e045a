"""`vagusmaker task report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker.errors import BadInput
from vagusmaker.files import kept_note
from vagusmaker_cli.commands._gold import id_column_option
from vagusmaker_cli.commands._on_task import force_option, on_task
from vagusmaker_cli.options import gateway_option, ipfs_option
from vagusmaker_cli.output import Output
from vagusmaker_runner.text import one_line

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker.kinds.base import Kind
    from vagusmaker_agents.calibration.failures import FailureReport
    from vagusmaker_runner.session import Session

FILE = click.Path(path_type=Path)


@click.command("report")
@on_task
@click.option(
    "--gold", type=FILE, metavar="FILE", help="Write the steps that a person resolved to this file."
)
@click.option(
    "--input",
    "source",
    type=FILE,
    metavar="FILE",
    help="The task's input, to take the gold file's ids from.  [default: name rows by their number]",
)
@id_column_option
@force_option
@ipfs_option
@gateway_option
def report_command(
    session: "Session",
    task: "Task",
    out: Output,
    gold: Path | None,
    source: Path | None,
    id_column: str,
    force: bool,
) -> None:
    """Group a task's discards, dissents, splits, stalls and red flags by cause."""
    from vagusmaker.tables import check_output
    from vagusmaker_agents.calibration.failures import HEADINGS, FailureReport

    if id_column != "id" and not source:
        raise BadInput("--id-column names a column of the task's table; give that too, with --input FILE")
    if gold:
        check_output(gold, [source] if source else [])
        if gold.exists() and not force:
            raise BadInput(f"{gold} exists, and may hold somebody's labels; name a new file, or give --force")
    report = FailureReport(task, session.store)
    kept = _export(report, task.kind(session.store), gold, source, id_column) if gold else None

    failures: dict[str, list[dict[str, Any]]] = {heading: [] for heading in HEADINGS}
    for (heading, failure, cause), group in sorted(report.groups.items(), key=lambda item: -item[1].count):
        voters = dict(group.voters.most_common())
        failures[heading].append(
            {
                "failure": failure,
                "cause": cause,
                "count": group.count,
                "voters": voters,
                "steps": group.first_steps,
            }
        )
    data = {
        "task": task.id,
        "steps": report.steps,
        "failures": failures,
        "models": report.models,
        "resolved": len(report.resolved),
        "gold": gold and str(gold),
        "kept": kept and str(kept),
    }
    lines = [f"Task {task.id}: {report.steps:,} of {task.terms.steps:,} steps are done."]
    for heading, groups in failures.items():
        lines += [
            "",
            heading.capitalize(),
            *([_line(group, report.models) for group in groups] or ["  none"]),
        ]
    exported = f", written to {gold}" if gold else "; --gold FILE exports them" if report.resolved else ""
    lines += ["", f"Steps that a person resolved: {len(report.resolved):,}{exported}."]
    out.result(data, "\n".join(lines) + kept_note(kept))


def _line(group: dict[str, Any], models: dict[str, str]) -> str:
    steps = ", ".join(map(str, group["steps"]))
    line = f"  {group['count']:>7,}  {group['failure']}: {one_line(group['cause'])} (first steps: {steps})"
    if worst := next(iter(group["voters"]), None):
        model = f" ({one_line(models[worst])})" if worst in models else ""
        line += f"\n{'':11}{group['voters'][worst]:,} from {worst}{model}"
    return line


def _export(
    report: "FailureReport", kind: "Kind", gold: Path, source: Path | None, id_column: str
) -> Path | None:
    from vagusmaker.kinds.base import row_number
    from vagusmaker.tables import write_records
    from vagusmaker_agents.calibration.gold import COLUMNS, PREVIOUS, row_number_id

    ids = {each.step: row_number_id(row_number(kind, each.step)) for each in report.resolved}
    if source and kind.table_origin:
        named = kind.table_origin.with_file(source).row_ids(id_column)
        ids = {step: name for step, name in named if step is not None and step in ids}
    header = [*COLUMNS, PREVIOUS] if kind.state_is_answer else COLUMNS
    rows = [
        (ids[step], kind.show(answer), kind.show(previous))[: len(header)]
        for step, answer, previous in report.resolved
    ]
    return write_records(gold, header, rows)
