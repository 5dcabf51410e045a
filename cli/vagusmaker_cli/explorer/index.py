"""The state of a deployment's own tasks. It never reads a window or a vote, so it stays small."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter

from vagusmaker.chain import events, pool, rulings
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Event
from vagusmaker.chain.logs import LogCursor
from vagusmaker.history import TaskState
from vagusmaker.protocol.reputation import START

# What a timeline tells of.
NOTABLE = (
    *(events.TaskCreated, events.TaskCancelled, events.TaskEnded),
    *(events.StepSplit, events.StepResolved, events.StepReopened),
    *(events.SeatFilled, events.SeatVacated, events.RedFlagged, events.StateChanged),
)
EVENTS = (
    *NOTABLE,
    *(events.Settled, events.Paid, events.ToneRead),
    *(events.ReputationUpdated, events.ReputationSlashed),
)
POOL_NOTABLE = (events.PassedOver, events.Summoned, events.Slashed, events.Abandoned)

position = attrgetter("block", "index")


class Scope(TaskState):
    """A task, or the system."""

    def __init__(self) -> None:
        super().__init__()
        # In the chain's order.
        self.notable: list[Event] = []
        self.settled: list[events.Settled] = []
        # Each voter's points as this task left them, and before and after each red flag, by its transaction.
        self.reputation: dict[str, int] = {}
        self.penalties: dict[tuple[str, str], tuple[int, int]] = {}
        self.pooled: pool.PooledTask | None = None

    def step_at(self, event: Event) -> int:
        """The step that was open when the event happened."""
        before = bisect_left(self.settled, position(event), key=position)
        return self.settled[before - 1].step if before else 0


class Index:
    """Follows the chain up to its safe head. One thread uses it at a time."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._start()

    def _start(self) -> None:
        listings = [events.PeripherySet] if self.deployment.version > 1 else []
        self._cursor = self.deployment.cursor([*EVENTS, *listings])
        # Of each rulings contract and pool that was ever listed, by its address.
        self._periphery: dict[str, LogCursor] = {}
        self._listings: list[events.PeripherySet] = []
        self._tip: tuple[int, str] | None = None
        # By task id, and under SYSTEM the system's readings and pauses.
        self.scopes: defaultdict[int, Scope] = defaultdict(Scope)
        # Each voter's points, across all tasks.
        self.reputation: defaultdict[str, int] = defaultdict(lambda: START)
        # By task id. These may be on the tasks of a predecessor.
        self.rulings: defaultdict[int, list[events.Ruled]] = defaultdict(list)
        self.pool: pool.Pool | None = None
        # Each staker's latest change, by the pool's address.
        self.stakers: defaultdict[str, dict[str, events.StakeChanged]] = defaultdict(dict)
        self.task_count = self.deployment.first_task - 1

    def update(self, on_reorg: Callable[[], None]) -> None:
        """Read the new blocks. If the chain has reorganised, the index is rebuilt."""
        last = self.deployment.chain.safe_head()
        if self._tip and (last < self._tip[0] or self._tip != self._with_hash(self._tip[0])):
            self._start()
            on_reorg()
        self._tip = self._with_hash(last)
        for event in self._cursor.poll(last):
            if isinstance(event, events.PeripherySet):
                self._listings.append(event)
            else:
                self._apply(self.scopes[events.scope_of(event)], event)
        while self._listings:
            self._follow(self._listings[0])
            del self._listings[0]
        for cursor in self._periphery.values():
            for event in cursor.poll(last):
                self._apply_periphery(event)

    def _apply(self, scope: Scope, event: Event) -> None:
        scope.apply(event)
        if isinstance(event, NOTABLE):
            scope.notable.append(event)
        match event:
            case events.TaskCreated():
                self.task_count = event.task_id
            case events.Settled():
                scope.settled.append(event)
            case events.SeatFilled():
                scope.reputation[event.voter] = self.reputation[event.voter]
            case events.ReputationUpdated() | events.ReputationSlashed():
                if isinstance(event, events.ReputationSlashed):
                    scope.penalties[event.tx_hash, event.voter] = self.reputation[event.voter], event.points
                scope.reputation[event.voter] = self.reputation[event.voter] = event.points

    def _follow(self, listing: events.PeripherySet) -> None:
        parts, address = self.deployment, listing.implementation
        if listing.label == pool.LABEL:
            self.pool = pool.Pool.at(parts, address)
            if self.pool:
                self._periphery.setdefault(address, self.pool.cursor())
        elif listing.label == rulings.LABEL and (contract := rulings.genuine(parts, address)):
            cursor = LogCursor(parts.chain, [contract], contract.read("deployedBlock"), names=["Ruled"])
            self._periphery.setdefault(address, cursor)

    def _apply_periphery(self, event: Event) -> None:
        match event:
            case events.Ruled():
                self.rulings[event.task_id].append(event)
            case events.StakeChanged():
                self.stakers[event.address][event.voter] = event
            case events.TaskEvent():
                scope = self.scopes[event.task_id]
                scope.pooled = scope.pooled or pool.PooledTask(event.task_id)
                scope.pooled.apply(event)
                if isinstance(event, POOL_NOTABLE):
                    scope.notable.insert(bisect_left(scope.notable, position(event), key=position), event)

    def _with_hash(self, block: int) -> tuple[int, str]:
        return block, self.deployment.chain.block(block)["hash"]
