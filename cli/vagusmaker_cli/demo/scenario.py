"""What the demo's flags ask for: the task, its plan, its simulated voters and a fault to inject."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Discard, Prompt, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.planning import Plan, plan
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.models.base import ModelUnavailable, Reply
from vagusmaker_agents.models.simulated import Errors, SimulatedModel, rate_after_discards
from vagusmaker_agents.node import Node
from vagusmaker_runner.local_network import Seat

BOUNTY_USDC = 8_000

Fault = Literal["split", "stall", "cheat"]
# A fault comes half-way through a small task, or at this step of a large one.
LATEST_STEP = 100


@dataclass(frozen=True)
class Scenario:
    disks: int = 8
    voters: int = 7
    error_rate: float = 0.2
    errors: Errors = "random"
    k: float = 4
    lead: float | None = None
    seed: int = 0
    direct: bool = False

    @cached_property
    def hanoi(self) -> Hanoi:
        return Hanoi(self.disks)

    @property
    def planned_error_rate(self) -> float:
        return rate_after_discards(self.error_rate, self.errors)

    @cached_property
    def plan(self) -> Plan:
        """Raises `BadInput` for a scenario that cannot work."""
        steps = self.hanoi.steps
        if steps > BOUNTY_USDC * 10**6:
            raise BadInput(
                f"the demo's {BOUNTY_USDC:,} USDC cannot pay for {steps:,} steps; pass at most 32 disks"
            )
        if not 0 <= self.error_rate < 1:
            raise BadInput(
                f"the error rate is {self.error_rate}; pass a share from 0 to under 1, such as 0.2"
            )
        if not 0 <= self.seed < 2**63:
            raise BadInput("the seed is out of range; pass a whole number from 0 to under 2^63")
        wrong_answers = 1 if self.errors == "colliding" else 2
        return plan(
            steps, self.planned_error_rate, self.voters, self.k, lead=self.lead, wrong_answers=wrong_answers
        )

    @cached_property
    def model(self) -> SimulatedModel:
        """One for all the seats, like one model server. Each seat samples it with seeds of its own."""
        return SimulatedModel(self.hanoi, self.error_rate, self.errors, self.seed)

    def flags(self) -> list[str]:
        """The flags that ask for this scenario again."""
        flags = []
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if value != getattr(Scenario, name):
                flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return flags


class FaultyModel:
    def __init__(self, model: SimulatedModel, fault: Fault, step: int, seat: int, seats: int) -> None:
        self.name = model.name
        self.settings = model.settings | {"fault": fault}
        self._model = model
        self._fault = fault
        self._step = step
        self._seat = seat
        self._seats = seats

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        model = self._model
        if question.step != self._step:
            return await model.sample(question, prompt, seed)
        if self._fault == "stall":
            raise ModelUnavailable("its simulated model has stopped answering")
        legal = model.wrong_moves(question, legal_only=True)
        if self._fault == "cheat":
            illegal = next(
                move for move in model.wrong_moves(question, legal_only=False) if move not in legal
            )
            return model.reply_with(question, illegal)
        # Two equal camps, with an odd seat abstaining, so that no lead can form.
        if self._seat == self._seats - 1 and self._seats % 2:
            return Reply("I cannot decide.", 4)
        return model.reply_with(question, legal[0] if self._seat % 2 else best_move(question.state))


class CheatingNode(Node):
    """Votes for its faulty model's illegal move, where an honest node discards it."""

    def judge(self, question: Question, reply: Reply) -> bytes:
        try:
            return super().judge(question, reply)
        except Discard:
            if question.step != fault_step(self.kind.steps):
                raise
            return self.kind.read(question, reply.text.splitlines()[0].partition("=")[2])


def fault_step(steps: int) -> int:
    return min(steps // 2, LATEST_STEP)


def make_seat(scenario: Scenario, fault: Fault | None, seat: int, sender: Sender) -> Seat:
    model = scenario.model
    if fault is None or (fault == "cheat" and seat != 0):
        return Seat(sender, model)
    faulty = FaultyModel(model, fault, fault_step(scenario.hanoi.steps), seat, scenario.voters)
    return Seat(sender, faulty, node_class=CheatingNode if fault == "cheat" else Node)
