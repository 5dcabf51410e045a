"""The pool of staked voters from which a task's seats are drawn. `IPool.sol` has a pooled task's life."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vagusmaker.chain import events
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Contract, Token, execute
from vagusmaker.chain.deployment import NOBODY, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Reverted
from vagusmaker.chain.escrow import claim_from, send_with_tokens
from vagusmaker.chain.events import Event, Shortage, Terms
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind
from vagusmaker.protocol.answers import to_word
from vagusmaker.protocol.rule import MAX_SEATS, ONE, Rule

LABEL = to_word(b"pool")
# The seconds that a seat has to answer a summons, and the fewest between two.
SUMMONS_TIME = 60
SUMMONS_GAP = 120
# What a summons adds to `attend` if it lands after the estimate.
ATTEND_GAS = 10_000
MAX_STAKE = 2**128 - 1
# The rules under which a red flag costs stake, in the pools that this release deploys.
ALLOWED_RULES = ("OpenRules", "HanoiRules")


class Settings(NamedTuple):
    """As in `Pool.sol`. Amounts are in the token's units."""

    token: str
    min_stake: int
    leave_delay: int
    seat_fee: int
    least_pay: int

    @classmethod
    def usual(cls, token: Token) -> "Settings":
        """For a token that is worth about a dollar."""
        whole = 10**token.decimals
        return cls(token.address, 100 * whole, 86_400, max(whole // 10, 1), max(whole // 100_000, 1))


class Staker(NamedTuple):
    stake: int
    number: int
    # How many tasks bind the stake.
    seats: int
    # When its delay ends. Zero unless it is leaving.
    leaves_at: int
    away: bool
    # The stake if it is in the draws, and otherwise zero.
    weight: int


@dataclass
class PooledTask:
    """What the pool's logs say of one task."""

    id: int
    payer: str = NOBODY
    seats: int = 0
    fee: int = 0
    seed_block: int = 0
    # All the stake that it draws from, and whether a red flag costs some.
    stake: int = 0
    slashes: bool = False
    # The spec's block, if the payer logged it.
    spec: bytes = b""
    # None for direct votes. The URL is a stranger's text.
    relay: str | None = None
    url: str = ""
    seed: bytes | None = None
    # All who were ever seated, in order, and those of them whose stakes it still binds.
    drawn: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    # The deadline of each unanswered summons.
    summoned: dict[str, int] = field(default_factory=dict)
    slashed: dict[str, int] = field(default_factory=dict)
    shortage: Shortage | None = None
    refund: int | None = None

    @property
    def replacements(self) -> int:
        """Each staker that was passed over has used one too."""
        return max(len(self.drawn) + len(self.passed_over) - self.seats, 0)

    @property
    def finished(self) -> bool:
        return self.refund is not None

    def apply(self, event: Event) -> None:
        match event:
            case events.Posted():
                self.payer, self.seats, self.fee = event.payer, event.seats, event.fee
                self.seed_block, self.stake = event.seed_block, event.stake
                self.slashes, self.spec = event.slashes, event.spec
            case events.RelayAnnounced():
                self.relay, self.url = None if event.relay == NOBODY else event.relay, event.url
            case events.Seeded():
                self.seed = event.seed
            case events.Drawn():
                self.drawn.append(event.voter)
                self.held.append(event.voter)
            case events.PassedOver():
                self.passed_over.append(event.voter)
            case events.Summoned():
                self.summoned[event.voter] = event.deadline
            case events.Attended():
                self.summoned.pop(event.voter, None)
            case events.Released():
                self.held = [voter for voter in self.held if voter != event.voter]
                self.summoned.pop(event.voter, None)
            case events.Slashed():
                self.slashed[event.voter] = event.amount
            case events.Abandoned():
                self.shortage = event.shortage
            case events.Finished():
                self.refund = event.refund


def max_replacements(seats: int) -> int:
    return 2 + seats // 2


def pay_per_vote(terms: Terms, rule: Rule) -> int:
    """What a vote earns when all seats agree. The pool's least pay applies to this."""
    seats_share = terms.bounty // terms.steps * (ONE - terms.relay_share) // ONE
    return seats_share // _votes_per_step(terms.min_seats, rule)


def _votes_per_step(seats: int, rule: Rule) -> int:
    return seats * -(-rule.lead // (seats * ONE))


def deploy_pool(deployment: Deployment, sender: Sender, settings: Settings, rules: list[str]) -> "Pool":
    """It serves at once, but is found from the manager only after the governor lists it under `LABEL`."""
    return Pool(
        deployment, sender.deploy(load_artifact("Pool"), deployment.manager.address, (*settings, rules))
    )


class Pool:
    def __init__(self, deployment: Deployment, contract: Contract) -> None:
        self.deployment = deployment
        self.contract = contract
        self.address = contract.address
        self.chain = deployment.chain

    @classmethod
    def at(cls, deployment: Deployment, address: str) -> "Pool | None":
        """None unless this release's code created it. A stake must not go to whatever a governor lists."""
        contract = deployment.pool_at(address)
        return cls(deployment, contract) if contract else None

    @classmethod
    def find(cls, deployment: Deployment) -> "Pool | None":
        if deployment.version == 1:
            return None
        return cls.at(deployment, deployment.manager.read("peripheryOf", LABEL))

    @classmethod
    def listed(cls, deployment: Deployment) -> "Pool":
        if pool := cls.find(deployment):
            return pool
        raise BadInput(
            f"the deployment at {deployment.manager.address} lists no pool that this release knows; check "
            "--contract, or ask its governor to run `vagusmaker deploy --pool --token ADDRESS`"
        )

    @classmethod
    def of(cls, task: Task) -> "Pool | None":
        return cls(task.deployment, task.pool) if task.pool else None

    @cached_property
    def token(self) -> Token:
        return Token(self.chain, self.contract.read("token"))

    @cached_property
    def first_block(self) -> int:
        return int(self.contract.read("deployedBlock"))

    @cached_property
    def min_stake(self) -> int:
        return int(self.contract.read("minStake"))

    @cached_property
    def leave_delay(self) -> int:
        return int(self.contract.read("leaveDelay"))

    @cached_property
    def seat_fee(self) -> int:
        return int(self.contract.read("seatFee"))

    @cached_property
    def least_pay(self) -> int:
        return int(self.contract.read("leastPay"))

    @property
    def settings(self) -> Settings:
        return Settings(self.token.address, self.min_stake, self.leave_delay, self.seat_fee, self.least_pay)

    def staker(self, voter: str) -> Staker:
        stake, number, seats, leaves_at, away = self.contract.read("stakerOf", voter)
        weight = 0 if stake < self.min_stake or away or leaves_at else stake
        return Staker(stake, number, seats, leaves_at, away, weight)

    def in_draws(self) -> tuple[int, int]:
        """How many stakes are in the draws, and their sum."""
        stakers, stake = self.contract.read("inDraws")
        return stakers, stake

    def stakes(self, last: int | None = None) -> dict[str, int]:
        """Those that are in the draws. It reads every change of stake so far."""
        changes = self._events(self.cursor(events.StakeChanged), last)
        weights = {each.voter: each.weight for each in changes if isinstance(each, events.StakeChanged)}
        return {voter: weight for voter, weight in weights.items() if weight}

    def burned(self) -> int:
        return int(self.contract.read("burned"))

    def owed(self, account: str) -> int:
        """Its refunds and withdrawn stake. Pay accrues at the manager."""
        return int(self.contract.read("claimable", self.token.address, account))

    def cursor(
        self,
        *classes: type[Event],
        first: int | None = None,
        task: int | None = None,
        account: str | None = None,
    ) -> LogCursor:
        """Follows the events of these classes, or of all. `account` is the voter or the payer of a task's event."""
        names = [cls.__name__ for cls in classes] or None
        first = self.first_block if first is None else first
        return LogCursor(self.chain, [self.contract], first, names=names, topic1=task, topic2=account)

    def state(self, task_id: int, last: int | None = None) -> PooledTask:
        """As of block `last`, or the head."""
        state, first = PooledTask(task_id), self._seed_block(task_id) - 1
        for event in self._events(self.cursor(first=first, task=task_id), last):
            state.apply(event)
        return state

    def seats_of(self, voter: str) -> list[int]:
        """The tasks that bind the voter's stake. Those that have ended do so until they are tended."""
        if not self.staker(voter).seats:
            return []
        logged = self._events(self.cursor(events.Drawn, events.Released, account=voter))
        latest = {events.scope_of(event): event for event in logged}
        return [task_id for task_id, event in latest.items() if isinstance(event, events.Drawn)]

    def tasks_of(self, payer: str) -> list[int]:
        return [*map(events.scope_of, self._events(self.cursor(events.Posted, account=payer)))]

    def is_due(self, task_id: int) -> bool:
        """Whether `tend` has anything to do. An idle devnet is first given the blocks that time would have brought."""
        if self.chain.mines_on_demand:
            self._catch_up(task_id)
        request = {"to": self.address, "data": "0x" + self.contract.call("tend", task_id).data.hex()}
        try:
            execute(self.chain, "eth_call", [request, "latest"], self.contract.abi)
        except Reverted as error:
            if error.name != "NothingDue":
                raise
            return False
        return True

    def would_draw(self, task_id: int) -> list[str]:
        """Whom the first draw would seat now. Empty once it is made, and while it is not due."""
        return list(self.contract.read("foresee", task_id))

    def rules_for(self, kind: Kind) -> str | None:
        """The address of the kind's rules, if the pool allows them."""
        runtime = kind.rules().runtime
        return next(
            (each for each in self.contract.read("allowedRules") if self.chain.code(each) == runtime), None
        )

    def fee(self, seats: int) -> int:
        return self.seat_fee * seats

    def least_bounty(self, offer: Offer) -> int:
        seats_part = ONE - round(offer.relay_share * ONE)
        if not seats_part:
            raise BadInput("a `relay_share` of 1 leaves the pool's voters no pay; lower it")
        share = -(-self.least_pay * _votes_per_step(offer.planned_seats, offer.rule) * ONE // seats_part)
        return offer.kind.steps * share

    def check(self, offer: Offer, payer: str) -> None:
        """Raises BadInput unless the pool would post the offer, with its `planned_seats`."""
        token, seats = self.token, offer.planned_seats
        if offer.token.address != token.address:
            raise BadInput(
                f"the pool pays only in {token.symbol} at {token.address}; leave the token out, or name that one"
            )
        if offer.voters or not 1 <= seats <= MAX_SEATS:
            raise BadInput(f"the pool draws a task's voters; name none, and ask for 1 to {MAX_SEATS} seats")
        if offer.bounty < (least := self.least_bounty(offer)):
            raise BadInput(
                f"the pool's least pay is {token.show(self.least_pay)} for a vote, so this task needs a bounty of "
                f"{token.show(least)}, not {token.show(offer.bounty)}; raise `bounty`, or ask for fewer seats"
            )
        if (stakers := self.in_draws()[0]) < seats:
            raise BadInput(
                f"the task needs {seats} seats, and the number of voters that the pool can draw is {stakers}; "
                "ask for fewer seats, or wait for more voters to join"
            )
        if (balance := token.balance(payer)) < offer.bounty + self.fee(seats):
            raise BadInput(
                f"{payer} has {token.show(balance)}, less than the bounty of {token.show(offer.bounty)} and the "
                f"draw's fee of {token.show(self.fee(seats))}; fund it, or lower the bounty"
            )

    def join(self, sender: Sender, amount: int) -> None:
        """Add to the sender's stake, and put it in the draws. An amount of zero calls off leaving."""
        token, stake = self.token, self.staker(sender.address).stake
        if amount < 0 or not self.min_stake <= stake + amount <= MAX_STAKE:
            raise BadInput(
                f"a stake must be at least {token.show(self.min_stake)}, and this would make it "
                f"{token.show(stake + amount)}; stake another amount"
            )
        if (balance := token.balance(sender.address)) < amount:
            raise BadInput(
                f"{sender.address} has {token.show(balance)}, less than the stake of {token.show(amount)}; "
                "fund it, or stake less"
            )
        send_with_tokens(sender, self.contract.call("join", amount), token, amount)

    def set_away(self, sender: Sender, away: bool) -> None:
        self._send(sender, "setAway", away)

    def leave(self, sender: Sender) -> None:
        self._send(sender, "startLeaving")

    def withdraw(self, sender: Sender) -> int:
        """Claim the stake of a staker whose delay is over. It frees that from the tasks that have ended."""
        for task_id in self.seats_of(sender.address):
            self.tend(sender, task_id)
        if self.staker(sender.address).stake:
            self._send(sender, "withdraw")
        return self.claim(sender)

    def attend(self, sender: Sender, *task_ids: int) -> bool:
        """Answer these tasks' summonses in one transaction. False if there were none.

        Even with no tasks, it keeps the summonses so far from taking the sender out of the draws.
        """
        receipt = sender.send(self.contract.call("attend", task_ids), extra_gas=ATTEND_GAS * len(task_ids))
        return bool(receipt.events_of(events.Attended, self.contract))

    def post(self, sender: Sender, offer: Offer, terms: Terms, url: str, spec: bytes = b"") -> Task:
        self.check(offer, sender.address)
        seats = offer.planned_seats
        arguments = (terms._replace(min_seats=seats), offer.rule_fields, offer.relay or NOBODY, url, spec)
        call = self.contract.call("post", *arguments)
        receipt = send_with_tokens(sender, call, self.token, terms.bounty + self.fee(seats))
        return Task(self.deployment, receipt.events_of(events.Posted, self.contract)[0].task_id)

    def set_relay(self, sender: Sender, task_id: int, relay: str | None, url: str) -> None:
        self._send(sender, "setRelay", task_id, relay or NOBODY, url)

    def claim(self, sender: Sender, to: str | None = None) -> int:
        """Collect all that the sender is `owed`, which may be nothing."""
        return claim_from(self.contract, sender, self.token, to)

    def draw(self, sender: Sender, task_id: int) -> PooledTask:
        """Wait for the seed, and tend the task. Its state then has its seats, or a `shortage`."""
        seed_block, deadline = self._seed_block(task_id), time.monotonic() + sender.patience
        while not self.chain.mines_on_demand and self.chain.head() <= seed_block:
            if time.monotonic() > deadline:
                raise ChainUnavailable(
                    f"the chain at {self.chain.label} has stopped making blocks; try again later"
                )
            time.sleep(0.5)
        self.tend(sender, task_id)
        return self.state(task_id)

    def tend(self, sender: Sender, task_id: int) -> bool:
        """False if nothing was due, or someone else was quicker."""
        return self.is_due(task_id) and self._send(sender, "tend", task_id, unless=("NothingDue",))

    def summon(self, sender: Sender, task_id: int, voter: str) -> bool:
        """False if the seat is gone, or was summoned lately."""
        return self._send(sender, "summon", task_id, voter, unless=("SummonedLately", "NotDrawn"))

    def _send(self, sender: Sender, function: str, *args: object, unless: tuple[str, ...] = ()) -> bool:
        try:
            sender.send(self.contract.call(function, *args))
        except Reverted as error:
            if error.name not in unless:
                raise
            return False
        return True

    def _catch_up(self, task_id: int) -> None:
        """Mine only what the task waits for, since every node that polls would otherwise add blocks."""
        for _ in range(self._seed_block(task_id) + 1 - self.chain.head()):
            self.chain.request("evm_mine")
        deadlines = [self.deployment.manager.read("graceEndsAt", task_id)]
        draws = self.contract.read("drawsOf", task_id)
        deadlines += [draw.summoned_at + SUMMONS_TIME for draw in draws if draw.summoned]
        if any(deadlines):
            mined_at, now = self.chain.block_time(self.chain.head()), self.chain.now()
            if any(mined_at < deadline <= now for deadline in deadlines):
                self.chain.tick()

    def _seed_block(self, task_id: int) -> int:
        return int(self.contract.read("postingOf", task_id).seed_block)

    def _events(self, cursor: LogCursor, last: int | None = None) -> list[Event]:
        return list(cursor.poll(self.chain.head() if last is None else last))
