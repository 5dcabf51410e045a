"""The `task` commands that change who works on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.commands._on_task import on_task
from vagusmaker_cli.options import calldata_option, key_option
from vagusmaker_cli.output import Output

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
@key_option
@calldata_option
def admit(
    session: Session,
    task: Task,
    out: Output,
    voters: Sequence[str],
    relay_url: str | None,
    public_rpc: str | None,
    key: str | None,
    calldata: bool,
) -> None:
    """Seat voters, and print their invite.

    The work can start as soon as most of the planned seats are filled.
    """
    from vagusmaker_cli.sponsor.inviting import (
        InviteUrls,
        print_invite,
        require_running,
        warn_of_small_roster,
    )
    from vagusmaker_cli.transactions import perform

    addresses = list(dict.fromkeys(map(session.address, voters)))
    view = require_running(session, task)
    urls = InviteUrls(session.home, task, view.relay, relay_url, public_rpc)
    new = [address for address in addresses if address not in view.voters]
    call = task.deployment.manager.call("admit", task.id, new)
    if calldata:
        if not new:
            raise BadInput("every one of them has a seat, so there is no call to make; use `task invite`")
        perform(session, out, call, "sponsor", key, calldata)
        urls.save()
        return

    invite = urls.invite()  # first, so that a missing URL changes nothing
    if new:
        perform(session, out, call, "sponsor", key, calldata)
    urls.save()
    for address in addresses:
        out.say(f"Seated {address}." if address in new else f"{address} has a seat already.")
    session.give_gas_money(addresses)
    warn_of_small_roster(task, out)
    print_invite(session, out, invite, admitted=new)


@click.command("invite")
@on_task
@relay_url_option
@public_rpc_option
def invite(session: Session, task: Task, out: Output, relay_url: str | None, public_rpc: str | None) -> None:
    """Print the invite for a task's voters."""
    from vagusmaker_cli.sponsor.inviting import InviteUrls, print_invite

    urls = InviteUrls(session.home, task, task.view().relay, relay_url, public_rpc)
    print_invite(session, out, urls.invite())
    urls.save()


@click.command("evict")
@on_task
@click.argument("voter", metavar="ADDRESS")
@key_option
@calldata_option
def evict(session: Session, task: Task, out: Output, voter: str, key: str | None, calldata: bool) -> None:
    """Take a voter's seat. It keeps the pay that it has earned."""
    from vagusmaker_cli.sponsor.inviting import warn_of_small_roster
    from vagusmaker_cli.transactions import perform

    address = session.address(voter)
    call = task.deployment.manager.call("evict", task.id, address)
    if receipt := perform(session, out, call, "sponsor", key, calldata, _held_votes_gas(task)):
        out.result(
            {"task": task.id, "evicted": address, "transaction": receipt.tx_hash},
            f"Evicted {address} from task {task.id}.",
        )
        warn_of_small_roster(task, out)


@click.command("leave")
@on_task
@click.option("--key", metavar="NAME", help='The key that holds the seat.  [default: "default"]')
@calldata_option
def leave(session: Session, task: Task, out: Output, key: str | None, calldata: bool) -> None:
    """Give up your own seat. You keep the pay that you have earned."""
    from vagusmaker_cli.transactions import perform

    call = task.deployment.manager.call("leaveSeat", task.id)
    if receipt := perform(session, out, call, "default", key, calldata, _held_votes_gas(task)):
        claim = session.command("claim", "--key", key or "default")
        out.result(
            {"task": task.id, "transaction": receipt.tx_hash},
            f"Left task {task.id}. Collect your pay:\n  {claim}",
        )


@click.command("relay")
@on_task
@click.argument("account", metavar="[ADDRESS]", required=False)
@click.option("--direct", is_flag=True, help="Have each seat send its own votes, with no relay.")
@relay_url_option
@key_option
@calldata_option
def relay(
    session: Session,
    task: Task,
    out: Output,
    account: str | None,
    direct: bool,
    relay_url: str | None,
    key: str | None,
    calldata: bool,
) -> None:
    """Name another relay, or switch to direct mode."""
    from vagusmaker.chain.deployment import NOBODY
    from vagusmaker_cli.sponsor.inviting import InviteUrls
    from vagusmaker_cli.transactions import perform

    if direct == (account is not None):
        raise BadInput("give either the relay's ADDRESS or --direct")
    address = None if account is None else session.address(account)
    call = task.deployment.manager.call("setRelay", task.id, address or NOBODY)
    urls = InviteUrls(session.home, task, address, relay_url, None)
    receipt = perform(session, out, call, "sponsor", key, calldata, _held_votes_gas(task))
    urls.save()
    if receipt:
        session.give_gas_money([address] if address else [])
        mode = f"relayed by {address}. If its URL is new, so is the invite" if address else "in direct mode"
        out.result(
            {"task": task.id, "relay": address, "transaction": receipt.tx_hash}, f"Task {task.id} is {mode}."
        )
        if address:
            flags = [] if urls.relay_url else ["--relay-url", "URL"]
            out.say(f"To print the invite:\n  {session.command('task', 'invite', task.id, *flags)}")


COMMANDS = (admit, invite, evict, leave, relay)


def _held_votes_gas(task: Task) -> int:
    """A direct step that confirms after the estimate gives the call every seat's reputation to update."""
    from vagusmaker_agents.direct import REPUTATION_GAS

    view = task.view()
    return 0 if view.relay else len(view.voters) * REPUTATION_GAS
