import gc
import logging
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import chain_option, common, k_option, rpc_option
from vagusmaker_cli.output import Output


@click.command("demo")
@click.option("--disks", default=8, metavar="N", help="The task has 2^N - 1 steps.")
@click.option("--voters", default=7, metavar="N", help="Simulated voters, 1 to 32.")
@click.option("--error-rate", default=0.2, metavar="Q", help="Share of replies that are wrong.")
@click.option(
    "--errors",
    type=click.Choice(["random", "colliding"]),
    default="random",
    help="Any wrong move, or always the same legal one.",
)
@k_option
@click.option("--lead", type=float, metavar="L", help="Use this lead instead of planning one.")
@click.option("--seed", default=0, metavar="S", help="Seed of the simulated model.")
@chain_option
@click.option("--direct", is_flag=True, help="Send a transaction per vote, with no relay.")
@click.option("--fault", type=click.Choice(["split", "stall", "cheat"]), help="Make one thing go wrong.")
@rpc_option
@common
def command(home: Path, out: Output, rpc: str | None, chain: str | None, fault: Any, **flags: Any) -> None:
    """Solve Towers of Hanoi by on-chain vote, with simulated voters.

    The same command again continues a task that was interrupted or paused.
    """
    from vagusmaker.log import configure_logs
    from vagusmaker_cli.demo.scenario import Scenario
    from vagusmaker_cli.demo.solve import report, solve
    from vagusmaker_cli.session import connect

    scenario = Scenario(**flags)
    _ = scenario.plan  # rejects bad options, before anything is installed or started
    if scenario.voters < (fewest := {"split": 2, "cheat": 3}.get(fault, 1)):
        raise BadInput(f"--fault {fault} needs more voters; pass --voters {fewest} or more")

    configure_logs(logging.ERROR)
    # This process holds every node's unsettled replies, and garbage collection would scan them over and over.
    gc.set_threshold(600_000)
    with connect(home, rpc, chain=chain) as session:
        task, stop = solve(session, scenario, fault, out.say)
        report(session, scenario, task, stop, out)
