"""The state of a deployment's own tasks. It never reads a window or a vote, so it stays small."""

from collections import defaultdict

from vagusmaker.chain import events
from vagusmaker.chain.deployment import Deployment
from vagusmaker.history import TaskState

EVENTS = (
    *(events.TaskCreated, events.TaskEnded, events.StepSplit, events.StepResolved, events.StepReopened),
    *(events.SeatFilled, events.SeatVacated, events.Paid, events.ReputationUpdated, events.ReputationSlashed),
    *(events.RedFlagged, events.ToneRead, events.StateChanged),
)


class Index:
    """Follows the chain up to its safe head. One thread uses it at a time."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._start()

    def _start(self) -> None:
        self._cursor = self.deployment.cursor(EVENTS)
        self._tip: tuple[int, str] | None = None
        # By task id, and under SYSTEM the system's readings and pauses.
        self.scopes: defaultdict[int, TaskState] = defaultdict(TaskState)
        # Each voter's points, across all tasks, once they have changed.
        self.reputation: dict[str, int] = {}
        self.task_count = self.deployment.first_task - 1

    def update(self) -> bool:
        """Read the new blocks. Returns True if the chain has reorganised, so that the index was rebuilt."""
        last = self.deployment.chain.safe_head()
        lost = self._tip is not None and (last < self._tip[0] or self._tip != self._with_hash(self._tip[0]))
        if lost:
            self._start()
        self._tip = self._with_hash(last)
        for event in self._cursor.poll(last):
            self.scopes[events.scope_of(event)].apply(event)
            match event:
                case events.TaskCreated():
                    self.task_count = event.task_id
                case events.ReputationUpdated() | events.ReputationSlashed():
                    self.reputation[event.voter] = event.points
        return lost

    def _with_hash(self, block: int) -> tuple[int, str]:
        return block, self.deployment.chain.block(block)["hash"]
