"""Putting a funded task to its voters, until it ends or cannot go on."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.kinds.base import Kind, Question
from vagusmaker_agents.models.base import ModelUnavailable, OutOfCalls, Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore, TimedReply
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.local_network import LocalNetwork, Seat, Stop
from vagusmaker_runner.progress import Pulse
from vagusmaker_runner.run.voter_checks import DiscardWatch
from vagusmaker_runner.session import Session

OnReply = Callable[[VoterSettings, Question, Reply], None]


@dataclass
class Work:
    """What ended the work, where the chain does not show it."""

    outages: list[str] = field(default_factory=list)
    too_few_seats: bool = False


def as_stored(voter: VoterSettings, address: str) -> VoterSettings:
    """Replies are kept under the voter's seat, since its name and URL may change during a task."""
    return voter.model_copy(update={"name": address, "url": ""})


class _Stoppable(EndpointModel):
    """Once one request has used up its retries, all the others fail at once and do not repeat them.

    Each reply is kept in `replies`, since a journal forgets what has settled and a devnet can lose its blocks.
    """

    def __init__(
        self, voter: VoterSettings, address: str, budget: CallBudget, replies: ReplyStore, on_reply: OnReply
    ) -> None:
        super().__init__(voter, budget)
        self.failure: str | None = None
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
        if not self.failure:
            try:
                async with asyncio.timeout(None) as request:
                    self._requests.add(request)
                    try:
                        return await super().sample(question, prompt, seed)
                    finally:
                        self._requests.discard(request)
            except TimeoutError:
                pass
            except OutOfCalls as error:
                # The requests in flight are paid for, so they may finish.
                self.failure = str(error)
            except ModelUnavailable as error:
                self.stop(str(error))
        raise ModelUnavailable(self.failure)

    def stop(self, reason: str) -> None:
        self.failure = self.failure or reason
        while self._requests:
            self._requests.pop().reschedule(0)


async def work(
    session: Session,
    task: Task,
    kind: Kind,
    voters: Mapping[Sender, VoterSettings],
    budget: CallBudget,
    replies: ReplyStore,
    on_pulse: Callable[[Pulse], None],
    on_settled: Callable[[], None],
    restore_roster: Callable[[], bool],
) -> Work:
    """`restore_roster` is called when the roster has changed, and says whether the seats can go on."""
    watch = DiscardWatch(kind, len(voters))

    def on_reply(voter: VoterSettings, question: Question, reply: Reply) -> None:
        if reason := watch.add(voter, question, reply):
            for model in models.values():
                model.stop(reason)

    models = {
        sender: _Stoppable(voter, sender.address, budget, replies, on_reply)
        for sender, voter in voters.items()
    }
    seats = [Seat(sender, models[sender], voter.max_tokens) for sender, voter in voters.items()]
    try:
        with closing(LocalNetwork(session, task, kind, seats, need_all=True)) as network:
            watch.begun = {step for node in network.nodes for step, _, _ in node.journal.entries}
            while True:
                roster = task.view().voters
                stop = await _settle_if_cancelled(network.run(on_pulse, on_settled), models.values())
                if not stop.stalled:
                    return Work()
                if stop.view.voters == roster:
                    failures = [model.failure for model in models.values() if model.failure]
                    return Work(outages=list(dict.fromkeys(failures or stop.absent.values())))
                if not await asyncio.to_thread(restore_roster):
                    return Work(too_few_seats=True)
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
