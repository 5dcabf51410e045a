import sys
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import SessionOptions, evidence_options, on_chain, signing_options
from vagusmaker_cli.output import Output
from vagusmaker_runner.text import scope_name

if TYPE_CHECKING:
    from vagusmaker_runner.session import Session

task_argument = click.argument("task", type=click.IntRange(1), required=False)
role_argument = click.argument("role", type=click.Choice(["governor", "guardian", "oracle"], False))


@click.group("safety")
def command() -> None:
    """Look at the safety layer, pause and resume, and hand its roles over.

    Without TASK, a command is for the whole system.
    """


@command.command("status")
@task_argument
@evidence_options
@on_chain
def status(options: SessionOptions, out: Output, task: int | None) -> None:
    """Show the safety state, the tone reading (VTI) and the brake, with their reasons.

    Without TASK, it covers the system and every task that has not ended.
    """
    from vagusmaker_cli.render.task import status_text
    from vagusmaker_runner.safety.status import safety_status

    with options.connect() as session:
        data = safety_status(session, task)
        out.result(data, status_text(session, data))


@command.command("pause")
@task_argument
@signing_options
@on_chain
def pause(options: SessionOptions, out: Output, task: int | None) -> None:
    """Stop all confirmations until the governor resumes. For a guardian or the governor."""
    from vagusmaker_runner.safety import pauses

    with options.connect(joined=False) as session:
        done = pauses.pause(session, task)
        then = pauses.resume_command(session, task)
        out.result(done, f"Paused {scope_name(task)}. The governor can resume it:\n  {then}")


@command.command("resume")
@task_argument
@signing_options
@on_chain
def resume(options: SessionOptions, out: Output, task: int | None) -> None:
    """End a pause, once it is a minute old.

    A sponsor may resume its own task, unless a guardian paused it. The governor may resume anything.
    """
    from vagusmaker_runner.safety import pauses

    with options.connect(joined=task is not None) as session:
        done = pauses.resume(session, task)
        still = pauses.system_pause(session, task)
        out.result(done, f"Resumed {scope_name(task)}." + (f" But {still}." if still else ""))


@command.command("shutdown")
@task_argument
@click.option("--yes", is_flag=True, help="Do not ask first.")
@signing_options
@on_chain
def shutdown(options: SessionOptions, out: Output, task: int | None, yes: bool) -> None:
    """Stop all work permanently. Only claims and refunds remain possible. For the governor."""
    if not (yes or options.calldata):
        what = f"task {task}" if task else "the whole system, with every task,"
        if not sys.stdin.isatty():
            raise BadInput(f"shutting down {what} cannot be undone; pass --yes, or use `safety pause`")
        if not click.confirm(f"Shut down {what} permanently?", err=True):
            raise BadInput("nothing was shut down; for a stop that can be undone, use `safety pause`")

    from vagusmaker_runner.safety import pauses

    with options.connect(joined=False) as session:
        text = f"Shut down {scope_name(task)}. Pay and refunds can be claimed:\n  {session.command('claim')}"
        out.result(pauses.shut_down(session, task), text)


@command.command("roles")
@on_chain
def list_roles(options: SessionOptions, out: Output) -> None:
    """Show who holds each role."""
    with options.connect() as session:
        _print_roles(session, out)


@command.command("grant")
@role_argument
@click.argument("address")
@signing_options
@on_chain
def grant(options: SessionOptions, out: Output, role: str, address: str) -> None:
    """Give a role to one more account. For the governor."""
    from vagusmaker_runner.safety import roles

    with options.connect(joined=False) as session:
        roles.grant(session, role, address)
        _print_roles(session, out)


@command.command("revoke")
@role_argument
@click.argument("address")
@signing_options
@on_chain
def revoke(options: SessionOptions, out: Output, role: str, address: str) -> None:
    """Take a role from an account. For the governor."""
    from vagusmaker_runner.safety import roles

    with options.connect(joined=False) as session:
        roles.revoke(session, role, address)
        _print_roles(session, out)


def _print_roles(session: "Session", out: Output) -> None:
    from vagusmaker_runner.deployments import holders

    latest, *earlier = session.deployments_in_use()
    found = holders(latest)
    rows = [(role, account) for role, accounts in found.items() for account in accounts or ["nobody"]]
    out.result({"roles": found}, out.table(("Role", "Holder"), rows))
    for each in earlier:
        if any(set(accounts) != set(found[role]) for role, accounts in holders(each).items()):
            out.say(f"Earlier tasks have other holders. To see them, pass --contract {each.manager.address}.")
