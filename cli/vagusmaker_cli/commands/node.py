import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.daemon_process import daemon, metrics_port_option, run_until_signalled
from vagusmaker_cli.options import amount, common, contract_option, gateway_option, ipfs_option
from vagusmaker_cli.output import Output


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise ValueError("pass a share from 0 to 1, such as 0.2.")
    return share


@click.command("node")
@click.argument("task", type=int, required=False)
@click.option(
    "--pool",
    is_flag=True,
    default=None,
    help="Stay up, and serve every task that the pool draws this key for.",
)
@click.option(
    "--follow/--no-follow",
    default=None,
    help="Stay up, and also serve the sponsor's other tasks that give this key a seat.",
)
@click.option(
    "--min-pay",
    type=amount,
    metavar="X",
    help="With --pool or --follow, give up a seat where a vote pays less than this, in the task's token.",
)
@click.option(
    "--max-tasks",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --pool or --follow, give up new seats while busy with this many tasks.  [default: 8]",
)
@click.option(
    "--max-gas",
    type=amount,
    metavar="COINS",
    help="With --pool or --follow, the most of the chain's coin to spend in a day on anything but direct votes.  "
    "[default: 0.001, and no cap on a devnet]",
)
@click.option(
    "--join", metavar="INVITE", help="The sponsor's invite, instead of TASK, --rpc, --contract and --relay."
)
@click.option(
    "--check", is_flag=True, help="Test chain, seat, gas, store, relay and model, show the pay, and exit."
)
@click.option("--model", metavar="MODEL@URL", help="A model behind an OpenAI-compatible API.")
@click.option(
    "--key-env", metavar="VARIABLE", help="The environment variable that holds the model's API key."
)
@click.option(
    "--max-tokens",
    type=click.IntRange(min=1),
    metavar="N",
    help="Discard replies with more tokens than this.  [default: 750]",
)
@click.option(
    "--temperature", type=float, metavar="T", help="The model's sampling temperature.  [default: 0.7]"
)
@click.option(
    "--reasoning-effort", metavar="LEVEL", help="How long the model thinks, such as none, low or high."
)
@click.option("--extra", metavar="JSON", help="More fields for each request. They are published in evidence.")
@click.option(
    "--concurrency", type=int, metavar="N", help="Model calls in flight at once.  [default: as many as help]"
)
@click.option(
    "--max-calls",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most model calls, counted across restarts: for the task, or with --pool or --follow for each day.  "
    "[default: 20,000 a day, and only for a model on this machine that takes no key]",
)
@click.option(
    "--max-unpaid",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop answering at this many answers that are unsettled or went unpaid.  [default: about two windows]",
)
@click.option(
    "--simulate",
    type=_share,
    metavar="ERROR_RATE",
    help="Use the simulated Hanoi model, instead of a real one.",
)
@click.option(
    "--errors",
    type=click.Choice(["random", "colliding"]),
    help="With --simulate: any wrong move, or always the same legal one.  [default: random]",
)
@click.option(
    "--fault",
    type=click.Choice(["cheat", "stall"]),
    help="With --simulate, for tests: in each task, vote for an illegal move, which costs stake, or stop answering.",
)
@click.option(
    "--gas-budget",
    type=amount,
    metavar="COINS",
    help="Vote directly when the task has no relay, for at most this much of the chain's coin, counted across "
    "restarts. If the sponsor allows it, also switch to direct votes when the relay is silent.  [default: 0]",
)
@click.option(
    "--key", metavar="NAME", help="The seat's key. On a devnet also voter0, voter1, ...  [default: default]"
)
@click.option(
    "--rpc",
    metavar="URL",
    help="The chain's JSON-RPC address.  [default: the invite's, that of `pool join`, or the home's devnet]",
)
@contract_option
@click.option(
    "--relay", metavar="URL", help="The relay, as ws://HOST:PORT or wss://HOST.  [default: the invite's]"
)
@ipfs_option
@click.option(
    "--publish",
    is_flag=True,
    default=None,
    help="Allow replies, which may quote the task, to be published on IPFS.",
)
@gateway_option
@metrics_port_option
@common
def command(
    join: str | None, check: bool, metrics_port: int | None, home: Path, out: Output, **flags: Any
) -> None:
    """Vote with a model, on the pool's tasks or on one that you were admitted to.

    The home remembers the settings, so `vagusmaker node` alone starts the last node again. It waits through
    pauses and outages. Without --pool or --follow, it exits when its task ends.
    """
    with nullcontext() if check else daemon("node", out, metrics_port) as monitor:
        from vagusmaker_cli.demo.hanoi import simulated_voter
        from vagusmaker_cli.session import connect
        from vagusmaker_runner.daemons.check import check_node
        from vagusmaker_runner.daemons.node import run_node
        from vagusmaker_runner.daemons.node_setup import read_settings, set_up_node
        from vagusmaker_runner.daemons.standing_node import run_standing_node
        from vagusmaker_runner.home import Home

        settings = read_settings(Home(home), join, flags)
        if check and settings.pool:
            raise BadInput(
                "--check tests a seat on one task; in the pool, `vagusmaker pool status` shows the stake and gas, "
                "and the node tries its model when it starts"
            )
        with set_up_node(home, settings, connect, simulated_voter, monitor) as setup:
            if monitor and settings.is_standing:
                run_until_signalled(run_standing_node(setup, monitor))
                return
            task = setup.task
            if monitor is None:
                _print_checks(asyncio.run(check_node(setup)), task.token.show, out)
                return
            view = run_until_signalled(run_node(setup, monitor))
            claim = setup.session.command("claim", "--key", setup.settings.key)
            out.result(
                {"task": task.id, "status": view.status.name.lower(), "steps": view.step},
                f"Task {task.id} has ended. `{claim}` collects this node's pay.",
            )


def _print_checks(data: dict[str, Any], show: Callable[[int], str], out: Output) -> None:
    checks = data["checks"].items()
    rows = [(name, "ok" if each["ok"] else "FAILED", each["detail"]) for name, each in checks]
    per_step, per_vote = show(data["pay_per_step"]), show(data["pay_per_vote"])
    pay = (
        f"\n\nThe token is {data['symbol']}, at {data['token']}. Any token can use that name, so check the address."
        f"\nA step pays its right votes {per_step}: {per_vote} a vote when all agree."
    )
    out.result(data, out.table(("Check", "Result", "Detail"), rows).append(pay))
    for name, each in checks:
        if not each["ok"]:
            raise VagusError(f"the {name} check failed: {each['detail']}")
