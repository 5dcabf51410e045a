"""Simulated seats that answer at random, and a relay that cuts their answers into windows."""

from itertools import permutations
from typing import NamedTuple

from vagusmaker.kinds.hanoi import Hanoi, peg_sets
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.rule import Tally
from vagusmaker.protocol.settlement import is_split
from vagusmaker.protocol.window import ABSENT, ABSTAINED, StepVotes

# Of every width, with zeros inside, and long enough to be hashed.
OPEN_ANSWERS = [b"a", b"b", b"\0c", b"yes", b"\xfe" * 32, b"x" * 31, b"y" * 33, b"long " * 20]
ILLEGAL_MOVES = [
    b"\1\0\0",
    b"\1\3\0",
    b"\x41\0\1",
    b"\0\0\1",
    b"\1\0\2\1",
    b"no move at all, and a long one at that",
]
TEXTS = {to_word(answer): answer for answer in OPEN_ANSWERS + ILLEGAL_MOVES}


class Habits(NamedTuple):
    """How often a seat does each thing, in place of giving the step's favourite answer."""

    wrong: float = 0
    abstains: float = 0
    absent: float = 0
    cheats: float = 0


class Choices(NamedTuple):
    # The favourite comes first.
    legal: list
    illegal: list


def choices(rng, task, state):
    if not isinstance(task.rules, Hanoi):
        return Choices(rng.sample(OPEN_ANSWERS, 3), [])
    return hanoi_choices(rng, task.rules, state)


def hanoi_choices(rng, rules, state):
    tops = [(peg & -peg).bit_length() for peg in peg_sets(state)]
    moves = [bytes([tops[source], source, target]) for source, target in permutations(range(3), 2)]
    legal = [move for move in moves if rules.next_state(0, state, move)]
    rng.shuffle(legal)
    return Choices(legal, [move for move in moves if move not in legal] + ILLEGAL_MOVES)


def answer(rng, habits, options):
    if rng.random() < habits.absent:
        return ABSENT
    if rng.random() < habits.abstains:
        return ABSTAINED
    if options.illegal and rng.random() < habits.cheats:
        return rng.choice(options.illegal)
    return rng.choice(options.legal[1:]) if rng.random() < habits.wrong else options.legal[0]


def poll(rng, task, habits, signers, count):
    """Up to `count` steps of a model's task. They end at a split, an illegal answer or a stall."""
    steps, state = [], task.state
    while len(steps) < min(count, task.terms.steps - task.step):
        options = choices(rng, task, state)
        illegal = {to_word(move) for move in options.illegal}
        tally, rounds, winner, cheated = Tally(task.rule, task.weights), [], None, False
        while not winner and not cheated and not tally.is_over:
            turns = [ABSENT] * len(task.voters)
            for seat in signers:
                turn = answer(rng, habits[task.voters[seat]], options)
                turns[seat] = turn and to_word(turn)
            rounds.append(turns)
            cheated = not illegal.isdisjoint(turns)
            winner = tally.add_round([ABSENT if turn in illegal else turn for turn in turns])
        if not (winner or cheated or is_split(task.rule, task.weights, rounds)):
            break
        steps.append(StepVotes.from_rounds(rounds, winner or NO_ANSWER, signers))
        if winner:
            state = task.rules.next_state(0, state, winner)
        is_goal = not task.terms.open_ended and task.rules.is_goal(task.step + len(steps), state)
        if cheated or not (winner or task.independent) or is_goal:
            break
    return steps


def texts_of(steps):
    return [TEXTS[step.answer] for step in steps if is_hashed(step.answer)]
