"""The audit's checks, what each of them found, and its totals."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from vagusmaker.chain import events


class Check(StrEnum):
    BYTECODE = "bytecode"
    LOGS = "logs"
    SIGNATURES = "signatures"
    TALLIES = "tallies"
    MOVES = "moves"
    REPUTATION = "reputation"
    MONEY = "money"
    SAFETY = "safety"
    DRAWS = "draws"
    STAKES = "stakes"
    EVIDENCE = "evidence"
    SIGNALS = "signals"


# These need a store as well as the chain.
OFF_CHAIN = (Check.EVIDENCE, Check.SIGNALS)
# These cannot pass unless every log was replayed.
REPLAYED = tuple(check for check in Check if check is not Check.BYTECODE)
# The check that fails when a log differs from what the replay expects.
_CHECKS = {
    Check.LOGS: (events.TaskCreated, events.EpochAdvanced, events.SeatFilled, events.Signalled),
    Check.TALLIES: (events.Settled, events.BranchCompleted, events.StepSplit),
    Check.MOVES: (events.RedFlagged,),
    Check.REPUTATION: (
        events.WeightsSet,
        events.SeatVacated,
        events.ReputationUpdated,
        events.ReputationSlashed,
    ),
    Check.MONEY: (events.Paid, events.TaskEnded, events.TaskCancelled),
    Check.SAFETY: (events.StateChanged, events.CapabilityRevoked),
}


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNAVAILABLE = "unavailable"


class Finding(NamedTuple):
    status: Verdict
    detail: str
    # Where the first fault is, if it belongs to a step or a block.
    step: int | None = None
    block: int | None = None


class Derailed(Exception):
    """A fault after which the replay cannot know what the contracts did next."""

    def __init__(self, check: Check, detail: str, step: int | None = None) -> None:
        super().__init__(detail)
        self.check = check
        self.step = step


class Findings:
    """Keeps each check's first fault. A failure outranks anything that was only unavailable."""

    def __init__(self) -> None:
        self._found: dict[Check, Finding] = {}
        # The place being read, which is reported with any fault that does not name its own step.
        self.step: int | None = None
        self.block: int | None = None

    def fail(self, check: Check, detail: str, step: int | None = None) -> None:
        if not self.failed(check):
            self._found[check] = self._here(Verdict.FAILED, detail, step)

    def unavailable(self, checks: Iterable[Check], detail: str, step: int | None = None) -> None:
        for check in checks:
            self._found.setdefault(check, self._here(Verdict.UNAVAILABLE, detail, step))

    def compare(self, check: Check, what: str, replayed: object, stored: object) -> None:
        """Compare a value that was replayed from the logs with the one that the contracts store."""
        if replayed != stored:
            self.fail(
                check,
                f"{what} should be {show(stored)}, as in the contracts, but the logs give {show(replayed)}",
            )

    def failed(self, check: Check) -> bool:
        return check in self._found and self._found[check].status is Verdict.FAILED

    def conclude(self, covered: dict[Check, str]) -> dict[Check, Finding]:
        """`covered` has the checks that apply to the task, and says what each has shown if it found nothing."""
        return {
            check: self._found.get(check) or Finding(Verdict.PASSED, shown)
            for check, shown in covered.items()
        }

    def _here(self, status: Verdict, detail: str, step: int | None) -> Finding:
        return Finding(status, detail, self.step if step is None else step, self.block)


def show(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


class ExpectedLogs:
    """The logs that the replay expects from the current transaction."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._logs: dict[type[events.Event], deque[dict[str, object]]] = defaultdict(deque)

    def expects(self, event: events.Event) -> bool:
        return bool(self._logs.get(type(event)))

    def add(self, cls: type[events.Event], **fields: object) -> None:
        self._logs[cls].append(fields)

    def match(self, event: events.Event) -> None:
        """Compare the event with the oldest expected log of its class."""
        for name, replayed in self._logs[type(event)].popleft().items():
            if (logged := getattr(event, name)) != replayed:
                check = next(check for check, classes in _CHECKS.items() if type(event) in classes)
                fault = f"a {event.name} log has {name} {show(logged)}, but it should be {show(replayed)}"
                self._findings.fail(check, fault)

    def end_transaction(self) -> None:
        for cls, logs in self._logs.items():
            if logs:
                self._findings.fail(Check.LOGS, f"a {cls.__name__} log is missing")
        self._logs.clear()


@dataclass
class VoterTotals:
    # Valid votes for and against the confirmed answers.
    right: int = 0
    wrong: int = 0
    pay: int = 0
    red_flags: int = 0
    # From its latest ballot or vote. The model is what that evidence names, if it was found.
    proof: str | None = None
    model: str | None = None


@dataclass
class Totals:
    """As far as the replay got, which is the whole task unless a check failed."""

    steps: int = 0
    undecided: int = 0
    resolved: int = 0
    undecided_votes: int = 0
    ballots: int = 0
    direct_votes: int = 0
    # Turns of seats that had no ballot in a window.
    unsigned_turns: int = 0
    # The steps that would not have confirmed if their absent turns had been dissents, as runs from first to last.
    confirmed_by_absence: list[list[int]] = field(default_factory=list)
    relay_pay: int = 0
    refunded: int = 0
    checkpoint: bytes | None = None
    # None if the endpoint no longer has every receipt.
    gas_used: int | None = 0
    # Everyone who has had a seat, in order of admission.
    voters: dict[str, VoterTotals] = field(default_factory=dict)
    # The rest is from the evidence that was found.
    bundles: int = 0
    replies: int = 0
    discards: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)
    # Valid answers that the relay recorded as absent, and those of them against the confirmed answer.
    left_out: int = 0
    left_out_dissents: int = 0

    def note_absence(self, step: int) -> None:
        runs = self.confirmed_by_absence
        if runs and runs[-1][1] == step - 1:
            runs[-1][1] = step
        else:
            runs.append([step, step])

    @property
    def votes(self) -> int:
        """The valid votes that were counted on the decided steps."""
        return self.undecided_votes + sum(voter.right + voter.wrong for voter in self.voters.values())

    @property
    def dissenting_votes(self) -> int:
        return sum(voter.wrong for voter in self.voters.values())

    @property
    def red_flags(self) -> int:
        return sum(voter.red_flags for voter in self.voters.values())

    @property
    def paid(self) -> int:
        """Earned, whether or not it has been claimed."""
        return self.relay_pay + sum(voter.pay for voter in self.voters.values())
