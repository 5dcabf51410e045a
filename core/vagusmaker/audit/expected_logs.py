"""The logs that the replay has foretold for the transaction in hand."""

from collections import defaultdict, deque

from vagusmaker.audit.findings import Check, Findings, show
from vagusmaker.chain.logs import Event

# The check that fails when a log says something other than the replay did.
_CHECKS = {
    "TaskCreated": Check.LOGS,
    "EpochAdvanced": Check.LOGS,
    "SeatFilled": Check.LOGS,
    "Signalled": Check.LOGS,
    "Settled": Check.TALLIES,
    "BranchCompleted": Check.TALLIES,
    "StepSplit": Check.TALLIES,
    "RedFlagged": Check.MOVES,
    "WeightsSet": Check.REPUTATION,
    "SeatVacated": Check.REPUTATION,
    "ReputationUpdated": Check.REPUTATION,
    "ReputationSlashed": Check.REPUTATION,
    "Paid": Check.MONEY,
    "TaskEnded": Check.MONEY,
    "TaskCancelled": Check.MONEY,
    "StateChanged": Check.SAFETY,
    "CapabilityRevoked": Check.SAFETY,
}


class ExpectedLogs:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._logs: dict[str, deque[dict[str, object]]] = defaultdict(deque)

    def __contains__(self, name: str) -> bool:
        return bool(self._logs.get(name))

    def expect(self, name: str, **fields: object) -> None:
        self._logs[name].append(fields)

    def match(self, event: Event) -> None:
        """Hold the event against the oldest of its name that is due."""
        for field, replayed in self._logs[event.name].popleft().items():
            if (logged := getattr(event.args, field)) != replayed:
                fault = f"{event.name} has {field} {show(logged)}, and the replay gives {show(replayed)}"
                self._findings.fail(_CHECKS[event.name], fault)

    def end_transaction(self) -> None:
        for name, logs in self._logs.items():
            if logs:
                self._findings.fail(Check.LOGS, f"a {name} log is missing")
        self._logs.clear()
