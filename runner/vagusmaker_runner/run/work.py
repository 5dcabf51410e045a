"""Putting a funded task to its voters until it ends or cannot go on, and writing out what they decided."""

import asyncio
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO

import msgpack

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.files import kept_note
from vagusmaker.history import History, StepResult, decided_steps, results
from vagusmaker.kinds.base import Question
from vagusmaker.tables.answers import RowResult
from vagusmaker.tables.writer import write_records
from vagusmaker.taskfile import TaskFile
from vagusmaker_agents.models.base import ModelUnavailable, OutOfCalls, Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore, TimedReply
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.local_network import LocalNetwork, Seat, Stop
from vagusmaker_runner.progress import OnPulse, Pulse, Say
from vagusmaker_runner.run.job import Job, as_stored
from vagusmaker_runner.run.roster import can_decide, first_senders, restore_roster
from vagusmaker_runner.run.voter_checks import DiscardWatch, try_voters

OnReply = Callable[[VoterSettings, Question, Reply], None]

# How long a voter that is down is left alone before one request tries it again.
RETRY_SECONDS = 5


class ResultsCopy:
    """A task's decided steps, copied to disk as they settle, so that there is an output even if the chain dies."""

    def __init__(self, task: Task, file: IO[bytes]) -> None:
        self._task = task
        self._history, self._cursor = History(task), task.cursor()
        self._file = file
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            for settlement, count in decided_steps(self._task, self._cursor.poll(), self._history):
                self._file.writelines(msgpack.packb(settlement.result(index)) for index in range(count))

    def __iter__(self) -> Iterator[StepResult]:
        with self._lock:
            self._file.seek(0)
            yield from map(StepResult._make, msgpack.Unpacker(self._file))


def write_output(results: Iterable[StepResult], file: TaskFile, out: Path) -> Path | None:
    """Returns where an old file of that name was kept, if writing would have lost any of it."""
    kind = file.kind
    rows = (
        RowResult(
            kind.show(each.answer) if each.answer else "", each.status, each.votes_for, each.votes_against
        )
        for each in results
    )
    if kind.table_origin:
        return kind.table_origin.write_answers(out, rows, file.inputs)
    records = ((step, *row) for step, row in enumerate(rows))
    return write_records(out, ["step", *RowResult._fields], records, file.inputs)


class _Stoppable(EndpointModel):
    """Once one request has used up its retries, all the others fail at once and do not repeat them.

    The voter is then away, and one request at a time tries it again. After `stop`, none does.
    Each reply is kept in `replies`, since a journal forgets what has settled and a devnet can lose its blocks.
    """

    def __init__(
        self, voter: VoterSettings, address: str, budget: CallBudget, replies: ReplyStore, on_reply: OnReply
    ) -> None:
        super().__init__(voter, budget)
        self.failure: str | None = None
        self.is_stopped = False
        self._retry_at = 0.0
        self._stored = as_stored(voter, address)
        self._replies = replies
        self._on_reply = on_reply
        self._requests: set[asyncio.Timeout] = set()

    async def sample(self, question: Question, prompt: str, seed: int) -> Reply:
        if kept := self._replies.get(self._stored, prompt, seed):
            return kept.reply
        started = time.monotonic()
        reply = await self._sample_unless_stopped(question, prompt, seed)
        self._replies.put(self._stored, prompt, seed, TimedReply(reply, time.monotonic() - started))
        self._on_reply(self._voter, question, reply)
        return reply

    async def _sample_unless_stopped(self, question: Question, prompt: str, seed: int) -> Reply:
        is_retry = not (self.is_stopped or self._requests) and time.monotonic() > self._retry_at
        if is_retry or not self.failure:
            try:
                async with asyncio.timeout(None) as request:
                    self._requests.add(request)
                    try:
                        reply = await super().sample(question, prompt, seed)
                    finally:
                        self._requests.discard(request)
                self.failure = self.failure if self.is_stopped else None
                return reply
            except TimeoutError:
                pass
            except OutOfCalls as error:
                # The requests in flight are paid for, so they may finish.
                self.failure, self.is_stopped = str(error), True
            except ModelUnavailable as error:
                self._fail(str(error))
        raise ModelUnavailable(self.failure)

    def stop(self, reason: str) -> None:
        self._fail(reason)
        self.is_stopped = True

    def _fail(self, reason: str) -> None:
        self.failure, self._retry_at = self.failure or reason, time.monotonic() + RETRY_SECONDS
        while self._requests:
            self._requests.pop().reschedule(0)


class _Attendance:
    """Says whether the work may go on without the voters that are away, and tells the user when it does."""

    def __init__(self, task: Task, models: Mapping[str, _Stoppable], say: Say) -> None:
        self.seats = len(models)
        self._can_decide = cache(partial(can_decide, task))
        self._models, self._say = models, say
        self._named: set[str] = set()

    def may_spare(self, voters: Collection[str]) -> bool:
        if any(model.is_stopped for model in self._models.values()):
            return False
        return self._can_decide(self.seats, len(voters))

    def report(self) -> None:
        away = {voter for voter, model in self._models.items() if model.failure}
        for voter in self._named - away:
            self._say(f"Voter {self._models[voter].name} is answering again.")
        self._named &= away
        if away - self._named and self.may_spare(away):
            for model in map(self._models.__getitem__, away - self._named):
                self._say(f"Going on without {model.name} until it answers again: {model.failure}.")
            self._named = away


@dataclass
class Work:
    job: Job
    task: Task
    replies: ReplyStore
    # What ended the work, where the chain does not show it.
    outages: list[str] = field(default_factory=list)
    too_few_seats: bool = False
    # Where an old output was kept.
    kept: Path | None = None

    @cached_property
    def seats(self) -> dict[Sender, VoterSettings]:
        """The seats that the task was created with. The first use reads the chain."""
        senders = first_senders(self.job.session, self.task, len(self.job.roster))
        return dict(zip(senders, self.job.roster, strict=True))

    @property
    def names(self) -> dict[str, str]:
        return {sender.address: voter.name for sender, voter in self.seats.items()}

    @property
    def budget(self) -> CallBudget:
        return CallBudget(
            self.job.calls_file(self.task.id, self.task.created_hash), self.job.request.max_calls
        )

    async def run(self) -> None:
        """The output is written however the work ends."""
        job = self.job
        run, say, out = job.worker.run, job.say, job.request.out
        file = tempfile.TemporaryFile(dir=job.session.home.path)  # noqa: SIM115
        copy = ResultsCopy(self.task, job.worker.resources.enter_context(file))
        await run(copy.catch_up)
        try:
            if (await run(self.task.view)).takes_votes and await run(self._restore_roster):
                await self._try_and_vote(copy)
            self.kept = await run(write_output, results(self.task), job.file, out)
        except BaseException:
            with suppress(VagusError):  # the first failure is the one to report
                kept = await run(write_output, copy, job.file, out)
                say(f"The answers so far are in {out}. Run the same command again to go on.{kept_note(kept)}")
            raise
        if self.kept:
            say(kept_note(self.kept).strip())

    def _restore_roster(self) -> bool:
        self.too_few_seats = not restore_roster(self.job.session, self.task, self.names)
        return not self.too_few_seats

    async def _try_and_vote(self, copy: ResultsCopy) -> None:
        job, kind = self.job, self.job.file.kind
        view = await job.worker.run(self.task.view)
        senders = [sender for sender in self.seats if sender.address in view.voters]
        voters = [self.seats[sender] for sender in senders]
        if not job.voters_were_tried:
            question = await job.worker.run(self.task.question, kind, view.step, view.state)
            may_spare = partial(can_decide, self.task, len(voters))
            try:
                voters = await try_voters(voters, kind, question, self.budget, job.say, False, may_spare)
            except ModelUnavailable as error:
                self.outages = [str(error)]
                return
        with job.request.progress(view.step, kind.steps) as on_pulse:
            await self._vote(dict(zip(senders, voters, strict=True)), on_pulse, copy)

    async def _vote(
        self, voters: Mapping[Sender, VoterSettings], on_pulse: OnPulse, copy: ResultsCopy
    ) -> None:
        run, task, kind = self.job.worker.run, self.task, self.job.file.kind
        watch = DiscardWatch(kind, len(voters))

        def on_reply(voter: VoterSettings, question: Question, reply: Reply) -> None:
            if reason := watch.add(voter, question, reply):
                for model in models.values():
                    model.stop(reason)

        models = {
            sender: _Stoppable(voter, sender.address, self.budget, self.replies, on_reply)
            for sender, voter in voters.items()
        }
        seats = [Seat(sender, models[sender], voter.max_tokens) for sender, voter in voters.items()]
        attendance = _Attendance(
            task, {sender.address: model for sender, model in models.items()}, self.job.say
        )

        def report(pulse: Pulse) -> None:
            attendance.report()
            loads = [model.load for model in models.values()]
            on_pulse(pulse._replace(voters=loads, unit="rows" if kind.table_origin else "steps"))

        try:
            with closing(
                await run(LocalNetwork, self.job.session, task, kind, seats, attendance.may_spare)
            ) as network:
                watch.begun = {step for node in network.nodes for step, _, _ in node.journal.entries}
                while True:
                    roster = (await run(task.view)).voters
                    attendance.seats = sum(map(bool, roster))
                    stop = await _settle_if_cancelled(network.run(report, copy.catch_up), models.values())
                    if stop.stalled and stop.view.voters == roster:
                        failures = [model.failure for model in models.values() if model.failure]
                        self.outages = list(dict.fromkeys(failures or stop.absent.values()))
                        return
                    if not (stop.stalled and await asyncio.to_thread(self._restore_roster)):
                        return
        finally:
            await asyncio.gather(*(model.close() for model in models.values()))


async def _settle_if_cancelled(run: Coroutine[None, None, Stop], models: Iterable[_Stoppable]) -> Stop:
    """Ctrl-C stops the models and not the relay, which then settles the steps that are already decided."""
    running = asyncio.create_task(run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        for model in models:
            model.stop("it was interrupted")
        await running
        raise
