"""The poller, with seats that answer only when a test lets them."""

import asyncio
import random
from itertools import product
from math import inf
from types import SimpleNamespace

import pytest

from tests.daemons.network import in_event_loop
from tests.support.waits import until
from vagusmaker.kinds.base import Question
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.settlement import first_confirmation, tally_steps
from vagusmaker.protocol.window import StepVotes
from vagusmaker_agents.relay import poll
from vagusmaker_agents.relay.poll import Poller
from vagusmaker_agents.relay.window_builder import WindowBuilder, cut_window

A, B = b"a", b"b"
RULE = Rule(2 * ONE, 4 * ONE, 10)


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(poll, "GRACE_SECONDS", 0)


class Seats:
    """A transport and its poller. `say(seat, step, round)` is an answer, or None if the seat is down.

    A request is answered at once unless `holds(seat, step)`. Then it stays in `open` until it is released.
    """

    def __init__(self, say=lambda *_: A, holds=lambda *_: False, rule=RULE, weights=(1,) * 5, **options):
        self.say, self.holds, self.rule = say, holds, rule
        self.deadline, self.absences, self.rooms = inf, {}, options.pop("rooms", [8] * len(weights))
        self.open, self.asked, self.withdrawn = {}, [], []
        independent = options.pop("independent", True)
        kind = SimpleNamespace(
            steps=options.pop("steps", 1),
            independent=independent,
            next_state=lambda step, state, word: state if independent else word,
            is_goal=lambda *_: False,
        )
        voters = tuple(map(str, range(len(weights))))
        self.view = SimpleNamespace(
            step=0, state=NO_ANSWER, attempt=0, voters=voters, weights=weights, max_steps=100
        )
        self.poller = Poller(
            kind, rule, self, self.view, Question(0, NO_ANSWER), **{"most_answers": 2**32} | options
        )

    def room(self, voter):
        return self.rooms[int(voter)]

    def ask(self, voter, question, attempt, rounds):
        seat, step = int(voter), question.step
        self.asked.append((seat, step, rounds))
        answers = [self.say(seat, step, number) for number in rounds]
        if None in answers:
            return None
        if not self.holds(seat, step):
            return answers
        pending = asyncio.get_running_loop().create_future()
        self.open[seat, step] = (pending, answers)
        return pending

    def withdraw(self, voter, pending):
        for key in [key for key, (each, _) in self.open.items() if each is pending]:
            self.withdrawn.append(key)
            self.open.pop(key)[0].set_result(None)

    def release(self, *keys):
        for key in keys:
            pending, answers = self.open.pop(key)
            pending.set_result(answers)

    async def cut(self, steps=100):
        """The window's steps, once the contracts' tally has accepted them."""
        cut = WindowBuilder(len(self.view.voters), 0)
        await cut_window(cut, self.poller, steps, inf)
        if cut.steps:
            signers = self.poller.heard(len(cut.steps))
            votes = [StepVotes.from_rounds(step.rounds, step.answer, signers) for step in cut.steps]
            tally_steps(self.rule, True, self.view.weights, signers, votes)
        return cut.steps

    def settle(self, **changes):
        self.view = SimpleNamespace(**vars(self.view) | changes)
        assert self.poller.follow(self.view, frozenset())

    async def start_cut(self, steps=100):
        cutting = asyncio.create_task(self.cut(steps))
        await turns_of_the_loop()
        return cutting


async def turns_of_the_loop():
    for _ in range(12):
        await asyncio.sleep(0)


@in_event_loop
async def test_each_seat_is_asked_as_much_as_it_has_room_for():
    seats = Seats(holds=lambda *_: True, weights=(1, 1, 1), rooms=[128, 16, 64], steps=200)
    await seats.start_cut()
    assert [sum(seat == each for each, _ in seats.open) for seat in range(3)] == [128, 16, 64]


@pytest.mark.parametrize(("most_answers", "furthest"), [(2**32, 200), (120, 90)])
@in_event_loop
async def test_a_slow_row_holds_up_no_other_as_far_as_two_windows_or_the_nodes_limit(most_answers, furthest):
    seats = Seats(holds=lambda _, step: step == 0, steps=1000, most_answers=most_answers)
    cutting = await seats.start_cut()
    assert seats.poller.step == furthest - 1 and not cutting.done()
    seats.release(*seats.open)
    size = len(await cutting)
    assert size == min(100, most_answers // 2)
    seats.settle(step=size)
    await until(lambda: seats.poller.step == size + furthest)
    assert len(seats.asked) == 5 * (size + furthest)


@in_event_loop
async def test_a_turn_that_cannot_matter_counts_if_it_comes_before_the_cut_and_is_else_withdrawn():
    seats = Seats(holds=lambda seat, step: seat == 4 or step == 29, steps=30)
    cutting = await seats.start_cut()
    seats.release((4, 1), *product(range(4), [29]))
    steps = await cutting
    assert [number for number, step in enumerate(steps) if step.rounds[0][4]] == [1]
    assert not seats.open and len(seats.withdrawn) <= 8


@in_event_loop
async def test_a_contested_step_waits_for_its_last_turn_and_asks_for_it_first():
    # Five to one has the lead and k, and five to two does not.
    def say(seat, step, number):
        return B if seat >= 5 and (step, number) == (20, 1) else A

    seats = Seats(say, lambda seat, _: seat == 6, weights=(1,) * 7, rooms=[1] * 7, steps=21)
    cutting = await seats.start_cut()
    for step in (0, 20, 20):
        assert list(seats.open) == [(6, step)] and not cutting.done()
        seats.release((6, step))
        await turns_of_the_loop()
    assert len((await cutting)[20].rounds) == 2


@in_event_loop
async def test_seats_that_agree_take_more_rounds_rather_than_wait_for_a_silent_one():
    seats = Seats(
        holds=lambda seat, _: seat == 4, rule=Rule(4 * ONE, 4 * ONE, 10), independent=False, steps=9
    )
    steps = await seats.cut()
    assert [len(step.rounds) for step in steps] == [2] * 9
    assert (0, 8, range(1, 3)) in seats.asked


@in_event_loop
async def test_a_late_answer_moves_the_confirmation_to_an_earlier_round():
    seats = Seats(holds=lambda seat, _: seat == 4, rule=Rule(4 * ONE, 4 * ONE, 10))
    assert len((await seats.poller.decided(0)).rounds) == 2
    seats.release((4, 0))
    assert len((await seats.cut())[0].rounds) == 1


@in_event_loop
async def test_steps_polled_ahead_are_counted_again_under_the_new_weights():
    def say(seat, step, number):
        return B if step == 1 and seat >= 3 else A

    seats = Seats(say, lambda _, step: step == 0, Rule(ONE, ONE, 9), independent=False, steps=4)
    cutting = await seats.start_cut(1)
    seats.release(*seats.open)
    await cutting
    assert seats.poller.step == 4
    seats.settle(step=1, state=to_word(A), weights=(1, 1, 1, 2, 2))
    assert [(len(step.rounds), step.answer[:1]) for step in await seats.cut()] == [(2, B), (1, A), (1, A)]
    assert seats.poller._steps[2].question.state == to_word(B)


@in_event_loop
async def test_rounds_that_are_certain_to_be_needed_are_asked_together():
    def say(seat, step, number):
        return B if seat < 2 and number == 1 else A

    seats = Seats(say, rule=Rule(2 * ONE, 7 * ONE, 10), weights=(1,) * 4)
    [step] = await seats.cut()
    assert [rounds for seat, _, rounds in seats.asked if seat == 0] == [range(1, 2), range(2, 5)]
    assert len(step.rounds) == 4


@in_event_loop
async def test_all_that_one_seat_keeps_a_step_waiting_comes_out_of_one_deadline(monkeypatch):
    monkeypatch.setattr(poll, "TICK_SECONDS", 1e6)
    # Two against two, so that the step takes all its rounds.
    seats = Seats(lambda seat, *_: A if seat % 2 else B, lambda *_: True, Rule(5 * ONE, ONE, 6))
    seats.deadline = 60
    cutting = await seats.start_cut()

    async def answer(slowest, waited):
        seats.poller._tick(59)  # all are slow alike
        seats.release(*(key for key in seats.open if key[0] != slowest))
        await turns_of_the_loop()
        seats.poller._tick(waited)
        seats.release(*(key for key in seats.open if key[0] == slowest))
        await turns_of_the_loop()

    while seats.open:
        await answer(slowest=4, waited=59)
    [step] = await cutting
    assert seats.withdrawn == [(4, 0)]
    assert [None in turns for turns in step.rounds] == [False] + [True] * 5


@pytest.mark.parametrize(
    ("votes", "may_spare", "answer"),
    [("aaaa", False, A), ("aaab", False, None), ("aaab", True, None), ("aabb", True, b"")],
)
@in_event_loop
async def test_under_run_no_row_is_undecided_because_a_voter_is_away(votes, may_spare, answer):
    back = {}
    seats = Seats(
        lambda seat, *_: votes[seat : seat + 1].encode() or back.get(seat), may_spare=lambda _: may_spare
    )
    assert [step.answer for step in await seats.cut()] == ([] if answer is None else [to_word(answer)])
    if answer is None:
        assert seats.poller.absent == ["4"]
        back[4] = A
        seats.settle()
        assert [step.answer for step in await seats.cut()] == [to_word(A)]


@pytest.mark.parametrize(("has_returned", "answers"), [(False, [NO_ANSWER]), (True, [])])
@in_event_loop
async def test_a_seat_that_was_written_off_is_waited_for_again_once_it_has_returned(has_returned, answers):
    written_off = {"4"}
    seats = Seats(
        lambda seat, *_: b"aaab"[seat : seat + 1] or None, may_spare=lambda _: True, written_off=written_off
    )
    if has_returned:
        written_off.clear()
    assert [step.answer for step in await seats.cut()] == answers


@pytest.mark.parametrize("gives_up", [False, True])
@in_event_loop
async def test_the_order_of_arrival_never_changes_an_answer_and_no_round_is_asked_in_vain(gives_up):
    for seed in range(150):
        chance = random.Random(seed)
        weights = tuple(chance.choice((4, 4, 5)) for _ in range(chance.choice((3, 5, 7))))
        rule = Rule(chance.randint(1, 6) * ONE, chance.choice((1, 2, 4)) * ONE, 6, gives_up)
        odds = (9, chance.choice((0, 1, 4)), chance.choice((0, 1)))
        said = [[chance.choices((A, B, b""), odds, k=len(weights)) for _ in range(6)] for _ in range(6)]
        seats = Seats(
            lambda seat, step, number, said=said: said[step][number - 1][seat],
            lambda *_: True,
            rule,
            weights,
            steps=6,
        )
        slow = chance.randrange(2 * len(weights))
        for lane in seats.poller._lanes:
            lane.is_slow = lane.seat == slow
        cutting = await seats.start_cut()
        while seats.open and seats.poller.step < 6:
            keys = list(seats.open)
            seats.release(*chance.choices(keys, [0.05 if seat == slow else 1 for seat, _ in keys]))
            await turns_of_the_loop()
        ends = [
            first_confirmation(rule, weights, [[t and to_word(t) for t in r] for r in each]) for each in said
        ]
        assert [step.answer for step in await cutting] == [answer for _, answer in ends], seed
        if (
            not seats.withdrawn
            and not any(lane.is_slow for lane in seats.poller._lanes)
            and slow >= len(weights)
        ):
            assert all(rounds[-1] <= ends[step][0] for _, step, rounds in seats.asked), seed
        seats.poller.close()
