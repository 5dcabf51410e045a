"""Detecting a relay that leaves a node's answers out of its windows."""

from typing import NamedTuple

from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.window import ABSENT, Window, seat_turns
from vagusmaker_agents.node import Node

# A relay loses a node's trust by leaving out a tenth of its recent timely answers: at least this many, and from
# this many windows, since one broken connection can cost a whole window.
FEWEST_LEFT_OUT = 10
FEWEST_WINDOWS = 3
RECENT_ANSWERS = 10_000

# With one wrong vote to this many right, reputation settles at two thirds of its cap.
RIGHT_PER_WRONG = 3
# Arrears are the right answers that a relay has left out. At HIGH_ARREARS, a node stops signing ballots that
# would lower its reputation. It remembers at most MOST_ARREARS.
HIGH_ARREARS = 10
MOST_ARREARS = 30


class Count(NamedTuple):
    """One seat's answers on the steps of a window. Worth is right answers less `RIGHT_PER_WRONG` for each wrong."""

    included: int
    included_worth: int
    timely_left_out: int
    left_out_worth: int


def count_answers(node: Node, window: Window, seat: int, signed: bool) -> Count:
    steps, dissents = seat_turns(window, seat)
    if not signed:
        dissents = {
            index: dict.fromkeys(range(1, rounds + 1), ABSENT) for index, (rounds, _) in enumerate(steps)
        }
    included = sum(rounds for rounds, _ in steps)
    included_worth = sum(rounds for rounds, shared in steps if shared != NO_ANSWER)
    absences: dict[int, list[int]] = {}
    for index, turns in dissents.items():
        if steps[index][1] != NO_ANSWER:
            included_worth -= len(turns) + RIGHT_PER_WRONG * sum(map(bool, turns.values()))
        if ABSENT in turns.values():
            absences[index] = [number for number, turn in turns.items() if turn is ABSENT]
            included -= len(absences[index])

    timely_left_out = left_out_worth = 0
    state = window.state
    for index, (_, shared) in enumerate(steps if absences else ()):
        step, confirmed = window.first_step + index, shared != NO_ANSWER
        if index in absences and (entry := node.journal.entries.get((step, state, window.attempt))):
            timely_left_out += len(set(absences[index]).intersection(entry.timely))
            for answer in filter(None, map(entry.answers.get, absences[index] if confirmed else ())):
                left_out_worth += 1 if to_word(answer) == shared else -RIGHT_PER_WRONG
        if confirmed:
            state = node.kind.next_state(step, state, shared) or state
    return Count(included, included_worth, timely_left_out, left_out_worth)


class Fairness:
    """Two checks on one relay.

    The first detects a relay that asks for a node's answers and does not settle them. It counts only answers
    given in time, and ignores any that may have been left out through the node's own fault.

    A relay can provoke such faults, and a single window that holds only mistakes can cost a seat. So the second
    check, the arrears, counts every answer that was left out. It never reports the relay: it only withholds a
    ballot that would lower the node's reputation.
    """

    def __init__(self) -> None:
        self._offered = self._left_out = self._windows = 0
        self._arrears = 0.0

    def settle(self, count: Count) -> str | None:
        """Count a settled window. Returns the reason to distrust the relay, if there is one now."""
        self._arrears = min(max(self._arrears + count.left_out_worth - count.included / 9, 0), MOST_ARREARS)
        self._offered += count.included + count.timely_left_out
        self._left_out += count.timely_left_out
        self._windows += count.timely_left_out > 0
        enough = self._left_out >= FEWEST_LEFT_OUT and self._windows >= FEWEST_WINDOWS
        if enough and count.timely_left_out and 10 * self._left_out >= self._offered:
            return f"the relay left out {self._left_out} of this node's last {self._offered} timely answers"
        if self._offered > RECENT_ANSWERS:
            self._offered, self._left_out = self._offered // 2, self._left_out // 2
            # Only a window with nothing left out lowers this, or very large windows would never reach the limit.
            self._windows -= 0 if count.timely_left_out else (self._windows + 1) // 2
        return None

    def picks_mistakes(self, count: Count) -> bool:
        """Whether a ballot would cost reputation while right answers are being left out."""
        return count.included_worth < 0 and self._arrears + count.left_out_worth >= HIGH_ARREARS
