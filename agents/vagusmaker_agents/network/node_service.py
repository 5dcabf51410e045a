"""A node's life: follow the chain, keep the seat, and vote through the relay or directly."""

import asyncio
from collections import Counter

from vagusmaker.kinds.base import Kind
from vagusmaker.log import log
from vagusmaker_agents.direct import DirectVoter
from vagusmaker_agents.network.client import RelayClient
from vagusmaker_agents.network.health import Health, until_first
from vagusmaker_agents.network.relay_service import waiting_reason
from vagusmaker_agents.network.transport import GRACE_SECONDS
from vagusmaker_agents.node import Node
from vagusmaker_agents.sampler import discard_advice
from vagusmaker_agents.seat_keeper import SeatKeeper

# Discards are judged on at least this many new replies, with older ones fading.
FEWEST_REPLIES = 8
_FADE = 0.8


def explain_discard(reason: str, kind: Kind | None, max_tokens: int) -> str:
    return f'"{reason}"; {discard_advice(reason, kind, max_tokens, "--max-tokens")}'


class NodeService:
    """Without `direct`, the node never pays for a vote. `interval` is the time between looks at the chain."""

    def __init__(
        self, node: Node, relay_url: str | None, direct: DirectVoter | None = None, interval: float = 1
    ) -> None:
        self.node = node
        self.troubles = Health()
        self.keeper = SeatKeeper(node)
        self.client = RelayClient(node, self.keeper, relay_url, self.troubles) if relay_url else None
        self._direct = direct
        self._interval = interval
        # Time is counted in looks, so that the node's own suspension does not pass for the relay's silence.
        self._quiet_looks = self._heard = 0
        self._judged_replies, self._judged_discards = 0, Counter[str]()
        self._recent_replies, self._recent_discards = 0.0, Counter[str]()

    async def run(self) -> None:
        """Until the task ends."""
        repeat = self.troubles.repeat
        chores = [self._follow(), repeat("capability", self.keeper.keep_seat, self._interval)]
        if self.client:
            chores.append(self.client.run())
        if self._direct:
            chores.append(repeat("direct", self._vote_directly, self._interval / 2))
        try:
            await until_first(*chores)
        finally:
            await self.node.stop()
        log.info("task ended", status=self.keeper.view.status.name.lower(), steps=self.keeper.settled)

    async def _follow(self) -> None:
        while not self.keeper.ended:
            await self.troubles.attempt("chain", self.keeper.follow)
            if not self.keeper.ended:
                self.troubles.note("task", self._obstacle())
                self.troubles.note("trust", self.node.distrust)
                self._judge_replies()
                self._listen()
                await asyncio.sleep(self._interval)

    def _obstacle(self) -> str | None:
        view = self.keeper.view
        if self.keeper.seat is None:
            return f"{self.node.address} holds no seat; ask the sponsor to admit it"
        if view.takes_votes and view.relay and not self.client:
            return "the task has a relay, and this node has no URL for it; give --relay"
        if view.takes_votes and not view.relay and not self._direct:
            return "the task is in direct mode, where each vote costs gas; give --gas-budget to vote"
        return waiting_reason(view)

    def _judge_replies(self) -> None:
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

    def _listen(self) -> None:
        heard = self.client.requests if self.client and not self.node.distrust else self._heard
        is_quiet = heard == self._heard and self.keeper.view.takes_votes
        self._quiet_looks, self._heard = self._quiet_looks + 1 if is_quiet else 0, heard

    def _relay_is_silent(self) -> bool:
        """A relay that still asks is waiting for absent seats, and direct votes would not bring those back."""
        deadline = self.node.task.deadline
        connected = self.client and self.client.connected
        return self._quiet_looks * self._interval > (
            2 * deadline if connected else min(deadline, GRACE_SECONDS)
        )

    async def _vote_directly(self) -> None:
        assert self._direct
        task, keeper = self.node.task, self.keeper
        if keeper.seat is None:
            return
        if keeper.relay:
            if self._relay_is_silent() and await self._direct.switch():
                log.warning("switched the task to direct mode", reason="the relay is silent")
            return
        while (view := await asyncio.to_thread(task.view)).takes_votes and not view.relay:
            if not await self._direct.act(view):
                return
