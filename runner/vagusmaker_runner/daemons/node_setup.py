"""A node's set-up: its options, which override those that the home remembers, and its chain, key and model."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind
from vagusmaker_agents.models.base import Model
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import VoterSettings, parse_voter
from vagusmaker_agents.sampler import MAX_TOKENS
from vagusmaker_runner.daemons.connection import Connect, connect_daemon
from vagusmaker_runner.home import FORMAT, Home
from vagusmaker_runner.invites import Invite, parse_relay_url
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.session import Session

FILE = "nodes"

# One vendor's key must never reach another, nor its parameters, so a new model inherits none of these.
_OF_THE_MODEL = ("model", "simulate", "key_env", "reasoning_effort", "extra")

# Makes the simulated model for a kind and an error rate. The front passes it in, since it knows the right answers.
Simulator = Callable[[Kind, float], Model]


class NodeSettings(BaseModel):
    """None stands for a default. The URLs may hold API keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: int
    contract: str | None = None
    chain_id: int | None = None
    invited_rpc: str | None = Field(None, repr=False)
    rpc: str | None = Field(None, repr=False)
    relay: str | None = Field(None, repr=False)
    key: str | None = None
    ipfs: str | None = None
    publish: bool = False
    gateways: tuple[str, ...] = Field((), repr=False)
    model: str | None = Field(None, repr=False)
    simulate: float | None = None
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
        return [*self.gateways, *(["http" + self.relay.removeprefix("ws")] if self.relay else [])]


def read_settings(home: Home, join: str | None, flags: dict[str, Any]) -> NodeSettings:
    """Start from the latest saved settings that match the task and key that the command names, if any."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if "model" in given and "simulate" in given:
        raise BadInput("--model names a real model, and --simulate the simulated one; pass one of them")
    invited: dict[str, Any] = {}
    if join is not None:
        if given.keys() & {"task", "contract"}:
            raise BadInput("the invite names the task and the contract; leave out TASK and --contract")
        invite = Invite.decode(join)
        invited = invite.model_dump(exclude={"rpc"}, exclude_none=True) | {"invited_rpc": invite.rpc}
    given = invited | given
    if "relay" in given:
        given["relay"] = parse_relay_url(given["relay"])

    fitting = [each for each in _load(home) if _fits(each, given)]
    saved = fitting[-1].model_dump() if fitting else {}
    if any(name in given and given[name] != saved.get(name) for name in ("model", "simulate")):
        saved = {name: value for name, value in saved.items() if name not in _OF_THE_MODEL}
    if "task" not in saved | given:
        raise BadInput(
            "this home has no saved settings for that node; pass --join INVITE, or the task's number"
        )
    settings = NodeSettings(**saved | given)
    if settings.voter is None and settings.simulate is None:
        raise BadInput("a node needs a model; pass --model MODEL@URL, or --simulate ERROR_RATE for Hanoi")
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
        for name in ("task", "contract", "chain_id", "key")
        if given.get(name) is not None
    )


def _load(home: Home) -> list[NodeSettings]:
    match home.read_json(FILE):
        case None:
            return []
        case {"format": int(), "nodes": list(nodes)}:
            try:
                return [NodeSettings.model_validate(each) for each in nodes]
            except ValidationError:
                pass
    raise BadInput(f"{home.path / FILE}.json is damaged; delete it, and pass the node's options again")


class NodeSetup(NamedTuple):
    settings: NodeSettings
    session: Session
    task: Task
    sender: Sender
    simulator: Simulator

    @property
    def folder(self) -> Path:
        """The folder of the journal, and of the counts of model calls and gas."""
        return self.session.journal_folder(self.task, self.sender.address)

    @property
    def calls(self) -> CallBudget:
        return CallBudget(self.folder / "calls.json", self.settings.max_calls)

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
    async def endpoint(self) -> AsyncIterator[EndpointModel | None]:
        """None for the simulated model, which can be made only once the task's kind is known."""
        voter = self.settings.voter
        model = EndpointModel(voter, self.calls) if voter else None
        try:
            yield model
        finally:
            if model:
                await model.close()

    def simulated(self, kind: Kind) -> Model:
        return self.simulator(kind, self.settings.simulate or 0)


@contextmanager
def set_up_node(
    home: Path, settings: NodeSettings, connect: Connect, simulator: Simulator, monitor: Monitor | None = None
) -> Iterator[NodeSetup]:
    """Connect, and fill in the settings' chain, contract and key. With a `monitor`, wait for a chain that is down."""
    rpc = settings.invited_rpc if settings.rpc is None else settings.rpc
    reach = partial(connect_daemon, monitor, connect=connect) if monitor else connect
    with reach(home, rpc, settings.contract, ipfs=settings.ipfs, gateways=settings.sources) as session:
        chain = session.chain
        if settings.chain_id not in (None, chain.chain_id):
            raise BadInput(
                f"the task is on chain {settings.chain_id}, and {chain.label} is chain {chain.chain_id}; "
                "pass --rpc with a URL of the task's chain"
            )
        task = session.task(settings.task)
        key = settings.key or "default"
        sender = session.sender("voter", key)
        found = {"chain_id": chain.chain_id, "contract": task.deployment.manager.address, "key": key}
        yield NodeSetup(settings.model_copy(update=found), session, task, sender, simulator)
