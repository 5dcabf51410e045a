import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput, Paused, VagusError
from vagusmaker_cli.options import (
    FILE,
    chain_option,
    common,
    contract_option,
    ipfs_option,
    key_option,
    rpc_option,
    voter_options,
)
from vagusmaker_cli.output import Output, password_for, progress_bar


@click.command("run")
@click.argument("task_file", metavar="TASK.yaml")
@voter_options
@click.option(
    "--simulate",
    "gold",
    metavar="GOLD",
    type=FILE,
    help="Use three simulated voters, which read the right answers from this gold file.",
)
@click.option(
    "--out",
    "answers",
    metavar="FILE",
    help="Where the answers go: .csv, .tsv, .xlsx or .jsonl.  [default: TASK-answers.csv]",
)
@click.option("--limit", metavar="ROWS", type=click.IntRange(min=1), help="Use only the first rows.")
@click.option(
    "--fresh", is_flag=True, help="Ask everything again, and reuse nothing that was decided before."
)
@click.option(
    "--max-cost",
    metavar="DOLLARS",
    help="Stop before the calls cost more, at the voters' prices. Counted across restarts.",
)
@click.option("--pool", is_flag=True, help="Draw the voters from the pool of staked strangers, and pay them.")
@click.option("--seats", type=int, metavar="N", help="How many voters to draw from the pool.")
@click.option("--host", metavar="ADDRESS", help="Where the relay listens.  [default: 127.0.0.1]")
@click.option(
    "--port",
    type=int,
    metavar="PORT",
    help="The relay's port.  [default: a free one, or 8765 with --relay-url]",
)
@click.option(
    "--relay-url",
    metavar="URL",
    help="Where the pool's voters reach that port. Needed unless the chain is a local devnet.",
)
@click.option("--yes", is_flag=True, help="Spend real money without asking first.")
@click.option(
    "--max-gas",
    metavar="COINS",
    help="With --pool, stop before gas costs more of the chain's coin.  "
    "[default: the cap that is shown with the estimate, and none on a devnet]",
)
@key_option
@chain_option
@rpc_option
@contract_option
@ipfs_option
@click.option(
    "--publish",
    is_flag=True,
    help="Allow the task to go to the pool, to Kubo, or to a devnet on another machine.",
)
@common
def command(
    out: Output, answers: str | None, gold: Path | None, voters: Sequence[str], yes: bool, **options: Any
) -> None:
    """Put your task to your own models, or to the pool's, and write the audited answers.

    It prints the plan, and tries your own voters, before funding the task. Run the same command again to go on
    with a job that was interrupted or paused. After an edit, it asks only what is new.
    """
    if gold and (voters or options["voters_file"] or options["pool"]):
        raise BadInput("--simulate brings its own voters; leave out --voter, --voters and --pool")

    from vagusmaker_cli import api
    from vagusmaker_cli.demo.table import SimulatedVoters
    from vagusmaker_runner.worker import run_blocking

    simulated = gold and SimulatedVoters(Path(options["task_file"]), gold, options["limit"])
    if simulated:
        out.say("No model is asked. This command serves three simulated voters on a local port.")

    def ask() -> bool:
        return sys.stdin.isatty() and click.confirm("Spend that?", err=True)

    options |= {"yes": yes or ask, "password": password_for}

    async def run() -> api.RunResult:
        async with simulated.served() if simulated else nullcontext(voters) as roster:
            return await api.arun(voters=roster, out=answers, say=out.say, progress=progress_bar, **options)

    with redirect_stdout(sys.stderr):  # a program may print
        result = run_blocking(run())
    out.result(result.data, result.text)
    if result.outcome != "done":
        raise (Paused if result.outcome == "paused" else VagusError)(result.reason)
