"""The gas that the relay and a direct voter send is enough in the worst cases, and fits a transaction.

Each transaction gets exactly that gas as its limit. Its seats are all paid for the first time.
"""

import asyncio
import random
from functools import lru_cache
from types import SimpleNamespace

import pytest

from tests.contracts import crowd
from tests.contracts.anvil import GAS
from tests.contracts.bench import ILLEGAL_MOVE, SPONSOR, STALL_TIME, VOTERS
from tests.contracts.model import OpenRules
from vagusmaker.chain.task import Status
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, keccak
from vagusmaker.protocol.reputation import HELD_STEPS
from vagusmaker.protocol.rule import MAX_SEATS, MAX_TURNS, MAX_WINDOW, ONE
from vagusmaker.protocol.window import ABSTAINED
from vagusmaker_agents import direct
from vagusmaker_agents.relay.poll import Poller
from vagusmaker_agents.relay.window_builder import WindowBuilder, cut_window
from vagusmaker_runner.devnet.programs import BLOCK_GAS_LIMIT

MAX_TRANSACTION_BYTES = 128 * 1024


class Scripted:
    """A transport whose seats say what `script(question, round, seat)` gives."""

    def __init__(self, script, voters):
        self._script, self._voters, self.absences = script, voters, {}

    def ask(self, voter, question, attempt, rounds):
        return [self._script(question, number, self._voters.index(voter)) for number in rounds]


def send_largest_window(bench, script, seats=MAX_SEATS, disks=None, independent=False, **rule):
    """Lets the relay's own code cut a window, and sends it. Gives its steps and its receipt."""
    task = bench.create(
        seats, steps=MAX_WINDOW, bounty=10**30 // 2, disks=disks, independent=independent, **rule
    )
    kind = Hanoi(disks) if disks else OpenRules(int.from_bytes(task.terms.params))
    kind.steps = MAX_WINDOW
    view, cut = task.view, WindowBuilder(seats, Kind.rules_gas)
    poller = Poller(kind, task.rule, Scripted(script, view.voters), view, Question(0, view.state), 2**32)
    asyncio.run(cut_window(cut, poller, MAX_WINDOW, float("inf")))

    window = cut.to_window(
        SimpleNamespace(window=lambda _, steps: task.window(steps)), view, task.seats, None
    )
    ballots = task.ballots(window)
    # With gas to spare first, so that a failure says how far off the bound is.
    with bench.anvil.undone():
        used = task.send(window, ballots, cut.texts(), gas=BLOCK_GAS_LIMIT).gas
    assert used <= min(cut.gas, GAS), f"{len(cut.steps)} steps take {used:,} gas; the bound is {cut.gas:,}"
    receipt = task.send(window, ballots, cut.texts(), gas=min(cut.gas, GAS))
    assert len(bench.voter.calldata("submitWindow", window, ballots, cut.texts())) < MAX_TRANSACTION_BYTES
    return len(cut.steps), receipt


def text(length, *seed):
    """Without zeros, which are cheaper to send."""
    return (keccak(repr(seed).encode()).hex().encode() * 64)[:length]


@lru_cache(maxsize=1)
def moves(question):
    return crowd.hanoi_choices(random.Random(question.step), Hanoi(64), question.state).legal


@pytest.mark.parametrize("seats", [1, MAX_SEATS])
@pytest.mark.parametrize("length", [32, 33, MAX_ANSWER_BYTES])
def test_unanimous_steps(bench, seats, length):
    steps, _ = send_largest_window(bench, lambda question, *_: text(length, question.step), seats, lead=ONE)
    assert steps == MAX_WINDOW or length > 32


def test_unanimous_hashed_answers_over_many_rounds(bench):
    send_largest_window(bench, lambda question, *_: text(33, question.step), 3, lead=90 * ONE, max_rounds=30)


@pytest.mark.parametrize("seats", [4, MAX_SEATS])
def test_one_dissent_in_each_step_of_many_rounds(bench, seats):
    def script(question, number, seat):
        return moves(question)[(number, seat) == (1, question.step % seats)]

    send_largest_window(bench, script, seats, disks=64, lead=100 * ONE, max_rounds=40)


@pytest.mark.parametrize("seats", [5, MAX_SEATS])
def test_many_dissents_that_cost_every_seat_its_place(bench, seats):
    def script(question, number, seat):
        return moves(question)[(seat + number + question.step) % seats < 0.46 * seats - 0.5]

    _, receipt = send_largest_window(bench, script, seats, disks=64, lead=ONE)
    assert len(receipt.events("SeatVacated")) == seats


def test_every_seat_falls_in_a_short_window(bench):
    def script(question, number, seat):
        if question.step == 40:
            return ABSTAINED
        return text(32, (seat + 4 * question.step) % MAX_SEATS < 8 or seat)

    _, receipt = send_largest_window(bench, script, lead=ONE, max_rounds=1)
    assert len(receipt.events("SeatVacated")) == MAX_SEATS


@pytest.mark.parametrize("rounds", [1, 8])
def test_each_dissent_is_an_answer_of_its_own(bench, rounds):
    def script(question, number, seat):
        return text(32, question.step, (seat + question.step) % MAX_SEATS < 20 or (number, seat))

    send_largest_window(bench, script, lead=18 * rounds * ONE, max_rounds=9)


@pytest.mark.parametrize("seats", [3, MAX_SEATS])
@pytest.mark.parametrize("kind", ["rivals", "abstentions", "a paid majority"])
def test_undecided_steps(bench, seats, kind):
    def script(question, number, seat):
        if kind == "a paid majority":
            return text(32, question.step, seat == 0)
        return text(32, question.step, number, seat) if kind == "rivals" else ABSTAINED

    k = seats * ONE if kind == "a paid majority" else ONE
    steps, receipt = send_largest_window(bench, script, seats, independent=True, k=k, max_rounds=7)
    assert receipt.events("Settled")[0].step == steps


def test_a_split_among_long_texts(bench):
    _, receipt = send_largest_window(bench, lambda _, number, seat: text(MAX_ANSWER_BYTES, number, seat))
    assert receipt.events("StepSplit")


@pytest.mark.parametrize("rounds", [100, MAX_TURNS // MAX_SEATS])
def test_a_split_of_many_rounds(bench, rounds):
    _, receipt = send_largest_window(bench, lambda _, number, seat: text(32, seat % 3), max_rounds=rounds)
    assert receipt.events("StepSplit")


@pytest.mark.parametrize(("seats", "honest_steps"), [(MAX_SEATS, 0), (16, 10), (4, 1000)])
def test_red_flags_for_every_seat(bench, seats, honest_steps):
    def script(question, number, seat):
        if question.step == honest_steps:
            return bytes([65, seat, 1])
        return moves(question)[(seat + question.step) % 4 == 0]

    _, receipt = send_largest_window(bench, script, seats, disks=64, lead=ONE)
    assert len(receipt.events("RedFlagged")) == seats


def vote(task, seat, answer, number=1, **changes):
    gas = direct.vote_gas(len(task.view.voters), task.rule.max_rounds, Kind.rules_gas, answer)
    with task.bench.anvil.undone():
        used = task.vote(seat, answer, number, gas=BLOCK_GAS_LIMIT, **changes).gas
    assert used <= min(gas, GAS), f"the vote takes {used:,} gas; the bound is {gas:,}"
    return task.vote(seat, answer, number, gas=min(gas, GAS), **changes)


@pytest.mark.parametrize("seats", [1, 3, MAX_SEATS])
def test_the_direct_vote_that_confirms_pays_and_ends_a_task(bench, seats):
    task = bench.create(seats, relay=None, steps=1, bounty=10**9, lead=seats * ONE, max_rounds=1)
    for seat in range(1, seats):
        task.vote(seat, text(MAX_ANSWER_BYTES))
    assert len(vote(task, 0, text(MAX_ANSWER_BYTES)).events("Paid")) == seats
    assert task.view.status == Status.COMPLETED


def test_the_direct_vote_that_costs_most_seats_their_place(bench):
    for voter in VOTERS[2:MAX_SEATS]:
        bench.give_past(voter, 0, 13)
    task = bench.create(2, relay=None, lead=ONE * 8 // 5, max_rounds=1, steps=99)
    for seat in [0, 1] * (HELD_STEPS - 1):
        task.vote(seat, b"a")
    bench.manager.admit(task.id, VOTERS[2:MAX_SEATS], by=SPONSOR)
    for seat in range(1, MAX_SEATS):
        task.vote(seat, text(32, seat))
    assert len(vote(task, 0, text(32, 1)).events("SeatVacated")) == MAX_SEATS - 2


def test_the_direct_red_flag_that_gives_every_seat_its_first_reputation(bench):
    task = bench.create(MAX_SEATS, relay=None, lead=MAX_SEATS * ONE, max_rounds=1)
    for seat in range(MAX_SEATS):
        task.vote(seat, b"a")
    assert len(vote(task, 0, b"a", next_state=b"b" * 32).events("Locked")) == MAX_SEATS


@pytest.mark.parametrize("seats", [2, MAX_SEATS])
def test_an_eviction_that_a_confirming_vote_overtakes(bench, seats):
    task = bench.create(seats, relay=None, lead=seats * ONE, max_rounds=1)
    for seat in range(1, seats):
        task.vote(seat, b"a")
    with bench.anvil.undone():
        estimate = bench.manager.evict(task.id, VOTERS[0], by=SPONSOR).gas
    task.vote(0, b"a")
    receipt = bench.manager.evict(
        task.id, VOTERS[0], by=SPONSOR, gas=estimate + seats * direct.REPUTATION_GAS
    )
    assert len(receipt.events("Locked")) == seats


def test_the_direct_vote_after_many_rounds_of_different_answers(bench):
    task = bench.create(3, relay=None, max_rounds=60, lead=50 * ONE)
    *turns, last = [(seat, text(32, number, seat), number) for number in range(1, 61) for seat in range(3)]
    for turn in turns:
        task.vote(*turn)
    assert vote(task, *last).events("StepSplit")


def test_a_direct_red_flag_and_a_concluded_step(bench):
    task = bench.create(MAX_SEATS, relay=None, disks=3, independent=True, max_rounds=1)
    assert vote(task, 31, ILLEGAL_MOVE).events("RedFlagged")
    for seat in range(24):
        task.vote(seat, ABSTAINED)
    bench.skip(STALL_TIME)
    assert task.conclude(VOTERS[0], gas=direct.vote_gas(MAX_SEATS, 1, Kind.rules_gas, b"")).events("Settled")
