"""`Pool`, replayed for one task: its seats are drawn again, and each eviction and slash must have its cause."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice
from typing import Any

from eth_abi.abi import encode

from vagusmaker.audit.findings import Check, Derailed, Findings, show
from vagusmaker.audit.stakes import StakesReplay
from vagusmaker.chain import events
from vagusmaker.chain.connection import Json, from_hex
from vagusmaker.chain.events import Departure, Event, Shortage
from vagusmaker.chain.pool import SUMMONS_TIME, Pool, max_replacements
from vagusmaker.chain.task import Task
from vagusmaker.protocol.answers import WORD, keccak

# The EVM keeps the hashes of this many blocks.
SEED_BLOCKS = 256


def draw_order(seed: bytes, weights: Mapping[str, int]) -> Iterator[str]:
    """The stakers as their names come up. Each draw lays the weights that are left end to end, and picks a point."""
    left = dict(weights)
    for number in range(len(left)):
        ends = list(accumulate(left.values()))
        point = int.from_bytes(keccak(seed + number.to_bytes(WORD))) % ends[-1]
        voter = list(left)[bisect_right(ends, point)]
        yield voter
        del left[voter]


class DrawsReplay:
    """It is given the task's own logs, from the pool and the manager, after `stakes` has had all the earlier ones."""

    def __init__(self, task: Task, pool: Pool, stakes: StakesReplay, findings: Findings) -> None:
        self._task, self._pool, self._stakes, self._findings = task, pool, stakes, findings
        self._seats, self._seed_block = task.terms.min_seats, task.created_block + 1
        code = task.chain.code
        self._slashes = code(task.terms.rules) in map(code, pool.contract.read("allowedRules"))
        self._payer: str | None = None
        # The stakes when the task was posted, and the order that its seed puts them in.
        self._weights: dict[str, int] = {}
        self._seed = bytes(WORD)
        self._order: list[str] = []
        # All whose names have come up, and those of them that were given a seat.
        self._named: list[str] = []
        self._drawn: list[str] = []
        self._to_seat = deque[str]()
        self._seated: set[str] = set()
        self._held: set[str] = set()
        self._summonses = 0
        self._deadlines: dict[str, int] = {}
        self._flagged: set[str] = set()
        self._slashed: dict[str, int] = {}
        self._lost: list[Json] = []
        self._shortage: Shortage | None = None
        # The manager's refund, once the task has ended.
        self._refund: int | None = None
        self._finished = False

    def apply(self, event: Event) -> None:
        fail = self._findings.fail
        match event:
            case events.Posted():
                self._post(event)
            case events.Seeded():
                self._set_seed(event.seed)
            case events.Drawn() | events.PassedOver():
                self._name(event.voter, isinstance(event, events.Drawn))
            case events.SeatFilled():
                if not self._to_seat or self._to_seat.popleft() != event.voter:
                    fail(Check.DRAWS, f"{event.voter} was given a seat that it had not drawn")
                self._seated.add(event.voter)
            case events.Summoned():
                self._summonses += 1
                if event.voter in self._deadlines:
                    fail(Check.LOGS, "an Attended log is missing")
                self._deadlines[event.voter] = self._task.chain.block_time(event.block) + SUMMONS_TIME
                self._expect(event, deadline=self._deadlines[event.voter])
            case events.Attended():
                if not self._deadlines.pop(event.voter, None):
                    fail(Check.LOGS, "no earlier log explains this Attended log")
            case events.SeatVacated():
                self._vacate(event)
            case events.RedFlagged():
                self._flagged.add(event.voter)
            case events.Slashed():
                self._slashed[event.voter] = event.amount
                if not (self._slashes and event.voter in self._flagged):
                    fail(
                        Check.STAKES,
                        f"{event.voter} was slashed without a red flag under rules that the pool allows",
                    )
            case events.Released():
                self._release(event.voter)
            case events.Abandoned():
                self._shortage = event.shortage
                if event.shortage is not self._shortage_at(event.block):
                    fail(
                        Check.DRAWS,
                        f"the pool gave the task up because {event.shortage.label}, which was not so",
                    )
            case events.TaskEnded():
                self._refund = event.refund
            case events.Finished():
                self._finished = True
                if event.refund != self._refund:
                    fail(
                        Check.STAKES,
                        f"the pool refunded {event.refund:,} units, which is not what the task left",
                    )

    def check(self, posting: Any, draws: Any) -> None:
        """Against the pool's `postingOf` and `drawsOf`."""
        compare = self._findings.compare
        names = [(voter, voter in self._held, voter in self._deadlines) for voter in self._named]
        compare(
            Check.LOGS, "the list of draws", names, [(each.voter, each.held, each.summoned) for each in draws]
        )
        compare(Check.LOGS, "the payer", self._payer, posting.payer)
        compare(Check.LOGS, "the seed", self._seed, posting.seed)
        compare(Check.LOGS, "the number of seats given", len(self._drawn), posting.seated)
        compare(Check.LOGS, "the number of Summoned logs", self._summonses, posting.summonses)
        compare(Check.LOGS, "the pool's reason to give up", int(self._shortage or 0), posting.shortage)
        compare(Check.LOGS, "whether the pool has finished the task", self._finished, posting.finished)
        if self._to_seat:
            self._findings.fail(Check.DRAWS, f"{self._to_seat[0]} drew a seat, but was not given it")

    def summary(self) -> Json:
        return {
            "seats": self._seats,
            "stakers": len(self._weights),
            "stake": sum(self._weights.values()),
            "fee": self._pool.fee(self._seats),
            "drawn": self._drawn,
            "passed_over": len(self._named) - len(self._drawn),
            "replacements": max(len(self._named) - self._seats, 0),
            "max_replacements": max_replacements(self._seats),
            "lost_seats": self._lost,
            "slashed": self._slashed,
            "shortage": self._shortage and self._shortage.name.lower(),
        }

    def _post(self, event: events.Posted) -> None:
        self._payer, self._weights = event.payer, self._stakes.weights()
        self._expect(
            event,
            seats=self._seats,
            fee=self._pool.fee(self._seats),
            seed_block=self._seed_block,
            stake=sum(self._weights.values()),
            slashes=self._slashes,
        )

    def _set_seed(self, logged: bytes) -> None:
        block_hash = from_hex(self._task.chain.block(self._seed_block)["hash"])
        fields = (block_hash, self._pool.address, self._task.id)
        self._seed = keccak(encode(("bytes32", "address", "uint256"), fields))
        if logged != self._seed:
            raise Derailed(Check.DRAWS, f"the seed is not the one that block {self._seed_block} gives")
        most = self._seats + max_replacements(self._seats)
        self._order = list(islice(draw_order(self._seed, self._weights), most))

    def _name(self, voter: str, is_drawn: bool) -> None:
        place = len(self._named)
        if self._order[place : place + 1] != [voter]:
            due = self._order[place] if place < len(self._order) else "nobody"
            raise Derailed(
                Check.DRAWS, f"draw {place + 1} names {voter}, but the stakes and the seed give {due}"
            )
        if is_drawn != self._has_stake(voter):
            fault = "was drawn although it no longer had" if is_drawn else "was passed over although it had"
            self._findings.fail(Check.DRAWS, f"{voter} {fault} its stake in the draws")
        self._named.append(voter)
        if is_drawn:
            self._drawn.append(voter)
            self._to_seat.append(voter)
            self._held.add(voter)
        if len(self._held) > self._seats:
            self._findings.fail(Check.DRAWS, f"{voter} was drawn when no seat was empty")

    def _vacate(self, event: events.SeatVacated) -> None:
        self._seated.discard(event.voter)
        self._lost.append({"voter": event.voter, "reason": event.reason.label})
        if event.reason is Departure.EVICTED:
            deadline = self._deadlines.get(event.voter)
            if not deadline or self._task.chain.block_time(event.block) < deadline:
                self._findings.fail(
                    Check.DRAWS, f"{event.voter} was evicted without having ignored a summons"
                )

    def _release(self, voter: str) -> None:
        self._held.discard(voter)
        self._deadlines.pop(voter, None)
        if voter in self._seated and self._refund is None:
            self._findings.fail(Check.STAKES, f"the stake of {voter} was freed while it had its seat")
        if self._slashes and voter in self._flagged and voter not in self._slashed:
            self._findings.fail(
                Check.STAKES, f"{voter} was red-flagged, but its stake was freed without a slash"
            )

    def _shortage_at(self, block: int) -> Shortage | None:
        empty, place = self._seats - len(self._held), len(self._named)
        if not self._order:
            return Shortage.SEED if block > self._seed_block + SEED_BLOCKS else None
        if sum(map(self._has_stake, self._order[place:])) >= empty:
            return None
        return Shortage.STAKERS if len(self._order) == len(self._weights) else Shortage.REPLACEMENTS

    def _has_stake(self, voter: str) -> bool:
        return self._stakes.weight_of(voter) >= self._weights[voter]

    def _expect(self, event: Event, **fields: object) -> None:
        for name, replayed in fields.items():
            if (logged := getattr(event, name)) != replayed:
                fault = f"a {event.name} log has {name} {show(logged)}, but it should be {show(replayed)}"
                self._findings.fail(Check.DRAWS, fault)
