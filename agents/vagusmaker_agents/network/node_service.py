"""The node daemon's scheduler: it votes through the relay or directly, and waits through pauses and outages."""

import asyncio
from collections import Counter

from vagusmaker.chain.task import TaskView
from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.network.client import RelayClient
from vagusmaker_agents.network.transport import GRACE_SECONDS
from vagusmaker_agents.node import Node
from vagusmaker_agents.sampler import discard_advice
from vagusmaker_agents.scheduler import Scheduler, waiting_reason
from vagusmaker_agents.seat_keeper import SeatKeeper

# Discards are judged on at least this many new replies, and older ones count for less.
FEWEST_REPLIES = 8
_FADE = 0.8


def explain_discard(reason: str, kind: Kind | None, max_tokens: int) -> str:
    return f'"{reason}"; {discard_advice(reason, kind, max_tokens, "--max-tokens")}'


class NodeService(Scheduler):
    """Without `direct`, the node never pays for a vote."""

    def __init__(
        self, node: Node, relay_url: str | None, direct: DirectVoter | None = None, interval: float = 1
    ) -> None:
        self.node = node
        self.keeper = SeatKeeper(node)
        super().__init__(node.task, interval, [self.keeper], [direct] if direct else [])
        self.client = RelayClient(node, self.keeper, relay_url, self.troubles) if relay_url else None
        self._direct = direct
        # Silence is counted in checks and not in seconds, so that a suspended node does not blame the relay.
        self._quiet_checks = self._heard = 0
        self._judged_replies, self._judged_discards = 0, Counter[str]()
        self._recent_replies, self._recent_discards = 0.0, Counter[str]()

    async def run(self) -> None:
        """Until the task's end is confirmed."""
        await self._run("direct", self._check_health(), *([self.client.run()] if self.client else []))
        log.info("task ended", status=self.keeper.view.status.name.lower(), steps=self.keeper.settled)

    async def _read_task(self) -> TaskView:
        """Only a direct vote needs a newer view than the confirmed one."""
        is_voting = self._direct and self.keeper.seat is not None and not self.keeper.relay
        return await asyncio.to_thread(self.task.view) if is_voting else self.keeper.view

    async def _may_work(self, view: TaskView) -> bool:
        if not self._direct or self.keeper.seat is None:
            return False
        if self.keeper.relay and self._relay_is_silent() and await self._direct.switch():
            log.warning("switched the task to direct mode", reason="the relay is silent")
        return view.takes_votes and not view.relay

    async def _check_health(self) -> None:
        while not self.keeper.ended:
            self.troubles.note("task", self._obstacle())
            self.troubles.note("trust", self.node.distrust)
            self._check_discards()
            self._count_silence()
            await asyncio.sleep(self._interval)

    def _obstacle(self) -> str | None:
        view = self.keeper.view
        if self.keeper.seat is None:
            return f"{self.node.address} holds no seat; ask the sponsor to admit it"
        if view.takes_votes and view.relay and not self.client:
            return "the task has a relay, and this node has no URL for it; pass --relay URL"
        if view.takes_votes and not view.relay and not self._direct:
            return "the task is in direct mode, where each vote costs gas; pass --gas-budget COINS to vote"
        return waiting_reason(view)

    def _check_discards(self) -> None:
        node = self.node
        if node.replies - self._judged_replies < FEWEST_REPLIES:
            return
        self._recent_replies = _FADE * self._recent_replies + node.replies - self._judged_replies
        self._recent_discards = Counter(
            {reason: round(_FADE * count) for reason, count in self._recent_discards.items()}
        ) + (node.discards - self._judged_discards)
        self._judged_replies, self._judged_discards = node.replies, node.discards.copy()

        share, reason = min(self._recent_discards.total() / self._recent_replies, 1), None
        if share > 0.5:
            [(commonest, _)] = self._recent_discards.most_common(1)
            why = explain_discard(commonest, node.kind, node.max_tokens)
            reason = f"{share:.0%} of recent replies are discarded, most often as {why}"
        self.troubles.note("replies", reason)

    def _count_silence(self) -> None:
        heard = self.client.requests if self.client and not self.node.distrust else self._heard
        is_quiet = heard == self._heard and self.keeper.view.takes_votes
        self._quiet_checks, self._heard = self._quiet_checks + 1 if is_quiet else 0, heard

    def _relay_is_silent(self) -> bool:
        """A relay that still asks is waiting for absent seats, and direct votes would not bring those back."""
        deadline = self.node.task.deadline
        connected = self.client and self.client.connected
        return self._quiet_checks * self._interval > (
            2 * deadline if connected else min(deadline, GRACE_SECONDS)
        )
