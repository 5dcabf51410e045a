"""Testing a kind against its rules contract. Where the two disagree, honest nodes get red-flagged or stuck."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from vagusmaker.chain.contract import Contract
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import VagusError
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import NO_ANSWER, WORD, is_votable, to_word
from vagusmaker.protocol.rule import MAX_WINDOW
from vagusmaker.protocol.window import MAX_RIVALS, StepVotes, pack_steps

# Answers worth trying at a step, legal or not. Junk is added to them.
Answers = Callable[[Question, random.Random], Iterable[bytes]]
# Before funding, `isGoal` is compared at this many of the states that the walks pass through.
SAMPLED_STATES = 48

MAX_LENGTH = 32
RANDOM_WALKS = 8


class RulesMismatch(VagusError):
    """The kind and its contract disagree."""


@dataclass
class Checked:
    """How many legal and illegal answers were compared, and how many walks reached the goal."""

    legal: int = 0
    illegal: int = 0
    goals: int = 0


def check_rules(
    kind: Kind,
    sender: Sender,
    answers: Answers,
    *,
    starts: Sequence[bytes] = (),
    walks: int = 4,
    length: int = 25,
    seed: int = 0,
) -> Checked:
    """Deploy the kind's rules, and walk through the task in both. Raises `RulesMismatch`.

    `walks` walks of up to `length` steps begin at the task's start, and as many at each state in `starts`.
    """
    walker = _Walker(kind, sender.deploy(kind.rules()), random.Random(seed))
    walker.check_start()
    for state in [kind.start(), *starts] * walks:
        walker.walk(Question(0, state), min(length, kind.steps, MAX_WINDOW), answers)
    return walker.checked


def spot_check_rules(kind: Kind, rules: Contract) -> None:
    """Compare what can be compared with no answers given and no transaction. Raises `RulesMismatch`."""
    rng = random.Random(0)
    walker = _Walker(kind, rules, rng)
    walker.check_start()
    walker.is_goal(0, kind.start())

    walks = trial_walks(kind, rng)
    # Each walk's end is compared, since that is where the kind sees a goal.
    for move in dict.fromkeys([*(walk[-1] for walk in walks), *(walks[-1][:2] if walks else [])]):
        walker.step(Question(move.step, move.state), move.answer)
    passed = sorted({(move.step + 1, move.after) for walk in walks for move in walk})
    for steps_done, state in rng.sample(passed, min(len(passed), SAMPLED_STATES)):
        walker.is_goal(steps_done, state)

    # No walk got to the last step, so try the furthest state as if one had.
    furthest, state = max(passed, default=(0, kind.start()))
    for steps_done in (kind.steps - 1, kind.steps):
        if steps_done > furthest:
            walker.is_goal(steps_done, state)


class _Walker:
    def __init__(self, kind: Kind, rules: Contract, rng: random.Random) -> None:
        self._kind = kind
        self._rules = rules
        self._rng = rng
        self.checked = Checked()

    def check_start(self) -> None:
        if self._rules.chain.code(self._rules.address) != self._rules.artifact.runtime:
            raise RulesMismatch(
                "the deployed rules contract differs from its compiled code, so nodes would refuse it; "
                "remove its `immutable` variables"
            )
        self._expect(self._kind.start(), "start")

    def is_goal(self, steps_done: int, state: bytes) -> bool:
        at_goal = bool(self._kind.is_goal(steps_done, state))
        self._expect(at_goal, "isGoal", steps_done, state)
        return at_goal

    def step(self, question: Question, answer: bytes) -> None:
        self.walk(question, 1, lambda *_: [answer])

    def walk(self, first: Question, length: int, answers: Answers) -> None:
        state = first.state
        window: list[StepVotes] = []
        for step in range(first.step, first.step + length):
            offered = [to_word(answer) for answer in answers(Question(step, state), self._rng)]
            words = sorted({*offered, *self._junk(offered)} - {NO_ANSWER})
            outcomes = {word: self._next(step, state, word) for word in words}
            legal = [word for word in offered if outcomes.get(word)]
            if not legal:
                raise RulesMismatch(
                    f"the rules allow none of the answers that your `answers` function gave for step {step}, "
                    f"in state 0x{state.hex()}; make it return at least one legal answer"
                )
            chosen = self._rng.choice(legal)
            state = outcomes.pop(chosen) or state

            # A window that ends at this step, with all the other answers as its rivals.
            rivals = list(outcomes)[:MAX_RIVALS]
            illegal = sum(2 << number for number, word in enumerate(rivals) if outcomes[word] is None)
            packed = pack_steps([*window, _contested(chosen, rivals)])
            self._expect((len(window) + 1, state, illegal), "play", first.step, first.state, *packed[:3])
            window.append(_contested(chosen, [word for word in rivals if outcomes[word]][:1]))

            if self.is_goal(step + 1, state):
                self.checked.goals += 1
                return

    def _expect(self, expected: object, function: str, *args: object) -> None:
        self._compare(expected, self._call(function, *args), function, args)

    def _next(self, step: int, state: bytes, word: bytes) -> bytes | None:
        # The state that comes with an illegal answer means nothing.
        legal, after = self._call("next", step, state, word)
        # A node asks with the bare answer, and the relay with its word.
        for answer in (word, word.rstrip(b"\0")):
            expected = self._kind.next_state(step, state, answer)
            self._compare(expected, after if legal else None, "next", (step, state, answer))
        self.checked.legal += legal
        self.checked.illegal += not legal
        return expected

    def _junk(self, offered: Sequence[bytes]) -> list[bytes]:
        """Noise, a hashed answer, and near misses of an offered one."""
        rng = self._rng
        junk = [rng.randbytes(rng.randint(1, WORD)), rng.randbytes(WORD + 1)]
        if near := rng.choice([*offered] or [b""]).rstrip(b"\0"):
            changed = bytearray(near)
            at = rng.randrange(len(near))
            changed[at] = rng.choice([0, 255, (near[at] + 1) % 256, (near[at] - 1) % 256, rng.randrange(256)])
            junk += [bytes(changed), near[:-1], near.ljust(rng.randrange(WORD), b"\0") + b"\1"]
        return list(map(to_word, junk))

    def _call(self, function: str, *args: object) -> Any:
        try:
            return self._rules.read(function, self._kind.params, *args)
        except Reverted as error:
            raise RulesMismatch(
                f"{function}{_show(args)} reverts with {error.name}; it must return a result for any input"
            ) from None

    def _compare(self, expected: object, found: object, function: str, args: tuple[object, ...]) -> None:
        if expected != found:
            raise RulesMismatch(
                f"{function}{_show(args)} gives {_show(found)} in {self._rules.artifact.name}, "
                f"but {_show(expected)} in {type(self._kind).__name__}"
            )


def _contested(answer: bytes, rivals: Sequence[bytes]) -> StepVotes:
    return StepVotes(1, answer, [(1, seat, rival) for seat, rival in enumerate(rivals)])


def _show(value: object) -> str:
    match value:
        case None:
            return "illegal"
        case bytes():
            return f"0x{value.hex()}"
        case tuple():
            return f"({', '.join(map(_show, value))})"
    return str(value)


class Move(NamedTuple):
    step: int
    state: bytes
    answer: bytes
    after: bytes


def trial_walks(kind: Kind, rng: random.Random) -> list[list[Move]]:
    """Walks by the kind's own `next_state`, with guessed answers in place of a model's.

    Each ends at the kind's goal or last step, after `MAX_LENGTH` steps, or where no guess is legal. A random walk
    seldom reaches a goal. So one walk always takes the lowest next state and one the highest, which is where sorting
    and counting lead.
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
