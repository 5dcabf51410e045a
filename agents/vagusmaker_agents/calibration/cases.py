"""The steps that are sampled, each with its right answer where that is known."""

import random
from typing import NamedTuple

from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker_agents.grader import best_move, true_state


class Case(NamedTuple):
    question: Question
    right: bytes | None = None


def after_answer(kind: Kind, question: Question, answer: bytes) -> Question | None:
    """The next step's question, or None if `answer` is illegal."""
    state = kind.next_state(question.step, question.state, to_word(answer))
    if state is None:
        return None
    return Question(question.step + 1, state, answer if kind.state_is_answer and is_hashed(state) else b"")


def random_cases(kind: Kind, count: int, seed: int) -> list[Case] | None:
    """Steps drawn from the whole task, or None if a step cannot be asked without the answers before it."""
    if not (kind.independent or isinstance(kind, Hanoi)):
        return None
    # Drawn one by one, so that a larger sample begins with the smaller one and can use its replies.
    chance = random.Random(seed)
    steps: dict[int, None] = {}
    while len(steps) < min(count, kind.steps):
        steps[chance.randrange(kind.steps)] = None
    if isinstance(kind, Hanoi):
        questions = [Question(step, true_state(kind, step)) for step in steps]
        return [Case(question, best_move(question.state)) for question in questions]
    return [Case(Question(step, kind.start())) for step in steps]


def step_ids(kind: Kind, steps: list[int]) -> list[str]:
    """What a gold file calls these steps."""
    if not (steps and isinstance(kind, Rows) and kind.source):
        return [str(kind.row_number(step)) for step in steps]
    wanted = set(steps)
    ids = {step: name for step, name in enumerate(kind.row_ids(kind.source)) if step in wanted}
    return [ids[step] for step in steps]
