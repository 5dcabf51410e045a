"""The `task` commands that change who works on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.commands._on_task import on_task
from vagusmaker_cli.options import calldata_option, signing_options
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session

relay_url_option = click.option(
    "--relay-url",
    metavar="URL",
    help="Where nodes reach the relay.  [default: as last given for this relay, or ws://127.0.0.1:8765]",
)
public_rpc_option = click.option(
    "--public-rpc",
    metavar="URL",
    help="An RPC URL that voters may use. Needed once for each task, unless the chain is local.",
)


@click.command("admit")
@on_task
@click.argument("voters", metavar="ADDRESS...", nargs=-1, required=True)
@relay_url_option
@public_rpc_option
@signing_options
def admit(session: Session, task: Task, out: Output, voters: Sequence[str], **urls: str | None) -> None:
    """Seat voters, and print their invite.

    The work can start as soon as most of the planned seats are filled.
    """
    from vagusmaker_runner.sponsor import roster

    _print_invite(out, roster.admit(session, task, voters, **urls))


@click.command("invite")
@on_task
@relay_url_option
@public_rpc_option
def invite(session: Session, task: Task, out: Output, **urls: str | None) -> None:
    """Print the invite for a task's voters."""
    from vagusmaker_runner.sponsor import roster

    _print_invite(out, roster.invite(session, task, **urls))


@click.command("evict")
@on_task
@click.argument("voter", metavar="ADDRESS")
@signing_options
def evict(session: Session, task: Task, out: Output, voter: str) -> None:
    """Remove a voter from its seat. It keeps the pay that it has earned."""
    from vagusmaker_runner.sponsor import roster

    done = roster.evict(session, task, voter)
    out.result(done, f"Evicted {done['evicted']} from task {task.id}.")


@click.command("leave")
@on_task
@click.option("--key", metavar="NAME", help='The key that holds the seat.  [default: "default"]')
@calldata_option
def leave(session: Session, task: Task, out: Output) -> None:
    """Give up your own seat. You keep the pay that you have earned."""
    from vagusmaker_runner.sponsor import roster

    claim = session.command("claim", "--key", session.key or "default")
    out.result(roster.leave(session, task), f"Left task {task.id}. Collect your pay:\n  {claim}")


@click.command("relay")
@on_task
@click.argument("account", metavar="[ADDRESS]", required=False)
@click.option("--direct", is_flag=True, help="Have each seat send its own votes, with no relay.")
@relay_url_option
@signing_options
def relay(
    session: Session, task: Task, out: Output, account: str | None, direct: bool, relay_url: str | None
) -> None:
    """Name another relay, or switch to direct mode."""
    from vagusmaker_runner.sponsor import roster

    if direct == (account is not None):
        raise BadInput("pass either the relay's ADDRESS or --direct")
    done = roster.set_relay(session, task, account, relay_url)
    mode = "in direct mode" if direct else f"relayed by {done['relay']}"
    out.result(done, f"Task {task.id} is {mode}.")


COMMANDS = (admit, invite, evict, leave, relay)


def _print_invite(out: Output, data: Json) -> None:
    """Standard output gets the invite alone, for a shell to capture."""
    out.say("Each voter runs `vagusmaker node --join INVITE` with this invite:")
    out.result(data, data["invite"])
