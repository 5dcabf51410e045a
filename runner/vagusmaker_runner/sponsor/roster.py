"""A task's invite, and the changes to who works on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.protocol.rule import fewest_rounds
from vagusmaker_agents.direct import REPUTATION_GAS
from vagusmaker_runner import Json
from vagusmaker_runner.invites import DEFAULT_RELAY_URL, Invite, parse_relay_url, parse_rpc_url
from vagusmaker_runner.session import Session
from vagusmaker_runner.transactions import UnsignedCalls, send, wrong_status


@contextmanager
def _invite_urls(
    session: Session, task: Task, relay: str | None, relay_url: str | None, public_rpc: str | None
) -> Iterator[tuple[str | None, str | None]]:
    """The relay's and the chain's URL for an invite: those given now, or else those that the home was last given.

    A relay URL belongs to one relay account, or to direct mode, so a new relay does not inherit it.
    """
    name, owner = f"invites/{task.id}-{task.created_hash[2:18]}", relay or "direct"
    saved = session.home.read_json(name) or {"relay_urls": {}, "public_rpc": None}
    relay_urls = saved["relay_urls"] | ({} if relay_url is None else {owner: parse_relay_url(relay_url)})
    public_rpc = saved["public_rpc"] if public_rpc is None else parse_rpc_url(public_rpc)
    urls = {"relay_urls": relay_urls, "public_rpc": public_rpc}
    try:
        yield relay_urls.get(owner), public_rpc
    except BaseException as error:
        if not isinstance(error, UnsignedCalls):
            urls = saved  # the action failed
        raise
    finally:
        if urls != saved:
            session.home.write_json(name, urls)


def invited_relay(session: Session, task: Task) -> str | None:
    """The URL that this home's invite would name."""
    relay = task.view().relay
    with _invite_urls(session, task, relay, None, None) as (url, _):
        return url or (DEFAULT_RELAY_URL if relay and task.chain.is_local and not task.pool else None)


def _refuse_if_pooled(task: Task) -> None:
    if task.pool:
        raise BadInput(
            f"the pool draws the seats of task {task.id}, so nobody can choose, invite or evict its voters; "
            "its relay has missing ones replaced, and its payer can end it with `task cancel`"
        )


def admit(
    session: Session, task: Task, voters: Sequence[str], relay_url: str | None, public_rpc: str | None
) -> Json:
    _refuse_if_pooled(task)
    addresses = list(dict.fromkeys(map(session.address, voters)))
    view = task.view()
    if view.status.ended:
        raise wrong_status(view.status)
    new = [address for address in addresses if address not in view.voters]
    with _invite_urls(session, task, view.relay, relay_url, public_rpc) as urls:
        if not session.calldata:
            Invite.to(task, *urls)  # fails if a URL is missing, before anyone is seated
        elif not new:
            raise BadInput(
                "all these voters have seats already, so there is no call to make; use `task invite`"
            )
        if new:
            send(session, task.deployment.manager.call("admit", task.id, new))
    for address in addresses:
        session.say(f"Seated {address}." if address in new else f"{address} has a seat already.")
    session.give_gas_money(addresses)
    _warn_of_small_roster(session, task)
    return invite(session, task, None, None) | {"admitted": new}


def invite(session: Session, task: Task, relay_url: str | None, public_rpc: str | None) -> Json:
    _refuse_if_pooled(task)
    with _invite_urls(session, task, task.view().relay, relay_url, public_rpc) as urls:
        made = Invite.to(task, *urls)
    if session.borrows_devnet:
        session.say("Nodes need the devnet to stay up. Start it with `vagusmaker devnet up`.")
    if made.relay is None:
        session.say("The task has no relay, so nodes must get its spec from Kubo or `task export-evidence`.")
    else:
        advice = " For voters on other machines, pass --relay-url." if made.relay == DEFAULT_RELAY_URL else ""
        session.say(f"The invite names the relay at {made.relay}.{advice}")
    return {"contract": made.contract, "task": made.task, "invite": made.encode()}


def evict(session: Session, task: Task, voter: str) -> Json:
    _refuse_if_pooled(task)
    address = session.address(voter)
    transaction = _change_roster(session, task, "sponsor", "evict", address)
    _warn_of_small_roster(session, task)
    return {"task": task.id, "evicted": address, "transaction": transaction}


def leave(session: Session, task: Task) -> Json:
    return {"task": task.id, "transaction": _change_roster(session, task, "default", "leaveSeat")}


def set_relay(session: Session, task: Task, relay: str | None, relay_url: str | None) -> Json:
    """With None for the relay, switch to direct mode."""
    address = None if relay is None else session.address(relay)
    with _invite_urls(session, task, address, relay_url, None) as (known_url, _):
        if not task.pool:
            transaction = _change_roster(session, task, "sponsor", "setRelay", address or NOBODY)
        elif address and not known_url:
            raise BadInput("the pool's voters read the relay's address from the chain; pass --relay-url")
        else:
            call = task.pool.call("setRelay", task.id, address or NOBODY, known_url or "")
            transaction = send(session, call).tx_hash
    session.give_gas_money(filter(None, [address]))
    if address and not task.pool:
        command = session.command("task", "invite", task.id, *([] if known_url else ["--relay-url", "URL"]))
        session.say(f"If the relay's URL has changed, the voters need a new invite:\n  {command}")
    return {"task": task.id, "relay": address, "transaction": transaction}


def _change_roster(session: Session, task: Task, role: str, function: str, *arguments: str) -> str:
    view, call = task.view(), task.deployment.manager.call(function, task.id, *arguments)
    # If a direct step confirms after gas is estimated, the call must also update every seat's reputation.
    extra_gas = 0 if view.relay else len(view.voters) * REPUTATION_GAS
    return send(session, call, role, extra_gas).tx_hash


def _warn_of_small_roster(session: Session, task: Task) -> None:
    view = task.view()
    seats, total = sum(map(bool, view.voters)), sum(view.weights)
    rounds = fewest_rounds(task.rule, max(view.weights, default=0), total, total)
    if not view.staffed:
        session.say(f"The task waits until {task.terms.min_seats} seats are filled; it has {seats}.")
    elif rounds is None or rounds > task.rule.max_rounds:
        session.say(
            f"A roster of {seats} cannot reach the task's lead even when all agree. Admit more voters."
        )
    elif seats == 1:
        session.say("The roster is one seat, which can confirm steps and earn the bounty alone.")
