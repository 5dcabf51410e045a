"""Everything that needs the right moves of Hanoi. Commands take it from here and pass it to the runner.

That keeps the grader out of all the code that votes, relays or audits.
"""

from collections.abc import Callable, Sequence

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker_agents.calibration.cases import Case
from vagusmaker_agents.grader import best_move, true_state
from vagusmaker_agents.models.base import Model
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.node import Node
from vagusmaker_cli.demo.scenario import CheatingNode, FaultyModel, fault_step
from vagusmaker_runner.daemons.node_setup import NodeSettings


def simulated_voter(kind: Kind, settings: NodeSettings) -> tuple[Model, type[Node]]:
    if not isinstance(kind, Hanoi):
        raise BadInput(
            f"the simulated model knows only Hanoi, and this task's kind is {kind.name}; "
            "pass --model MODEL@URL instead of --simulate"
        )
    model = SimulatedModel(kind, settings.simulate or 0, settings.errors or "random")
    if settings.fault is None:
        return model, Node
    faulty = FaultyModel(model, settings.fault, fault_step(kind.steps), seat=0, seats=1)
    return faulty, CheatingNode if settings.fault == "cheat" else Node


def known_case(kind: Kind, step: int) -> Case | None:
    """A step's question with its right move, or None if the task is not Hanoi."""
    if not isinstance(kind, Hanoi):
        return None
    state = true_state(kind, step)
    return Case(Question(step, state), best_move(state))


def grader_for(task: Task) -> Callable[[Sequence[bytes], Sequence[bytes]], int] | None:
    """A function that counts the wrong moves made from some states, or None if the task is not Hanoi."""
    return _count_wrong if isinstance(chain_kind(task), Hanoi) else None


def _count_wrong(states: Sequence[bytes], moves: Sequence[bytes]) -> int:
    return sum(move[:3] != best_move(state) for state, move in zip(states, moves, strict=True))
