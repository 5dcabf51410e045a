"""Timing a demo against MAKER with no chain.

A virtual machine's speed drifts by tens of percent within minutes. So every few seconds the demo is suspended and
the plain loop is timed in its place, and both meet the same machine. The suspensions are left out of its time.
"""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import psutil

from vagusmaker.kinds.base import Discard, Question
from vagusmaker_agents.grader import true_state
from vagusmaker_agents.sampler import MAX_TOKENS, filter_reply
from vagusmaker_cli.demo.scenario import Scenario

LOOP_STEPS = 1_024
LOOP_EVERY_SECONDS = 4


@dataclass
class Span:
    seconds: float
    # Of the demo and the chain together.
    cpu_seconds: float
    # The steps that the plain loop would have taken in that time.
    loop_steps: float


@dataclass
class Timeline:
    # The wall clock, and a running total for each field of `Span`.
    readings: list[tuple[float, float, float, float]] = field(default_factory=list)
    python_rss: int = 0
    chain_rss: int = 0

    def span(self, start: float = -math.inf, end: float = math.inf) -> Span:
        clock, *totals = np.transpose(self.readings)
        return Span(*(float(np.ptp(np.interp([start, end], clock, total))) for total in totals))


def watch(demo: psutil.Popen, chain: psutil.Process, scenario: Scenario) -> Timeline:
    """Until the demo ends."""
    timeline = Timeline()
    seconds = loop_steps = pace = due = 0.0
    while demo.poll() is None:
        with suppress(psutil.NoSuchProcess):
            cpu = sum(sum(each.cpu_times()[:2]) for each in (demo, chain))
            timeline.readings.append((time.time(), seconds, cpu, loop_steps))
            timeline.python_rss = max(timeline.python_rss, demo.memory_info().rss)
            timeline.chain_rss = max(timeline.chain_rss, chain.memory_info().rss)
            if seconds >= due:
                demo.suspend()
                try:
                    pace = loop_pace(scenario, int(loop_steps))
                finally:
                    demo.resume()
                due = seconds + LOOP_EVERY_SECONDS
                timeline.readings.append((time.time(), seconds, cpu, loop_steps))
        time.sleep(0.1)
        elapsed = time.time() - timeline.readings[-1][0]
        seconds, loop_steps = seconds + elapsed, loop_steps + elapsed * pace
    return timeline


def loop_pace(scenario: Scenario, first: int) -> float:
    """The steps per second of `maker_loop`, on a stretch of the task."""
    count = min(LOOP_STEPS, scenario.hanoi.steps)
    first %= scenario.hanoi.steps - count + 1
    _ = scenario.plan

    async def timed() -> float:
        started = time.monotonic()
        await maker_loop(scenario, range(first, first + count))
        return time.monotonic() - started

    return count / asyncio.run(timed())


async def maker_loop(scenario: Scenario, steps: range) -> None:
    """MAKER with no chain: sample, discard suspect replies, and take the first answer that is `lead` ahead."""
    hanoi, model, lead = scenario.hanoi, scenario.model, scenario.plan.lead
    state, seed = true_state(hanoi, steps.start), steps.start % 2**30
    for step in steps:
        question = Question(step, state)
        prompt = hanoi.prompt(question)
        votes: Counter[bytes] = Counter()
        while True:
            seed += 1
            try:
                answer = filter_reply(hanoi, question, await model.sample(question, prompt, seed), MAX_TOKENS)
            except Discard:
                continue
            votes[answer] += 1
            if votes[answer] >= lead and all(
                votes[answer] - votes[other] >= lead for other in votes if other != answer
            ):
                break
        state = hanoi.next_state(step, state, answer) or state
