"""Walks through a task by a kind's own `next_state`, with guessed answers in place of a model's."""

import random
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from vagusmaker.kinds.base import Kind
from vagusmaker.protocol.answers import WORD, is_votable, to_word

MAX_LENGTH = 32
RANDOM_WALKS = 8


class Move(NamedTuple):
    step: int
    state: bytes
    answer: bytes
    after: bytes


def trial_walks(kind: Kind, rng: random.Random) -> list[list[Move]]:
    """Each ends at the kind's goal or last step, after `MAX_LENGTH` steps, or where no guess is legal.

    A random walk seldom reaches a goal. So one walk always takes the lowest next state and one the highest, which is
    where sorting and counting lead.
    """
    guesses = _guesses()

    def legal(step: int, state: bytes) -> Iterator[Move]:
        first = rng.randrange(len(guesses))
        for word in guesses[first:] + guesses[:first]:
            if after := kind.next_state(step, state, word):
                yield Move(step, state, word, after)

    rng.shuffle(guesses)
    walks = []
    for extreme in [min, max, *[None] * RANDOM_WALKS]:
        walk, state = [], kind.start()
        for step in range(min(kind.steps, MAX_LENGTH)):
            moves = legal(step, state)
            move = extreme(moves, key=lambda move: move.after, default=None) if extreme else next(moves, None)
            if move is None:
                break
            walk.append(move)
            state = move.after
            if kind.is_goal(step + 1, state):
                break
        walks.append(walk)
    return [walk for walk in walks if walk]


def _guesses() -> list[bytes]:
    """One to three small bytes, and small numbers as words and as text."""
    shapes = [product(range(256)), product(range(WORD + 1), repeat=2), product(range(8), repeat=3)]
    answers = [bytes(answer) for shape in shapes for answer in shape]
    answers += [form for number in range(101) for form in (number.to_bytes(WORD), str(number).encode())]
    return sorted({to_word(answer) for answer in answers if is_votable(answer)})
