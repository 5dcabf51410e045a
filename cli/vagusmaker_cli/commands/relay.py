import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.daemon_process import daemon, metrics_port_option, run_until_signalled
from vagusmaker_cli.options import FILE, common, contract_option, evidence_options, key_option, rpc_option
from vagusmaker_cli.output import Output


@click.command("relay")
@click.argument("task_id", metavar="TASK", type=int)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where to listen. Whoever can reach it can read the task's data and evidence.",
)
@click.option(
    "--port",
    default=8765,
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The port to listen on; 0 picks a free one.",
)
@click.option(
    "--program", type=FILE, metavar="TASK.yaml", help="Run this program, which asks the task's questions."
)
@click.option(
    "--out", "answers", type=FILE, metavar="FILE", help="Where its answers go.  [default: TASK-answers.csv]"
)
@key_option
@rpc_option
@contract_option
@evidence_options
@click.option(
    "--publish", is_flag=True, help="Allow replies, which may quote the task, to be published on IPFS."
)
@metrics_port_option
@common
def command(
    task_id: int,
    host: str,
    port: int,
    program: Path | None,
    answers: Path | None,
    key: str | None,
    publish: bool,
    metrics_port: int | None,
    home: Path,
    out: Output,
    **connection: Any,
) -> None:
    """Ask a task's nodes, and settle their votes in windows.

    It waits through pauses, stalls and outages, and exits when the task ends.
    """
    if not host.strip():  # an unset shell variable must not open the port to everyone
        raise BadInput("--host is empty; pass an address, or leave it out to listen on 127.0.0.1")
    if answers and not program:
        raise BadInput("--out is for a program's answers; pass --program TASK.yaml, or use `task result`")
    with daemon("relay", out, metrics_port) as monitor:
        from vagusmaker_cli.session import connect
        from vagusmaker_runner.daemons.connection import connect_daemon
        from vagusmaker_runner.daemons.program import ProgramRequest
        from vagusmaker_runner.daemons.relay import run_relay
        from vagusmaker_runner.offers import require_publish

        require_publish(None, connection["ipfs"], publish)
        with connect_daemon(monitor, home, connect=connect, **connection) as session:
            task, sender = session.task(task_id), session.sender("relay", key)
            request = (
                ProgramRequest(program, answers or Path(f"{program.stem}-answers.csv")) if program else None
            )
            with redirect_stdout(sys.stderr):  # a program may print
                view, found = run_until_signalled(
                    run_relay(session, task, sender, host.strip(), port, monitor, request)
                )
            text = found.pop("text", None)
            claim = session.command("claim", *(["--key", key] if key else []))
            out.result(
                {"task": task.id, "status": view.status.name.lower(), "steps": view.step} | found,
                f"Task {task.id} has ended. `{claim}` collects the relay's share."
                + (f"\n\n{text}" if text else ""),
            )
            if found.get("reason"):
                raise VagusError(found["reason"])
