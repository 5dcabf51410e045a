"""One task file and its voters: find the task or fund it, and do the work."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.registry import put_spec
from vagusmaker.protocol.planning import Plan
from vagusmaker.taskfile import LONGEST_STALL, TaskFile
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.offers import describe_plan, describe_weights, make_offer
from vagusmaker_runner.progress import Progress
from vagusmaker_runner.run.roster import first_seated, mend_roster
from vagusmaker_runner.run.trial import try_voters
from vagusmaker_runner.run.voter_keys import accounts_for
from vagusmaker_runner.run.work import Work, work
from vagusmaker_runner.run_index import RunIndex
from vagusmaker_runner.session import Session
from vagusmaker_runner.signals import uninterrupted


def _opinion(voter: VoterSettings) -> tuple[str | float, ...]:
    """The settings that shape a voter's answers. The others can change while a task is under way."""
    extras = voter.model_dump_json(include={"reasoning_effort", "extra"})
    return voter.model, voter.temperature, voter.max_tokens, *([extras] if extras != "{}" else [])


class Job:
    def __init__(
        self,
        session: Session,
        file: TaskFile,
        plan: Plan,
        roster: Sequence[VoterSettings],
        max_calls: int | None,
        say: Callable[[str], None],
    ) -> None:
        self._session = session
        self._file = file
        self._plan = plan
        self._max_calls = max_calls
        self._say = say
        self._tried = False
        # Sorted, so that the order in which voters are named does not matter.
        self.roster = sorted(roster, key=lambda voter: (_opinion(voter), voter.url))

        token = session.token()
        self._offer = make_offer(file, plan, token, [], session.account("relay").address)
        if "stall_time" not in file.settings.model_fields_set:
            # Here a dead voter shows in its own failed request, so a stall clock could only stop a slow one.
            self._offer = replace(self._offer, stall_time=LONGEST_STALL)

    def obtain(self, stack: ExitStack, ipfs: str | None) -> Task:
        """The task that this job began before, or else a new one. `stack` holds it against a second run."""
        offer, session = self._offer, self._session
        terms = [offer.bounty, offer.error_rate, offer.relay_share, offer.max_undecided, offer.stall_time]
        spec = [put_spec(session.store, offer.kind), offer.kind.rules().runtime.hex(), bool(ipfs)]
        request = ["run", spec, offer.rule, terms, list(map(_opinion, self.roster))]
        # A server may come back from an outage at another URL. But one name can also mean different models
        # at two URLs, so finished answers are reused only for the same ones.
        exact = [request, [voter.url for voter in self.roster]]
        anywhere = stack.enter_context(RunIndex(session, request))
        here = RunIndex(session, exact)

        name = hashlib.sha256(json.dumps(request).encode()).hexdigest()[:32]
        self._replies = stack.enter_context(
            closing(ReplyStore(session.home.path / "runs" / f"{name}.sqlite"))
        )

        task = here.latest()
        if task and task.view().status in (Status.COMPLETED, Status.FAILED):
            self._say(f"Task {task.id} has finished already, so no model is asked.")
            return task
        if task := anywhere.find():
            self._say(f"Going on with task {task.id} from step {task.view().step:,}.")
        else:
            trial_calls = self._calls_file(name)
            self._leave_behind(anywhere, trial_calls)
            self._prepare(CallBudget(trial_calls, self._max_calls), ipfs)
            with uninterrupted():
                task = session.create_task(session.sender("sponsor"), self._offer)
                anywhere.note(task)
                trial_calls.replace(self._calls_file_of(task))
            self._say(f"Task {task.id} is funded.")
        here.note(task)
        return task

    def budget(self, task: Task) -> CallBudget:
        return CallBudget(self._calls_file_of(task), self._max_calls)

    def names(self, task: Task) -> dict[str, str]:
        """Each voter's name, by the address of its account."""
        senders = first_seated(self._session, task, len(self.roster))
        return {sender.address: voter.name for sender, voter in zip(senders, self.roster, strict=True)}

    def work(self, task: Task, progress: Progress, on_settled: Callable[[], None]) -> Work:
        session, kind, budget = self._session, self._file.kind, self.budget(task)
        view = task.view()
        if view.status is not Status.OPEN or view.safety is not Safety.SAFE:
            return Work()
        names = self.names(task)
        if not mend_roster(session, task, names, self._say):
            return Work(too_few_seats=True)

        seated = task.view().voters
        senders = first_seated(session, task, len(self.roster))
        session.give_gas_money(sender.address for sender in senders)
        voters = {
            each: voter for each, voter in zip(senders, self.roster, strict=True) if each.address in seated
        }
        if not self._tried:
            question = task.question(kind, view.step, view.state)
            try:
                tried = try_voters(
                    list(voters.values()), kind, question, budget, self._say, need_answer=False
                )
            except ModelUnavailable as error:
                return Work(outages=[str(error)])
            voters = dict(zip(voters, tried, strict=True))

        def mend() -> bool:
            return mend_roster(session, task, names, self._say)

        with progress(view.step, kind.steps) as on_pulse:
            return asyncio.run(
                work(session, task, kind, voters, budget, self._replies, on_pulse, on_settled, mend)
            )

    def _leave_behind(self, unfinished: RunIndex, trial_calls: Path) -> None:
        """A new task asks afresh after one that ended. After one that the chain lost, it takes over its replies."""
        if unfinished.latest():
            for voter in self.roster:
                self._replies.forget(voter)
        elif lost := unfinished.noted():
            self._say(
                f"The chain no longer has task {lost.task}, so a new task takes its place. "
                "The replies that were paid for are used again, and their calls still count."
            )
            with suppress(FileNotFoundError):
                self._calls_file(f"{lost.task}-{lost.created[2:18]}").replace(trial_calls)

    def _prepare(self, budget: CallBudget, ipfs: str | None) -> None:
        """Tell the user the plan, and refuse what cannot work."""
        kind, seats = self._file.kind, len(self.roster)
        addresses = [account.address for account in accounts_for(self._session.home, self.roster)]
        self._offer = replace(self._offer, voters=addresses)
        servers = [parse_url(voter.url).server for voter in self.roster]
        names = [voter.name for voter in self.roster]
        weights = describe_weights(self._session.deployment, dict(zip(addresses, names, strict=True)))
        self._say(describe_plan(self._offer, self._plan, seats, ipfs, servers, weights))
        for voter in self.roster:
            if voter.temperature == 0:
                self._say(
                    f"At temperature 0, {voter.name} repeats itself in every round, which the bound ignores."
                )

        self._say("Trying each voter.")
        try:
            first = Question(0, kind.start())
            self.roster = try_voters(self.roster, kind, first, budget, self._say, need_answer=True)
        except ModelUnavailable as error:
            raise BadInput(f"{error} (nothing was funded)") from None
        self._tried = True

    def _calls_file_of(self, task: Task) -> Path:
        return self._calls_file(f"{task.id}-{task.created_hash[2:18]}")

    def _calls_file(self, name: str) -> Path:
        return self._session.home.path / "calls" / f"{name}.json"
