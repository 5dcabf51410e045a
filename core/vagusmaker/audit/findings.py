"""The audit's checks, and what each of them found."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Check(StrEnum):
    BYTECODE = "bytecode"
    LOGS = "logs"
    SIGNATURES = "signatures"
    TALLIES = "tallies"
    MOVES = "moves"
    REPUTATION = "reputation"
    MONEY = "money"
    SAFETY = "safety"
    EVIDENCE = "evidence"
    SIGNALS = "signals"


# These need a store as well as the chain.
OFF_CHAIN = (Check.EVIDENCE, Check.SIGNALS)
# These cannot pass unless every log was replayed.
REPLAYED = tuple(check for check in Check if check is not Check.BYTECODE)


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
        """`covered` says what each check has shown, if it found nothing."""
        return {check: self._found.get(check) or Finding(Verdict.PASSED, covered[check]) for check in Check}

    def _here(self, status: Verdict, detail: str, step: int | None) -> Finding:
        return Finding(status, detail, self.step if step is None else step, self.block)


def show(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
