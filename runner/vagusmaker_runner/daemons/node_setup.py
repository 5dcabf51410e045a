"""From a node's settings to its chain, task, key and model."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind
from vagusmaker_agents.models.base import Model
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.sampler import MAX_TOKENS
from vagusmaker_runner.daemons.connection import Connect, connect_daemon
from vagusmaker_runner.daemons.settings import NodeSettings
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import Session

# Makes the simulated model for a kind and an error rate. The front passes it in, since it knows the right answers.
Simulator = Callable[[Kind, float], Model]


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
