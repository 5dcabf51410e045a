"""The result of an audit."""

from collections import Counter
from dataclasses import dataclass, field

from vagusmaker.audit.findings import OFF_CHAIN, Check, Finding, Verdict
from vagusmaker.audit.snapshot import Snapshot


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


@dataclass(frozen=True)
class AuditReport:
    checks: dict[Check, Finding]
    totals: Totals
    # None if the contracts' state, or the logs that list the voters and relays, could not be decoded.
    snapshot: Snapshot | None
    logs_digest: str

    @property
    def ok(self) -> bool:
        """Every check on the chain passed, and no evidence contradicts it."""
        return all(
            finding.status is not Verdict.FAILED if check in OFF_CHAIN else finding.status is Verdict.PASSED
            for check, finding in self.checks.items()
        )
