"""The confirm rule. This mirrors `ConfirmRule.sol`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# `lead` and `k` are decimals with four places.
ONE = 10_000
MAX_SEATS = 32
MAX_ROUNDS = 1_000
MAX_WINDOW = 1_024
# Seats times rounds. A split step of more turns than this may not fit in one transaction.
MAX_TURNS = 8_000


class Rule(NamedTuple):
    lead: int
    k: int
    max_rounds: int
    # The steps are independent, so one that can no longer confirm is given up, and pays the votes of its majority.
    # Version 1 of the contracts did neither.
    gives_up: bool = False


def confirms(rule: Rule, heaviest: int, leader: int, runner_up: int, others: int, missing: int) -> bool:
    """Whether the leading answer is confirmed. All but `rule` are weights; `others` includes the runner-up."""
    has_lead = (leader - runner_up - missing) * ONE >= rule.lead * heaviest
    has_ratio = rule.k == ONE or leader * ONE >= rule.k * others
    return has_lead and has_ratio


def is_over(rule: Rule, heaviest: int, total: int, rounds: int, leader: int, *rest: int) -> bool:
    """Whether a step that has confirmed nothing has no more rounds to come. `rest` is as for `confirms`."""
    to_come = rule.max_rounds - rounds
    return to_come <= 0 or (rule.gives_up and not confirms(rule, heaviest, leader + to_come * total, *rest))


def fewest_rounds(rule: Rule, heaviest: int, present: int, total: int) -> int | None:
    """The rounds that a step takes when all the `present` weight agrees, or None if that is never enough."""
    gain = 2 * present - total
    return -(-rule.lead * heaviest // (gain * ONE)) if gain > 0 else None


def has_quorum(weight: int, total: int) -> bool:
    """Whether enough of the roster has answered every round for a step to count as split, not stalled."""
    return 4 * weight >= 3 * total


class Tally:
    """One step's votes, counted round by round."""

    def __init__(self, rule: Rule, weights: Sequence[int]) -> None:
        self._rule = rule
        self._weights = weights
        self._total = sum(weights)
        self._heaviest = max(weights)
        self.rounds = 0
        self.votes: dict[bytes, int] = {}
        # The weights of the leader, the runner-up, all the other valid votes, and the missing turns.
        self._standing = (0, 0, 0, 0)

    @property
    def is_over(self) -> bool:
        return bool(self.rounds) and is_over(
            self._rule, self._heaviest, self._total, self.rounds, *self._standing
        )

    def withstands(self, outstanding: int) -> bool:
        """Whether the leader would be confirmed even if this much of the missing weight voted against it."""
        leader, runner_up, others, missing = self._standing
        return confirms(self._rule, self._heaviest, leader, runner_up, others + outstanding, missing)

    def add_round(self, answers: Iterable[bytes | None]) -> bytes | None:
        """Count one turn per seat, and return the answer that this confirms, if any.

        A turn without a valid vote is None or empty.
        """
        votes = self.votes
        for answer, weight in zip(answers, self._weights, strict=True):
            if answer:
                votes[answer] = votes.get(answer, 0) + weight
        self.rounds += 1

        winner, leader, runner_up, valid = None, 0, 0, 0
        for answer, weight in votes.items():
            valid += weight
            if weight > leader:
                winner, leader, runner_up = answer, weight, leader
            elif weight > runner_up:
                runner_up = weight
        self._standing = (leader, runner_up, valid - leader, self.rounds * self._total - valid)
        return winner if confirms(self._rule, self._heaviest, *self._standing) else None
