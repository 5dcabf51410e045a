"""A task's rules as the audit replays them: with their Python implementation, if there is one."""

from collections.abc import Sequence
from typing import NamedTuple

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store
from vagusmaker.kinds.base import Kind
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.window import InvalidWindow, StepVotes, Window


class Played(NamedTuple):
    # The state that each step started from. Unknown rules give none.
    states: Sequence[bytes]
    end: bytes
    # The last step's illegal answers.
    illegal: frozenset[bytes] = frozenset()


class UnknownRules:
    """Rules with no Python implementation. Calling their contract lets the other checks run, but verifies no move."""

    def __init__(self, task: Task) -> None:
        self._contract = Contract(task.chain, load_artifact("IRules"), task.terms.rules)
        self._params = task.terms.params

    def start(self) -> bytes:
        return bytes(self._contract.read("start", self._params))

    def next_state(self, step: int, state: bytes, answer: bytes) -> bytes | None:
        legal, after = self._contract.read("next", self._params, step, state, answer)
        return bytes(after) if legal else None

    def is_goal(self, steps_done: int, state: bytes) -> bool:
        return bool(self._contract.read("isGoal", self._params, steps_done, state))

    def play(self, window: Window, steps: Sequence[StepVotes]) -> Played:
        """One call for the whole window."""
        if not steps:
            return Played((), window.state)
        fields = (window.first_step, window.state, window.width, window.steps, window.rivals)
        _, end, illegal = self._contract.read("play", self._params, *fields)
        # A rival that no dissent names takes up a number too.
        last, size = (len(steps) - 1).to_bytes(2), window.width + 2
        records = (window.rivals[start : start + size] for start in range(0, len(window.rivals), size))
        rivals = [record[2:].ljust(len(NO_ANSWER), b"\0") for record in records if record[:2] == last]
        return Played((), end, frozenset(word for bit, word in enumerate(rivals, 1) if illegal >> bit & 1))


Rules = Kind | UnknownRules


def find_rules(task: Task, kind: Kind | None) -> Rules:
    """`kind` is the task's own, which `Task.kind` has checked against the code on chain."""
    return chain_kind(task) or kind or UnknownRules(task)


def installed_kind(task: Task, store: Store) -> Kind | None:
    """The task's own kind, or None if it cannot be loaded for any reason."""
    try:
        return task.kind(store)
    except (BadInput, EvidenceInvalid, EvidenceUnavailable):
        return None


def play(rules: Rules, window: Window, steps: Sequence[StepVotes]) -> Played:
    """Check every answer, and raise `InvalidWindow` where `RedFlagValidator` would revert."""
    if isinstance(rules, UnknownRules):
        return rules.play(window, steps)
    next_state, state = rules.next_state, window.state
    states: list[bytes] = []
    illegal: list[bytes] = []
    for step, (_, answer, dissents) in enumerate(steps, window.first_step):
        if illegal:
            raise InvalidWindow("the window has more steps after an illegal answer", len(states) - 1)
        states.append(state)
        if dissents:
            rivals = {turn for _, _, turn in dissents if turn}
            illegal = [rival for rival in rivals if next_state(step, state, rival) is None]
        if answer != NO_ANSWER:
            after = next_state(step, state, answer)
            if after is None:
                raise InvalidWindow("the confirmed answer is illegal", len(states) - 1)
            state = after
    return Played(states, state, frozenset(illegal))
