"""`vagusmaker task report`."""

from typing import TYPE_CHECKING, Any

import click

from vagusmaker_cli.commands._gold import FILE, id_column_option
from vagusmaker_cli.commands._on_task import force_option, on_task
from vagusmaker_cli.options import gateway_option, ipfs_option
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session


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
def report_command(session: "Session", task: "Task", out: Output, **options: Any) -> None:
    """Group a task's discards, dissents, splits, stalls and red flags by cause."""
    from vagusmaker_cli.render.failures import failures_text
    from vagusmaker_runner.calibration.report import report_task

    data = report_task(task, session.store, **options)
    out.result(data, failures_text(data, task.terms.steps))
