"""The faults that `demo --fault` injects, half-way through a small task or early in a large one."""

from vagusmaker.chain.sender import Sender
from vagusmaker.kinds.base import Discard, Question
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.models.base import ModelUnavailable, Reply
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.node import Node
from vagusmaker_cli.demo.scenario import Fault, Scenario
from vagusmaker_runner.local_network import Seat

LATEST_STEP = 100


class FaultyModel:
    def __init__(self, model: SimulatedModel, fault: Fault, step: int, seat: int, seats: int) -> None:
        self.name = model.name
        self.settings = model.settings | {"fault": fault}
        self._model = model
        self._fault = fault
        self._step = step
        self._seat = seat
        self._seats = seats

    async def sample(self, question: Question, prompt: str, seed: int) -> Reply:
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
