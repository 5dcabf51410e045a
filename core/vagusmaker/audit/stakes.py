"""The pool's money, replayed for all its stakers and tasks, since they share one balance."""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from eth_abi.abi import encode

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.chain import events
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Event, StakeChanged
from vagusmaker.chain.pool import Pool
from vagusmaker.errors import BadInput
from vagusmaker.protocol.answers import WORD, keccak

_HASHED = ("bytes32", "address", "uint256", "uint256", "uint256", "bool")


class StoredStakes(NamedTuple):
    log: Any
    in_draws: Any
    burned: int
    tasks: int
    # Those that the logs leave unfinished, but that are not.
    finished: list[int]
    claimable: dict[str, int]
    # None if the token does not report it.
    balance: int | None


class StakesReplay:
    def __init__(self, pool: Pool, findings: Findings) -> None:
        self._pool, self._findings = pool, findings
        # Each staker's latest change. They are in the order in which they joined, as in the pool's tree.
        self._stakers: dict[str, StakeChanged] = {}
        self.changes, self._hash = 0, bytes(WORD)
        # What each has lost since its last Slashed log, and the stake that it had before that.
        self._losses: dict[str, tuple[int, int]] = {}
        self._tasks = 0
        # The payer of each unfinished task, or None before its Posted log.
        self._payers: dict[int, str | None] = {}
        self._owed = Counter[str]()
        self._burned = 0
        # Refunds that the pool has claimed from the manager, and has yet to credit to their payers.
        self._in_transit = 0

    def weight_of(self, voter: str) -> int:
        return self._stakers[voter].weight

    def weights(self) -> dict[str, int]:
        return {voter: change.weight for voter, change in self._stakers.items() if change.weight}

    def apply(self, event: Event) -> None:
        pool, fail = self._pool, self._findings.fail
        match event:
            case events.StakeChanged():
                self._change(event)
            case events.Slashed():
                lost, before = self._losses.pop(event.voter, (0, 0))
                if not event.amount == lost == min(before, pool.min_stake):
                    fail(
                        Check.STAKES,
                        f"{event.voter} was slashed {event.amount:,} units and lost {lost:,}, "
                        f"but a red flag costs it {min(before, pool.min_stake):,}",
                    )
                self._burned += event.amount
            case events.TaskCreated():
                self._tasks += 1
                if event.sponsor == pool.address:
                    self._payers[event.task_id] = None
            case events.Posted():
                self._payers[event.task_id] = event.payer
                self._burned += event.fee
            case events.Finished():
                if payer := self._payers.pop(event.task_id, None):
                    self._owed[payer] += event.refund
                    self._in_transit -= event.refund
                else:
                    fail(Check.LOGS, f"the Posted log of task {event.task_id} is missing")
            case events.Claimed() if event.address == pool.address:
                if event.amount != (owed := self._owed.pop(event.account, 0)):
                    fail(
                        Check.STAKES,
                        f"{event.account} claimed {event.amount:,} units from the pool, but was owed {owed:,}",
                    )
            case events.Claimed() if (event.account, event.token) == (pool.address, pool.token.address):
                self._in_transit += event.amount

    def read(self, block: int) -> StoredStakes:
        """The state that the logs up to `block` must add up to."""
        pool, parts, balance = self._pool.contract, self._pool.deployment, None
        token = self._pool.token
        with suppress(Reverted, BadInput):
            balance = token.read("balanceOf", pool.address, block=block)
        return StoredStakes(
            pool.read("stakeLog", block=block),
            pool.read("inDraws", block=block),
            pool.read("burned", block=block),
            parts.manager.read("taskCount", block=block) - parts.first_task + 1,
            [each for each in self._payers if pool.read("postingOf", each, block=block).finished],
            {each: pool.read("claimable", token.address, each, block=block) for each in self._owed},
            balance,
        )

    def check(self, stored: StoredStakes) -> int:
        """Returns what the pool holds beyond its stakes, its debts and what is burned: anyone can send it tokens."""
        findings, weights = self._findings, self.weights()
        findings.compare(Check.LOGS, "the number of StakeChanged logs", self.changes, stored.log[0])
        findings.compare(Check.LOGS, "the hash of the StakeChanged logs", self._hash, stored.log[1])
        findings.compare(Check.LOGS, "the number of tasks", self._tasks, stored.tasks)
        for task_id, payer in self._payers.items():
            if not payer or task_id in stored.finished:
                findings.fail(
                    Check.LOGS, f"the {'Finished' if payer else 'Posted'} log of task {task_id} is missing"
                )

        for voter, (lost, _) in self._losses.items():
            findings.fail(
                Check.STAKES, f"{voter} lost {lost:,} units of its stake, and no slash explains that"
            )
        in_draws = (len(weights), sum(weights.values()))
        findings.compare(
            Check.STAKES, "the stakers and the stake in the draws", in_draws, tuple(stored.in_draws)
        )
        findings.compare(Check.STAKES, "the sum of the fees and slashes", self._burned, stored.burned)
        for account, claimable in sorted(stored.claimable.items()):
            findings.compare(
                Check.STAKES, f"what {account} can claim from the pool", self._owed[account], claimable
            )

        staked = sum(change.stake for change in self._stakers.values())
        held = staked + self._owed.total() + self._burned + self._in_transit
        if stored.balance is None:
            findings.unavailable([Check.STAKES], "the pool's token does not report its balance")
            return 0
        if stored.balance < held:
            findings.fail(
                Check.STAKES, f"the pool should hold {held:,} units, but holds only {stored.balance:,}"
            )
        return stored.balance - held

    def _change(self, event: StakeChanged) -> None:
        self.changes += 1
        self._hash = keccak(encode(_HASHED, (self._hash, *event.args)))
        before, self._stakers[event.voter] = self._stakers.get(event.voter), event
        if not before or event.stake >= before.stake:
            return
        # Of the two ways to lose stake, only a withdrawal also ends the leaving.
        if before.leaves_at and not (event.stake or event.leaves_at):
            self._owed[event.voter] += before.stake
        else:
            unexplained, _ = self._losses.get(event.voter, (0, 0))
            self._losses[event.voter] = (unexplained + before.stake - event.stake, before.stake)
