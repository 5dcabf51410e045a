"""The tone oracle: it posts a reading when one changes band, and a heartbeat."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Refused, Reverted
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Safety
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.documents import document_blocks
from vagusmaker.evidence.store import Block, Store, to_digest
from vagusmaker.log import log
from vagusmaker.protocol.brake import DANGER, band
from vagusmaker.protocol.tone import Reading
from vagusmaker_oracle.clock import HEARTBEAT_SECONDS, Clock
from vagusmaker_oracle.survey import SafetyRecord, Survey

# How often a long tick stops to see whether a heartbeat is due.
HEARTBEAT_CHECK_SECONDS = 10
# The limit for tasks that the operator did not name, so that they cannot delay the named ones.
POSTS_PER_TICK = 8
UNSTORED_BLOCKS = 1_000
LOST_RACES = ("ReadingOutOfOrder", "ShutDown")
HOUR = 3_600
POSTS_PER_HOUR = 120
# Braking may use only part of that, which leaves the rest for pauses.
BRAKING_PER_HOUR = 80
BRAKING_PER_TASK = 16


class Oracle:
    """Reads every unended task, or `only` some. Trouble in most of the `watched` pauses the system.

    `woke` says that the whole network was down until now, so that the time before does not count as a stall.
    """

    def __init__(
        self,
        deployment: Deployment,
        sender: Sender,
        store: Store,
        only: Sequence[int] | None = None,
        watched: Sequence[int] = (),
        woke: bool = False,
    ) -> None:
        self._deployment = deployment
        self._sender = sender
        self._store = store
        if not deployment.ans.read("hasRole", deployment.ans.read("ORACLE_ROLE"), sender.address):
            raise self._wrong_key()
        self._clock = Clock(deployment.chain, woke)
        if not woke:
            self._clock.recall(deployment)
        self._survey = Survey(deployment, self._clock, only, watched)
        self._budget = PostBudget()
        self._unstored: deque[Block] = deque(maxlen=UNSTORED_BLOCKS)
        self._lock = threading.Lock()
        self._heartbeat_due = 0
        self._looked = 0.0
        self.posts = 0
        self._troubles: dict[str, str] = {}

    @property
    def troubles(self) -> dict[str, str]:
        """The oracle's current problems, by topic: the chain, the store or a task."""
        unreadable = dict(self._survey.unreadable)
        named = {f"task {task}": unreadable[task].reason for task in self._survey.named & unreadable.keys()}
        return self._troubles | named

    @property
    def has_tasks(self) -> bool:
        """Whether any task was unended, or could not be read, at the last tick that had readings."""
        return self._survey.has_tasks

    def tick(self) -> dict[int, Reading]:
        """Read, and post what has changed. The readings are by scope; during an outage there are none."""
        with self._lock:
            try:
                now = self._beat()
                readings = self._survey.read(now, self._check_heartbeat)
                self._post_changes(readings, now)
            except (ChainUnavailable, Refused) as error:
                self._clock.lose_sight()
                if "chain" not in self._troubles:
                    log.warning(
                        "waiting for the chain; this time does not count as a stall", reason=str(error)
                    )
                self._troubles["chain"] = str(error)
                return {}
            if self._troubles.pop("chain", None):
                log.info("the chain answers again")
            return readings

    def _beat(self) -> int:
        """Read the clock, and send a heartbeat if one is due. It repeats the system's reading."""
        now, self._looked = self._clock.look(), time.monotonic()
        if now >= self._heartbeat_due:
            block = self._deployment.chain.safe_head()
            held = SafetyRecord.read(self._deployment, SYSTEM)
            self._heartbeat_due = held.read_at + HEARTBEAT_SECONDS
            if now >= self._heartbeat_due and held.state is not Safety.SHUTDOWN:
                self._post(SYSTEM, Reading(held.vti, "heartbeat", "The oracle is running.", {}), block)
        return now

    def _check_heartbeat(self) -> None:
        if time.monotonic() - self._looked > HEARTBEAT_CHECK_SECONDS:
            self._beat()

    def _post_changes(self, readings: dict[int, Reading], now: int) -> None:
        survey = self._survey
        if survey.system.state is Safety.SHUTDOWN:
            return
        changed = [scope for scope, reading in readings.items() if _has_changed(reading, survey.held(scope))]
        changed.sort(key=lambda scope: -readings[scope].vti)

        unnamed = []
        for scope in changed:
            if scope == SYSTEM or scope in survey.named:
                self._post_if_changed(scope, readings[scope])
            else:
                unnamed.append(scope)
        room = POSTS_PER_TICK
        for scope in unnamed:
            allowed = room and self._budget.allows(scope, now, pause=readings[scope].vti >= DANGER)
            if allowed and self._post_if_changed(scope, readings[scope]):
                self._budget.spend(scope, now)
                room -= 1

    def _post_if_changed(self, scope: int, reading: Reading) -> bool:
        self._check_heartbeat()
        # The survey trails the chain by its confirmations, and another oracle may have been quicker.
        changed = _has_changed(reading, SafetyRecord.read(self._deployment, scope))
        if not (changed and self._post(scope, reading, self._survey.block)):
            return False
        log.info("reading posted", task=scope or "system", vti=reading.vti, why=reading.words)
        return True

    def _post(self, scope: int, reading: Reading, block: int) -> bool:
        blocks = document_blocks({"type": "reading", "scope": scope, "block": block, **reading._asdict()})
        self._keep(blocks)
        call = self._deployment.ans.call("postReading", scope, reading.vti, block, to_digest(blocks[-1][0]))
        try:
            self._sender.send(call)
        except Reverted as reverted:
            if reverted.name in LOST_RACES:
                return False
            raise self._wrong_key() if reverted.name == "NotOracle" else reverted from None
        self.posts += 1
        return True

    def _keep(self, blocks: list[Block]) -> None:
        """A store that is down must not hold up a pause or a heartbeat. Its blocks go with the next ones."""
        self._unstored.extend(blocks)
        try:
            self._store.put(list(self._unstored))
        except VagusError as error:
            log.warning("could not store the evidence; will retry with the next reading", reason=str(error))
            self._troubles["store"] = str(error)
        else:
            self._troubles.pop("store", None)
            self._unstored.clear()

    def _wrong_key(self) -> BadInput:
        address = self._sender.address
        return BadInput(
            f"{address} is not an oracle of this deployment; pass an oracle's key with --key, "
            f"or have the governor run `vagusmaker safety grant oracle {address}`"
        )


def _has_changed(reading: Reading, held: SafetyRecord) -> bool:
    """A paused scope keeps the reading that paused it."""
    return held.state is Safety.SAFE and band(reading.vti) != band(held.vti)


class PostBudget:
    """A limit on the last hour's posts, so that strangers cannot drain the oracle's gas by creating tasks."""

    def __init__(self) -> None:
        self._posts: deque[tuple[int, int]] = deque()

    def allows(self, task_id: int, now: int, pause: bool) -> bool:
        while self._posts and self._posts[0][0] <= now - HOUR:
            self._posts.popleft()
        if pause:
            return len(self._posts) < POSTS_PER_HOUR
        own = sum(task == task_id for _, task in self._posts)
        return len(self._posts) < BRAKING_PER_HOUR and own < BRAKING_PER_TASK

    def spend(self, task_id: int, now: int) -> None:
        self._posts.append((now, task_id))
