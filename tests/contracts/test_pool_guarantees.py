"""The pool's guarantees hold after every action of a random run, and in the end only what was burned is left.

    VAGUSMAKER_ACTIONS=20000 VAGUSMAKER_SEED=7 pytest -s tests/contracts/test_pool_guarantees.py

The run keeps its own books, from what it did, and holds the logs and the contract's state against them.
"""

import os
import random
from collections import Counter

from tests.contracts.bench import GOVERNOR, GUARDIAN, PROOF, RELAY, SPONSOR, STRANGER, agreed
from tests.contracts.pool import DELAY, MIN_STAKE, SEAT_FEE, STAKERS, PoolBench
from tests.contracts.test_pool import cheat
from vagusmaker.chain import events
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Departure
from vagusmaker.chain.pool import SUMMONS_TIME, PooledTask, max_replacements

ACTIONS = int(os.environ.get("VAGUSMAKER_ACTIONS", 400))
SEED = os.environ.get("VAGUSMAKER_SEED", "1")
EPISODE = 200
# A staker may be a payer too.
PAYERS = [SPONSOR, STAKERS[0]]
PEOPLE = [SPONSOR, *STAKERS]


class Witness(PoolBench):
    """Checks the guarantees after each transaction. One that reverts has changed nothing."""

    def __init__(self, anvil, contracts, seen):
        super().__init__(anvil, contracts)
        self.seen, self.stakes, self.credits, self.burned = seen, Counter(), Counter(), 0
        self.weights, self.leaving_since = {}, {}
        # By task: its fold, the weights at its posting, and the bench's handle while it is unfinished.
        self.folds, self.frozen, self.tasks = {}, {}, {}
        self.summoned_at, self.unpunished, self.refunds = {}, set(), {}

    def transact(self, contract, function, args, sender, gas):
        receipt = super().transact(contract, function, args, sender, gas)
        if contract is self.pool:
            self.book(function, args, sender)
        for event in receipt.decoded():
            self.replay(event)
        self.check()
        return receipt

    def book(self, function, args, sender):
        match function:
            case "join":
                self.stakes[sender] += args[0]
                self.leaving_since.pop(sender, None)
            case "startLeaving":
                self.leaving_since.setdefault(sender, self.anvil.now)
            case "withdraw":
                # A stake leaves only after its delay, and when no task can slash it any more.
                assert self.anvil.now >= self.leaving_since.pop(sender) + DELAY
                assert not any(sender in fold.held for fold in self.folds.values())
                assert sender not in (voter for _, voter in self.unpunished)
                self.credits[sender] += self.stakes.pop(sender)
            case "claim":
                del self.credits[sender]
            case "post":
                self.burned += SEAT_FEE * args[0].min_seats
            case "summon":
                self.summoned_at[args] = self.anvil.now
            case "attend":
                for task_id in args[0]:
                    self.summoned_at.pop((task_id, sender), None)

    def replay(self, event):
        match event:
            case events.StakeChanged():
                self.weights[event.voter] = event.weight
            case events.Posted():
                self.folds[event.task_id], self.frozen[event.task_id] = (
                    PooledTask(event.task_id),
                    dict(self.weights),
                )
            case events.Drawn() | events.PassedOver():
                # Names come up in the one order that the seed and the stakes at posting fix.
                fold, frozen = self.folds[event.task_id], self.frozen[event.task_id]
                order = self.order(self.tasks[event.task_id], frozen)
                assert event.voter == order[len(fold.drawn) + len(fold.passed_over)]
                assert isinstance(event, events.Drawn) == (self.weights[event.voter] >= frozen[event.voter])
            case events.SeatVacated(reason=Departure.EVICTED):
                # Only a minute's silence on chain lets anyone take a seat away.
                assert self.anvil.now >= self.summoned_at[event.task_id, event.voter] + SUMMONS_TIME
                self.seen["evictions"] += 1
            case events.RedFlagged() if self.tasks[event.task_id].terms.rules == self.hanoi.address:
                self.unpunished.add((event.task_id, event.voter))
            case events.RedFlagged():
                self.seen["red flags under other rules"] += 1
            case events.Slashed():
                # Only a red flag under allowed rules costs stake, and only once.
                self.unpunished.remove((event.task_id, event.voter))
                amount = min(self.stakes[event.voter], MIN_STAKE)
                self.stakes[event.voter] -= amount
                self.burned += amount
            case events.Abandoned():
                self.seen[f"short of {event.shortage.name.lower()}"] += 1
            case events.TaskEnded():
                self.refunds[event.task_id] = event.refund
                self.seen[event.status.name.lower()] += 1
            case events.Finished():
                del self.tasks[event.task_id]
                self.credits[self.folds[event.task_id].payer] += self.refunds.pop(event.task_id)
        if isinstance(event, events.TaskEvent) and event.address == self.pool.address:
            self.folds[event.task_id].apply(event)
            self.seen[event.name] += 1

    def check(self):
        pool, token = self.pool, self.token.address
        held = Counter(voter for fold in self.folds.values() for voter in fold.held)
        balance, burned, in_draws = self.read(
            (self.token, "balanceOf", pool.address), (pool, "burned"), (pool, "inDraws")
        )
        # Stake is conserved to the unit. A refund is with the manager or the pool until its task is tended.
        untended = sum(self.refunds.values())
        assert (
            balance + self.owed(pool.address)
            == self.stakes.total() + self.credits.total() + burned + untended
        )
        assert burned == self.burned
        assert in_draws == (sum(map(bool, self.weights.values())), sum(self.weights.values()))
        stakers = self.read(*((pool, "stakerOf", person) for person in PEOPLE))
        owed = self.read(*((pool, "claimable", token, person) for person in PEOPLE))
        for person, staker, credit in zip(PEOPLE, stakers, owed, strict=True):
            assert (staker.stake, staker.seats, credit) == (
                self.stakes[person],
                held[person],
                self.credits[person],
            )
            is_out = staker.away or person in self.leaving_since or staker.stake < MIN_STAKE
            assert self.weights.get(person, 0) == (0 if is_out else staker.stake)
        for task_id in self.tasks:
            fold = self.folds[task_id]
            seats, (progress, _) = self.read(
                (self.manager, "votersOf", task_id), (self.manager, "progressOf", task_id)
            )
            # Every seat was drawn and is backed by a stake, and votes count only while all are filled.
            voters = set(seats) - {NOBODY}
            assert voters <= set(fold.held) and progress.staffed == (len(voters) == fold.seats)
            assert fold.replacements <= max_replacements(fold.seats)

    def read(self, *reads):
        calls = [contract.calldata(*call) for contract, *call in reads]
        results = self.reader.read([contract.address for contract, *_ in reads], calls)
        return [each[0].result(each[1], each[2:], data) for each, data in zip(reads, results, strict=True)]


def actions(market, rng):
    """What someone might do now, with its odds."""
    pool, manager, anvil, anyone = market.pool, market.manager, market.anvil, rng.choice(STAKERS)
    leaver = rng.choice([*market.leaving_since] or STAKERS)

    def post():
        kind = rng.choice([{"disks": 3}, {"disks": 3}, {"steps": 2, "bounty": 2003}, {"relay": None}])
        task = market.offer(rng.randint(1, 5), by=rng.choice(PAYERS), lead=1, **kind)
        market.tasks[task.id] = task

    yield 8, "join", lambda: pool.join(rng.choice([0, 1, MIN_STAKE, rng.randrange(10**4)]), by=anyone)
    yield 3, "setAway", lambda: pool.setAway(rng.random() < 0.5, by=anyone)
    yield 2, "startLeaving", lambda: pool.startLeaving(by=anyone)
    yield 3, "withdraw", lambda: pool.withdraw(by=leaver)
    yield (
        2,
        "claim",
        lambda: pool.claim(market.token.address, STRANGER, by=rng.choice([*market.credits] or PEOPLE)),
    )
    yield 8 if len(market.tasks) < 3 else 1, "post", post
    yield 4, "wait", lambda: market.skip(rng.choice([SUMMONS_TIME - 1, SUMMONS_TIME, 600, DELAY]))
    yield 0.3, "mine", lambda: anvil.mine(256)
    if not market.tasks:
        return
    task = rng.choice([*market.tasks.values()])
    fold = market.folds[task.id]
    yield 20, "tend", lambda: market.tend(task)
    yield 0.7, "cancel", lambda: pool.cancel(task.id, by=fold.payer)
    yield 0.5, "close", lambda: manager.close(task.id, by=STRANGER)
    yield 0.3, "pause", lambda: market.ans.pause(task.id, by=GUARDIAN)
    yield 0.3, "shutDown", lambda: market.ans.shutDown(task.id, by=GOVERNOR)
    if not task.seats:
        return
    seat = rng.choice(task.seats)
    voter = task.view.voters[seat]
    yield 7, "leaveSeat", lambda: manager.leaveSeat(task.id, by=voter)
    yield 5, "summon", lambda: pool.summon(task.id, voter, by=rng.choice([fold.payer, RELAY, anyone]))
    yield 2, "attend", lambda: pool.attend([task.id], by=rng.choice([*fold.summoned] or [voter]))
    yield 0.5, "evict", lambda: manager.evict(task.id, voter, by=fold.payer)
    if not fold.relay:
        yield 5, "cheat", lambda: task.vote(seat, b"a", next_state=PROOF)
    elif fold.slashes:
        yield 5, "cheat", lambda: cheat(task, seat)
    else:
        yield 8, "settle", lambda: task.submit(agreed(b"a"))


def wind_up(market):
    """Whatever state things are in, even a shutdown of everything, all stakes and refunds come out."""
    pool = market.pool
    market.ans.shutDown(SYSTEM, by=GOVERNOR)
    for task in list(market.tasks.values()):
        market.tend(task)
    for voter in +market.stakes:
        pool.startLeaving(by=voter)
    market.anvil.skip(DELAY)
    for voter in +market.stakes:
        pool.withdraw(by=voter)
    for person in +market.credits:
        pool.claim(market.token.address, person, by=person)
    assert (market.token.balanceOf(pool.address), market.unpunished) == (market.burned, set())
    assert market.owed(pool.address) == 0


def test_the_guarantees_hold_whatever_happens(anvil, with_pool):
    seen, refused = Counter(), Counter()
    for episode in range(-(-ACTIONS // EPISODE)):
        rng = random.Random(f"{SEED} {episode}")
        with anvil.undone():
            market = Witness(anvil, with_pool, seen)
            market.join(*(rng.randrange(MIN_STAKE, 10**4) for _ in range(rng.randint(4, 10))))
            for _ in range(EPISODE):
                choices = list(actions(market, rng))
                [(_, name, action)] = rng.choices(choices, [odds for odds, *_ in choices])
                try:
                    action()
                    seen[name] += 1
                except Reverted as error:
                    assert error.name not in ("Panic", "Unknown")
                    assert name != "tend" or error.name == "NothingDue"
                    refused[f"{name}: {error.name}"] += 1
            wind_up(market)

    print(f"\n{ACTIONS:,} actions, seed {SEED}\nSeen: {dict(seen)}\nRefused: {dict(refused)}")
    assert "evict" not in seen
    assert seen.keys() >= {"Drawn", "Released", "Finished", "Slashed", "Abandoned"}
