"""Finding the concurrency, against simulated servers on a simulated clock."""

import asyncio
import random
import selectors
from collections import Counter
from contextlib import suppress
from statistics import fmean

import pytest

from vagusmaker_agents.models.concurrency import MOST, Slots, Throttle


class SimulatedTime(asyncio.SelectorEventLoop):
    """Where a loop would sleep, this one moves its clock."""

    def __init__(self):
        loop, self.now = self, 0.0

        class Selector(selectors.SelectSelector):
            def select(self, timeout):
                assert timeout is not None, "every task is stuck"
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


def simulate(main):
    with asyncio.Runner(loop_factory=SimulatedTime) as runner:
        return runner.run(main)


def now():
    return asyncio.get_running_loop().time()


LENGTHS = {
    "even": lambda rng, share: 1,
    "a tail": lambda rng, share: 10 if rng.random() < 0.05 else 1,
    "mixed": lambda rng, share: rng.choice([0.1, 2]),
    "spread": lambda rng, share: rng.lognormvariate(0, 1) / 2,
    "growing": lambda rng, share: 0.1 + 2 * share,
}


class Server:
    """Works on `parallel` requests at once and queues the rest. `refuses(voter)` turns one away."""

    def __init__(self, parallel=10_000, seconds=1, lengths="even", seed=0, refuses=lambda voter: False):
        self.parallel, self.seconds, self.refuses = parallel, seconds, refuses
        self.slower = {}
        self._length, self._rng = LENGTHS[lengths], random.Random(seed)
        self._workers = Slots(lambda taken: taken < self.parallel)
        self.in_flight, self.events, self.finished = Counter(), Counter(), {}
        # The requests in flight as each one arrived, and the time spent working.
        self.loads, self.busy = [], 0

    async def _serve(self, voter, share):
        self.in_flight[voter] += 1
        self.loads.append(self.in_flight.total())
        try:
            async with self._workers:
                seconds = self.seconds * self.slower.get(voter, 1) * self._length(self._rng, share)
                await asyncio.sleep(seconds)
                self.busy += seconds
        finally:
            self.in_flight[voter] -= 1

    async def _call(self, throttle, voter, share):
        async with throttle.calls:
            while True:
                try:
                    async with throttle.request() as request:
                        if not self.refuses(voter):
                            await self._serve(voter, share)
                            request.is_answered = True
                            return
                        await asyncio.sleep(0.05)
                        request.is_turned_away = True
                        self.events["refused"] += 1
                except TimeoutError:
                    self.events["timed out"] += 1
                await asyncio.sleep(1)

    async def _work(self, voter, calls, concurrency):
        throttle = Throttle("server:1", concurrency, timeout=120)
        await asyncio.gather(*(self._call(throttle, voter, call / calls) for call in range(calls)))
        self.finished[voter] = now()
        throttle.close()

    def run(self, calls, voters="a", concurrency=None):
        """The seconds that so many calls from each voter take."""

        async def main():
            await asyncio.gather(*(self._work(voter, calls, concurrency) for voter in voters))
            return now()

        return simulate(main())

    @property
    def late_loads(self):
        return self.loads[len(self.loads) // 2 :]


@pytest.mark.parametrize("lengths", LENGTHS)
def test_a_server_with_room_gets_many_requests_however_their_lengths_vary(lengths):
    server = Server(lengths=lengths)
    seconds = server.run(3000)
    assert server.busy / seconds > 40
    assert max(server.loads) == MOST


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("voters", ["a", "abcde"])
def test_a_slow_server_that_takes_one_at_a_time_is_kept_busy_and_never_times_out(lengths, voters):
    server = Server(parallel=1, seconds=10 if lengths in ("a tail", "spread") else 30, lengths=lengths)
    seconds = server.run(300 // len(voters), voters)
    assert not server.events
    assert server.busy == pytest.approx(seconds)
    assert fmean(server.late_loads) < 12


@pytest.mark.parametrize("lengths", LENGTHS)
def test_voters_share_a_server_and_stay_near_what_it_can_take(lengths):
    server = Server(parallel=24, lengths=lengths)
    seconds = server.run(500, "abc")
    assert server.busy / seconds > 0.6 * 24
    assert fmean(server.late_loads) < 3 * 24


def test_the_limit_falls_when_a_server_loses_its_room():
    def shrink(_):
        server.parallel = 4 if len(server.loads) > 1000 else 1000
        return False

    server = Server(refuses=shrink)
    server.run(3500)
    assert max(server.loads) == MOST
    assert fmean(server.loads[-500:]) < 12


@pytest.mark.parametrize("allowed", [1, 5, 40])
def test_a_rate_limit_is_found_and_seldom_met(allowed):
    server = Server(refuses=lambda _: server.in_flight.total() >= allowed)
    seconds = server.run(1000)
    assert server.busy / seconds > 0.6 * allowed
    assert server.events["refused"] < 0.25 * 1000


def test_a_few_refusals_at_any_load_do_not_collapse_it():
    rng = random.Random(0)
    server = Server(refuses=lambda _: rng.random() < 0.03)
    seconds = server.run(3000)
    assert server.busy / seconds > 40


@pytest.mark.parametrize("trouble", ["slow", "rate-limited"])
def test_one_voters_trouble_does_not_hold_up_the_others_at_its_server(trouble):
    healthy, troubled = Server(), Server()
    if trouble == "slow":
        troubled.slower["e"] = 10
    else:
        troubled.refuses = lambda voter: voter == "e" and troubled.in_flight["e"] >= 2
    usual = healthy.run(600, "abcde")
    troubled.run(600, "abcde")
    assert troubled.finished["a"] < 1.5 * usual


def test_a_concurrency_that_is_set_is_kept():
    server = Server(parallel=1, seconds=0.1)
    server.run(200, "ab", concurrency=20)
    assert max(server.loads) == 40 and fmean(server.loads) > 35


def test_a_request_that_hangs_still_times_out():
    async def main():
        with suppress(TimeoutError):
            async with Throttle("server:1", None, timeout=120).request():
                await asyncio.sleep(1000)
        return now()

    assert simulate(main()) == pytest.approx(120)


def test_cancelling_calls_at_any_moment_loses_no_slot():
    async def main():
        server, rng = Server(parallel=4, lengths="mixed"), random.Random(0)
        throttles = {voter: Throttle("server:1", None, timeout=120) for voter in "ab"}
        calls = [asyncio.create_task(server._call(throttles[voter], voter, 0)) for voter in "ab" * 300]
        for index, call in enumerate(calls):
            # As one call ends, the next ones are being admitted.
            call.add_done_callback(lambda _, index=index: rng.choice(calls[index : index + 12]).cancel())
        await asyncio.wait(calls)
        assert 100 < sum(call.cancelled() for call in calls) < 590
        return [(each.calls.taken, each._requests.taken) for each in throttles.values()]

    assert simulate(main()) == [(0, 0)] * 2
