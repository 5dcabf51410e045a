"""Asking the seats about many steps at once, so that every model stays busy.

The poller holds the steps from the chain's next one onward. It goes on with later steps while a window is signed
and submitted, as far as two windows or the nodes' limit of unsettled answers allow.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from math import inf
from statistics import median_low

from vagusmaker.chain.task import TaskView
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import Rule, fewest_rounds
from vagusmaker.protocol.window import ABSENT
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.lane import Lane, Transport
from vagusmaker_agents.relay.step import Polled, Roster, Step

TICK_SECONDS = 0.1
# Undecided steps for each turn that a voter has room for. With fewer, one voter's slow replies idle the others.
STEPS_PER_TURN = 8
# A seat is slow if it takes this many times as long as the middle one, and over a tick. The others may then
# take twice the rounds, which on a table takes twice the time.
SLOW_ON_A_TABLE = 4
SLOW_IN_SEQUENCE = 2
# Before a cut: the least wait for seats that are only a little behind, and the most for a withdrawal to arrive.
GRACE_SECONDS = 1
WITHDRAWAL_SECONDS = 2

# Whether the work may go on while these voters are absent.
MaySpare = Callable[[Collection[str]], bool]


class Poller:
    """Polls for as long as the seats and the attempt stay the same. It belongs to one event loop.

    A node gives `most_answers` answers that are not settled. With `may_spare`, a step waits for absent voters
    unless that allows otherwise, and is never left undecided because of them. Neither holds for the voters that
    are in `written_off` at the time, which are still asked. An open-ended task has a `feed`.
    """

    def __init__(
        self,
        kind: Kind,
        rule: Rule,
        transport: Transport,
        view: TaskView,
        first: Question,
        most_answers: int,
        left_out: frozenset[str] = frozenset(),
        may_spare: MaySpare | None = None,
        feed: Feed | None = None,
        written_off: Collection[str] = (),
    ) -> None:
        self._kind, self._transport, self._view, self._first = kind, transport, view, first
        self.most_answers, self._left_out, self._may_spare = most_answers, left_out, may_spare
        seated = {seat: voter for seat, voter in enumerate(view.voters) if voter}
        self._lanes = [Lane(seat, voter) for seat, voter in seated.items() if voter not in left_out]
        self._never_asked = frozenset(seat for seat, voter in seated.items() if voter in left_out)
        self._written_off = written_off
        self._roster = Roster(rule, view.weights, [lane.seat for lane in self._lanes])
        # The steps by number, the rounds that they have in all, and those of them that are open or cannot go on.
        self._steps: dict[int, Step] = {}
        self._rounds = 0
        self._undecided: set[Step] = set()
        self._stuck: set[Step] = set()
        # Decided steps that have had more answers since.
        self._outdated: set[Step] = set()
        self._arrivals: deque[tuple[Lane, Step]] = deque()
        self._stirred, self._moved = asyncio.Event(), asyncio.Event()
        # It starts when a seat first keeps the poller waiting. Until then, nothing is gained by asking ahead.
        self._worker: asyncio.Task[None] | None = None
        self._first_rounds = 0
        self._feed = feed
        if feed:
            feed.wake = self._stirred.set
            self._start_worker()

    @property
    def step(self) -> int:
        """The chain's step, and one more for each that is decided since."""
        last = self._steps.get(self._view.step + len(self._steps) - 1)
        is_split = last and last.polled and last.polled.answer == NO_ANSWER and not self._kind.independent
        return self._view.step + len(self._steps) - len(self._undecided) - bool(is_split)

    @property
    def absent(self) -> list[str]:
        """The voters that the chain's next step lacks, or whose answers no window can carry."""
        if not (step := self._steps.get(self._view.step)):
            return []
        return self._voters(step.absent | {seat for seat, said in enumerate(step.said) if ABSENT in said})

    def follow(self, view: TaskView, left_out: frozenset[str]) -> bool:
        """Forget what has settled, and count the rest under the new weights. False if it must start afresh."""
        old, head = self._view, self._steps.get(view.step)
        if self._feed:
            self._first = Question(view.step, view.state)
        elif not head and (last := self._steps.get(view.step - 1)):
            self._first = self._question_after(last) or self._first
        question = head.question if head else self._first
        if (view.voters, view.attempt, left_out) != (old.voters, old.attempt, self._left_out):
            return False
        if question[:2] != (view.step, view.state) or view.step < old.step:
            return False
        if self._worker and self._worker.done():
            return False
        self._forget(range(old.step, view.step))
        self._view = view
        again, self._stuck = self._stuck, set()
        for step in again:
            step.absent = self._never_asked
        if view.weights != old.weights:
            self._roster, self._first_rounds = Roster(self._roster.rule, view.weights, self._roster.asked), 0
            again = set(self._steps.values())
        for step in sorted(again, key=lambda step: step.question.step):
            step.polled = None
            self._undecided.add(step)
            self._advance(step)
        self._stirred.set()
        return True

    async def decided(self, index: int, until: float = inf) -> Polled | None:
        """Wait for a step, counted from the chain's next. None if there is none, it is stuck, or time is up."""
        number = self._view.step + index
        while number in self._steps or self._start(number) or await self._start_when_fed(number, until):
            step, before = self._steps[number], self._steps.get(number - 1)
            # New weights can change an answer, and with it the questions that follow.
            if before and before.polled and before.polled.next_state != step.question.state:
                self._forget(range(number, self._view.step + len(self._steps)))
                continue
            if not step.polled:
                self._stirred.set()
                await self._wait(partial(self._has_stopped, step), until)
            return step.polled
        return None

    async def close_steps(self, count: int) -> list[Polled] | None:
        """Take the last answers for the first steps, and withdraw the rest. Returns the steps if any has changed."""
        if not self._worker:
            return None
        end = self._view.step + count

        def has_sent(lane: Lane) -> bool:
            return all(step.question.step >= end for step in lane.requests)

        def is_done(lane: Lane) -> bool:
            return lane.is_slow or (has_sent(lane) and all(number >= end for _, number in lane.queue))

        grace = max(GRACE_SECONDS, min(self._usual_seconds(), self._transport.deadline / 4))
        await self._wait(lambda: all(map(is_done, self._lanes)), time.monotonic() + grace)
        self._withdraw(range(end))
        # An answer that crosses its withdrawal must be in the window, or its node would think itself cheated.
        await self._wait(lambda: all(map(has_sent, self._lanes)), time.monotonic() + WITHDRAWAL_SECONDS)

        steps = list(islice(self._steps.values(), count))
        if self._outdated.isdisjoint(steps):
            return None
        for step in self._outdated.intersection(steps):
            self._outdated.remove(step)
            step.polled = step.count(self._roster)
        return [step.polled for step in steps if step.polled]

    def heard(self, count: int) -> list[int]:
        """The seats that have answered any of the first steps."""
        steps = list(islice(self._steps.values(), count))
        return [lane.seat for lane in self._lanes if any(step.said[lane.seat] for step in steps)]

    def close(self) -> None:
        """Ask nothing more. The turns that are under way go on, and reach the nodes' journals."""
        if self._worker and not self._worker.done():
            self._worker.cancel()

    # Starting and ending steps.

    def _question_after(self, last: Step) -> Question | None:
        """None if no question follows, or if it is not known yet."""
        kind, done, polled = self._kind, last.question.step + 1, last.polled
        if done == kind.steps:
            return None
        if kind.independent:
            return Question(done, last.question.state)
        if not polled or polled.answer == NO_ANSWER or kind.is_goal(done, polled.next_state):
            return None
        return Question(done, polled.next_state, polled.texts.get(polled.next_state, b""))

    async def _start_when_fed(self, number: int, until: float) -> bool:
        if not (feed := self._feed):
            return False

        def is_over() -> bool:
            is_hurried = self._view.step <= feed.hurried < number
            return (
                number < feed.end
                or number == self._kind.steps
                or is_hurried
                or feed.is_closed
                or feed.is_interrupted
            )

        await self._wait(is_over, until)
        return number in self._steps or self._start(number)

    def _start(self, number: int) -> bool:
        last, feed = self._steps.get(number - 1), self._feed
        question = feed.question(number) if feed else self._question_after(last) if last else self._first
        if not question or (last and 4 * self._rounds >= 3 * self.most_answers):
            return False
        step = self._steps[number] = Step(question, len(self._view.voters), self._never_asked)
        self._undecided.add(step)
        if feed:
            feed.started = max(feed.started, number + 1)
        self._advance(step)
        return True

    def _start_ahead(self) -> None:
        """Start steps for as long as a voter would otherwise be idle."""
        view, absences = self._view, self._transport.absences
        rooms = [
            (lane, self._transport.room(lane.voter)) for lane in self._lanes if lane.voter not in absences
        ]
        most = STEPS_PER_TURN * max((room for _, room in rooms), default=0)
        while not self._stuck and len(self._steps) < 2 * view.max_steps:
            has_room = any(lane.turns < room and not lane.queue for lane, room in rooms)
            if self._undecided and not (has_room and len(self._undecided) < most):
                return
            if not self._start(view.step + len(self._steps)):
                return

    def _forget(self, numbers: range) -> None:
        self._withdraw(numbers)
        gone = set(map(self._steps.pop, numbers))
        self._rounds -= sum([step.rounds for step in gone])
        for steps in (self._undecided, self._stuck, self._outdated):
            steps -= gone

    def _withdraw(self, numbers: range) -> None:
        for lane in self._lanes:
            lane.unqueue(numbers)
            for step in list(lane.requests):
                if step.question.step in numbers:
                    self._withdraw_one(lane, step)

    def _withdraw_one(self, lane: Lane, step: Step) -> None:
        request = lane.requests[step]
        if not request.is_withdrawn:
            request.is_withdrawn = True
            self._transport.withdraw(lane.voter, request.pending)

    # Moving one step on.

    def _advance(self, step: Step) -> None:
        """Count an undecided step, and ask for what it lacks, until it is decided or has to wait."""
        more = 0 if step.rounds else self._open(step)
        while True:
            step.rounds += more
            self._rounds += more
            owing = [lane for lane in self._lanes if not self._ask(lane, step)]
            more = self._count(step, owing)
            if step.polled:
                self._undecided.discard(step)
                self._outdated.discard(step)
                if self._feed:
                    self._feed.on_decided(step.question, step.polled)
                return
            # The chain's next step is exempt, so that there is always something to settle.
            is_first = step.question.step == self._view.step
            if not more or not (is_first or 8 * (self._rounds + more) <= 7 * self.most_answers):
                if not owing:
                    self._stuck.add(step)
                return

    def _open(self, step: Step) -> int:
        """The rounds to begin with."""
        roster, absences = self._roster, self._transport.absences
        if not self._first_rounds or absences:
            present = [lane for lane in self._lanes if lane.voter not in absences]
            answering = roster.weight(lane.seat for lane in present)
            rounds = step.rounds_to_come(roster, answering if 2 * answering > roster.total else roster.total)
            rounds = max(rounds, self._rounds_without([lane for lane in present if lane.is_slow], present))
            if absences:
                return rounds
            self._first_rounds = rounds
        return self._first_rounds

    def _count(self, step: Step, owing: list[Lane]) -> int:
        """Decide the step if it can be. Otherwise returns how many more rounds to ask now."""
        is_missed = step.absent and any(voter not in self._written_off for voter in self._voters(step.absent))
        roster, may_spare = self._roster, self._may_spare if is_missed else None
        is_blocked = may_spare and not may_spare(self._voters(step.absent))
        awaited = [lane.seat for lane in owing] if owing else []
        step.polled = polled = step.count(roster, [*awaited, *step.absent] if is_blocked else awaited)
        if polled and may_spare and polled.answer == NO_ANSWER and not polled.has_illegal:
            needs_them = step.needs_absent_seats(roster)
            if needs_them is not False:
                step.polled = None
                return int(needs_them is None)
        if polled or is_blocked or step.is_over:
            return 0
        present = [lane for lane in self._lanes if lane.seat not in step.absent]
        if owing:
            is_agreed = len(step.votes) == 1 and all(lane.is_slow for lane in owing)
            # A slow seat that has answered is asked again, or it would count as slow for as long as the step waits.
            return max(self._rounds_without(owing, present) - step.rounds, 0) if is_agreed else 0
        answering = roster.weight(lane.seat for lane in present) if step.absent else roster.asked_weight
        return step.rounds_to_come(roster, answering) if 2 * answering > roster.total else 0

    def _rounds_without(self, left_out: list[Lane], present: list[Lane]) -> int:
        """The rounds in which the other seats can confirm a step alone, if that is at most twice the usual. Or 0."""
        roster = self._roster
        slow = roster.weight(lane.seat for lane in left_out)
        quick = roster.weight(lane.seat for lane in present) - slow
        rounds = slow and fewest_rounds(roster.rule, roster.heaviest, quick, roster.total)
        usual = fewest_rounds(roster.rule, roster.heaviest, quick + slow, roster.total)
        if not (rounds and usual) or rounds > min(2 * usual, roster.rule.max_rounds):
            return 0
        return rounds if roster.confirms(rounds, rounds * quick, 0, 0, rounds * slow) else 0

    def _ask(self, lane: Lane, step: Step) -> bool:
        """Ask for the turns that the seat owes, now or when there is room. Returns whether it owes none."""
        done = len(step.said[lane.seat])
        if done == step.rounds or lane.seat in step.absent:
            return True
        if step in lane.requests:
            return False
        if lane.queue or (lane.turns and not self._has_room(lane, is_decided=False)):
            lane.push(step.question.step, is_decided=False)
            return False
        return self._send(lane, step, range(done + 1, step.rounds + 1))

    def _has_room(self, lane: Lane, is_decided: bool) -> bool:
        room = self._transport.room(lane.voter)
        # Half the room is the model's own queue, where a question that is needed would wait behind the others.
        keeps_no_queue = lane.is_slow and (is_decided or not self._kind.independent)
        return lane.turns < (room / 2 if keeps_no_queue else room)

    def _send(self, lane: Lane, step: Step, rounds: range) -> bool:
        """Returns whether the seat answered at once, or failed at once."""
        answers = self._transport.ask(lane.voter, step.question, self._view.attempt, rounds)
        if isinstance(answers, list) or answers is None:
            self._take(lane, step, answers)
            return True
        lane.open(step, answers, len(rounds))
        answers.add_done_callback(partial(self._arrive, lane, step))
        if not self._worker:
            self._start_worker()
        return False

    def _start_worker(self) -> None:
        self._worker = asyncio.create_task(self._work())
        self._worker.add_done_callback(lambda _: self._moved.set())

    def _arrive(self, lane: Lane, step: Step, _: object) -> None:
        self._arrivals.append((lane, step))
        self._stirred.set()

    def _take(self, lane: Lane, step: Step, answers: list[bytes] | None) -> None:
        if answers and lane.seat not in step.absent:
            step.add(self._kind, lane.seat, answers)
            if step.polled:
                self._outdated.add(step)
        elif not step.polled:
            step.absent |= {lane.seat}

    # The work that goes on by itself.

    async def _work(self) -> None:
        ticked_at = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await self._stirred.wait()
            self._stirred.clear()
            while self._arrivals:
                self._receive(*self._arrivals.popleft())
            if (passed := time.monotonic() - ticked_at) >= TICK_SECONDS:
                ticked_at += passed
                # If the relay itself was suspended, that is no seat's fault.
                self._tick(min(passed, 1))
            for lane in self._lanes:
                self._send_queued(lane)
            self._start_ahead()
            self._moved.set()

    def _receive(self, lane: Lane, step: Step) -> None:
        request = lane.close(step)
        if self._steps.get(step.question.step) is step:
            if (answers := request.pending.result()) or not request.is_withdrawn:
                self._take(lane, step, answers)
            if not step.polled and step not in self._stuck:
                self._advance(step)

    def _send_queued(self, lane: Lane) -> None:
        """Undecided steps come first. The others are asked because the seat is paid for an answer in time."""
        while lane.queue and self._has_room(lane, lane.queue[0][0]):
            was_decided, number = lane.pop()
            step = self._steps[number]
            if step.polled and not was_decided:
                lane.push(number, is_decided=True)
                continue
            last = len(step.polled.rounds) if step.polled else step.rounds
            rounds = range(len(step.said[lane.seat]) + 1, last + 1)
            is_owed = rounds and step not in lane.requests and lane.seat not in step.absent
            if is_owed and self._send(lane, step, rounds) and not step.polled:
                self._advance(step)

    def _tick(self, seconds: float) -> None:
        """Find the slow seats, and go on without one that has kept a step waiting for a deadline in all."""
        times = SLOW_ON_A_TABLE if self._kind.independent else SLOW_IN_SEQUENCE
        limit, changed = max(times * self._usual_seconds(), TICK_SECONDS), set[Step]()
        for lane in self._lanes:
            if lane.is_slow != (lane.seconds > limit):
                lane.is_slow, self._first_rounds = not lane.is_slow, 0
                changed.update(lane.requests)
            late = (step for step in lane.requests if not step.polled and self._has_majority(step))
            lane.delays = {step: delay for step, delay in lane.delays.items() if step in self._undecided}
            for step in list(late):
                lane.delays[step] = lane.delays.get(step, 0) + seconds
                if lane.delays[step] > self._transport.deadline:
                    del lane.delays[step]
                    step.absent |= {lane.seat}
                    self._withdraw_one(lane, step)
                    changed.add(step)
        for step in changed & self._undecided - self._stuck:
            self._advance(step)

    def _has_stopped(self, step: Step) -> bool:
        return bool(step.polled) or step in self._stuck

    def _has_majority(self, step: Step) -> bool:
        answered = (seat for seat, said in enumerate(step.said) if len(said) == step.rounds)
        return 2 * self._roster.weight(answered) > self._roster.total

    def _usual_seconds(self) -> float:
        return median_low(lane.seconds for lane in self._lanes)

    def _voters(self, seats: Collection[int]) -> list[str]:
        return [voter for seat, voter in enumerate(self._view.voters) if voter and seat in seats]

    async def _wait(self, is_ready: Callable[[], bool], until: float) -> None:
        """Raises the error that ended the work, such as a full disk at a node in this process."""
        while self._worker and not is_ready() and time.monotonic() < until:
            if self._worker.done():
                self._worker.result()
            self._moved.clear()
            await self._moved.wait()
