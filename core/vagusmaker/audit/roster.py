"""A task's seats, replayed with the reputation and the weights of their voters."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from vagusmaker.audit.expected_logs import ExpectedLogs
from vagusmaker.audit.findings import Check, Derailed, Findings
from vagusmaker.audit.safety import SafetyReplay
from vagusmaker.audit.snapshot import Snapshot
from vagusmaker.chain.events import (
    CapabilityRevoked,
    EpochAdvanced,
    ReputationSlashed,
    ReputationUpdated,
    SeatFilled,
    SeatVacated,
    WeightsSet,
)
from vagusmaker.chain.types import Departure
from vagusmaker.protocol.reputation import (
    HELD_STEPS,
    Standing,
    after_red_flag,
    after_votes,
    loses_seat,
    roster_weights,
)


class RosterReplay:
    def __init__(self, task_id: int, expected: ExpectedLogs, safety: SafetyReplay) -> None:
        self._task_id = task_id
        self._expected = expected
        self._safety = safety
        self.voters: list[str | None] = []
        self.weights: tuple[int, ...] = ()
        self.epoch = 0
        self.standings: dict[str, Standing] = defaultdict(Standing)
        # For each step or window that reputation has yet to count: each seat's right votes, and its wrong ones.
        self._held: list[tuple[Sequence[int], Sequence[int]]] = []

    def voter_in(self, seat: int) -> str:
        voter = self.voters[seat] if seat < len(self.voters) else None
        if voter is None:
            raise Derailed(Check.SIGNATURES, f"seat {seat} voted or declared a split while it was empty")
        return voter

    def fill(self, voter: str) -> None:
        if None not in self.voters:
            self.voters.append(None)
        seat = self.voters.index(None)
        self.voters[seat] = voter
        self._safety.expiries[voter] = 0
        self._expected.add(SeatFilled, seat=seat)

    def unseat(self, voter: str, reason: Departure, now: int) -> None:
        if voter not in self.voters:
            raise Derailed(Check.LOGS, f"{voter} left a seat, but no log shows that it had one")
        fallen = self.count_held(now)
        self.vacate([voter], reason)
        self.vacate([other for other in fallen if other != voter], Departure.LOW_REPUTATION)
        self.advance_epoch()

    def vacate(self, voters: Sequence[str], reason: Departure) -> None:
        """A new epoch must follow."""
        for voter in voters:
            seat = self.voters.index(voter)
            self.voters[seat] = None
            del self._safety.expiries[voter]
            self._expected.add(SeatVacated, voter=voter, seat=seat, reason=reason)
            self._expected.add(CapabilityRevoked, holder=voter)

    def advance_epoch(self) -> None:
        self.epoch += 1
        self._expected.add(EpochAdvanced, epoch=self.epoch)
        self._refresh_weights()

    def reward(self, right: Sequence[int], wrong: Sequence[int], direct: bool, now: int) -> None:
        """Add a settlement's votes. When they are counted, voters with too low a reputation lose their seats."""
        self._held.append((right, wrong))
        if direct and len(self._held) < HELD_STEPS:
            return
        fallen = self.count_held(now)
        if fallen:
            self.vacate(fallen, Departure.LOW_REPUTATION)
            self.advance_epoch()
        else:
            self._refresh_weights()

    def count_held(self, now: int) -> list[str]:
        """Count the held votes towards reputation. Returns the voters that must lose their seats."""
        right, wrong = Counter[int](), Counter[int]()
        for rights, wrongs in self._held:
            right.update(dict(enumerate(rights)))
            wrong.update(dict(enumerate(wrongs)))
        self._held.clear()
        return [
            voter
            for seat, voter in enumerate(self.voters)
            if voter
            and (right[seat] or wrong[seat])
            and self.record(self._task_id, voter, right[seat], wrong[seat], now)
        ]

    def record(self, task_id: int, voter: str, right: int, wrong: int, now: int) -> bool:
        """Count a voter's votes on any task. Returns whether it loses its seat on that task."""
        before = self.standings[voter]
        after = self.standings[voter] = after_votes(before, right, wrong, now)
        self._expected.add(
            ReputationUpdated, voter=voter, task_id=task_id, right=right, wrong=wrong, points=after.points
        )
        return loses_seat(before.points, after.points, wrong)

    def slash(self, task_id: int, voter: str) -> None:
        after = self.standings[voter] = after_red_flag(self.standings[voter])
        self._expected.add(ReputationSlashed, voter=voter, task_id=task_id, points=after.points)

    def check(self, snapshot: Snapshot, findings: Findings) -> None:
        findings.compare(Check.LOGS, "the roster", tuple(self.voters), snapshot.view.voters)
        for voter, stored in snapshot.standings.items():
            standing = Standing(*(getattr(stored, field) for field in Standing._fields))
            findings.compare(Check.REPUTATION, f"the reputation of {voter}", self.standings[voter], standing)
        findings.compare(Check.REPUTATION, "the list of weights", self.weights, snapshot.view.weights)

    def _refresh_weights(self) -> None:
        points = [self.standings[voter].points if voter else None for voter in self.voters]
        self.weights = tuple(roster_weights(points))
        self._expected.add(WeightsSet, weights=self.weights)
