"""The logs that the replay expects from the current transaction."""

from collections import defaultdict, deque

from vagusmaker.audit.findings import Check, Findings, show
from vagusmaker.chain import events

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


class ExpectedLogs:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._logs: dict[type[events.Event], deque[dict[str, object]]] = defaultdict(deque)

    def expects(self, event: events.Event) -> bool:
        return bool(self._logs.get(type(event)))

    def add(self, cls: type[events.Event], **fields: object) -> None:
        self._logs[cls].append(fields)

    def match(self, event: events.Event) -> None:
        """Compare the event with the oldest expected log of its class."""
        for field, replayed in self._logs[type(event)].popleft().items():
            if (logged := getattr(event.args, field)) != replayed:
                check = next(check for check, classes in _CHECKS.items() if type(event) in classes)
                fault = f"a {event.name} log has {field} {show(logged)}, but it should be {show(replayed)}"
                self._findings.fail(check, fault)

    def end_transaction(self) -> None:
        for cls, logs in self._logs.items():
            if logs:
                self._findings.fail(Check.LOGS, f"a {cls.__name__} log is missing")
        self._logs.clear()
