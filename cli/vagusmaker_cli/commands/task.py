"""Create a task, seat its voters, watch it and decide its splits."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker_cli.commands import _deciding, _evidence, _report, _roster
from vagusmaker_cli.commands._on_task import force_option, on_task, publish_option
from vagusmaker_cli.options import (
    calldata_option,
    common,
    contract_option,
    gateway_option,
    ipfs_option,
    key_option,
    rpc_option,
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

    Wherever an ADDRESS names a voter or a relay, the name of one of the home's keys will do. On a devnet,
    so will a funded account: relay, voter0, voter1, ...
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
@key_option
@calldata_option
@rpc_option
@contract_option
@common
def create(home: Path, out: Output, rpc: str | None, contract: str | None, **flags: Any) -> None:
    """Plan a task and fund its bounty."""
    from vagusmaker_cli.session import connect
    from vagusmaker_cli.sponsor.creating import Request, create_task

    request = Request(**flags)
    with connect(home, rpc, contract, ipfs=request.ipfs) as session:
        create_task(session, out, request)


@command.command("list")
@rpc_option
@contract_option
@common
def list_(home: Path, out: Output, rpc: str | None, contract: str | None) -> None:
    """List the deployment's tasks."""
    from vagusmaker_cli.session import connect
    from vagusmaker_cli.sponsor.listing import list_tasks

    with connect(home, rpc, contract, joined=True) as session:
        list_tasks(session.deployment, out)


@command.command("show")
@on_task
@ipfs_option
@gateway_option
def show(session: Session, task: Task, out: Output) -> None:
    """Show where a task stands, and what it waits for."""
    from vagusmaker_cli.sponsor.showing import show_task

    show_task(session, task, out)


@command.command("result")
@on_task
@click.option("--out", "file", metavar="FILE", type=click.Path(path_type=Path), help="Write to this file.")
@force_option
@ipfs_option
@gateway_option
def result(session: Session, task: Task, out: Output, file: Path | None, force: bool) -> None:
    """Print one line per step, read from the chain.

    An undecided step is an empty line. An answer that holds a line break or a control character, or starts
    with a double quote, is printed as a JSON string.
    """
    from vagusmaker_cli.sponsor.results import print_results

    print_results(session, task, out, file, force)
