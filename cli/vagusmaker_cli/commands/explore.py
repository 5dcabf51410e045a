import threading
from contextlib import suppress

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import SessionOptions, evidence_options, on_chain
from vagusmaker_cli.output import Output


@click.command("explore")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8780,
    metavar="N",
    help="The port on 127.0.0.1; 0 picks a free one.",
)
@evidence_options
@on_chain
def command(options: SessionOptions, out: Output, port: int) -> None:
    """Serve a read-only page of the jobs, with their rows, votes and evidence."""
    from vagusmaker_cli.explorer.pages import Pages, for_browser
    from vagusmaker_cli.explorer.server import serve_explorer

    home, has_rpc = options.home, options.rpc is not None
    if not (has_rpc or home.exists()):  # checked first, so that no empty devnet is installed
        raise BadInput(
            f"{home} does not exist, so there are no tasks to show; run `vagusmaker demo`, or pass --contract and --rpc"
        )
    with (
        options.connect() as session,
        serve_explorer(pages := Pages(for_browser(session, has_rpc, options.contract)), port) as url,
        suppress(KeyboardInterrupt),
    ):
        threading.Thread(target=pages.read_ahead, daemon=True).start()
        out.result({"url": url}, url)
        out.say("Open that address in a browser. Ctrl-C stops the explorer.")
        threading.Event().wait()
