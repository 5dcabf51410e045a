"""What the explorer shows of the safety layer: the VTI over time, the pauses, and what waits for a person."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety
from vagusmaker.history import Pause, PostedReading
from vagusmaker_cli.explorer.index import Index
from vagusmaker_runner import Json
from vagusmaker_runner.safety.status import read_cause, who_stopped
from vagusmaker_runner.session import Session

MAX_POINTS = 300
RETRY_SECONDS = 120


class SafetyReport:
    def __init__(self, session: Session, index: Index) -> None:
        self._session = session
        self._index = index
        self._time = lru_cache(maxsize=2**16)(session.chain.block_time)
        self._remembered = lru_cache(maxsize=2**12)(
            lambda evidence, _period: read_cause(session.store, evidence)
        )

    def tone(self, task: int, first: int, head: int) -> Json:
        """From block `first` to the task's end, or to `head` if it has not ended."""
        own, system = self._index.scopes[task], self._index.scopes[SYSTEM]
        last = own.end_block or head
        pauses = [(task, pause) for pause in own.pauses] + [
            (SYSTEM, pause)
            for pause in system.pauses
            if pause.block <= last and (pause.end_block or last) >= first
        ]
        latest = own.readings[-1] if own.readings else None
        # Resuming voids the readings before it.
        voided = [
            PostedReading(pause.end_block, 0, b"")
            for pause in own.pauses
            if pause.end_block and pause.resumed
        ]
        points = peaks(sorted(voided + own.readings, key=attrgetter("block")))
        since = self._time(first)
        return {
            "since": since,
            "until": max(self._time(max([last, *(point.block for point in points)])), since + 1),
            "readings": [(self._time(point.block), point.vti) for point in points],
            "latest": latest
            and {"vti": latest.vti, "time": self._time(latest.block), "reason": self._words(latest.evidence)},
            "oracle": None if own.end_block else self._oracle(head),
            "pauses": [self._pause(*each) for each in sorted(pauses, key=lambda each: -each[1].block)],
        }

    def waiting(self, tasks: Sequence[int]) -> list[Json]:
        """What blocks these tasks, with each split before the pause that it caused."""
        running = [task for task in tasks if self._index.scopes[task].end_block is None]
        items = [item for task in running for item in self._waiting_on(task)]
        pause = self._index.scopes[SYSTEM].pause
        if running and pause and pause.state is Safety.DANGER:
            resume = self._choice("The governor resumes every task", "safety", "resume")
            items.append(_item(None, "The whole system is paused", self._reason(pause), resume))
        return items

    def _waiting_on(self, task: int) -> Iterator[Json]:
        scope = self._index.scopes[task]
        for pause in (scope.pause, self._index.scopes[SYSTEM].pause):
            if pause and pause.state is Safety.SHUTDOWN:
                close = self._choice("Its sponsor takes back the unspent bounty", "claim")
                yield _item(task, f"Task {task} is shut down", self._reason(pause), close)
                return
        if (step := scope.split_step) is not None:
            resolve = ("task", "resolve", task, "ANSWER", "--step", step)
            yield _item(
                task,
                f"Task {task} is split at step {step:,}",
                "the rounds ran out with no answer far enough ahead",
                self._choice("Decide it, with your answer in place of ANSWER", *resolve),
                self._choice("Or ask the voters again", "task", "reopen", task, "--step", step),
                step=step,
            )
        if pause := scope.pause:
            who = "sponsor" if pause.reading else "governor"
            resume = self._choice(f"Once the cause is fixed, the {who} resumes it", "safety", "resume", task)
            yield _item(task, f"Task {task} is paused", self._reason(pause), resume)

    def _oracle(self, head: int) -> Json:
        parts = self._index.deployment
        tone = parts.ans.read("toneOf", SYSTEM)
        silent = self._time(head) > tone.read_at + parts.brake.read("ORACLE_SILENCE")
        return {"time": tone.read_at, "vti": tone.vti, "silent": silent}

    def _choice(self, purpose: str, *words: object) -> Json:
        return {"purpose": purpose, "command": self._session.command(*words)}

    def _pause(self, scope: int, pause: Pause) -> Json:
        shutdown = pause.state is Safety.SHUTDOWN
        return {
            "title": f"{'system ' if scope == SYSTEM else ''}{'shut down' if shutdown else 'paused'}",
            "shutdown": shutdown,
            "reason": self._reason(pause),
            "start": self._time(pause.block),
            "end": pause.end_block and self._time(pause.end_block),
        }

    def _reason(self, pause: Pause) -> str:
        if pause.reading is None:
            return who_stopped(self._index.deployment, pause.state, pause.by)
        return f"The oracle read a VTI of {pause.reading.vti}. {self._words(pause.reading.evidence)}"

    def _words(self, evidence: bytes) -> str:
        # Cached for a while, or each refresh would wait for a gateway that lacks the block.
        return self._remembered(evidence, time.monotonic() // RETRY_SECONDS).words


def peaks(readings: Sequence[PostedReading]) -> list[PostedReading]:
    """About MAX_POINTS of the readings at most, since each costs a request: the lows and highs, and the last."""
    # A power of two, so that the same ones are kept as more arrive.
    run = 1 << (2 * len(readings) // MAX_POINTS).bit_length()
    runs = (readings[start : start + run] for start in range(0, len(readings), run))
    kept = {pick(each, key=attrgetter("vti")) for each in runs for pick in (min, max)} | set(readings[-1:])
    return [reading for reading in readings if run <= 2 or reading in kept]


def _item(task: int | None, title: str, reason: str, *choices: Json, step: int | None = None) -> Json:
    return {"task": task, "step": step, "title": title, "reason": reason, "choices": choices}
