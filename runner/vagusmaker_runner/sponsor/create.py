"""Creating a task from a task file, for seats that others run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vagusmaker.chain.errors import Reverted
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import from_digest
from vagusmaker.kinds.base import Kind, Pass
from vagusmaker.kinds.program import Program
from vagusmaker.taskfile import load_task
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import deploy_rules, known_rules
from vagusmaker_runner.job_record import name_task
from vagusmaker_runner.offers import describe_plan, make_offer, plan_figures, require_publish
from vagusmaker_runner.run.decisions import LastRun
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.details import overview
from vagusmaker_runner.transactions import UnsignedCalls, explain, follow_up


@dataclass(frozen=True)
class TaskRequest:
    """The flags of `task create`. Those that contradict each other are refused before a devnet starts."""

    file: Path
    voters: Sequence[str]
    seats: int | None
    relay: str | None
    direct: bool
    token: str | None
    ipfs: str | None
    publish: bool
    seats_may_go_direct: bool

    def __post_init__(self) -> None:
        if self.direct and self.relay is not None:
            raise BadInput("--relay and --direct contradict each other; pass only one of them")
        if self.seats is None and not self.voters:
            raise BadInput(
                "the number of voters is needed to plan the task; pass --voter ADDRESS for each voter, "
                "or --voters N (in Python, `voters` or `seats`)"
            )
        if self.seats is not None and self.seats < len(self.voters):
            raise BadInput(
                f"--voters is {self.seats}, but {len(self.voters)} are named with --voter; "
                "leave out --voters (in Python, `seats`)"
            )


def create_task(session: Session, request: TaskRequest) -> Json:
    require_publish(session.chain, request.ipfs, request.publish)
    voters = [session.address(voter) for voter in request.voters]
    relay = _relay(session, request)
    named_token = None if request.token is None else session.token(request.token)
    sponsor = None if session.calldata else session.sender("sponsor", session.key)
    file = load_task(request.file, session.store)
    if file.settings.panel or file.settings.second_look:
        session.say("This makes one task, so `panel` and `second_look` have no effect. They are for `run`.")
    seats = len(voters) if request.seats is None else request.seats
    plan = file.plan(seats)

    deployment = session.deploy_if_needed()
    if isinstance(file.kind, Program):
        if request.direct or request.seats_may_go_direct:
            raise BadInput("a program's questions come from its relay, so its task cannot take direct votes")
        last = LastRun.find(session.home, request.file)
        earlier = [task.id for task, _ in last.tasks_on(session)] if last else []
        file = replace(file, kind=file.kind.part(Pass.ROSTER, earlier, 0))
    offer = replace(
        make_offer(file, plan, named_token or session.token(), voters, relay),
        planned_seats=seats,
        seats_may_go_direct=request.seats_may_go_direct,
    )
    session.say(describe_plan(deployment, offer, plan, request.ipfs))
    if sponsor is None:
        terms = offer.terms(_rules(session, offer.kind), session.store)
        approval = offer.token.call("approve", deployment.manager.address, offer.bounty)
        raise UnsignedCalls(
            {"Approve the bounty": approval, "Create the task": offer.creation(deployment, terms)}
        )
    try:
        task = session.create_task(sponsor, offer)
    except Reverted as error:
        if (known := explain(session, error)) is not error:
            raise known from None
        raise BadInput(
            f"the bounty could not be deposited ({error}); check that {offer.token.address} is a standard "
            "ERC-20 token, and that it has not blocked the sponsor"
        ) from None

    with follow_up(f"task {task.id} was created"):
        name_task(session.home, request.file, task)
        session.give_gas_money([*voters, *filter(None, [relay])])
        facts = {"spec": from_digest(task.terms.spec), "voters": voters, "seats": seats}
        return overview(task, task.view()) | plan_figures(offer, plan) | facts


def _rules(session: Session, kind: Kind) -> str:
    """The address of the kind's rules. A multisig cannot deploy them with a call, so a key does that."""
    if known := known_rules(session.home, session.chain, kind):
        return known
    if session.key is None:
        raise BadInput(
            f"this home has not deployed the {kind.name} rules; pass --key NAME to deploy them "
            "from that key, which gets no power over the task"
        )
    session.say(f"Deploying the {kind.name} rules.")
    return deploy_rules(session.home, session.sender("sponsor", session.key), kind)


def _relay(session: Session, request: TaskRequest) -> str | None:
    if request.direct:
        return None
    if request.relay is None and not session.chain.is_devnet:
        raise BadInput(
            "the task needs a relay to send its votes to the chain; "
            "name the relay's account with --relay ADDRESS, or pass --direct to have voters send their own"
        )
    return session.address("relay" if request.relay is None else request.relay)
