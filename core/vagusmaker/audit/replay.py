"""The replay. Each log either records somebody's action, or must be an expected consequence of one."""

from vagusmaker.audit.findings import Check, Derailed
from vagusmaker.audit.manager import ManagerReplay
from vagusmaker.audit.report import VoterTotals
from vagusmaker.audit.rules import Played
from vagusmaker.audit.votes import Cast, VotingReplay
from vagusmaker.chain import events
from vagusmaker.chain.connection import from_hex
from vagusmaker.chain.events import Event
from vagusmaker.chain.task import Safety, Status
from vagusmaker.chain.types import Departure, SignalSource
from vagusmaker.protocol.answers import to_word

CANCEL_GRACE = 600


class Replay:
    def __init__(self, manager: ManagerReplay) -> None:
        self._manager = manager
        self._task = manager.task
        self._expected = manager.expected
        self._voting = VotingReplay(manager)
        self._roster_changed = False

    def apply(self, event: Event, now: int) -> Cast | None:
        """Replay the next log, given its block's time. Returns the turns that it holds, if any."""
        if isinstance(event, events.WindowSubmitted):
            return self._voting.submit_window(event, now)
        if isinstance(event, events.VoteCast):
            return self._voting.vote(event, now)
        if not self._expected.expects(event):
            self._act(event, now)
        if self._expected.expects(event):
            self._expected.match(event)
        return None

    def _act(self, event: Event, now: int) -> None:
        """Replay the action that the log records. That may expect the log itself, to check its other fields."""
        manager, task = self._manager, self._task
        roster, safety = manager.roster, manager.safety
        match event:
            case events.TaskCreated():
                rule = (*task.rule, task.independent)
                self._expected.add(
                    events.TaskCreated, sponsor=task.sponsor, terms=task.terms, rule=rule, state=manager.state
                )
            case events.RelaySet():
                manager.relay, manager.moved_at, self._roster_changed = event.relay, now, True
                roster.vacate(roster.count_held(now), Departure.LOW_REPUTATION)
            case events.SeatFilled():
                roster.fill(event.voter)
                if sum(map(bool, roster.voters)) == task.terms.min_seats:
                    manager.moved_at = now
                manager.totals.voters.setdefault(event.voter, VoterTotals())
                self._roster_changed = True
            case events.SeatVacated(reason=Departure.LEFT | Departure.EVICTED):
                roster.unseat(event.voter, event.reason, now)
            case events.EpochAdvanced() if manager.relay and (
                self._roster_changed or self._admits_nobody(event)
            ):
                roster.advance_epoch()
                self._roster_changed = False
            case events.SplitDeclared():
                self._voting.declare_split(event.seat, now)
            case events.StepResolved():
                self._resolve(event.step, event.answer, now)
            case events.StepReopened():
                self._end_split(event.step)
                manager.attempt, manager.moved_at = manager.attempt + 1, now
                roster.advance_epoch()
            case events.TaskCancelled():
                manager.closes_at = now + CANCEL_GRACE
                self._expected.add(events.TaskCancelled, closes_at=manager.closes_at)
            case events.TaskEnded() if 0 < manager.closes_at <= now or safety.state is Safety.SHUTDOWN:
                manager.end(Status.CANCELLED, now)
            case events.CapabilityGranted():
                safety.grant(event.holder, event.expires_at, now)
            case events.ToneRead():
                safety.read_tone(event.scope, event.vti, event.evidence, now)
            case events.StateChanged():
                safety.change_state(event.scope, event.state, now)
            case events.RoleGranted():
                # The first is the constructor's.
                safety.heartbeat = safety.heartbeat or now
            case events.Signalled(source=SignalSource.SEAT):
                pass
            case events.ReputationUpdated() if event.task_id != task.id:
                roster.record(event.task_id, event.voter, event.right, event.wrong, now)
            case events.ReputationSlashed() if event.task_id != task.id:
                roster.slash(event.task_id, event.voter)
            case _:
                raise Derailed(Check.LOGS, f"no earlier log explains this {event.name} log")

    def _resolve(self, step: int, answer: bytes, now: int) -> None:
        manager, word = self._manager, to_word(answer)
        self._end_split(step)
        after = manager.rules.next_state(step, manager.state, word)
        if after is None:
            raise Derailed(Check.MOVES, "the answer that a person gave to resolve the split is illegal")
        self._voting.note_texts([answer])
        manager.totals.resolved += 1
        manager.advance([word], Played([manager.state], after), now)

    def _end_split(self, step: int) -> None:
        manager = self._manager
        if (manager.status, manager.step) != (Status.SPLIT, step):
            raise Derailed(Check.TALLIES, "a step was resolved or reopened although it was not split", step)
        if manager.safety.state is Safety.SHUTDOWN:
            manager.findings.fail(Check.SAFETY, "a split was resolved or reopened after a shutdown")
        manager.status = Status.OPEN

    def _admits_nobody(self, event: Event) -> bool:
        """Only `admit` with no voters advances the epoch with no other log. A multisig's call may embed it."""
        task = self._task
        sent = task.chain.request("eth_getTransactionByHash", [event.tx_hash])
        call = task.deployment.manager.call("admit", task.id, [])
        return sent is not None and call.data in from_hex(sent["input"])
