"""Tally a window's steps as `WindowTally.sol` does, and divide the pay."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import ONE, Rule, Tally, fewest_rounds, has_quorum
from vagusmaker.protocol.window import ABSENT, InvalidWindow, StepVotes, Turn


class Outcome(NamedTuple):
    # The number of finished steps: confirmed, or left undecided.
    decided: int
    confirmed: int
    # The step after those is split, and waits for a person.
    split: bool
    # Each seat's valid votes for and against the confirmed answers.
    right: list[int]
    wrong: list[int]
    # The seats that gave an illegal answer.
    flagged: list[int]


def first_confirmation(
    rule: Rule, weights: Sequence[int], rounds: Iterable[Sequence[Turn]], illegal: Collection[bytes] = ()
) -> tuple[int, bytes]:
    """The first round that confirms an answer, and that answer; or the number of rounds and NO_ANSWER."""
    tally = Tally(rule, weights)
    for turns in rounds:
        winner = tally.add_round(
            [ABSENT if turn in illegal else turn for turn in turns] if illegal else turns
        )
        if winner:
            return tally.rounds, winner
    return tally.rounds, NO_ANSWER


def is_split(rule: Rule, weights: Sequence[int], rounds: Sequence[Sequence[Turn]]) -> bool:
    """Whether a step that confirms nothing is split, rather than stalled."""
    answered = sum(
        weight for seat, weight in enumerate(weights) if all(turns[seat] is not ABSENT for turns in rounds)
    )
    return len(rounds) == rule.max_rounds and has_quorum(answered, sum(weights))


def count_votes(
    seats: int, signers: Sequence[int], steps: Sequence[StepVotes], illegal: Collection[bytes] = ()
) -> tuple[list[int], list[int]]:
    """Each seat's valid votes for and against the confirmed answers. `illegal` is for the last step."""
    right, wrong = [0] * seats, [0] * seats
    rounds = 0
    for step in steps:
        if step.answer != NO_ANSWER:
            rounds += step.rounds
            for _, seat, turn in step.dissents:
                right[seat] -= 1
                if turn and not (turn in illegal and step is steps[-1]):
                    wrong[seat] += 1
    for seat in signers:
        right[seat] += rounds
    return right, wrong


def tally_steps(
    rule: Rule,
    independent: bool,
    weights: Sequence[int],
    signers: Sequence[int],
    steps: Sequence[StepVotes],
    illegal: Collection[bytes] = (),
) -> Outcome:
    """Tally every step again, and raise `InvalidWindow` where the contracts would revert.

    `illegal` holds the last step's answers that the rules refuse.
    """
    if not signers:
        raise InvalidWindow("no seat signed the window")
    if not {seat for step in steps for _, seat, _ in step.dissents} <= set(signers):
        raise InvalidWindow("a dissenting vote comes from a seat that did not sign the window")
    present = sum(weights[seat] for seat in signers)
    unanimous = fewest_rounds(rule, max(weights), present, sum(weights))
    flagged = sorted({seat for _, seat, turn in steps[-1].dissents if turn in illegal})
    decided = confirmed = len(steps)
    split = False

    for index, step in enumerate(steps):
        if step.rounds > rule.max_rounds:
            raise InvalidWindow("the step has more rounds than max_rounds", index)
        if step.rounds == unanimous and not step.dissents and step.answer != NO_ANSWER:
            continue
        last = index == len(steps) - 1
        rounds = step.to_rounds(len(weights), signers)
        if first_confirmation(rule, weights, rounds, illegal if last else ()) != (step.rounds, step.answer):
            raise InvalidWindow("the recorded answer or round is not the one that confirms", index)
        if step.answer != NO_ANSWER:
            continue
        confirmed -= 1
        # After a red flag the step stays open, for the roster that remains.
        stays_open = last and bool(flagged)
        if not stays_open and not is_split(rule, weights, rounds):
            raise InvalidWindow("the step is neither confirmed nor split", index)
        if stays_open or not independent:
            if not last:
                raise InvalidWindow("the window has more steps after a split", index)
            decided -= 1
            split = not stays_open
    return Outcome(decided, confirmed, split, *count_votes(len(weights), signers, steps, illegal), flagged)


def divide_pay(bounty: int, steps: int, relay_share: int, outcome: Outcome) -> tuple[int, list[int]]:
    """The relay's pay and each seat's, rounded down. In direct mode `relay_share` is 0."""
    released = outcome.confirmed * (bounty // steps)
    relay = released * relay_share // ONE
    votes = sum(outcome.right)
    return relay, [(released - relay) * right // votes if right else 0 for right in outcome.right]
