"""One audit, from start to end."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from vagusmaker.audit.evidence import EvidenceCheck, Sources
from vagusmaker.audit.findings import OFF_CHAIN, REPLAYED, Check, Derailed, Finding, Findings, Totals, Verdict
from vagusmaker.audit.manager import ManagerReplay, OnDecided
from vagusmaker.audit.pool import check_pool
from vagusmaker.audit.replay import Replay
from vagusmaker.audit.rules import UnknownRules, find_rules
from vagusmaker.audit.rulings import check_rulings
from vagusmaker.audit.snapshot import LogDigest, Snapshot, check_bytecode, check_escrow, counter_of
from vagusmaker.chain import events
from vagusmaker.chain.connection import Json
from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.events import Event
from vagusmaker.chain.logs import shared_pages
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.rulings import LogsDiffer
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import Store


@dataclass(frozen=True)
class AuditReport:
    checks: dict[Check, Finding]
    totals: Totals
    # None if the contracts' state, or the logs that list the voters and relays, could not be decoded.
    snapshot: Snapshot | None
    logs_digest: str
    # As in the summary. `rulings` is None if the logs are at fault.
    rulings: Json | None
    samples: list[Json]
    # None if the task is not pooled, or the pool could not be replayed.
    pool: Json | None

    @property
    def ok(self) -> bool:
        """Every check on the chain passed, and no evidence contradicts it."""
        return all(
            finding.status is not Verdict.FAILED if check in OFF_CHAIN else finding.status is Verdict.PASSED
            for check, finding in self.checks.items()
        )


def audit_task(
    task: Task, store: Store, on_decided: OnDecided | None = None, *, deployment: Deployment | None = None
) -> AuditReport:
    """Audit the task as it stands at the newest confirmed block. It may be running meanwhile.

    `deployment` is the newest one. Without it, rulings and samples are read only from the task's own.
    """
    contracts = [*task.deployment.contracts, *filter(None, [task.pool])]
    with shared_pages(task.chain, contracts, task.deployment.first_block):
        return _Audit(task, Sources.of(store), on_decided).run(deployment or task.deployment)


class _Audit:
    def __init__(self, task: Task, store: Store, on_decided: OnDecided | None) -> None:
        self._task = task
        self._store = store
        self._on_decided = on_decided
        self._findings = Findings()
        self._totals = Totals()
        self._counts: Counter[str] = Counter()
        self._digest = LogDigest()
        self._evidence = EvidenceCheck(task, store, self._findings, self._totals)
        self._time: Callable[[int], int] = lru_cache(1)(task.chain.block_time)
        self._transaction = ""
        self._surplus = 0
        self._pooled: Json | None = None

    def run(self, newest: Deployment) -> AuditReport:
        task, findings = self._task, self._findings
        snapshot = None
        ruled: tuple[Json | None, list[Json]] = (None, [])
        with self._untrusted():
            snapshot = Snapshot.take(task)
        check_bytecode(task.deployment, findings)
        if snapshot:
            self._follow(snapshot)
            with self._untrusted():
                self._surplus = check_escrow(task, snapshot, findings)
            if pool := Pool.of(task):
                with self._untrusted():
                    self._pooled = check_pool(task, pool, findings)
            if not findings.failed(Check.LOGS):
                with self._untrusted():
                    ruled = check_rulings(
                        task, newest, self._store, snapshot.view.block, snapshot.root, findings
                    )
            if task.chain.block(snapshot.view.block)["hash"] != snapshot.block_hash:
                raise VagusError("the chain reorganised during the audit; run it again")
        findings.step = findings.block = None
        if findings.failed(Check.BYTECODE):
            findings.unavailable(REPLAYED, "not checked, because the contracts are not this release's code")
        if findings.failed(Check.LOGS):
            findings.unavailable(REPLAYED, "not checked, because logs are missing or altered")
        return AuditReport(
            findings.conclude(self._covered()),
            self._totals,
            snapshot,
            str(self._digest),
            *ruled,
            self._pooled,
        )

    def _follow(self, snapshot: Snapshot) -> None:
        """The one pass over the task's logs. If the replay stops, the rest are still counted."""
        findings = self._findings
        logs = self._events(snapshot)
        manager = None
        with self._untrusted():
            manager = self._replay(logs)
        with self._untrusted():
            for _ in logs:
                pass
        findings.step, findings.block = None, snapshot.view.block
        for what, count in snapshot.log_counts.items():
            findings.compare(Check.LOGS, f"the number of {what} logs", self._counts[what], count)
        if manager:
            manager.check(snapshot)

    def _replay(self, logs: Iterator[Event]) -> ManagerReplay:
        task, findings = self._task, self._findings
        rules = find_rules(task, self._evidence.kind)
        if isinstance(rules, UnknownRules):
            findings.unavailable(
                [Check.BYTECODE, Check.MOVES],
                f"the rules contract at {task.terms.rules} matches no installed kind, so moves, red flags and the "
                "goal could not be verified; install the task's kind, and pass --ipfs or --gateway to fetch its spec",
            )
        manager = ManagerReplay(task, rules, findings, self._totals, self._on_decided)
        replay, transaction = Replay(manager), ""
        for event in logs:
            if event.tx_hash != transaction:
                manager.expected.end_transaction()
                transaction, findings.block = event.tx_hash, event.block
                findings.step = manager.step if event.block >= task.created_block else None
            if cast := replay.apply(event, self._time(event.block)):
                self._evidence.check_cast(cast)
            elif isinstance(event, events.Signalled) and event.source != events.SignalSource.REFLEX:
                self._evidence.check_signal(event.evidence)
        manager.expected.end_transaction()
        return manager

    def _events(self, snapshot: Snapshot) -> Iterator[Event]:
        """The task's logs, among those of the system's tone and of its voters' reputation on every task."""
        task, parts = self._task, self._task.deployment
        last, voters = snapshot.view.block, list(snapshot.standings)
        for event in heapq.merge(
            map(self._add_gas, map(self._digest.add, task.events(last=last))),
            parts.events_of(
                events.RoleGranted, events.ToneRead, events.StateChanged, last=last, topic1=SYSTEM
            ),
            parts.events_of(events.ReputationUpdated, events.ReputationSlashed, last=last, topic1=voters),
            key=lambda event: (event.block, event.index),
        ):
            self._counts[counter_of(event)] += 1
            yield event

    def _add_gas(self, event: Event) -> Event:
        totals = self._totals
        if event.tx_hash != self._transaction and totals.gas_used is not None:
            self._transaction = event.tx_hash
            receipt = self._task.chain.receipt(event.tx_hash)
            totals.gas_used = totals.gas_used + int(receipt["gasUsed"], 16) if receipt else None
        return event

    @contextmanager
    def _untrusted(self) -> Iterator[None]:
        """An endpoint can put anything in any field. Whatever the replay cannot process becomes a finding."""
        findings = self._findings
        try:
            yield
            return
        except Derailed as fault:
            findings.fail(fault.check, str(fault), fault.step)
        except LogsDiffer as fault:
            findings.fail(Check.LOGS, str(fault))
        except (ChainUnavailable, Refused):
            raise
        except (VagusError, ValueError, LookupError, ArithmeticError, TypeError) as error:
            findings.fail(
                Check.LOGS, f"the endpoint returned data that cannot be replayed: {str(error)[:200]}"
            )
        findings.unavailable(REPLAYED, "not checked, because the replay stopped at an earlier fault")

    def _covered(self) -> dict[Check, str]:
        totals = self._totals
        surplus = f"; the escrow also holds {self._surplus:,} units that nobody is owed"
        return {
            Check.BYTECODE: f"the contracts are version {self._task.deployment.version}'s, and the rules are known",
            Check.LOGS: f"{self._counts.total():,} logs match the counts and the hash stored on chain",
            Check.SIGNATURES: f"{totals.ballots:,} ballots and {totals.direct_votes:,} direct votes verified",
            Check.TALLIES: f"{totals.steps:,} steps tallied again, and all match the chain",
            Check.MOVES: "every answer is legal, or was red-flagged",
            Check.REPUTATION: "every reputation change and every weight is correct",
            Check.MONEY: "pay, refund, claims and balance add up exactly"
            + (surplus if self._surplus else ""),
            Check.SAFETY: "no votes counted during a pause, over the rate limit or without permission",
            **(self._pool_covered() if self._task.pool else {}),
            Check.EVIDENCE: f"{totals.replies:,} replies in {totals.bundles:,} bundles match the votes",
            Check.SIGNALS: f"evidence found for all {self._evidence.signals:,} oracle readings and reports",
        }

    def _pool_covered(self) -> dict[Check, str]:
        drawn, surplus = (self._pooled["drawn"], self._pooled["surplus"]) if self._pooled else ((), 0)
        return {
            Check.DRAWS: f"the stakes and the seed give the same {len(drawn)} voters, in the same order",
            Check.STAKES: "the pool's stakes, slashes, fees, refunds and balance add up exactly"
            + (f"; it also holds {surplus:,} units that nobody is owed" if surplus else ""),
        }
