"""Creating a task from a task file, for seats that others run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vagusmaker.chain.errors import Reverted
from vagusmaker.errors import BadInput
from vagusmaker.evidence.cids import from_digest
from vagusmaker.kinds.base import Kind
from vagusmaker.taskfile import load_task
from vagusmaker_cli.output import Output
from vagusmaker_cli.sponsor.listing import overview
from vagusmaker_cli.transactions import print_calls
from vagusmaker_runner.contract_errors import explain
from vagusmaker_runner.offers import (
    describe_plan,
    describe_weights,
    make_offer,
    plan_figures,
    require_publish,
)
from vagusmaker_runner.session import Session


@dataclass(frozen=True)
class Request:
    """The flags of `task create`. Those that contradict each other are refused before a devnet starts."""

    file: Path
    voters: Sequence[str]
    seats: int | None
    relay: str | None
    direct: bool
    token: str | None
    ipfs: str | None
    publish: bool
    key: str | None
    calldata: bool

    def __post_init__(self) -> None:
        if self.direct and self.relay is not None:
            raise BadInput("a task has a relay or is direct; give --relay or --direct, not both")
        if self.seats is None and not self.voters:
            raise BadInput(
                "the plan depends on the roster; give --voter ADDRESS for each seat, or --voters N"
            )
        if self.seats is not None and self.seats < len(self.voters):
            raise BadInput(f"--voters is {self.seats}, but {len(self.voters)} are named; leave out --voters")


def create_task(session: Session, out: Output, request: Request) -> None:
    require_publish(session.chain, request.ipfs, request.publish)
    voters = [session.address(voter) for voter in request.voters]
    relay = _relay(session, request)
    named_token = None if request.token is None else session.token(request.token)
    sponsor = None if request.calldata else session.sender("sponsor", request.key)
    file = load_task(request.file, session.store)
    seats = len(voters) if request.seats is None else request.seats
    plan = file.plan(seats)

    if sponsor and session.chain.is_devnet and not session.has_deployment:
        out.say("Deploying the contracts and a test USDC.")
        session.deploy_if_needed()
    deployment = session.deployment
    offer = replace(
        make_offer(file, plan, named_token or session.token(), voters, relay), planned_seats=seats
    )
    weights = describe_weights(deployment, {voter: voter for voter in voters})
    out.say(describe_plan(offer, plan, seats, request.ipfs, weights=weights))
    if sponsor is None:
        terms = offer.terms(_rules(session, out, offer.kind, request.key), session.store)
        approval = offer.token.call("approve", deployment.manager.address, offer.bounty)
        calls = {"Approve the bounty": approval, "Create the task": offer.creation(deployment, terms)}
        print_calls(session, out, calls)
        return
    try:
        task = session.create_task(sponsor, offer)
    except Reverted as error:
        if (known := explain(session, error)) is not error:
            raise known from None
        raise BadInput(
            f"the bounty could not be deposited ({error}); check that {offer.token.address} is a standard "
            "ERC-20 token, and that it has not blocked the sponsor"
        ) from None

    if len(voters) < seats:
        advice = f"The work can start when {task.terms.min_seats} of the seats are filled. Admit the voters:"
        command = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
    else:
        advice, command = "Give the voters their invite:", session.command("task", "invite", task.id)
    facts = {"spec": from_digest(task.terms.spec), "voters": voters, "seats": seats}
    out.result(
        overview(task, task.view()) | plan_figures(offer, plan) | facts,
        f"Created task {task.id} at {task.deployment.manager.address}.\n{advice}\n  {command}",
    )
    session.give_gas_money([*voters, *filter(None, [relay])])


def _rules(session: Session, out: Output, kind: Kind, key: str | None) -> str:
    """For a multisig, which cannot deploy them with a call."""
    if known := session.known_rules(kind):
        return known
    if key is None:
        raise BadInput(
            f"this home has not deployed the {kind.name} rules; name a key to do that with --key, "
            "which gives it no say in the task"
        )
    out.say(f"Deploying the {kind.name} rules.")
    return session.deploy_rules(session.sender("sponsor", key), kind)


def _relay(session: Session, request: Request) -> str | None:
    if request.direct:
        return None
    if request.relay is None and not session.chain.is_devnet:
        raise BadInput("name the relay's account with --relay ADDRESS, or give --direct")
    return session.address("relay" if request.relay is None else request.relay)
