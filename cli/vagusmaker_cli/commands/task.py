"""Create a task, seat its voters, watch it and decide its splits."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker.files import kept_note, output_file
from vagusmaker_cli.commands import _deciding, _evidence, _report, _roster
from vagusmaker_cli.commands._on_task import SessionOptions, force_option, on_chain, on_task, publish_option
from vagusmaker_cli.options import (
    evidence_options,
    ipfs_option,
    signing_options,
)
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session


@click.group(
    "task", commands=[*_roster.COMMANDS, *_deciding.COMMANDS, *_evidence.COMMANDS, _report.report_command]
)
def command() -> None:
    """Create a task, seat its voters, watch it and decide its splits.

    In place of a voter's or a relay's ADDRESS, you can name one of the home's keys. On a devnet, you can
    also name a funded account: relay, voter0, voter1, ...
    """


@command.command("create")
@click.argument("file", metavar="TASK.yaml", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@click.option("--voter", "voters", metavar="ADDRESS", multiple=True, help="Seat this voter. Repeat it.")
@click.option("--voters", "seats", type=int, metavar="N", help="Plan for N seats, to be admitted later.")
@click.option("--relay", metavar="ADDRESS", help="The relay's account.  [default: relay, on a devnet]")
@click.option("--direct", is_flag=True, help="Have each seat send its own votes, with no relay.")
@click.option(
    "--token", metavar="ADDRESS", help="The bounty's token.  [default: the one named at deployment]"
)
@ipfs_option
@publish_option
@signing_options
@on_chain
def create(options: SessionOptions, out: Output, **flags: Any) -> None:
    """Plan a task and fund its bounty."""
    from vagusmaker_runner.sponsor.create import TaskRequest, create_task

    request = TaskRequest(ipfs=options.ipfs, **flags)
    with options.connect(joined=False) as session:
        created = create_task(session, request)
        task = session.task(created["task"])
        if len(created["voters"]) < created["seats"]:
            advice = (
                f"The work can start when {task.terms.min_seats} of the seats are filled. Admit the voters:"
            )
            then = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
        else:
            advice, then = (
                "Print the invite to send to the voters:",
                session.command("task", "invite", task.id),
            )
        out.result(created, f"Created task {task.id} at {created['contract']}.\n{advice}\n  {then}")


@command.command("list")
@on_chain
def list_(options: SessionOptions, out: Output) -> None:
    """List the deployment's tasks."""
    from vagusmaker_cli.render.task import task_table
    from vagusmaker_runner.sponsor.details import all_tasks, overview

    with options.connect() as session:
        tasks = [(task, task.view()) for task in all_tasks(session.deployment)]
        data = {"contract": session.deployment.manager.address, "tasks": [overview(*each) for each in tasks]}
        out.result(data, task_table(tasks))


@command.command("show")
@on_task
@evidence_options
def show(session: Session, task: Task, out: Output) -> None:
    """Show where a task stands, and what it waits for."""
    from vagusmaker_cli.render.task import task_text
    from vagusmaker_runner.sponsor.details import task_details

    details = task_details(session, task)
    out.result(details.data, task_text(session, task, details))


@command.command("result")
@on_task
@click.option("--out", "file", metavar="FILE", type=click.Path(path_type=Path), help="Write to this file.")
@force_option
@evidence_options
def result(session: Session, task: Task, out: Output, file: Path | None, force: bool) -> None:
    """Print one line per step, read from the chain.

    An undecided step is an empty line. An answer that holds a line break or a control character, or starts
    with a double quote, is printed as a JSON string.
    """
    from vagusmaker_cli.render.words import standing
    from vagusmaker_runner.sponsor.answers import read_answers, write_answers
    from vagusmaker_runner.sponsor.details import overview
    from vagusmaker_runner.sponsor.evidence import require_writable

    if file:
        require_writable(file, force)
    view = task.view()
    data, answers = overview(task, view), read_answers(session, task, view)
    if file:
        with output_file(file) as output, output.draft.open("wb") as stream:
            lines = write_answers(answers, stream)
        data |= {"file": str(file), "kept": output.kept and str(output.kept)}
        out.result(data, f"Wrote {lines:,} lines to {file}.{kept_note(output.kept)}")
    elif out.json:
        out.result(data | {"answers": list(answers)}, "")
    else:
        write_answers(answers, sys.stdout.buffer)
    if view.step < task.terms.steps:
        out.say(f"That is {view.step:,} of {task.terms.steps:,} steps. The task is {standing(view)}.")
