"""Tally steps as `WindowTally.sol` and `DirectTally.sol` do, and divide the pay as `Pay.sol` does."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from vagusmaker.protocol.answers import NO_ANSWER, WORD
from vagusmaker.protocol.rule import MAX_SEATS, ONE, Rule, Tally, fewest_rounds, has_quorum
from vagusmaker.protocol.window import ABSENT, InvalidWindow, StepVotes, Turn, Window

# The unit of `Outcome.parts`.
WHOLE_STEP = math.lcm(*range(1, MAX_SEATS + 1)) ** 2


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
    # The parts of undecided steps that each seat has earned.
    parts: list[int]


class Verdict(NamedTuple):
    """How a step ends if no more votes come."""

    rounds: int
    # NO_ANSWER if it is split.
    answer: bytes
    # Turns in those rounds are absent, and could change this.
    waits: bool


def first_confirmation(
    rule: Rule, weights: Sequence[int], rounds: Iterable[Sequence[Turn]], illegal: Collection[bytes] = ()
) -> tuple[int, bytes]:
    """The first round that confirms an answer, and that answer; or NO_ANSWER, after the rounds that count."""
    tally = Tally(rule, weights)
    if illegal:
        rounds = ([ABSENT if turn in illegal else turn for turn in turns] for turns in rounds)
    answer = _count_to_end(tally, rounds)
    return tally.rounds, answer


def has_split_quorum(weights: Sequence[int], rounds: Sequence[Sequence[Turn]]) -> bool:
    """Whether a step whose rounds are over, with nothing confirmed, is split rather than stalled."""
    answered = sum(
        weight for seat, weight in enumerate(weights) if all(turns[seat] is not ABSENT for turns in rounds)
    )
    return has_quorum(answered, sum(weights))


def verdict_of(rule: Rule, weights: Sequence[int], rounds: Sequence[Sequence[Turn]]) -> Verdict | None:
    """None if these turns neither confirm nor split the step."""
    tally = Tally(rule, weights)
    answer = _count_to_end(tally, rounds)
    counted = rounds[: tally.rounds]
    absent = sum(
        weight for turns in counted for turn, weight in zip(turns, weights, strict=True) if turn is ABSENT
    )
    if answer != NO_ANSWER:
        return Verdict(tally.rounds, answer, not tally.withstands(absent))
    has_ended = tally.is_over and has_split_quorum(weights, counted)
    return Verdict(tally.rounds, answer, absent > 0) if has_ended else None


def is_split(rule: Rule, weights: Sequence[int], rounds: Sequence[Sequence[Turn]]) -> bool:
    verdict = verdict_of(rule, weights, rounds)
    return verdict is not None and verdict.answer == NO_ANSWER


def undecided_parts(rule: Rule, weights: Sequence[int], steps: Iterable[StepVotes]) -> list[int]:
    """A vote for an undecided step's leader earns one turn's part, if that has over half the weight of all turns."""
    parts = [0] * len(weights)
    for step in steps if rule.gives_up else ():
        if step.answer != NO_ANSWER:
            continue
        votes = Counter[Turn]()
        for _, seat, turn in step.dissents:
            votes[turn] += weights[seat]
        for _, seat, turn in step.dissents:
            if turn and 2 * votes[turn] > step.rounds * sum(weights):
                parts[seat] += WHOLE_STEP // (step.rounds * sum(map(bool, weights)))
    return parts


def _count_to_end(tally: Tally, rounds: Iterable[Sequence[Turn]]) -> bytes:
    """Add rounds until one confirms an answer or is the last that counts. Returns that answer, or NO_ANSWER."""
    for turns in rounds:
        if winner := tally.add_round(turns):
            return winner
        if tally.is_over:
            break
    return NO_ANSWER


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
    flagged = sorted({seat for _, seat, turn in steps[-1].dissents if turn in illegal}) if steps else []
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
            raise InvalidWindow("the recorded answer or round is not the one that ends the step", index)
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
    right, wrong = count_votes(len(weights), signers, steps, illegal)
    parts = undecided_parts(rule, weights, steps[:decided] if decided > confirmed else ())
    return Outcome(decided, confirmed, split, right, wrong, flagged, parts)


def check_questions(window: Window, open_ended: bool, has_majority: bool, outcome: Outcome) -> None:
    """Raises `InvalidWindow` unless the window's questions, and its mark as the last, fit the task."""
    steps = len(window.steps) // (window.width + 2) if open_ended else 0
    if len(window.questions) != steps * WORD or NO_ANSWER in window.digests:
        raise InvalidWindow(
            "the window must name each step's question if, and only if, its task is open-ended"
        )
    if window.last and not (open_ended and has_majority and not outcome.flagged):
        raise InvalidWindow("the window is marked as the last, but may not end the task")


def divide_pay(bounty: int, steps: int, relay_share: int, outcome: Outcome) -> tuple[int, list[int]]:
    """The relay's pay and each seat's, rounded down. In direct mode `relay_share` is 0."""
    share = bounty // steps
    released = outcome.confirmed * share
    relay = released * relay_share // ONE
    seats_share = share * (ONE - relay_share) // ONE
    votes = sum(outcome.right) or 1
    return relay, [
        (released - relay) * right // votes + seats_share * parts // WHOLE_STEP
        for right, parts in zip(outcome.right, outcome.parts, strict=True)
    ]
