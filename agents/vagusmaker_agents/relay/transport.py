"""How a relay reaches its seats."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol

from vagusmaker.kinds.base import Question
from vagusmaker.protocol.window import InvalidWindow, Window
from vagusmaker_agents.eager import EagerStarter
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.node import Node, Refusal, SignedBallot
from vagusmaker_agents.seat_keeper import SeatKeeper


class Transport(Protocol):
    """A transport applies the deadline. The relay checks whatever comes back."""

    @property
    def absences(self) -> Mapping[str, str]:
        """Why each voter last failed to answer or to sign."""

    async def ask(
        self, voters: Sequence[str | None], question: Question, attempt: int, rounds: range
    ) -> list[list[bytes] | None]:
        """Each voter's answers for the rounds, or None where there are none. A voter of None is not asked."""

    async def sign(self, voters: Mapping[int, str], window: Window) -> dict[int, SignedBallot]:
        """The ballots of those that sign, by seat."""


class LocalTransport:
    """Nodes in this process. A model reports its own failures, so there is no deadline."""

    def __init__(self, nodes: Sequence[Node], keepers: Sequence[SeatKeeper] = ()) -> None:
        """`keepers`, in the order of the nodes, check each window before its node signs, as in the daemon."""
        self._keepers = {node.address: keeper for node, keeper in zip(nodes, keepers, strict=False)}
        self._nodes: dict[str | None, Node] = {node.address: node for node in nodes}
        self._starter = EagerStarter()
        self.absences: dict[str, str] = {}

    async def ask(
        self, voters: Sequence[str | None], question: Question, attempt: int, rounds: range
    ) -> list[list[bytes] | None]:
        replies: list[list[bytes] | None] = [None] * len(voters)

        async def ask(seat: int, node: Node) -> None:
            try:
                replies[seat] = await node.answer(question, attempt, rounds)
            except (ModelUnavailable, Refusal) as error:
                self.absences[node.address] = str(error)

        waits = []
        for seat, voter in enumerate(voters):
            if (node := self._nodes.get(voter)) and (wait := self._starter.start(ask(seat, node))):
                waits.append(wait)
        if waits:
            await asyncio.gather(*waits)
        return replies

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
