"""Voting without a relay: a node sends each of its turns in a transaction of its own."""

import asyncio

from vagusmaker.chain.budget import GasBudget
from vagusmaker.chain.contract import Call
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import EpochAdvanced, Settled
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import TaskView
from vagusmaker.evidence.store import to_digest
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import has_quorum
from vagusmaker.protocol.window import MAX_RIVALS
from vagusmaker_agents.node import Node
from vagusmaker_agents.submission import RACES, keep_checkpoint, send_with_gas

# How long a seat waits for the rest of a round before it starts the next.
PATIENCE_SECONDS = 3

# Upper bounds for a vote that confirms a step: every turn is read, and every seat is paid for the first time.
_BASE_GAS = 1_000_000
_SEAT_GAS = 170_000
_TURN_GAS = 3_500
_CANDIDATE_GAS = 150
# The most that a seat's held votes cost to count. That is when its reputation token is minted.
REPUTATION_GAS = 90_000

_LOST_RACES = RACES | {"NotSeatsTurn", "NotSplitYet", "NotDueYet", "CapabilityExpired"}
_LOST_RACES |= {"AlreadyDirect", "RelayNotSilent", "WrongStatus", "TooFewSeats", "TooManyAnswers"}


def vote_gas(seats: int, max_rounds: int, rules_gas: int, answer: bytes) -> int:
    turns = seats * max_rounds
    tally = turns * _TURN_GAS + max_rounds * min(turns, MAX_RIVALS + 1) * _CANDIDATE_GAS
    return _BASE_GAS + seats * _SEAT_GAS + 4 * rules_gas + tally + 32 * len(answer)


class DirectVoter:
    def __init__(self, node: Node, budget: GasBudget | None = None) -> None:
        self._node = node
        self.address = node.address
        self._sender = Sender(node.sender.chain, node.sender.account, budget) if budget else node.sender
        self._task = node.task
        self._contract = node.task.deployment.direct
        # Whether this voter's latest transaction made the task's view stale.
        self.moved_task = False

    async def act(self, view: TaskView) -> bool:
        """Take this seat's next turn, or conclude a step that is due. False if there is nothing to do yet."""
        node, task = self._node, self._task
        if node.address not in view.voters or not view.staffed:
            return False
        seat = view.voters.index(node.address)
        number, is_due = await asyncio.to_thread(self._next_round, view, seat)
        if is_due:
            gas = vote_gas(len(view.voters), task.rule.max_rounds, node.kind.rules_gas, b"")
            return await self._send(task.conclusion(view), gas)
        if number is None:
            return False

        question = await asyncio.to_thread(task.question, node.kind, view.step, view.state)
        [answer] = await node.answer(question, view.attempt, range(number, number + 1))
        entry = node.journal.entries.get((view.step, view.state, view.attempt))
        if entry is None:
            return False  # the step settled while the model was thinking
        proof = await node.store_evidence(view.attempt, [each for each in entry.samples if each[1] == number])
        if view.gap:
            await asyncio.sleep(view.moved_at + view.gap - await asyncio.to_thread(task.chain.now))

        next_state = (answer and node.kind.next_state(view.step, view.state, to_word(answer))) or NO_ANSWER
        gas = vote_gas(len(view.voters), task.rule.max_rounds, node.kind.rules_gas, answer)
        return await self._send(task.vote(view, number, answer, next_state, to_digest(proof)), gas)

    async def switch(self) -> bool:
        """Switch the task to direct mode, if its terms allow that and it has been idle for long enough."""
        task, manager = self._task, self._task.deployment.manager
        if not task.terms.seats_may_go_direct:
            return False
        idle = await asyncio.to_thread(lambda: task.chain.now() - manager.read("idleSince", task.id))
        if 2 * idle < task.terms.stall_time:
            return False
        return await self._send(manager.call("switchToDirect", task.id), _BASE_GAS)

    def _next_round(self, view: TaskView, seat: int) -> tuple[int | None, bool]:
        """The round to vote in now, if any, and whether the step can be concluded."""
        task = self._task
        step = self._contract.read("directVotes", task.id)
        if (step.step, step.epoch) != (view.step, view.epoch):
            return None, False
        if not step.rounds:
            return 1, False

        voted = step.rounds
        while voted and not (choices := self._contract.read("choicesIn", task.id, voted)) >> 8 * seat & 0xFF:
            voted -= 1
        weight = sum(weight for other, weight in enumerate(view.weights) if choices >> 8 * other & 0xFF)
        total = sum(view.weights)
        # While no turn is missing from this seat's rounds, the step cannot be waiting, and `dueAt` is slow to read.
        if not voted or (weight == total and voted < task.rule.max_rounds):
            return voted + 1, False
        if task.deployment.version > 1:
            due_at, counted = self._contract.read("dueAt", task.id)
            if due_at and voted >= counted:  # the step waits for others, and later rounds would not count
                return None, due_at <= task.chain.now()
        if voted < step.rounds:
            return voted + 1, False

        waited = task.chain.now() - step.voted_at
        if voted == task.rule.max_rounds:
            return None, task.deployment.version == 1 and has_quorum(
                weight, total
            ) and waited >= task.deadline
        # With half the weight or less, no number of rounds confirms anything.
        return (voted + 1 if 2 * weight > total and waited >= PATIENCE_SECONDS else None), False

    async def _send(self, call: Call, gas: int) -> bool:
        node = self._node
        try:
            receipt = await asyncio.to_thread(send_with_gas, self._sender, call, gas)
        except Reverted as error:
            if error.name not in _LOST_RACES:
                raise
            return False
        self.moved_task = any(isinstance(event, Settled | EpochAdvanced) for event in receipt.events)
        await asyncio.to_thread(keep_checkpoint, self._task, receipt, node.store)
        return True
