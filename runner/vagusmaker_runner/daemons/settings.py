"""A node's settings: the command's options, which override those that the home remembers."""

from decimal import Decimal
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vagusmaker.errors import BadInput
from vagusmaker_agents.models.voters import VoterSettings, parse_voter
from vagusmaker_runner.home import FORMAT, Home
from vagusmaker_runner.invites import Invite, parse_relay_url
from vagusmaker_runner.offers import require_publish

FILE = "nodes"

# One vendor's key must never reach another, nor its parameters, so a new model inherits none of these.
_OF_THE_MODEL = ("model", "simulate", "key_env", "reasoning_effort", "extra")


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
