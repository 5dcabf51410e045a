"""The options that open a session, and the commands' way to use them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker_cli.options import common, contract_option, rpc_option
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker_runner.session import Session


@dataclass(frozen=True)
class SessionOptions:
    """Whichever of these options a command has."""

    home: Path
    out: Output
    rpc: str | None
    contract: str | None = None
    ipfs: str | None = None
    gateways: Sequence[str] = ()
    key: str | None = None
    calldata: bool = False

    @contextmanager
    def connect(self, joined: bool = True) -> Iterator["Session"]:
        """With --calldata, the block ends where it would sign, and the call is the command's result."""
        from vagusmaker_cli.render.calls import print_calls
        from vagusmaker_cli.session import connect
        from vagusmaker_runner.transactions import UnsignedCalls

        with connect(
            self.home, self.rpc, self.contract, ipfs=self.ipfs, gateways=self.gateways, joined=joined
        ) as session:
            session.key, session.calldata = self.key, self.calldata
            try:
                yield session
            except UnsignedCalls as unsigned:
                print_calls(self.out, session.chain.chain_id, unsigned.calls)


def on_chain(function: Callable[..., None]) -> Callable[..., None]:
    """Add --rpc and --contract, and pass a command `options: SessionOptions` and `out`."""

    @functools.wraps(function)
    def command(**flags: Any) -> None:
        given = {each.name: flags.pop(each.name) for each in fields(SessionOptions) if each.name in flags}
        function(options=SessionOptions(**given), out=given["out"], **flags)

    return rpc_option(contract_option(common(command)))


def on_task(function: Callable[..., None]) -> Callable[..., None]:
    """As `on_chain` with TASK as the first argument, but connect, and pass `session`, `task` and `out`."""

    @functools.wraps(function)
    def command(options: SessionOptions, task_id: int, **flags: Any) -> None:
        with options.connect() as session:
            function(session=session, task=session.task(task_id), **flags)

    return click.argument("task_id", metavar="TASK", type=int)(on_chain(command))


force_option = click.option(
    "--force",
    is_flag=True,
    help="Write the file even if it exists. An old file that differs is kept beside it.",
)
publish_option = click.option(
    "--publish", is_flag=True, help="Allow the task to go to Kubo, or to a chain that is not local."
)
