"""`vagusmaker explore`."""

import threading
from contextlib import suppress
from pathlib import Path

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import common, contract_option, gateway_option, ipfs_option, rpc_option
from vagusmaker_cli.output import Output


@click.command("explore")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8780,
    show_default=True,
    metavar="N",
    help="The port on 127.0.0.1; 0 picks a free one.",
)
@contract_option
@rpc_option
@ipfs_option
@gateway_option
@common
def command(
    home: Path,
    out: Output,
    port: int,
    contract: str | None,
    rpc: str | None,
    ipfs: str | None,
    gateways: tuple[str, ...],
) -> None:
    """Serve a read-only page of the tasks, their steps, votes and evidence."""
    from vagusmaker_cli.explorer.pages import Pages, for_browser
    from vagusmaker_cli.explorer.server import serve_explorer
    from vagusmaker_cli.session import connect

    if rpc is None and not home.exists():  # checked first, so that no empty devnet is installed
        raise BadInput(
            f"{home} does not exist, so there are no tasks to show; run `vagusmaker demo`, or pass --contract and --rpc"
        )
    with (
        connect(home, rpc, contract, ipfs=ipfs, gateways=gateways, joined=True) as session,
        serve_explorer(Pages(for_browser(session, rpc is not None, contract)), port) as url,
        suppress(KeyboardInterrupt),
    ):
        out.result({"url": url}, url)
        out.say("Open that address in a browser. Ctrl-C stops the explorer.")
        threading.Event().wait()
