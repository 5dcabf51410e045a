"""`vagusmaker demo`."""

import gc
import logging
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import common, rpc_option
from vagusmaker_cli.output import Output


@click.command("demo")
@click.option("--disks", default=8, show_default=True, metavar="N", help="The task has 2^N - 1 steps.")
@click.option("--voters", default=7, show_default=True, metavar="N", help="Simulated voters, 1 to 32.")
@click.option(
    "--error-rate", default=0.2, show_default=True, metavar="Q", help="Share of replies that are wrong."
)
@click.option(
    "--errors",
    type=click.Choice(["random", "colliding"]),
    default="random",
    show_default=True,
    help="Any wrong move, or always the same legal one.",
)
@click.option(
    "--k",
    default=4.0,
    show_default=True,
    metavar="K",
    help="How many times the leader must outweigh all other votes; 1 switches it off.",
)
@click.option("--lead", type=float, metavar="L", help="Use this lead instead of planning one.")
@click.option("--seed", default=0, show_default=True, metavar="S", help="Seed of the simulated model.")
@click.option(
    "--chain", type=click.Choice(["ganache", "anvil"]), help="The devnet for a new home.  [default: ganache]"
)
@click.option("--direct", is_flag=True, help="Send a transaction per vote, with no relay.")
@click.option("--fault", type=click.Choice(["split", "stall", "cheat"]), help="Make one thing go wrong.")
@rpc_option
@common
def command(home: Path, out: Output, rpc: str | None, chain: str | None, fault: Any, **flags: Any) -> None:
    """Solve Towers of Hanoi by on-chain vote, with simulated voters.

    The same command again continues a task that was interrupted or paused.
    """
    from vagusmaker_cli.demo.scenario import Scenario

    scenario = Scenario(**flags)
    _ = scenario.plan  # rejects bad options, before anything is installed or started
    if scenario.voters < (fewest := {"split": 2, "cheat": 3}.get(fault, 1)):
        raise BadInput(f"--fault {fault} needs more voters; pass --voters {fewest} or more")
    if rpc and chain:
        raise BadInput("--chain picks the home's own devnet, and --rpc another chain; pass one of them")

    from vagusmaker.log import configure_logs
    from vagusmaker_cli.demo.solve import report, solve
    from vagusmaker_cli.session import connect

    configure_logs(logging.ERROR)
    # This process holds every node's unsettled replies, and garbage collection would scan them over and over.
    gc.set_threshold(600_000)
    with connect(home, rpc, chain=chain) as session:
        task, stop = solve(session, scenario, fault, out.say)
        report(session, scenario, task, stop, out)
