"""What a deployment's small events add up to. It never reads a window or a vote, so it stays small."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.logs import Event, LogCursor
from vagusmaker.chain.task import Safety

EVENTS = (
    *("TaskCreated", "TaskEnded", "StepSplit", "StepResolved", "StepReopened"),
    *("SeatFilled", "SeatVacated", "Paid", "ReputationUpdated", "ReputationSlashed"),
    *("RedFlagged", "ToneRead", "StateChanged"),
)


class PostedReading(NamedTuple):
    block: int
    vti: int
    evidence: bytes


@dataclass
class Pause:
    """A spell of DANGER, or a shutdown. `reading` is the one that caused it, if any did."""

    state: Safety
    by: str
    block: int
    reading: PostedReading | None
    end_block: int | None = None
    # It may also end by giving way to a guardian's pause or a shutdown.
    resumed: bool = False


@dataclass
class Voter:
    seat: int | None = None
    # As in `MicroTaskManager.Departure`; None while it holds the seat.
    departure: int | None = None
    right: int = 0
    wrong: int = 0
    red_flags: int = 0


@dataclass
class Scope:
    """One task, or the whole system."""

    readings: list[PostedReading] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    voters: defaultdict[str, Voter] = field(default_factory=lambda: defaultdict(Voter))
    pay: Counter[str] = field(default_factory=Counter)
    split_step: int | None = None
    end_block: int | None = None

    @property
    def pause(self) -> Pause | None:
        """The one in force."""
        return self.pauses[-1] if self.pauses and self.pauses[-1].end_block is None else None


class Index:
    """Follows the chain up to its safe head. One thread uses it at a time."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._start()

    def _start(self) -> None:
        parts = self._deployment
        contracts = [parts.manager, parts.reputation, parts.reflex, parts.ans]
        self._cursor = LogCursor(parts.chain, contracts, parts.first_block, names=EVENTS)
        self._tip: tuple[int, str] | None = None
        self._previous: Event | None = None
        self.scopes: defaultdict[int, Scope] = defaultdict(Scope)
        # Each voter's points, across all tasks, once they have changed.
        self.reputation: dict[str, int] = {}
        self.task_count = 0

    def update(self) -> bool:
        """Take in the new blocks. Says whether it started again because the chain lost some that it had read."""
        chain = self._deployment.chain
        last = chain.safe_head()
        lost = self._tip is not None and (last < self._tip[0] or self._tip != self._named(self._tip[0]))
        if lost:
            self._start()
        self._tip = self._named(last)
        for event in self._cursor.poll(last):
            self._apply(event)
            self._previous = event
        return lost

    def _named(self, block: int) -> tuple[int, str]:
        return block, self._deployment.chain.block(block)["hash"]

    def _apply(self, event: Event) -> None:
        args = event.args
        scope = self.scopes[args.scope if event.name in ("ToneRead", "StateChanged") else args.task_id]
        match event.name:
            case "TaskCreated":
                self.task_count = args.task_id
            case "TaskEnded":
                scope.end_block, scope.split_step = event.block, None
            case "StepSplit":
                scope.split_step = args.step
            case "StepResolved" | "StepReopened":
                scope.split_step = None
            case "SeatFilled":
                voter = scope.voters[args.voter]
                voter.seat, voter.departure = args.seat, None
            case "SeatVacated":
                scope.voters[args.voter].departure = args.reason
            case "Paid":
                scope.pay[args.account] += args.amount
            case "ReputationUpdated":
                scope.voters[args.voter].right += args.right
                scope.voters[args.voter].wrong += args.wrong
                self.reputation[args.voter] = args.points
            case "ReputationSlashed":
                self.reputation[args.voter] = args.points
            case "RedFlagged":
                scope.voters[args.voter].red_flags += 1
            case "ToneRead":
                # Of a run of equal readings, such as heartbeats, the first and the last say it all.
                if [reading.vti for reading in scope.readings[-2:]] == [args.vti] * 2:
                    scope.readings.pop()
                scope.readings.append(PostedReading(event.block, args.vti, args.evidence))
            case "StateChanged":
                if pause := scope.pause:
                    pause.end_block, pause.resumed = event.block, args.state == Safety.SAFE
                if args.state != Safety.SAFE:
                    last = self._previous
                    caused = last and (last.name, last.tx_hash) == ("ToneRead", event.tx_hash)
                    reading = scope.readings[-1] if caused else None
                    scope.pauses.append(Pause(Safety(args.state), args.by, event.block, reading))
