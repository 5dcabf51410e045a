"""What the commands about one task share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from vagusmaker_cli.options import common, contract_option, rpc_option


def on_task(function: Callable[..., None]) -> Callable[..., None]:
    """Take TASK as the first argument, and pass a command `session`, `task` and `out`."""

    @functools.wraps(function)
    def command(
        home: Path,
        rpc: str | None,
        contract: str | None,
        task_id: int,
        ipfs: str | None = None,
        gateways: Sequence[str] = (),
        **flags: Any,
    ) -> None:
        from vagusmaker_cli.session import connect

        with connect(home, rpc, contract, ipfs=ipfs, gateways=gateways, joined=True) as session:
            function(session=session, task=session.task(task_id), **flags)

    task_argument = click.argument("task_id", metavar="TASK", type=int)
    return task_argument(rpc_option(contract_option(common(command))))


force_option = click.option(
    "--force",
    is_flag=True,
    help="Write the file even if it exists. An old one that differs is kept beside it.",
)
publish_option = click.option(
    "--publish", is_flag=True, help="Allow the task to go to Kubo, or to a chain that is not local."
)
