"""One run from start to end: find or fund the task, put it to the voters, and write the output."""

import hashlib
import json
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Status, Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.urls import parse_url
from vagusmaker.files import kept_note
from vagusmaker.history import results
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.registry import put_spec
from vagusmaker.taskfile import LONGEST_STALL
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.offers import describe_plan, describe_weights, make_offer
from vagusmaker_runner.run.output import ResultsCopy, write_output
from vagusmaker_runner.run.request import RunRequest
from vagusmaker_runner.run.result import RunResult, Summarize, report
from vagusmaker_runner.run.roster import addresses_for, first_seated, restore_roster, senders_for
from vagusmaker_runner.run.voter_checks import try_voters
from vagusmaker_runner.run.work import Work, as_stored, work
from vagusmaker_runner.run_index import RunIndex
from vagusmaker_runner.worker import Worker


async def run_job(request: RunRequest, summarize: Summarize) -> RunResult:
    async with Worker() as worker:
        job = await worker.run(Job, request, worker)
        with closing(ReplyStore(job.replies_file)) as replies:
            task = await worker.run(job.earlier_task) or await job.new_task(replies)
            work, kept = await job.work_and_write(task, replies)
        return await worker.run(job.report, task, work, kept, summarize)


def _opinion(voter: VoterSettings) -> tuple[str | float, ...]:
    """The settings that shape a voter's answers. The others can change while a task is under way."""
    extras = voter.model_dump_json(include={"reasoning_effort", "extra"})
    return voter.model, voter.temperature, voter.max_tokens, *([extras] if extras != "{}" else [])


class Job:
    """Its constructor and plain methods block, so they run in the worker."""

    def __init__(self, request: RunRequest, worker: Worker) -> None:
        self._request = request
        self._worker = worker
        self._say = request.say
        self._session, self._file, roster = request.open(worker.resources)
        # Sorted, so that the order in which voters are named does not matter.
        self._roster = sorted(roster, key=lambda voter: (_opinion(voter), voter.url))
        self._plan = self._file.plan(len(roster))
        self._voters_were_tried = False

        session = self._session
        offer = make_offer(self._file, self._plan, session.token(), [], session.account("relay").address)
        if "stall_time" not in self._file.settings.model_fields_set:
            # Here a dead voter shows in its own failed request, so a stall clock could only stop a slow one.
            offer = replace(offer, stall_time=LONGEST_STALL)
        self._offer = offer

        terms = [offer.bounty, offer.error_rate, offer.relay_share, offer.max_undecided, offer.stall_time]
        spec = [put_spec(session.store, offer.kind), offer.kind.rules().runtime.hex(), bool(request.ipfs)]
        identity = ["run", spec, offer.rule, terms, list(map(_opinion, self._roster))]
        # A server may come back from an outage at another URL. But one name can also mean different models
        # at two URLs, so finished answers are reused only for the same URLs.
        self._at_any_url = worker.resources.enter_context(RunIndex(session, identity))
        self._at_these_urls = RunIndex(session, [identity, [voter.url for voter in self._roster]])
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        self.replies_file = session.home.path / "runs" / f"{name}.sqlite"
        self._trial_calls_file = session.home.path / "calls" / f"{name}.json"

    def earlier_task(self) -> Task | None:
        """The task that the same request finished, or left unfinished."""
        task = self._at_these_urls.latest()
        if task and task.view().status in (Status.COMPLETED, Status.FAILED):
            self._say(f"Task {task.id} has finished already, so no model is asked.")
        elif task := self._at_any_url.find():
            self._say(f"Going on with task {task.id} from step {task.view().step:,}.")
            self._at_these_urls.note(task)
        return task

    async def new_task(self, replies: ReplyStore) -> Task:
        """Show the plan, try each voter, and fund the task."""
        run, kind = self._worker.run, self._file.kind
        addresses = await run(self._take_over_lost_task)
        if not addresses:
            addresses = await run(addresses_for, self._session.home, self._roster)
            if await run(self._at_any_url.latest):  # that task has ended, so this one asks afresh
                for address, voter in zip(addresses, self._roster, strict=True):
                    replies.forget(as_stored(voter, address))
        self._offer = replace(self._offer, voters=addresses)
        await run(self._show_plan)

        self._say("Trying each voter.")
        budget = CallBudget(self._trial_calls_file, self._request.max_calls)
        try:
            first = Question(0, kind.start())
            self._roster = await try_voters(self._roster, kind, first, budget, self._say, need_answer=True)
        except ModelUnavailable as error:
            raise BadInput(f"{error} (nothing was funded)") from None
        self._voters_were_tried = True
        return await run(self._fund)

    async def work_and_write(self, task: Task, replies: ReplyStore) -> tuple[Work, Path | None]:
        """The output is written however the work ends. Also returns where an old output was kept."""
        run, out = self._worker.run, self._request.out
        copy = self._worker.resources.enter_context(closing(ResultsCopy(task, self._session.home.path)))
        try:
            await run(copy.catch_up)
            done = await self._work(task, replies, copy)
            kept = await run(write_output, results(task), self._file, out)
        except BaseException:
            with suppress(VagusError):  # the first failure is the one to report
                kept = await run(write_output, copy, self._file, out)
                self._say(
                    f"The answers so far are in {out}. Run the same command again to go on.{kept_note(kept)}"
                )
            raise
        if kept:
            self._say(kept_note(kept).strip())
        return done, kept

    def report(self, task: Task, done: Work, kept: Path | None, summarize: Summarize) -> RunResult:
        noted = self._at_any_url.noted()
        if noted and noted.created == task.created_hash and task.view().status.ended:
            self._at_any_url.note(task)  # without its seats, so that other URLs cannot take its replies over
        names = {sender.address: voter.name for sender, voter in self._seats(task).items()}
        calls = self._budget(task).used
        return report(
            self._session, self._request, task, self._file.kind, done, names, kept, calls, summarize
        )

    async def _work(self, task: Task, replies: ReplyStore, copy: ResultsCopy) -> Work:
        run, session, kind = self._worker.run, self._session, self._file.kind
        if not (await run(task.view)).takes_votes:
            return Work()
        seats = await run(self._seats, task)
        names = {sender.address: voter.name for sender, voter in seats.items()}
        restore = partial(restore_roster, session, task, names)
        if not await run(restore):
            return Work(too_few_seats=True)

        view, budget = await run(task.view), self._budget(task)
        seats = {sender: voter for sender, voter in seats.items() if sender.address in view.voters}
        if not self._voters_were_tried:
            question = await run(task.question, kind, view.step, view.state)
            try:
                tried = await try_voters(
                    list(seats.values()), kind, question, budget, self._say, need_answer=False
                )
            except ModelUnavailable as error:
                return Work(outages=[str(error)])
            seats = dict(zip(seats, tried, strict=True))
        with self._request.progress(view.step, kind.steps) as on_pulse:
            return await work(session, task, kind, seats, budget, replies, on_pulse, copy.catch_up, restore)

    def _take_over_lost_task(self) -> list[str]:
        """The seats of an unfinished task that the devnet has lost, if there is one. Its replies go with them."""
        lost, here = self._at_any_url.noted(), self._at_these_urls.noted()
        if (
            not lost
            or self._at_any_url.latest()
            or not (lost.voters or (here and here.created == lost.created))
        ):
            return []
        self._say(
            f"The chain no longer has task {lost.task}, so a new task takes its place. "
            "The replies that were paid for are used again, and their calls still count."
        )
        with suppress(FileNotFoundError):
            self._calls_file(lost.task, lost.created).replace(self._trial_calls_file)
        return list(lost.voters)

    def _show_plan(self) -> None:
        roster = self._roster
        names = dict(zip(self._offer.voters, (voter.name for voter in roster), strict=True))
        weights = describe_weights(self._session.deployment, names)
        servers = [parse_url(voter.url).server for voter in roster]
        self._say(describe_plan(self._offer, self._plan, len(roster), self._request.ipfs, servers, weights))
        for voter in roster:
            if voter.temperature == 0:
                self._say(
                    f"At temperature 0, {voter.name} gives the same answer in every round, "
                    "so the real risk is higher than the plan says."
                )

    def _fund(self) -> Task:
        task = self._session.create_task(self._session.sender("sponsor"), self._offer)
        self._at_any_url.note(task, voters=self._offer.voters)
        self._at_these_urls.note(task)
        self._trial_calls_file.replace(self._calls_file(task.id, task.created_hash))
        self._say(f"Task {task.id} is funded.")
        return task

    def _seats(self, task: Task) -> dict[Sender, VoterSettings]:
        senders = senders_for(self._session, first_seated(task, len(self._roster)))
        return dict(zip(senders, self._roster, strict=True))

    def _budget(self, task: Task) -> CallBudget:
        return CallBudget(self._calls_file(task.id, task.created_hash), self._request.max_calls)

    def _calls_file(self, task_id: int, created_hash: str) -> Path:
        return self._trial_calls_file.with_stem(f"{task_id}-{created_hash[2:18]}")
