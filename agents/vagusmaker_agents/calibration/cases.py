"""The steps that are sampled, each with its right answer where that is known."""

import random
from typing import NamedTuple

from vagusmaker.kinds.base import Kind, Question, row_number
from vagusmaker.protocol.answers import is_hashed, to_word


class Case(NamedTuple):
    question: Question
    right: bytes | None = None


def after_answer(kind: Kind, question: Question, answer: bytes) -> Question | None:
    """The next step's question, or None if `answer` is illegal."""
    state = kind.next_state(question.step, question.state, to_word(answer))
    if state is None:
        return None
    return Question(question.step + 1, state, answer if kind.state_is_answer and is_hashed(state) else b"")


def random_steps(kind: Kind, count: int, seed: int) -> list[int]:
    # Drawn one by one, so that a larger sample begins with the smaller one and can reuse its replies.
    chance = random.Random(seed)
    steps: dict[int, None] = {}
    while len(steps) < min(count, kind.steps):
        steps[chance.randrange(kind.steps)] = None
    return list(steps)


def step_ids(kind: Kind, steps: list[int], id_column: str) -> list[str]:
    """The ids that these steps have in a gold file."""
    origin = kind.table_origin
    if not (steps and origin and origin.path):
        return [str(row_number(kind, step)) for step in steps]
    wanted = set(steps)
    ids = {step: name for step, name in origin.row_ids(id_column) if step in wanted}
    return [ids[step] for step in steps]
