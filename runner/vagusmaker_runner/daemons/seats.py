"""Where a standing node's seats come from: one sponsor, who may be the pool. Every method but `relay_url` blocks."""

import random
import time
from collections import Counter
from collections.abc import Callable, Container

from vagusmaker.chain.contract import Contract
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Event, Posted, RelayAnnounced, SeatFilled, StakeChanged, Summoned
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.log import log
from vagusmaker_runner.task_index import index_tasks

# Whoever pays for a task tends it. A node waits between this long and twice that, and then pays the gas itself.
TEND_SECONDS = 20


class Seats:
    """The seats that a sponsor gives by hand. All its tasks have their relay at `url`."""

    def __init__(self, deployment: Deployment, sponsor: str, sender: Sender, url: str | None = None) -> None:
        self.deployment = deployment
        self._sponsor, self._sender, self._url = sponsor, sender, url
        self._contracts: list[Contract] = [deployment.manager]
        self._events: list[type[Event]] = [SeatFilled]
        # The summonses that the node has paid to answer, by task.
        self.attended: Counter[int] = Counter()
        # The head at the last poll, and the last confirmed block then.
        self._head, self._confirmed = -1, deployment.chain.safe_head()

    def held(self) -> set[int]:
        """The tasks in which the voter may have a seat now."""
        return {
            each.id
            for each in index_tasks(self.deployment)
            if each.sponsor == self._sponsor and not each.ended
        }

    def poll(self) -> set[int]:
        """The tasks that have seated the voter lately. Unconfirmed blocks are read again, since they may change."""
        chain, found = self.deployment.chain, set[int]()
        if (head := chain.head()) != self._head:
            names = [each.__name__ for each in self._events]
            for event in LogCursor(chain, self._contracts, self._confirmed + 1, names=names).poll(head):
                if not isinstance(event, SeatFilled):
                    self._notice(event)
                elif event.voter == self._sender.address:
                    found.add(event.task_id)
            self._head, self._confirmed = head, max(head - chain.confirmations, 0)
        return {
            each for each in found if self.deployment.manager.read("getTask", each).sponsor == self._sponsor
        }

    def take(self, task: Task) -> bytes:
        """Begin to look after a seat. Returns the block of the task's spec, if that is on chain."""
        return b""

    def relay_url(self, task: Task) -> str | None:
        return self._url

    def release(self, task: Task) -> None:
        """Give up the seat, unless it is gone or the task has ended."""
        view = task.view()
        if self._sender.address in view.voters and not view.status.ended:
            self._sender.send(self.deployment.manager.call("leaveSeat", task.id))

    def answer(self, served: Container[int], is_available: bool) -> None:
        """Tell the sponsor which seats the node serves, and whether it takes more."""

    def tend(self, would_serve: Callable[[Task], bool]) -> None:
        """Move on the tasks that nobody else does."""

    def _notice(self, event: Event) -> None:
        pass


class PoolSeats(Seats):
    def __init__(self, pool: Pool, sender: Sender) -> None:
        super().__init__(pool.deployment, pool.address, sender)
        self._pool = pool
        self._contracts.append(pool.contract)
        self._events += [Posted, RelayAnnounced, Summoned, StakeChanged]
        self._urls: dict[int, str] = {}
        # The tasks whose summons is unanswered, and those of them that the node has shown itself alive since.
        self._summoned: set[int] = set()
        self._passed: set[int] = set()
        # When to look at each task that the node sits in, or may be drawn for.
        self._due: dict[int, float] = {}
        # How often the stake has changed, and that with the node's availability when the pool was last told.
        self._changes = 0
        self._told: tuple[bool, int] | None = None

    def held(self) -> set[int]:
        return set(self._pool.seats_of(self._sender.address))

    def take(self, task: Task) -> bytes:
        self._urls[task.id] = ""
        state = self._pool.state(task.id)
        # An announcement that came meanwhile is the newer.
        self._urls[task.id] = self._urls[task.id] or state.url
        if self._sender.address in state.summoned:
            self._summoned.add(task.id)
        self._look_later(task.id)
        return state.spec

    def relay_url(self, task: Task) -> str | None:
        return self._urls.get(task.id) or None

    def release(self, task: Task) -> None:
        super().release(task)
        self._urls.pop(task.id, None)
        self._summoned.discard(task.id)
        self._look_later(task.id)

    def answer(self, served: Container[int], is_available: bool) -> None:
        summoned = self._summoned.copy()
        kept = {each for each in summoned if each in served}
        # All in one transaction, or many summonses could not be answered in time. Even an empty one keeps the
        # node in the draws.
        if kept or summoned - self._passed:
            if self._pool.attend(self._sender, *kept):
                log.info("answered a summons", tasks=sorted(kept))
            self.attended.update(kept)
            self._summoned -= kept
            self._passed = summoned - kept
        if (state := (is_available, self._changes)) != self._told:
            staker = self._pool.staker(self._sender.address)
            if staker.stake and not staker.leaves_at and staker.away == is_available:
                self._pool.set_away(self._sender, not is_available)
                log.info("back in the draws" if is_available else "out of the draws")
            self._told = state

    def tend(self, would_serve: Callable[[Task], bool]) -> None:
        pool, address = self._pool, self._sender.address
        for task_id in [each for each, at in self._due.copy().items() if at < time.monotonic()]:
            self._look_later(task_id)
            draws = pool.contract.read("drawsOf", task_id)
            is_held = any(each.voter == address and each.held for each in draws)
            is_next = not draws and address in pool.would_draw(task_id)
            if is_held or (is_next and would_serve(Task(self.deployment, task_id))):
                pool.tend(self._sender, task_id)
            elif draws or pool.chain.head() > pool.contract.read("postingOf", task_id).seed_block:
                del self._due[task_id]

    def _notice(self, event: Event) -> None:
        match event:
            case Posted():
                self._look_later(event.task_id)
            case RelayAnnounced() if event.task_id in self._urls:
                self._urls[event.task_id] = event.url
            case Summoned() if event.voter == self._sender.address:
                self._summoned.add(event.task_id)
            case StakeChanged() if event.voter == self._sender.address:
                self._changes += 1

    def _look_later(self, task_id: int) -> None:
        self._due[task_id] = time.monotonic() + TEND_SECONDS * (1 + random.random())
