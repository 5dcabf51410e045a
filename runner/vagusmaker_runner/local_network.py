"""A task's nodes, relay and oracle in one process, as `demo` and `run` use them.

The daemons run the same `Scheduler`, `Node`, `Relay` and `Oracle`. Two things differ here. The relay calls the
nodes directly, with no deadline, instead of over WebSockets. And a pause, a stall or an error ends the run,
where a daemon would wait.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import inf
from typing import NamedTuple

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.log import log
from vagusmaker.protocol.window import InvalidWindow, Window
from vagusmaker_agents.direct import PATIENCE_SECONDS, DirectVoter
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.base import Model, ModelUnavailable
from vagusmaker_agents.node import Node, Refusal, SignedBallot
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.lane import Answered, Pending
from vagusmaker_agents.relay.poll import MaySpare
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_agents.sampler import MAX_TOKENS
from vagusmaker_agents.scheduler import Finished, Scheduler
from vagusmaker_agents.seat_keeper import SeatKeeper, follow_together
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.progress import Pulse
from vagusmaker_runner.session import Session

ORACLE_SECONDS = 2
KEEPER_SECONDS = 4
PULSE_SECONDS = 0.2
# How long a step waits for a voter that the other steps can do without.
AWAY_SECONDS = 120
_WORK = "work"


class LocalTransport:
    """Nodes in this process. A model reports its own failures, so there is no deadline."""

    deadline = inf

    def __init__(self, nodes: Sequence[Node], keepers: Sequence[SeatKeeper] = ()) -> None:
        """`keepers`, in the order of the nodes, check each window before its node signs, as in the daemon."""
        self._keepers = {node.address: keeper for node, keeper in zip(nodes, keepers, strict=False)}
        self._nodes: dict[str, Node] = {node.address: node for node in nodes}
        self.absences: dict[str, str] = {}
        self._withdrawals: dict[Pending, Callable[[], object]] = {}

    def room(self, voter: str) -> int:
        return node.room if (node := self._nodes.get(voter)) else 1

    def ask(self, voter: str, question: Question, attempt: int, rounds: range) -> Answered | Pending:
        if not (node := self._nodes.get(voter)):
            return None
        try:
            answers = node.start_answer(question, attempt, rounds)
        except Refusal as error:
            self.absences[voter] = str(error)
            return None
        if isinstance(answers, list):
            if self.absences:
                self.absences.pop(voter, None)
            return answers
        pending: Pending = asyncio.get_running_loop().create_future()
        self._withdrawals[pending] = partial(node.withdraw, question, attempt, rounds)
        answers.add_done_callback(partial(self._finish, voter, pending))
        return pending

    def withdraw(self, voter: str, pending: Pending) -> None:
        if withdraw := self._withdrawals.pop(pending, None):
            withdraw()

    def _finish(self, voter: str, pending: Pending, answers: asyncio.Task[list[bytes]]) -> None:
        is_withdrawn = not self._withdrawals.pop(pending, None)
        match None if answers.cancelled() else answers.exception() or answers.result():
            case list(answered):
                self.absences.pop(voter, None)
                pending.set_result(answered)
            case ModelUnavailable() | Refusal() | None as error:
                if error and not is_withdrawn:
                    self.absences[voter] = str(error)
                pending.set_result(None)
            case error:
                pending.set_exception(error)
                pending.exception()  # the relay raises the first, and may never look at the others

    async def sign(self, voters: Mapping[int, str], window: Window) -> dict[int, SignedBallot]:
        ballots = await asyncio.gather(*(self._sign(voter, window, seat) for seat, voter in voters.items()))
        return {seat: ballot for seat, ballot in zip(voters, ballots, strict=True) if ballot}

    async def _sign(self, voter: str, window: Window, seat: int) -> SignedBallot | None:
        try:
            if voter in self._keepers:
                await self._keepers[voter].check_window(window, seat)
            return await self._nodes[voter].sign(window, seat)
        except (Refusal, InvalidWindow) as error:
            self.absences[voter] = str(error)
            return None


class Seat(NamedTuple):
    sender: Sender
    model: Model
    max_tokens: int = MAX_TOKENS
    node_class: type[Node] = Node


class Stop(NamedTuple):
    """The task ended, is paused or split, or has stalled. `absent` says why each missing voter is missing."""

    view: TaskView
    absent: dict[str, str]

    @property
    def stalled(self) -> bool:
        return self.view.takes_votes


class LocalNetwork(Scheduler):
    """With `may_spare`, the work stops when the roster changes, or a step needs a voter that is away."""

    def __init__(
        self,
        session: Session,
        task: Task,
        kind: Kind,
        seats: Sequence[Seat],
        may_spare: MaySpare | None = None,
        feed: Feed | None = None,
    ) -> None:
        self._view = task.view()
        self._vti = 0
        self._may_spare = may_spare
        self.oracle = Oracle(
            task.deployment, session.sender("oracle"), session.store, only=[task.id], woke=True
        )
        with ExitStack() as stack:
            self.nodes = []
            for sender, model, max_tokens, node_class in seats:
                journal = stack.enter_context(closing(Journal(session.journal_folder(task, sender.address))))
                self.nodes.append(node_class(task, kind, sender, model, session.store, journal, max_tokens))
            keepers = [SeatKeeper(node) for node in self.nodes]
            transport = LocalTransport(self.nodes, keepers)
            self.relay = Relay(task, kind, session.sender("relay"), transport, session.store, may_spare, feed)
            self.close = stack.pop_all().close
        super().__init__(task, 1, keepers, [DirectVoter(node) for node in self.nodes])
        self._keeper_interval = KEEPER_SECONDS

    async def run(
        self,
        on_pulse: Callable[[Pulse], None] = lambda _: None,
        on_settled: Callable[[], None] = lambda: None,
    ) -> Stop:
        """Until the task accepts no more votes, or stalls."""
        # After a long break, the oracle has been silent and the capabilities have expired.
        await self._catch_up()
        self._on_settled, self._roster, self._voted_at = on_settled, self._view.voters, time.monotonic()
        self._absent: dict[str, str] = {}
        self._stalled_at = inf
        await self._run(_WORK, self._run_oracle(), self._report(on_pulse))
        await self._catch_up()
        on_pulse(self._pulse())
        return Stop(self._view, self._absent)

    async def _read_task(self) -> TaskView:
        self._view = await asyncio.to_thread(self.task.view)
        return self._view

    async def _may_work(self, view: TaskView) -> bool:
        if not view.takes_votes or (self._may_spare and view.voters != self._roster):
            raise Finished
        return True

    def _rest(self) -> None:
        self.relay.rest()

    async def _after_window(self, view: TaskView, result: Result) -> None:
        if result is Result.STALLED:
            self._stalled_at = min(self._stalled_at, time.monotonic())
            is_spared = self._may_spare and self.relay.absent and self._may_spare(self.relay.absent)
            if is_spared and time.monotonic() - self._stalled_at < AWAY_SECONDS:
                await asyncio.sleep(self._interval)
                return
            self._absent = self.relay.absences("this command is not running a node for it")
            raise Finished
        self._stalled_at = inf
        await asyncio.to_thread(self._on_settled)
        if self._may_spare:
            # Real model calls cost money, so a pause must take effect as soon as a window calls for it.
            await asyncio.to_thread(self._read_tone)

    def _after_direct_votes(self, has_voted: bool, absent: dict[str, str]) -> None:
        if has_voted:
            self._voted_at = time.monotonic()
        idle = time.monotonic() - self._voted_at
        is_hopeless = len(absent) * 4 > len(self.nodes) or idle > self.task.deadline + 10
        if idle > PATIENCE_SECONDS + 2 and is_hopeless:
            self._absent = absent
            raise Finished

    async def _attempt(self, topic: str, work: Callable[[], Awaitable[object]]) -> bool:
        """Errors end the run, except that an outage which only a node has noticed may pass in time."""
        try:
            await work()
        except ChainUnavailable as error:
            if topic == _WORK:
                raise
            log.warning("waiting for the chain", reason=str(error))
        return True

    async def _catch_up(self) -> None:
        await asyncio.to_thread(self._read_tone)
        if self._keepers:
            await follow_together(self._keepers)
        for keeper in self._keepers:
            await keeper.keep_seat()
        await self._read_task()

    async def _run_oracle(self) -> None:
        while True:
            await asyncio.sleep(ORACLE_SECONDS)
            await asyncio.to_thread(self._read_tone)

    def _read_tone(self) -> None:
        if reading := self.oracle.tick().get(self.task.id):
            self._vti = reading.vti

    async def _report(self, on_pulse: Callable[[Pulse], None]) -> None:
        while True:
            on_pulse(self._pulse())
            await asyncio.sleep(PULSE_SECONDS)

    def _pulse(self) -> Pulse:
        return Pulse(max(self._view.step, self.relay.step), self._vti, self._view.allowance)
