"""`MicroTaskManager`, replayed for one task: its steps, its root, its seats, its pay and its end."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from hashlib import sha256

from vagusmaker.audit.findings import Check, Derailed, ExpectedLogs, Findings, Totals
from vagusmaker.audit.rules import Played, Rules
from vagusmaker.audit.safety import SafetyReplay
from vagusmaker.audit.snapshot import Snapshot
from vagusmaker.chain import events
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.events import Departure, SignalSource
from vagusmaker.chain.task import CANCEL_GRACE, MAX_GRACE_DELAY, Safety, Status, Task
from vagusmaker.protocol import reputation
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.merkle import BRANCH_SIZE, StepTree, checkpoint_block, leaf_of
from vagusmaker.protocol.reputation import Standing
from vagusmaker.protocol.settlement import Outcome, divide_pay
from vagusmaker.protocol.window import StepVotes, Window

# Given decided steps in order: the state that each started from, and its word, or NO_ANSWER if undecided.
OnDecided = Callable[[Sequence[bytes], Sequence[bytes]], None]


class ManagerReplay:
    """Each method does what the contract does, and records the logs that it would emit as expected."""

    def __init__(
        self, task: Task, rules: Rules, findings: Findings, totals: Totals, on_decided: OnDecided | None
    ) -> None:
        self.task = task
        self.rules = rules
        self.findings = findings
        self.totals = totals
        self.expected = ExpectedLogs(findings)
        self.safety = SafetyReplay(task.id, findings, self.expected)
        self.roster = RosterReplay(task.id, task.terms.equal_weights, self.expected, self.safety)
        self.status = Status.OPEN
        self.state = rules.start()
        self.attempt = 0
        # NOBODY in direct mode, and None until the logs name one.
        self.relay: str | None = None
        self.moved_at = 0
        # When the grace period ends if nothing pauses it, and how long the task had been paused before it began.
        self._closes_at = self._paused_before = 0
        self._unspent = task.terms.bounty
        self._tree = StepTree()
        self._on_decided = on_decided

    @property
    def step(self) -> int:
        return self._tree.size

    def settle(
        self,
        outcome: Outcome,
        steps: Sequence[StepVotes],
        played: Played,
        now: int,
        window: Window | None = None,
    ) -> None:
        if self.step + outcome.decided + outcome.split > self.task.terms.steps:
            self.findings.fail(Check.TALLIES, "the votes go past the task's last step")
        self.safety.require_settlement(outcome.decided, self.moved_at, now)
        decided = steps[: outcome.decided]
        if outcome.decided > outcome.confirmed:
            undecided = [step for step in decided if step.answer == NO_ANSWER]
            self.totals.undecided += len(undecided)
            self.totals.undecided_votes += sum(bool(turn) for step in undecided for *_, turn in step.dissents)
        self._pay(outcome)
        if outcome.confirmed:
            self.roster.reward(outcome.right, outcome.wrong, self.relay == NOBODY, now)
        words = leaves = [step.answer for step in decided]
        if window and window.questions:
            leaves = [leaf_of(word, window.question(index)) for index, word in enumerate(words)]
        self.advance(words, leaves, played, now, last=bool(window and window.last))
        if outcome.split and self.status is Status.OPEN:
            self.status = Status.SPLIT
            self.expected.add(events.StepSplit, step=self.step)

    def advance(
        self, words: Sequence[bytes], leaves: Sequence[bytes], played: Played, now: int, last: bool = False
    ) -> None:
        task = self.task
        for branch, root in enumerate(self._tree.append(leaves), (self.step - len(words)) // BRANCH_SIZE):
            self.expected.add(events.BranchCompleted, branch=branch, root=root)
        if self._on_decided:
            self._on_decided(played.states[: len(words)], words)
        self.state, self.moved_at, self.totals.steps = played.end, now, self.step

        fields = (self.step, self.state, self._tree.root)
        block = checkpoint_block(task.chain.chain_id, task.deployment.manager.address, task.id, *fields)
        self.totals.checkpoint = checkpoint = sha256(block).digest()
        self.expected.add(
            events.Settled, step=self.step, state=self.state, root=fields[2], checkpoint=checkpoint
        )
        if last if task.terms.open_ended else self.rules.is_goal(self.step, self.state):
            self.end(Status.COMPLETED, now)
        elif self.step == task.terms.steps:
            self.end(Status.FAILED, now)

    def cancel(self, now: int) -> None:
        self._closes_at, self._paused_before = now + CANCEL_GRACE, self.safety.paused_for(now)
        self.expected.add(events.TaskCancelled, closes_at=self._closes_at)

    def close(self, now: int) -> None:
        is_version_1 = self.task.deployment.version == 1
        if self.safety.state is Safety.SHUTDOWN:
            return self.end(Status.CANCELLED if is_version_1 else Status.SHUTDOWN, now)
        delay = min(self.safety.paused_for(now) - self._paused_before, MAX_GRACE_DELAY)
        if is_version_1 or self.status is Status.SPLIT:
            delay = 0
        # A task with too few seats takes no votes, so it needs no grace.
        has_grace = is_version_1 or sum(map(bool, self.roster.voters)) >= self.task.terms.min_seats
        if not self._closes_at or (has_grace and now < self._closes_at + delay):
            raise Derailed(Check.LOGS, "no earlier log explains this TaskEnded log")
        return self.end(Status.CANCELLED, now)

    def end(self, status: Status, now: int) -> None:
        self.roster.count_held(now)
        self.expected.add(events.TaskEnded, status=status, refund=self._unspent)
        self.status, self.totals.refunded, self._unspent = status, self._unspent, 0

    def red_flag(self, voter: str, step: int, proof: bytes, weight: int, total: int, now: int) -> None:
        self.totals.voters[voter].red_flags += 1
        self.expected.add(events.RedFlagged, voter=voter, step=step, proof=proof)
        if voter in self.roster.voters:
            self.roster.unseat(voter, Departure.RED_FLAG, now)
        self.roster.slash(self.task.id, voter)
        self.expected.add(events.Signalled, source=SignalSource.REFLEX, account=voter, evidence=proof)
        self.safety.take_damage(voter, weight, total, now)

    def check(self, snapshot: Snapshot) -> None:
        view, compare = snapshot.view, self.findings.compare
        compare(Check.LOGS, "the step", self.step, view.step)
        compare(Check.LOGS, "the root", self._tree.root, snapshot.root)
        compare(Check.LOGS, "the state", self.state, view.state)
        compare(Check.LOGS, "the status", self.status.name, view.status.name)
        compare(Check.LOGS, "the relay", self.relay, view.relay or NOBODY)
        compare(Check.LOGS, "the time of the task's last progress", self.moved_at, view.moved_at)
        compare(Check.MONEY, "the unspent bounty", self._unspent, view.unspent)
        compare(Check.MONEY, "the refund", self.totals.refunded, view.refunded)
        self.roster.check(snapshot, self.findings)
        self.safety.check(snapshot)

    def _pay(self, outcome: Outcome) -> None:
        terms = self.task.terms
        share = 0 if self.relay == NOBODY else terms.relay_share
        relay_pay, seat_pay = divide_pay(terms.bounty, terms.steps, share, outcome)
        self.totals.relay_pay += self._credit(self.relay, relay_pay)
        for seat, voter in enumerate(self.roster.voters):
            if voter:
                totals = self.totals.voters[voter]
                totals.right += outcome.right[seat]
                totals.wrong += outcome.wrong[seat]
                totals.pay += self._credit(voter, seat_pay[seat])

    def _credit(self, account: str | None, amount: int) -> int:
        if amount:
            self._unspent -= amount
            self.expected.add(events.Paid, account=account, amount=amount)
        return amount


class RosterReplay:
    """A task's seats, with the reputation and the weights of their voters."""

    def __init__(
        self, task_id: int, equal_weights: bool, expected: ExpectedLogs, safety: SafetyReplay
    ) -> None:
        self._task_id = task_id
        self._equal_weights = equal_weights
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
        self._expected.add(events.SeatFilled, seat=seat)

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
            self._expected.add(events.SeatVacated, voter=voter, seat=seat, reason=reason)
            self._expected.add(events.CapabilityRevoked, holder=voter)

    def advance_epoch(self) -> None:
        self.epoch += 1
        self._expected.add(events.EpochAdvanced, epoch=self.epoch)
        self._refresh_weights()

    def reward(self, right: Sequence[int], wrong: Sequence[int], direct: bool, now: int) -> None:
        """Add a settlement's votes. When they are counted, voters with too low a reputation lose their seats."""
        self._held.append((right, wrong))
        if direct and len(self._held) < reputation.HELD_STEPS:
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
        after = self.standings[voter] = reputation.after_votes(before, right, wrong, now)
        self._expected.add(
            events.ReputationUpdated,
            voter=voter,
            task_id=task_id,
            right=right,
            wrong=wrong,
            points=after.points,
        )
        return reputation.loses_seat(before.points, after.points, wrong)

    def slash(self, task_id: int, voter: str) -> None:
        after = self.standings[voter] = reputation.after_red_flag(self.standings[voter])
        self._expected.add(events.ReputationSlashed, voter=voter, task_id=task_id, points=after.points)

    def check(self, snapshot: Snapshot, findings: Findings) -> None:
        findings.compare(Check.LOGS, "the roster", tuple(self.voters), snapshot.view.voters)
        for voter, stored in snapshot.standings.items():
            standing = Standing(*(getattr(stored, field) for field in Standing._fields))
            findings.compare(Check.REPUTATION, f"the reputation of {voter}", self.standings[voter], standing)
        findings.compare(Check.REPUTATION, "the list of weights", self.weights, snapshot.view.weights)

    def _refresh_weights(self) -> None:
        points = [self.standings[voter].points if voter else None for voter in self.voters]
        self.weights = tuple(reputation.roster_weights(points, self._equal_weights))
        self._expected.add(events.WeightsSet, weights=self.weights)
