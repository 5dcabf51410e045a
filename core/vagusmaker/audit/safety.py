"""The safety layer, replayed: pauses, the brake, capabilities and the reflex's count of damage."""

from dataclasses import dataclass

from vagusmaker.audit.findings import Check, Derailed, ExpectedLogs, Findings
from vagusmaker.audit.snapshot import Snapshot, owner
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.events import Signalled, SignalSource, StateChanged
from vagusmaker.chain.task import Safety
from vagusmaker.protocol import brake

DWELL = 60
ORACLE_SILENCE = 300
_WHOLE = 3 * 10**18


@dataclass
class _Tone:
    state: Safety = Safety.SAFE
    vti: int = 0
    peak: int = 0
    paused_at: int = 0


class SafetyReplay:
    def __init__(self, task_id: int, findings: Findings, expected: ExpectedLogs) -> None:
        self._task_id = task_id
        self._findings = findings
        self._expected = expected
        self._tones = {task_id: _Tone(), SYSTEM: _Tone()}
        # When the oracle was last heard. Until its first reading, that is when `ANSState` was deployed.
        self.heartbeat = 0
        self.resumed_at = 0
        # The seconds in which the task or the system was not SAFE, up to the last change of state.
        self._paused_for = self._changed_at = 0
        # When each seated voter's capability expires.
        self.expiries: dict[str, int] = {}
        self._flagged: set[str] = set()
        self._unharmed = _WHOLE

    @property
    def state(self) -> Safety:
        return max(tone.state for tone in self._tones.values())

    def paused_for(self, now: int) -> int:
        return self._paused_for + (0 if self.state is Safety.SAFE else now - self._changed_at)

    def read_tone(self, scope: int, vti: int, evidence: bytes, now: int) -> None:
        tone = self._tones[scope]
        tone.vti, tone.peak = vti, brake.held_peak(tone.peak, vti)
        if scope == SYSTEM:
            self.heartbeat = now
        else:
            self._expected.add(Signalled, source=SignalSource.ORACLE, evidence=evidence)
        if vti >= brake.DANGER and tone.state is Safety.SAFE:
            self._enter(scope, Safety.DANGER, now)

    def change_state(self, scope: int, state: Safety, now: int) -> None:
        """A person's pause, resume or shutdown."""
        tone = self._tones[scope]
        if Safety.SHUTDOWN in (tone.state, self._tones[SYSTEM].state):
            self._findings.fail(Check.SAFETY, "the safety state changed after a shutdown")
        if state is Safety.SAFE:
            if tone.state is not Safety.DANGER or now < tone.paused_at + DWELL:
                self._findings.fail(Check.SAFETY, f"work was resumed without a pause of at least {DWELL} s")
            tone.vti, tone.peak, self.resumed_at = 0, 0, now
        self._enter(scope, state, now)

    def take_damage(self, voter: str, weight: int, total: int, now: int) -> None:
        self._flagged.add(voter)
        self._unharmed = self._unharmed * (total - weight) // total
        severe = len(self._flagged) > 1 and _WHOLE - self._unharmed >= _WHOLE // 3
        if severe and self.state is not Safety.SHUTDOWN:
            self._enter(self._task_id, Safety.SHUTDOWN, now)

    def grant(self, holder: str, expires_at: int, now: int) -> None:
        if holder not in self.expiries:
            raise Derailed(Check.LOGS, f"{holder} was granted a capability, but no log shows it in a seat")
        self.expiries[holder] = now + brake.capability_lifetime(self._allowance(now) or brake.LEAST)
        if expires_at != self.expiries[holder]:
            self._findings.fail(Check.SAFETY, f"the capability of {holder} has the wrong expiry time")

    def require_vote(self, voter: str, now: int) -> None:
        if self.state is not Safety.SAFE:
            self._findings.fail(Check.SAFETY, f"votes were accepted in {self.state.name} state")
        if now >= self.expiries[voter]:
            self._findings.fail(
                Check.SAFETY, f"{voter} voted without a valid capability (permission to vote)"
            )

    def require_settlement(self, steps: int, moved_at: int, now: int) -> None:
        allowance = self._allowance(now)
        if steps > brake.max_steps(allowance) or now < moved_at + brake.gap(allowance):
            fault = (
                f"{steps:,} steps settled {now - moved_at:,} s after the task last moved, "
                f"which is too many or too soon with the brake at {allowance}%"
            )
            self._findings.fail(Check.SAFETY, fault)

    def check(self, snapshot: Snapshot) -> None:
        compare = self._findings.compare
        for scope, tone in self._tones.items():
            for field in ("state", "vti", "peak"):
                stored = getattr(snapshot.tones[scope], field)
                compare(Check.SAFETY, f"{owner(scope)} safety {field}", getattr(tone, field), stored)
        for voter, held in snapshot.capabilities.items():
            replayed = self.expiries.get(voter, 0)
            compare(Check.SAFETY, f"the expiry of {voter}'s capability", replayed, held.expires_at)

    def _allowance(self, now: int) -> int:
        if self.state is not Safety.SAFE:
            return 0
        if now > self.heartbeat + ORACLE_SILENCE:
            return brake.LEAST
        return brake.allowance(max(tone.peak for tone in self._tones.values()))

    def _enter(self, scope: int, state: Safety, now: int) -> None:
        self._paused_for, self._changed_at = self.paused_for(now), now
        tone = self._tones[scope]
        tone.state = state
        if state is Safety.DANGER:
            tone.paused_at = now
        self._expected.add(StateChanged, scope=scope, state=state)
