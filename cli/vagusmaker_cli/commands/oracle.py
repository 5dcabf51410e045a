from typing import TYPE_CHECKING

import click

from vagusmaker.errors import VagusError
from vagusmaker.log import configure_logs
from vagusmaker_cli.daemon_process import daemon, metrics_port_option, run_until_signalled
from vagusmaker_cli.options import SessionOptions, ipfs_option, key_option, on_chain
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker_runner.session import Session


@click.command("oracle")
@click.option(
    "--watch",
    "watched",
    type=click.IntRange(1),
    multiple=True,
    metavar="TASK...",
    help="Pause the whole system when most of these tasks, and at least two, are in trouble.",
)
@click.argument("more", type=click.IntRange(1), nargs=-1, metavar="")
@click.option("--once", is_flag=True, help="Print each task's reading, post nothing, and stop. Needs no key.")
@click.option(
    "--interval",
    # A much longer gap between readings would be mistaken for the machine having been suspended.
    type=click.FloatRange(0.1, 10),
    default=2.0,
    metavar="SECONDS",
    help="The time between readings.",
)
@key_option
@ipfs_option
@metrics_port_option
@on_chain
def command(
    options: SessionOptions,
    out: Output,
    watched: tuple[int, ...],
    more: tuple[int, ...],
    once: bool,
    interval: float,
    metrics_port: int | None,
) -> None:
    """Run the tone oracle, which brakes and pauses tasks that are in trouble.

    It reads every task that has not ended, and sends a heartbeat. Without that, all work slows to 10%.
    """
    if more and not watched:
        raise click.UsageError("Task numbers need --watch, as in `vagusmaker oracle --watch 1 2`.")
    if interval != interval:
        raise click.BadParameter("nan is not a number of seconds.", param_hint="'--interval'")
    watched += more

    from vagusmaker_cli.session import connect
    from vagusmaker_runner.daemons.connection import connect_daemon
    from vagusmaker_runner.daemons.oracle import Oracles, run_oracle
    from vagusmaker_runner.devnet import Devnet

    home, rpc, contract = options.home, options.rpc, options.contract
    if once:
        configure_logs()
        with connect(home, rpc, contract, joined=True) as session:
            _print_readings(session, out, watched)
        return
    woke = rpc is None and not Devnet(home).status().running
    with (
        daemon("oracle", out, metrics_port) as monitor,
        connect_daemon(monitor, home, rpc, contract, connect, ipfs=options.ipfs) as session,
    ):
        sender = session.sender("oracle", options.key)
        oracle = Oracles(session, sender, watched, woke)
        session.remember_chain()
        run_until_signalled(run_oracle(oracle, monitor, interval))


def _print_readings(session: "Session", out: Output, watched: tuple[int, ...]) -> None:
    from vagusmaker_oracle.clock import Clock
    from vagusmaker_oracle.survey import Survey
    from vagusmaker_runner.daemons.oracle import own_tasks, worst_readings

    clock = Clock(session.chain)
    surveys = [
        Survey(each, clock, None, own_tasks(session, each, watched)) for each in session.deployments_in_use()
    ]
    readings = sorted(worst_readings(survey.read(clock.look()) for survey in surveys).items())
    out.result(
        {
            "block": surveys[0].block,
            "readings": [{"task": scope or None, **reading._asdict()} for scope, reading in readings],
        },
        out.table(
            ("Task", "VTI", "Why"),
            [(scope or "system", each.vti, each.words) for scope, each in readings],
        ),
    )
    for task_id, unreadable in (item for survey in surveys for item in survey.unreadable.items()):
        raise VagusError(f"task {task_id} could not be read: {unreadable.reason}")
