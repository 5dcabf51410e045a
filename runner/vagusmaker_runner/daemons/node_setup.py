"""A node's set-up: its options, which override those that the home remembers, and its chain, key and model."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Kind
from vagusmaker_agents.models.base import Model
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import VoterSettings, parse_voter
from vagusmaker_agents.node import Node
from vagusmaker_agents.sampler import MAX_TOKENS
from vagusmaker_runner.daemons.connection import Connect, connect_daemon
from vagusmaker_runner.daemons.gas import DailyGas
from vagusmaker_runner.deployments import DeploymentIndex
from vagusmaker_runner.home import FORMAT, Home
from vagusmaker_runner.invites import Invite, parse_relay_url
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.session import Session

FILE = "nodes"
# A standing node's defaults. The first is only for a model that costs nothing.
CALLS_A_DAY = 20_000
MOST_TASKS = 8
# In the chain's coin, off a devnet.
GAS_A_DAY = Decimal("0.001")

# One vendor's key must never reach another, nor its parameters, so a new model inherits none of these.
_OF_THE_MODEL = ("model", "simulate", "key_env", "reasoning_effort", "extra", "errors", "fault")

# Makes the simulated model for a kind, and names the class of node that goes with it. The front passes it in,
# since it knows the right answers.
Simulator = Callable[[Kind, "NodeSettings"], tuple[Model, type[Node]]]


class NodeSettings(BaseModel):
    """None stands for a default. The URLs may hold API keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # None in the pool.
    task: int | None = None
    pool: bool = False
    follow: bool = False
    contract: str | None = None
    chain_id: int | None = None
    invited_rpc: str | None = Field(None, repr=False)
    rpc: str | None = Field(None, repr=False)
    relay: str | None = Field(None, repr=False)
    # The operator typed `relay`, rather than an invite holding it.
    own_relay: bool = False
    key: str | None = None
    ipfs: str | None = None
    publish: bool = False
    gateways: tuple[str, ...] = Field((), repr=False)
    model: str | None = Field(None, repr=False)
    simulate: float | None = None
    errors: Literal["random", "colliding"] | None = None
    fault: Literal["cheat", "stall"] | None = None
    key_env: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    concurrency: int | None = None
    reasoning_effort: str | None = None
    # As JSON.
    extra: str | None = None
    max_calls: int | None = None
    max_unpaid: int | None = None
    gas_budget: Decimal | None = None
    max_gas: Decimal | None = None
    min_pay: Decimal | None = None
    max_tasks: int | None = None

    @property
    def is_standing(self) -> bool:
        """Whether the node stays up, and serves one task after another."""
        return self.pool or self.follow

    @property
    def may_bill(self) -> bool:
        voter = self.voter
        return voter is not None and (bool(voter.key_env) or not parse_url(voter.url).is_local)

    @property
    def calls_a_day(self) -> int:
        return CALLS_A_DAY if self.max_calls is None else self.max_calls

    @property
    def most_tasks(self) -> int:
        return self.max_tasks or MOST_TASKS

    @property
    def voter(self) -> VoterSettings | None:
        """None for the simulated model."""
        names = {"key_env", "max_tokens", "temperature", "concurrency", "reasoning_effort", "extra"}
        # An empty flag undoes what the home remembers.
        defaults = {name: value for name, value in self.model_dump(include=names).items() if value != ""}
        return None if self.model is None else parse_voter(self.model, **defaults)

    @property
    def sources(self) -> list[str]:
        """Where the task's data can be fetched. A relay serves it on its own port."""
        return [*self.gateways, *([gateway_of(self.relay)] if self.relay else [])]


def gateway_of(relay_url: str) -> str:
    return "http" + relay_url.removeprefix("ws")


def read_settings(home: Home, join: str | None, flags: dict[str, Any]) -> NodeSettings:
    """Start from the latest saved settings that match the task and key that the command names, if any."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if "model" in given and "simulate" in given:
        raise BadInput("--model names a real model, and --simulate the simulated one; pass one of them")
    if given.get("pool") and (join is not None or given.keys() & {"task", "relay", "follow"}):
        raise BadInput("with --pool the chain names the tasks; leave out TASK, --join, --relay and --follow")
    invited: dict[str, Any] = {}
    if join is not None:
        if given.keys() & {"task", "contract"}:
            raise BadInput("the invite names the task and the contract; leave out TASK and --contract")
        invite = Invite.decode(join)
        invited = invite.model_dump(exclude={"rpc"}, exclude_none=True) | {"invited_rpc": invite.rpc}
    if "relay" in invited | given:
        given["own_relay"] = "relay" in given
    given = invited | given
    if "relay" in given:
        given["relay"] = parse_relay_url(given["relay"])

    fitting = [each for each in _load(home) if _fits(each, given)]
    saved = fitting[-1].model_dump() if fitting else {}
    if any(name in given and given[name] != saved.get(name) for name in ("model", "simulate")):
        saved = {name: value for name, value in saved.items() if name not in _OF_THE_MODEL}
        # A cap that suited a free model is no consent to a bill.
        if saved.get("pool") or saved.get("follow"):
            saved.pop("max_calls")
    if given.get("follow") and not saved.get(
        "follow"
    ):  # nor is a cap for one task consent to as much each day
        saved.pop("max_calls", None)
    settings = NodeSettings(**saved | given)
    if settings.task is None and not settings.pool:
        raise BadInput(
            "this home has no saved settings for that node; pass --pool, --join INVITE, or the task's number"
        )
    if settings.voter is None and settings.simulate is None:
        raise BadInput("a node needs a model; pass --model MODEL@URL, or --simulate ERROR_RATE for Hanoi")
    if (settings.errors or settings.fault) and settings.simulate is None:
        raise BadInput("--errors and --fault are for the simulated model; leave them out, or pass --simulate")
    if given.keys() & {"min_pay", "max_tasks", "max_gas"} and not settings.is_standing:
        raise BadInput(
            "--min-pay, --max-tasks and --max-gas are for a node that stays up; "
            "pass --pool or --follow, or leave them out"
        )
    if settings.is_standing and settings.may_bill and settings.max_calls is None:
        raise BadInput(
            "a model with a key, or on another machine, may bill you for the questions of whoever posts a task; "
            "pass --max-calls N, the most calls that you will pay for in a day"
        )
    require_publish(None, settings.ipfs, settings.publish)
    return settings


def save_settings(home: Home, settings: NodeSettings) -> None:
    home.create()
    # Nodes that share a home often start together.
    with FileLock(home.path / f"{FILE}.lock"):
        others = [
            each for each in _load(home) if each.key != settings.key or not _fits(each, settings.model_dump())
        ]
        nodes = [each.model_dump(mode="json", exclude_defaults=True) for each in (*others, settings)]
        home.write_json(FILE, {"format": FORMAT, "nodes": nodes})


def _fits(saved: NodeSettings, given: dict[str, Any]) -> bool:
    return all(
        str(given[name]).strip().lower() == str(getattr(saved, name)).lower()
        for name in ("task", "pool", "contract", "chain_id", "key")
        if given.get(name) is not None
    )


def _load(home: Home) -> list[NodeSettings]:
    match home.read_json(FILE):
        case None:
            return []
        case {"format": int(), "nodes": list(nodes)}:
            with suppress(ValidationError):
                loaded = [NodeSettings.model_validate(each) for each in nodes]
                if all(each.pool == (each.task is None) for each in loaded):
                    return loaded
    raise BadInput(f"{home.path / FILE}.json is damaged; delete it, and pass the node's options again")


@dataclass
class NodeSetup:
    settings: NodeSettings
    session: Session
    sender: Sender
    simulator: Simulator

    @cached_property
    def task(self) -> Task:
        """A node in the pool has none."""
        assert self.settings.task is not None
        return self.session.task(self.settings.task)

    @property
    def folder(self) -> Path:
        """The folder of the journal, and of the counts of model calls and gas."""
        return self.folder_of(self.task)

    def folder_of(self, task: Task) -> Path:
        return self.session.journal_folder(task, self.sender.address)

    @property
    def standing_folder(self) -> Path:
        """The counts of calls and gas that a standing node's tasks share."""
        return self.session.home.journals / f"standing-{self.session.chain.chain_id}" / self.sender.address

    @property
    def calls(self) -> CallBudget:
        return CallBudget(self.folder / "calls.json", self.settings.max_calls)

    def daily_gas(self) -> DailyGas | None:
        coins = self.settings.max_gas
        if coins is None and self.session.chain.is_devnet:
            return None
        return DailyGas(
            self.session.home, self.standing_folder / "daily-gas", GAS_A_DAY if coins is None else coins
        )

    @property
    def max_tokens(self) -> int:
        return self.settings.max_tokens or MAX_TOKENS

    def require_seat(self) -> int:
        voters, address = self.task.view().voters, self.sender.address
        if address not in voters:
            raise BadInput(
                f"{address} holds no seat on task {self.task.id}; "
                "ask the sponsor to admit it, or name the right key with --key"
            )
        return voters.index(address)

    @asynccontextmanager
    async def endpoint(self, budget: CallBudget | None = None) -> AsyncIterator[EndpointModel | None]:
        """None for the simulated model, which can be made only once the task's kind is known."""
        voter = self.settings.voter
        model = EndpointModel(voter, budget or self.calls) if voter else None
        try:
            yield model
        finally:
            if model:
                await model.close()

    def model_for(self, kind: Kind, endpoint: EndpointModel | None) -> tuple[Model, type[Node]]:
        return (endpoint, Node) if endpoint else self.simulator(kind, self.settings)

    def remember(self) -> None:
        """Save the settings, and the chain and key for `claim` and `pool`."""
        settings, session = self.settings, self.session
        save_settings(session.home, settings)
        if settings.rpc or settings.invited_rpc:
            known = settings.model_dump(include={"chain_id", "contract", "task", "relay"})
            session.remember(Invite.model_construct(**known, rpc=session.chain.url))


@contextmanager
def set_up_node(
    home: Path, settings: NodeSettings, connect: Connect, simulator: Simulator, monitor: Monitor | None = None
) -> Iterator[NodeSetup]:
    """Connect, and fill in the settings' chain, contract and key. With a `monitor`, wait for a chain that is down."""
    rpc = settings.invited_rpc if settings.rpc is None else settings.rpc
    if settings.pool and rpc is None:
        rpc = DeploymentIndex(Home(home)).usual_rpc(settings.contract)
    # A standing node reads each task's data through a store of that task's own.
    gateways = () if settings.is_standing and monitor else settings.sources
    reach = partial(connect_daemon, monitor, connect=connect) if monitor else connect
    with reach(home, rpc, settings.contract, ipfs=settings.ipfs, gateways=gateways) as session:
        chain = session.chain
        if settings.chain_id not in (None, chain.chain_id):
            raise BadInput(
                f"the task is on chain {settings.chain_id}, and {chain.label} is chain {chain.chain_id}; "
                "pass --rpc with a URL of the task's chain"
            )
        deployment = session.deployment if settings.task is None else session.task(settings.task).deployment
        key = settings.key or "default"
        sender = session.sender("voter", key)
        found = {"chain_id": chain.chain_id, "contract": deployment.manager.address, "key": key}
        yield NodeSetup(settings.model_copy(update=found), session, sender, simulator)
