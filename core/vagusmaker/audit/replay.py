"""The replay: a log either records what somebody did, or must be what the replay foretold from that."""

from vagusmaker.audit.findings import Check, Derailed
from vagusmaker.audit.manager import ManagerReplay
from vagusmaker.audit.report import VoterTotals
from vagusmaker.audit.roster import EVICTED, LEFT, LOW_REPUTATION
from vagusmaker.audit.rules import Played
from vagusmaker.audit.safety import FROM_SEAT
from vagusmaker.audit.votes import Cast, VotingReplay
from vagusmaker.chain.connection import from_hex
from vagusmaker.chain.logs import Event
from vagusmaker.chain.task import Safety, Status
from vagusmaker.protocol.answers import to_word

CANCEL_GRACE = 600


class Replay:
    def __init__(self, manager: ManagerReplay) -> None:
        self._manager = manager
        self._task = manager.task
        self._due = manager.due
        self._voting = VotingReplay(manager)
        self._roster_changed = False

    def apply(self, event: Event, now: int) -> Cast | None:
        """Take the next log, with its block's time. Returns the turns that it holds, if any."""
        if event.name == "WindowSubmitted":
            return self._voting.submit_window(event.args, now)
        if event.name == "VoteCast":
            return self._voting.vote(event, now)
        if event.name not in self._due:
            self._act(event, now)
        if event.name in self._due:
            self._due.match(event)
        return None

    def _act(self, event: Event, now: int) -> None:
        """Do what the log says that somebody did. That may foretell the log itself, to check its other fields."""
        manager, task, args = self._manager, self._task, event.args
        roster, safety = manager.roster, manager.safety
        match event.name:
            case "TaskCreated":
                rule = (*task.rule, task.independent)
                self._due.expect(
                    event.name, sponsor=task.sponsor, terms=task.terms, rule=rule, state=manager.state
                )
            case "RelaySet":
                manager.relay, manager.moved_at, self._roster_changed = args.relay, now, True
                roster.vacate(roster.count_held(now), LOW_REPUTATION)
            case "SeatFilled":
                roster.fill(args.voter)
                if sum(map(bool, roster.voters)) == task.terms.min_seats:
                    manager.moved_at = now
                manager.totals.voters.setdefault(args.voter, VoterTotals())
                self._roster_changed = True
            case "SeatVacated" if args.reason in (LEFT, EVICTED):
                roster.unseat(args.voter, args.reason, now)
            case "EpochAdvanced" if manager.relay and (self._roster_changed or self._admits_nobody(event)):
                roster.advance_epoch()
                self._roster_changed = False
            case "SplitDeclared":
                self._voting.declare_split(args.seat, now)
            case "StepResolved":
                self._resolve(args.step, args.answer, now)
            case "StepReopened":
                self._end_split(args.step)
                manager.attempt, manager.moved_at = manager.attempt + 1, now
                roster.advance_epoch()
            case "TaskCancelled":
                manager.closes_at = now + CANCEL_GRACE
                self._due.expect(event.name, closes_at=manager.closes_at)
            case "TaskEnded" if 0 < manager.closes_at <= now or safety.state is Safety.SHUTDOWN:
                manager.end(Status.CANCELLED, now)
            case "CapabilityGranted":
                safety.grant(args.holder, args.expires_at, now)
            case "ToneRead":
                safety.read_tone(args.scope, args.vti, args.evidence, now)
            case "StateChanged":
                safety.change_state(args.scope, Safety(args.state), now)
            case "RoleGranted":
                # The first is the constructor's.
                safety.heartbeat = safety.heartbeat or now
            case "Signalled" if args.source == FROM_SEAT:
                pass
            case "ReputationUpdated" if args.task_id != task.id:
                roster.record(args.task_id, args.voter, args.right, args.wrong, now)
            case "ReputationSlashed" if args.task_id != task.id:
                roster.slash(args.task_id, args.voter)
            case name:
                raise Derailed(Check.LOGS, f"nothing in the logs before it leads to this {name} log")

    def _resolve(self, step: int, answer: bytes, now: int) -> None:
        manager, word = self._manager, to_word(answer)
        self._end_split(step)
        after = manager.rules.next_state(step, manager.state, word)
        if after is None:
            raise Derailed(Check.MOVES, "a person's answer is illegal")
        self._voting.note_texts([answer])
        manager.totals.resolved += 1
        manager.advance([word], Played([manager.state], after), now)

    def _end_split(self, step: int) -> None:
        manager = self._manager
        if (manager.status, manager.step) != (Status.SPLIT, step):
            raise Derailed(Check.TALLIES, "a person took over a step that was not split", step)
        if manager.safety.state is Safety.SHUTDOWN:
            manager.findings.fail(Check.SAFETY, "a split was ended after a shutdown")
        manager.status = Status.OPEN

    def _admits_nobody(self, event: Event) -> bool:
        """That is the one call that advances the epoch with no other log. A multisig's call embeds it."""
        task = self._task
        sent = task.chain.request("eth_getTransactionByHash", [event.tx_hash])
        call = task.deployment.manager.call("admit", task.id, [])
        return sent is not None and call.data in from_hex(sent["input"])
