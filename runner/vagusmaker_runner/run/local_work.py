"""Putting a task to the user's own models, which may go down and come back."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import closing
from functools import cache, partial
from typing import TYPE_CHECKING

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.kinds.base import Pass, Prompt, Question
from vagusmaker_agents.models.base import Load, ModelUnavailable, OutOfCalls, Reply
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore, TimedReply
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.local_network import LocalNetwork, Seat, Stop
from vagusmaker_runner.progress import OnPulse, Pulse, Say
from vagusmaker_runner.run.roster import as_stored, can_decide, first_senders, restore_roster
from vagusmaker_runner.run.voter_checks import DiscardWatch, patient, try_voters
from vagusmaker_runner.run.work import Work

if TYPE_CHECKING:
    from vagusmaker_runner.run.local_job import LocalJob

OnReply = Callable[[VoterSettings, Question, Reply], None]

# How long a voter that is down is left alone before one request tries it again.
RETRY_SECONDS = 5


class _Stoppable:
    """Once one request has used up its retries, all the others fail at once and do not repeat them.

    The voter is then away, and one request at a time tries it again. After `stop`, none does.
    Each reply is kept in `replies`, since a journal forgets what has settled and a devnet can lose its blocks.
    """

    def __init__(
        self, voter: VoterSettings, model: EndpointModel, address: str, replies: ReplyStore, on_reply: OnReply
    ) -> None:
        self._voter, self._model, self.name = voter, model, model.name
        self.failure: str | None = None
        self.is_stopped = False
        self._retry_at = 0.0
        self._stored = as_stored(voter, address)
        self._replies = replies
        self._on_reply = on_reply
        self._requests: set[asyncio.Timeout] = set()

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        return self._model.settings

    @property
    def concurrency(self) -> int:
        return self._model.concurrency

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        if kept := self._replies.get(self._stored, prompt, seed):
            return kept.reply
        started = time.monotonic()
        reply = await self._sample_unless_stopped(question, prompt, seed)
        await self._replies.put(self._stored, prompt, seed, TimedReply(reply, time.monotonic() - started))
        self._on_reply(self._voter, question, reply)
        return reply

    async def _sample_unless_stopped(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        is_retry = not (self.is_stopped or self._requests) and time.monotonic() > self._retry_at
        if is_retry or not self.failure:
            try:
                async with asyncio.timeout(None) as request:
                    self._requests.add(request)
                    try:
                        reply = await self._model.sample(question, prompt, seed)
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


class LocalWork(Work):
    job: "LocalJob"

    def __init__(self, job: "LocalJob", job_pass: Pass, task: Task) -> None:
        super().__init__(job, job_pass, task)
        voters = job.voters[job_pass]
        # The seats that the task was created with.
        self._seats = dict(zip(first_senders(job.session, task, len(voters)), voters, strict=True))

    async def _get_votes(self) -> None:
        if await self.job.worker.run(self._restore_roster):
            with closing(ReplyStore(self.job.replies_file(self._pass))) as replies:
                await self._try_and_vote(replies)

    def _restore_roster(self) -> bool:
        session, task = self.job.session, self.task
        names = {sender.address: voter.name for sender, voter in self._seats.items()}
        if restore_roster(session, task, names):
            return True
        seated = task.view().voters
        gone = [voter for voter in names if voter not in seated]
        self.obstacles = [
            f"too few seats are left after the loss of {', '.join(map(names.__getitem__, gone))}"
        ]
        self.cures = [session.command("task", "admit", task.id, *gone)]
        return False

    async def _try_and_vote(self, replies: ReplyStore) -> None:
        job, kind = self.job, self.kind
        view = await job.worker.run(self.task.view)
        seated = {sender: voter for sender, voter in self._seats.items() if sender.address in view.voters}
        untried = [voter for voter in seated.values() if voter.name not in job.tried]
        if kind.open_ended:  # its next question has most likely been paid for
            job.tried |= {voter.name: patient(voter) for voter in untried}
        elif untried:
            question = await job.worker.run(self.task.question, kind, view.step, view.state)
            may_spare = partial(can_decide, self.task, len(seated))
            try:
                tried = await try_voters(untried, kind, question, job.budget, job.say, False, may_spare)
            except ModelUnavailable as error:
                self.obstacles = [str(error)]
                return
            job.tried |= {voter.name: voter for voter in tried}
        for model in () if self._on_pulse else job.models.values():  # a new progress bar counts from zero
            model.load = Load(model.name)
        with self._progress(view.step) as on_pulse:
            await self._vote(
                {sender: job.tried[voter.name] for sender, voter in seated.items()}, on_pulse, replies
            )

    async def _vote(
        self, voters: Mapping[Sender, VoterSettings], on_pulse: OnPulse, replies: ReplyStore
    ) -> None:
        run, task, kind = self.job.worker.run, self.task, self.kind
        watch = DiscardWatch(kind, len(voters))

        def on_reply(voter: VoterSettings, question: Question, reply: Reply) -> None:
            if reason := watch.add(voter, question, reply):
                for model in models.values():
                    model.stop(reason)

        models = {
            sender: _Stoppable(voter, self.job.model_of(voter), sender.address, replies, on_reply)
            for sender, voter in voters.items()
        }
        seats = [Seat(sender, models[sender], voter.max_tokens) for sender, voter in voters.items()]
        attendance = _Attendance(
            task, {sender.address: model for sender, model in models.items()}, self.job.say
        )

        def report(pulse: Pulse) -> None:
            attendance.report()
            loads = [model.load for model in self.job.models.values()]
            on_pulse(pulse._replace(voters=loads))

        def interrupt() -> None:
            for model in models.values():
                model.stop("it was interrupted")
            if feed:
                feed.interrupt()

        feed, catch_up = self._desk.feed if self._desk else None, (self._desk or self.follower).catch_up
        with closing(
            await run(LocalNetwork, self.job.session, task, kind, seats, attendance.may_spare, feed)
        ) as network:
            watch.begun = {step for node in network.nodes for step, _, _ in node.journal.entries}
            while True:
                roster = (await run(task.view)).voters
                attendance.seats = sum(map(bool, roster))
                stop = await _settle_if_cancelled(network.run(report, catch_up), interrupt)
                if stop.stalled and stop.view.voters == roster:
                    failures = [model.failure for model in models.values() if model.failure]
                    self.obstacles = list(dict.fromkeys(failures or stop.absent.values()))
                    return
                if not (stop.stalled and await asyncio.to_thread(self._restore_roster)):
                    return


async def _settle_if_cancelled(run: Coroutine[None, None, Stop], interrupt: Callable[[], None]) -> Stop:
    """Ctrl-C stops the models and not the relay, which then settles the steps that are already decided."""
    running = asyncio.create_task(run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        interrupt()
        await running
        raise
