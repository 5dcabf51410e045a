from dataclasses import asdict
from pathlib import Path

import click

from vagusmaker_cli.options import common, home_option, json_option
from vagusmaker_cli.output import Output
from vagusmaker_runner.devnet import Devnet, DevnetStatus


@click.group("devnet")
@home_option
@json_option
def command() -> None:
    """Start, stop or inspect the home's private chain."""


@command.command()
@click.option(
    "--chain",
    type=click.Choice(["ganache", "anvil"], case_sensitive=False),
    help="The chain program. A home keeps its first choice.  [default: ganache]",
)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Loopback port.  [default: the last, or a free one]"
)
@common
def up(chain: str | None, port: int | None, home: Path, out: Output) -> None:
    """Start the devnet and leave it running."""
    devnet = Devnet(home, out.say)
    devnet.up(chain, port)
    _show(devnet.status(), out)


@command.command()
@common
def down(home: Path, out: Output) -> None:
    """Stop the devnet. Its blocks stay in the home."""
    devnet = Devnet(home)
    devnet.down()
    _show(devnet.status(), out)


@command.command()
@common
def status(home: Path, out: Output) -> None:
    """Say whether the devnet is running, and where."""
    _show(Devnet(home).status(), out)


def _show(status: DevnetStatus, out: Output) -> None:
    if status.running:
        text = f"The devnet is up: {status.chain} at {status.url}, chain id {status.chain_id}."
    else:
        text = "The devnet is down."
    out.result(asdict(status), text)
