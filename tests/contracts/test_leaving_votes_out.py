"""Leaving votes out never helps an answer gain its lead, on chain.

The relay here drops ballots, hides turns, and then claims every answer in every round without a tally of its
own. The seats sign whatever does not put words in their mouths. tests/protocol/ tries every small case.
"""

import random
from collections import Counter
from contextlib import suppress
from itertools import product

import pytest

from tests.contracts.bench import VOTERS
from vagusmaker.chain.errors import Reverted
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT, ABSTAINED, StepVotes

ANSWERS = [to_word(answer) for answer in (b"a", b"b", b"c")]
ROUNDS = 3


def had_lead(answer, rounds, weights, lead):
    totals = Counter()
    for turns in rounds:
        for turn, weight in zip(turns, weights, strict=True):
            totals[turn] += weight
    return (totals.pop(answer, 0) - max(totals.values(), default=0)) * ONE >= lead * max(weights)


def contested(bench, rng, **terms):
    """A task, and the full votes on one of its steps."""
    seats = rng.randint(4, 7)
    task = bench.create(seats, lead=rng.randint(ONE // 2, 3 * ONE), max_rounds=ROUNDS, **terms)
    return task, [rng.choices(ANSWERS, [6, 2, 1], k=seats) for _ in range(ROUNDS)]


def censor(rng, rounds):
    """Hides mostly the votes that stand in the first answer's way."""
    odds = rng.choice([0.5, 1])
    hidden = rng.choice([ABSENT, ABSTAINED])
    return [
        [hidden if turn != ANSWERS[0] and rng.random() < odds else turn for turn in turns] for turns in rounds
    ]


@pytest.fixture(autouse=True)
def unequal_weights(bench):
    bench.give_past(VOTERS[0], 1000, 0)
    bench.give_past(VOTERS[1], 0, 10)


def test_in_windows(bench):
    rng, verdicts = random.Random(1), Counter()
    for _ in range(30):
        with bench.anvil.undone():
            task, full = contested(bench, rng, independent=True)
            view, shown = task.view, censor(rng, full)
            dissenters = [seat for seat, turn in enumerate(full[0]) if turn != ANSWERS[0]]
            signers = sorted(set(range(len(view.voters))) - set(dissenters[: rng.randint(0, 1)]))
            # The step comes first in its window, or after another.
            before = [task.abstention] * rng.randint(0, 1)
            for count, answer in product(range(1, ROUNDS + 1), ANSWERS[:2]):
                window = task.window([*before, StepVotes.from_rounds(shown[:count], answer, signers)])
                deserved = had_lead(answer, full[:count], view.weights, task.rule.lead)
                landed = False
                with bench.anvil.undone(), suppress(Reverted):
                    landed = bool(task.send(window, task.ballots(window, signers)))
                assert deserved or not landed, (full, shown, signers, count, task.rule)
                verdicts[deserved, landed] += 1
    assert min(verdicts[True, True], verdicts[False, False]) >= 10


def test_in_direct_votes(bench):
    """Whoever orders transactions can hold back any seat's votes."""
    rng, confirmed = random.Random(2), 0
    for _ in range(20):
        task, full = contested(bench, rng, relay=None)
        weights, shown = task.view.weights, censor(rng, full)
        held_back = set()
        for (number, turns), seat in product(enumerate(shown, 1), range(len(weights))):
            if turns[seat] is ABSENT:
                held_back.add(seat)
            if seat in held_back:
                continue
            receipt = task.vote(seat, turns[seat].rstrip(b"\0"), number, next_state=turns[seat] or NO_ANSWER)
            for settled in receipt.events("Settled"):
                assert not settled.step or had_lead(settled.state, full[:number], weights, task.rule.lead)
                confirmed += settled.step
            if receipt.events("Settled"):
                break
    assert 5 <= confirmed < 20
