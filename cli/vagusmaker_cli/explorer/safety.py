"""What the explorer shows of the safety layer: the VTI over time, and what waits for a person."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

from vagusmaker.chain import events
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety, Status
from vagusmaker.history import Pause, PostedReading
from vagusmaker_cli.explorer.index import Index, Scope, position
from vagusmaker_cli.explorer.tasks import TaskReport, retry_period
from vagusmaker_runner import Json
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.safety.status import read_cause, who_stopped
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.details import task_details

MAX_POINTS = 300
START_AGAIN = (
    "start the voters again, by giving the same run or demo command again. "
    "Nodes that are still running go on by themselves."
)


class SafetyReport:
    def __init__(self, session: Session, index: Index) -> None:
        self._session = session
        self._index = index
        self.time = lru_cache(maxsize=2**16)(session.chain.block_time)
        # Cached for a while, or each refresh would wait for a gateway that lacks the block.
        self._cause = lru_cache(maxsize=2**12)(lambda evidence, _period: read_cause(session.store, evidence))
        self._split = lru_cache(maxsize=64)(lambda task, _when: task_details(session, task).data["split"])

    def tone(self, task: int, first: int, head: int) -> Json:
        """From block `first` to the task's end, or to `head` if it has not ended."""
        own, system = self._index.scopes[task], self._index.scopes[SYSTEM]
        last = own.end_block or head
        pauses = own.pauses + [
            pause for pause in system.pauses if pause.block <= last and (pause.end_block or last) >= first
        ]
        # Resuming voids the readings before it.
        voided = [
            PostedReading(pause.end_block, 0, b"")
            for pause in own.pauses
            if pause.end_block and pause.resumed
        ]
        points = peaks(sorted(voided + own.readings, key=attrgetter("block")))
        latest = points[-1] if points and points[-1].vti and not own.end_block else None
        since = self.time(first)
        return {
            "since": since,
            "until": max(self.time(max([last, *(point.block for point in points)])), since + 1),
            "readings": [(self.time(point.block), point.vti) for point in points],
            # The reading that is in force, if it is above 0.
            "latest": latest and {"vti": latest.vti, "reason": self._why(task, latest)},
            "oracle": None if own.end_block else self._oracle(head),
            "pauses": [
                (self.time(each.block), each.end_block and self.time(each.end_block)) for each in pauses
            ],
        }

    def waiting(self, reports: Sequence[TaskReport], with_commands: bool) -> list[Json]:
        """What blocks these tasks, with each split before the pause that it caused."""
        running = [report for report in reports if report.scope.end_block is None]
        items = [item for report in running for item in self._waiting_on(report, with_commands)]
        pause = self._index.scopes[SYSTEM].pause
        if running and pause and pause.state is Safety.DANGER:
            resume = choice("The governor resumes every task", self._session.command("safety", "resume"))
            items.append(notice(None, "The whole system is paused", self.reason(SYSTEM, pause), resume))
        return items if with_commands else [item | {"choices": [], "then": None} for item in items]

    def reason(self, scope: int, pause: Pause) -> str:
        if pause.reading is None:
            return who_stopped(self._index.deployment, pause.state, pause.by)
        return f"The oracle read a VTI of {pause.reading.vti}. {self._why(scope, pause.reading)}"

    def _waiting_on(self, report: TaskReport, with_commands: bool) -> Iterator[Json]:
        task, scope, session = report.id, report.scope, self._session
        for owner in (task, SYSTEM):
            if (pause := self._index.scopes[owner].pause) and pause.state is Safety.SHUTDOWN:
                close = choice("Its sponsor takes back the unspent bounty", session.command("claim"))
                yield notice(task, f"Task {task} is shut down", self.reason(owner, pause), close)
                return
        then = {"then": f"Then {START_AGAIN}"}
        if (step := scope.split_step) is not None:
            title, reason = (
                f"Task {task} is split at {report.place(step)}",
                "The rounds ran out with no answer far enough ahead.",
            )
            choices = self._ways_out(report) if with_commands else []
            yield notice(task, title, reason, *choices, step=step) | ({} if scope.pause else then)
        if pause := scope.pause:
            who = "sponsor" if pause.reading else "governor"
            resume = choice(
                f"Once the cause is dealt with, the {who} resumes it", resume_command(session, task)
            )
            yield notice(task, f"Task {task} is paused", self.reason(task, pause), resume) | then
        elif step is None and awaits_voters(scope):
            reason = f"It can go on, and no vote has come since. Now {START_AGAIN}"
            yield notice(task, f"Task {task} waits for its voters", reason) | {"awaits_voters": True}

    def _ways_out(self, report: TaskReport) -> list[Json]:
        """Whole commands only: one with a placeholder would record that as the answer, for good."""
        split = self._split(report.task, (report.scope.split_step, report.scope.attempt, retry_period()))
        if not split:  # it was decided in a block that is not yet safe
            return []
        choices = [
            choice(f"Decide for this answer, which has {each['share']:.0%} of the weight", each["command"])
            | {"answer": each["answer"], "problem": each["problem"]}
            for each in split["candidates"]
        ]
        return [*choices, choice("Or ask the voters again", split["reopen"])]

    def _oracle(self, head: int) -> Json:
        parts = self._index.deployment
        tone = parts.ans.read("toneOf", SYSTEM)
        silent = self.time(head) > tone.read_at + parts.brake.read("ORACLE_SILENCE")
        return {"time": tone.read_at, "vti": tone.vti, "silent": silent}

    def _why(self, scope: int, reading: PostedReading) -> str:
        """The oracle's words are in the present tense, so they are not used for a split that is over."""
        split, is_over = None, False
        for event in self._index.scopes[scope].notable:
            if event.block <= reading.block and isinstance(event, events.StepSplit):
                split = event
            elif split and isinstance(event, events.StepResolved | events.StepReopened | events.TaskEnded):
                split, is_over = (split, True) if event.block > reading.block else (None, False)
        return (
            "That was for a split, which is over."
            if is_over
            else self._cause(reading.evidence, retry_period()).words
        )


def is_held_up(index: Index, task: int) -> bool:
    scope = index.scopes[task]
    is_stopped = scope.pause or index.scopes[SYSTEM].pause or scope.split_step is not None
    return not scope.end_block and bool(is_stopped or awaits_voters(scope))


def awaits_voters(scope: Scope) -> bool:
    """Whether a person has cleared a split or a pause, and no votes have settled since."""
    for event in reversed(scope.notable):
        if isinstance(event, events.StepResolved | events.StepReopened | events.StateChanged):
            last = scope.settled[-1] if scope.settled else event
            return last.tx_hash == event.tx_hash or position(last) < position(event)
    return False


def why_it_ended(report: TaskReport, status: Status) -> str | None:
    scope, task = report.scope, report.task
    if status is Status.FAILED:
        what = (
            "asked all the questions that its budget allows"
            if task.terms.open_ended
            else "used all its steps"
        )
        return f"It {what} ({task.terms.steps:,}) without reaching its goal." + (
            " So some confirmed steps were legal but wrong. Raise the lead, or use better models."
        ) * (not task.terms.open_ended)
    if status is Status.CANCELLED and scope.pooled and scope.pooled.shortage:
        return f"The pool gave it up, since {scope.pooled.shortage.label}."
    if status is Status.CANCELLED:
        return f"Its sponsor or the governor cancelled it, after {scope.step:,} steps."
    pauses = (each.pause for each in (scope, report.index.scopes[SYSTEM]))
    shutdown = next((each for each in pauses if each and each.state is Safety.SHUTDOWN), None)
    return (
        who_stopped(task.deployment, shutdown.state, shutdown.by)
        if shutdown and status is Status.SHUTDOWN
        else None
    )


def peaks(readings: Sequence[PostedReading]) -> list[PostedReading]:
    """About MAX_POINTS of the readings at most, since each costs a request: the lows and highs, and the last."""
    # A power of two, so that the same ones are kept as more arrive.
    run = 1 << (2 * len(readings) // MAX_POINTS).bit_length()
    runs = (readings[start : start + run] for start in range(0, len(readings), run))
    kept = {pick(each, key=attrgetter("vti")) for each in runs for pick in (min, max)} | set(readings[-1:])
    return [reading for reading in readings if run <= 2 or reading in kept]


def choice(purpose: str, command: str | None) -> Json:
    return {"purpose": purpose, "command": command}


def notice(task: int | None, title: str, reason: str, *choices: Json, step: int | None = None) -> Json:
    address = task and f"tasks/{task}" + f"/steps/{step}" * (step is not None)
    return {"task": task, "address": address, "title": title, "reason": reason, "choices": choices}
