"""Counting the wrong steps of a Hanoi task, for its summary."""

from collections.abc import Sequence

from vagusmaker.chain.task import Task
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker_agents.grader import best_move
from vagusmaker_runner.summary import Grade


def grader_for(task: Task) -> Grade | None:
    return _count_wrong if isinstance(chain_kind(task), Hanoi) else None


def _count_wrong(states: Sequence[bytes], moves: Sequence[bytes]) -> int:
    return sum(move[:3] != best_move(state) for state, move in zip(states, moves, strict=True))
