"""Settling a task window by window.

The relay keeps nothing that it cannot get again. After a restart or a change of seats, it reads the task and polls
the same steps: the nodes repeat their answers from their journals, and only the extra rounds are new.
"""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import VagusError
from vagusmaker.evidence.documents import get_document, walk
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, MemoryStore, Store, from_digest
from vagusmaker.keys import BadSignature, recover
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker.protocol.window import Ballot, Window, ballot_digest
from vagusmaker_agents.node import SignedBallot
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.lane import Transport
from vagusmaker_agents.relay.poll import MaySpare, Poller
from vagusmaker_agents.relay.window_builder import WindowBuilder, cut_window
from vagusmaker_agents.submission import MOST_GAS, RACES, keep_checkpoint, send_with_gas
from vagusmaker_agents.unpaid import usual_limit

WINDOW_SECONDS = 30
# A node notices a lapsed capability within a second or two, and renews it.
RENEWAL_SECONDS = 10


def window_seconds(chain: Chain, deadline: int) -> int:
    """The longest that a window stays open. Where gas costs money, that is as long as the stall time allows."""
    return min(WINDOW_SECONDS, deadline) if chain.is_devnet else deadline


class Result(Enum):
    SETTLED = auto()
    # The window could not be submitted, so the next call builds it again.
    AGAIN = auto()
    # Too much of the roster is absent.
    STALLED = auto()


@dataclass(eq=False)
class Relay:
    """With `may_spare`, no step is left undecided because a voter was away; see `Poller`."""

    task: Task
    kind: Kind
    sender: Sender
    transport: Transport
    store: Store
    may_spare: MaySpare | None = None
    # The questions of an open-ended task.
    feed: Feed | None = None

    def __post_init__(self) -> None:
        # The voters that the latest stall waited for.
        self.absent: list[str] = []
        # Those that no step waits for, until they sign a window again. Add to it only after a stall.
        self.written_off: set[str] = set()
        self._poller: Poller | None = None
        self._submitted_to = 0
        self._rules_gas = self.kind.rules_gas
        # The last window reverted unexpectedly, so the next is simulated before it is sent.
        self._doubtful = False
        # The voters that did not sign this window, how many in a row each has not, and when to ask it again.
        self._unsigned: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._benched_until: dict[str, float] = {}

    @property
    def step(self) -> int:
        """How far the polling has got, which is ahead of the chain. 0 while the relay rests."""
        return self._poller.step if self._poller else 0

    def rest(self) -> None:
        """Stop polling, which otherwise goes on between windows."""
        if self._poller:
            self._poller.close()
            self._poller = None

    def absences(self, default: str) -> dict[str, str]:
        """Why each voter in `absent` is absent. `default` is for those that the transport has no reason for."""
        return {voter: self.transport.absences.get(voter, default) for voter in self.absent}

    async def settle_window(self, view: TaskView) -> Result:
        """Cut, sign and submit one window, for a task that takes votes and has this relay."""
        task, cut = self.task, WindowBuilder(len(view.voters), self._rules_gas)
        poller = await self._poller_for(view)
        if view.staffed:
            await cut_window(cut, poller, view.max_steps, window_seconds(task.chain, task.deadline))
        heard = poller.heard(len(cut.steps)) if cut.steps else self._closing_seats(view)
        if not heard:
            self.absent = poller.absent or sorted(self._unsigned)
            self._unsigned.clear()
            # The next try asks every seat again, which also shows the nodes that the relay is alive.
            self.rest()
            return Result.STALLED

        # A pool replaces seats while the relay polls, and no node would sign for the old roster.
        if task.pool and (await asyncio.to_thread(task.view)).epoch != view.epoch:
            return Result.AGAIN
        signers = {seat: voter for seat, voter in enumerate(view.voters) if voter and seat in heard}
        window = cut.to_window(task, view, heard, self.feed)
        ballots = await self._collect(window, signers)
        if len(ballots) < len(signers) or not await self._submit(view, cut, window, ballots):
            return Result.AGAIN
        self._submitted_to = view.step + len(cut.steps)
        # Only now: a seat with an expired capability signs correctly, and still makes the window revert.
        for voter in signers.values():
            del self._strikes[voter]
            self.written_off.discard(voter)
        return Result.SETTLED

    def _closing_seats(self, view: TaskView) -> list[int]:
        """Those to sign the empty window that ends an open-ended task. None until it is time, or if too few will."""
        if not (view.staffed and self.feed and self.feed.is_closed and self.feed.end <= view.step):
            return []
        seats = [seat for seat, voter in enumerate(view.voters) if voter and voter not in self._left_out()]
        return seats if 2 * sum(view.weights[seat] for seat in seats) > sum(view.weights) else []

    def _left_out(self) -> frozenset[str]:
        now = time.monotonic()
        return frozenset(
            self._unsigned.union(voter for voter, until in self._benched_until.items() if until > now)
        )

    async def _poller_for(self, view: TaskView) -> Poller:
        task, left_out = self.task, self._left_out()
        # If the chain has gone back, the nodes may have forgotten answers that the poller holds.
        went_back, self._submitted_to = view.step < self._submitted_to, 0
        if went_back or not (self._poller and self._poller.follow(view, left_out)):
            self.rest()
            first = await asyncio.to_thread(task.question, self.kind, view.step, view.state)
            limit = usual_limit(task, sum(map(bool, view.voters)))
            self._poller = Poller(
                self.kind,
                task.rule,
                self.transport,
                view,
                first,
                limit,
                left_out,
                self.may_spare,
                self.feed,
                self.written_off,
            )
        return self._poller

    async def _collect(self, window: Window, signers: dict[int, str]) -> list[Ballot]:
        signed = await self.transport.sign(signers, window)
        keep = partial(self._keep, window)
        ballots = []
        for seat, voter in signers.items():
            if seat not in signed:
                self._strike(voter, self.transport.absences.get(voter, "it sent no ballot"))
            elif await asyncio.to_thread(keep, seat, voter, signed[seat]):
                ballots.append(signed[seat].ballot)
            else:
                self._strike(voter, "its signature or its evidence is invalid")
        return ballots

    def _keep(self, window: Window, seat: int, voter: str, signed: SignedBallot) -> bool:
        """Store the ballot's evidence. Returns whether the seat signed the ballot and sent all its evidence."""
        ballot = signed.ballot
        digest = ballot_digest(self.task.deployment.domain, window, seat, ballot.proof)
        try:
            if ballot.seat != seat or recover(digest, ballot.signature) != voter:
                return False
            # Only what the proof links to is kept, since a stranger must not get to fill or pin in the store.
            sent, proof = MemoryStore(signed.blocks), from_digest(ballot.proof)
            blocks = list(walk(sent, proof, max_blocks=len(signed.blocks)))
            # Whether its replies lead to its votes is for the audit to find out.
            header = get_document(sent, proof, max_bytes=0)
            named = (header.get("task"), header.get("voter"), header.get("attempt"))
            if is_own := named == (self.task.id, voter, window.attempt):
                self.store.put(blocks)
            return is_own
        except (BadSignature, EvidenceInvalid, EvidenceUnavailable):
            return False

    def _strike(self, voter: str, reason: str) -> None:
        """Leave the voter out of this window, and for longer each time that it makes another fail."""
        self._unsigned.add(voter)
        self._strikes[voter] += 1
        if self._strikes[voter] > 1:
            seconds = self.task.deadline * 2 ** min(self._strikes[voter] - 2, 10)
            self._benched_until[voter] = time.monotonic() + seconds
        log.warning("seat left out", voter=voter, reason=reason)

    async def _submit(
        self, view: TaskView, cut: WindowBuilder, window: Window, ballots: list[Ballot]
    ) -> bool:
        task = self.task
        if view.gap:
            await asyncio.sleep(view.moved_at + view.gap - await asyncio.to_thread(task.chain.now))
        call = task.submission(window, ballots, cut.texts())
        try:
            receipt = await asyncio.to_thread(send_with_gas, self.sender, call, cut.gas, self._doubtful)
        except Reverted as error:
            log.info("window refused", first_step=window.first_step, reason=error.name)
            await self._recover(view, error)
            return False
        self._doubtful = False
        self._learn_gas(cut, receipt.gas_used)
        self._unsigned.clear()
        await asyncio.to_thread(keep_checkpoint, task, receipt, self.store)
        log.info("window settled", first_step=window.first_step, steps=len(cut.steps), gas=receipt.gas_used)
        return True

    def _learn_gas(self, cut: WindowBuilder, used: int) -> None:
        """Move the guess for the rules, up or down, to where this window would have had a quarter to spare."""
        change = (used * 5 // 4 - cut.gas) // max(sum(step.answers for step in cut.steps), 1)
        if change < 0 or used > cut.gas:
            self._rules_gas = max(self._rules_gas + change, self.kind.rules_gas)

    async def _recover(self, view: TaskView, error: Reverted) -> None:
        if error.name == "CapabilityExpired":
            holder = error.arguments[1]
            if not await self._renews(holder):
                self._strike(holder, "its capability (permission to vote) has expired")
        elif error.name not in RACES:
            self._doubtful = True
            # No transaction can hold this window, so the next is cut smaller.
            if error.may_lack_gas and self._rules_gas < MOST_GAS:
                self._rules_gas = max(4 * self._rules_gas, Kind.rules_gas)
                return
            self._rules_gas = self.kind.rules_gas
            raise VagusError(
                f"the window at step {view.step} was rejected: {error}; if the task's rules are at fault, "
                f"its sponsor can get the bounty back with `vagusmaker task cancel {self.task.id}`"
            ) from error

    async def _renews(self, holder: str) -> bool:
        task = self.task
        for _ in range(RENEWAL_SECONDS):
            held = await asyncio.to_thread(task.deployment.capabilities.read, "capabilityOf", task.id, holder)
            if held.expires_at > await asyncio.to_thread(task.chain.now):
                return True
            await asyncio.sleep(1)
        return False
