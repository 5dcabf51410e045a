"""A job's passes, and finding or funding the task that does each."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Status, Task
from vagusmaker.kinds.base import Kind, Pass, Question
from vagusmaker.protocol.planning import Plan
from vagusmaker.taskfile import TaskFile
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_runner import Json
from vagusmaker_runner.job_record import JobRecord
from vagusmaker_runner.run.decisions import LastRun, Standard, job_name, request_cid
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.request import RunRequest
from vagusmaker_runner.run_index import RunIndex
from vagusmaker_runner.session import Session
from vagusmaker_runner.worker import Worker

if TYPE_CHECKING:
    from vagusmaker_runner.run.work import Work


def _name(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def unfinished_note(session: Session, task: Task) -> str:
    cancel = session.sponsor_command(task, "task", "cancel", task.id)
    return f"Task {task.id} was left unfinished. To get the rest of its bounty back:\n  {cancel}"


class Roster(NamedTuple):
    """Who votes in one pass, as far as telling requests and reusable votes apart goes. Each list is by seat."""

    # What shapes its answers, and where it is served.
    settings: Sequence[object]
    urls: Sequence[str]
    # What makes it the same voter in another run, and its limit on tokens.
    models: Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Seating:
    """One pass's roster and rule, and the home's notes of its task."""

    name: str
    roster: Roster
    plan: Plan
    # A server may come back from an outage at another URL. But one name can also mean different models at two
    # URLs, so finished answers are reused only for the same URLs.
    at_any_url: RunIndex
    at_these_urls: RunIndex

    @property
    def seats(self) -> int:
        return len(self.roster.settings)


class Job(ABC):
    """A subclass supplies the seats. The constructor and plain methods block, so they run in the worker."""

    # Whether the votes of a task that was cancelled are reused.
    keeps_cancelled_votes = False

    def __init__(
        self,
        request: RunRequest,
        worker: Worker,
        session: Session,
        file: TaskFile,
        offer: Offer,
        roster: Roster,
        panel: Roster,
    ) -> None:
        """`offer` is for the whole job, and has no voters."""
        self.request, self.worker, self.say = request, worker, request.say
        self.session, self.file, self._offer = session, file, offer
        settings, plan = file.settings, file.plan(len(roster.settings))

        terms = [offer.bounty, offer.error_rate, offer.relay_share, offer.max_undecided, offer.stall_time]
        self.spec = request_cid(session.store, file.kind)
        asked = [self.spec, file.kind.rules().runtime.hex(), bool(request.ipfs)]
        # A program's spec says little, since it may be edited while its task goes on.
        asked += [job_name(request.task_file)] * file.kind.open_ended
        identity = ["run", asked, offer.rule[:3], terms, roster.settings]
        self.name = _name(identity)
        self.passes: dict[Pass, Seating] = {}
        if settings.panel:
            request_of_panel = [identity, Pass.PANEL, panel.settings]
            self.passes[Pass.PANEL] = self._seating(request_of_panel, panel, file.panel_plan(settings.panel))
        self.passes[Pass.ROSTER] = self._seating(identity, roster, plan)
        if settings.second_look:
            self.passes[Pass.SECOND_LOOK] = self._seating([identity, Pass.SECOND_LOOK], roster, plan)
        worker.resources.enter_context(self.passes[Pass.ROSTER].at_any_url)

        self._calls_file = session.home.path / "calls" / f"{self.name}.json"
        self.budget = CallBudget(self._calls_file, request.max_calls, request.max_cost)
        record = JobRecord(session.home, request.task_file, self.budget, self.say)
        self.record = worker.resources.enter_context(record)
        # Holds {"since": the standard's} from the first task until the job is done.
        self._under_way = f"runs/{self.name}-under-way"
        models = {name: each.roster.models for name, each in self.passes.items()}
        self.standard = Standard(
            rosters={name: _name([same for same, _ in each]) for name, each in models.items()},
            max_tokens={name: [limit for _, limit in each] for name, each in models.items()},
            lead=plan.rule.lead,
            k=plan.rule.k,
            since=self._fresh_since() if request.fresh else 0,
        )
        self.index = worker.resources.enter_context(closing(QuestionIndex(session)))
        # The tasks that this command has put to voters, and those that it may yet go on with.
        self.worked_on: set[int] = set()
        self.unfinished: dict[Pass, Task] = {}
        self._find_earlier_work()

    @abstractmethod
    async def new_task(
        self, kind: Kind, first: Question | None, needs_answer: bool = True, by_panel: int = 0
    ) -> Task:
        """Fund a pass, after showing the plan if it is the first. `first` is its first question, if it has any.

        With `needs_answer`, a voter that is tried must give one. `by_panel` is the steps that the panel spared it.
        """

    @abstractmethod
    def work_on(self, name: Pass, task: Task) -> "Work": ...

    @abstractmethod
    async def close(self) -> None:
        """Let go of the voters, however the work has ended."""

    @abstractmethod
    def settle_up(self, tasks: Sequence[Task]) -> tuple[Json, list[str]]:
        """Once the work has ended: what the job has cost, for --json and as lines of text."""

    def finished_task(self) -> Task | None:
        """The whole roster's task, if the same request finished it."""
        task = self.passes[Pass.ROSTER].at_these_urls.latest()
        is_finished = task and task.view().status in (Status.COMPLETED, Status.FAILED)
        return task if task and is_finished and task.id >= self.standard.since else None

    async def go_on_with(self, name: Pass) -> Task:
        task, run = self.unfinished.pop(name), self.worker.run
        self.say(f"Continuing task {task.id} from step {(await run(task.view)).step:,}.")
        await run(self.passes[name].at_these_urls.note, task)
        await run(self._begin)
        return task

    def note_if_ended(self, name: Pass, task: Task) -> None:
        note = self.passes[name].at_any_url
        if (noted := note.noted()) and noted.created == task.created_hash and task.view().status.ended:
            # Leave out its seats. If the devnet loses it, voters at other URLs must not reuse its replies.
            note.note(task)

    def note_done(self) -> None:
        self.session.home.write_json(self._under_way, None)

    def index_task(self, name: Pass, task: Task) -> int:
        standard = self.standard
        rosters = [standard.rosters[name], standard.job]
        return self.index.add(task, name, rosters, standard.max_tokens[name], standard.since)

    def _seating(self, request: object, roster: Roster, plan: Plan) -> Seating:
        notes = RunIndex(self.session, request), RunIndex(self.session, [request, roster.urls])
        return Seating(_name(request), roster, plan, *notes)

    def _fresh_since(self) -> int:
        """A fresh start that was interrupted goes on where it stopped."""
        following: int = self.session.deployment.manager.read("taskCount") + 1
        since = (self.session.home.read_json(self._under_way) or {}).get("since")
        return min(since or following, following)

    def _find_earlier_work(self) -> None:
        self._restore_index()
        for name in self.passes:
            self._find_tasks(name)

    def _find_tasks(self, name: Pass) -> None:
        """Make sure that the index has the tasks of the same request."""
        seating = self.passes[name]
        unfinished = seating.at_any_url.find()
        task = unfinished or seating.at_these_urls.latest()
        if not task or task.id < self.standard.since:
            return
        counts = unfinished or self.keeps_cancelled_votes
        if not counts and task.view().status not in (Status.COMPLETED, Status.FAILED):
            self.index.withdraw(task)
            return
        if unfinished:
            self.unfinished[name] = task
        self.index_task(name, task)

    def _restore_index(self) -> None:
        """If the index was lost, add the tasks that the task file's last run rested on."""
        if not (last := LastRun.find(self.session.home, self.request.task_file)):
            return
        for task, counts in last.tasks_on(self.session):
            if not self.index.number_of(task):
                name, old = task.kind(self.session.store).job_pass, last.standard
                rosters = [old.rosters[name], old.job] if counts else []
                self.index.add(task, name, rosters, old.max_tokens.get(name, []), old.since)

    def _begin(self) -> None:
        home = self.session.home
        since = self.standard.since or (home.read_json(self._under_way) or {}).get("since", 0)
        home.write_json(self._under_way, {"since": since})

    def _offer_for(self, kind: Kind, by_panel: int, name: Pass | None = None) -> Offer:
        """Each step of the job has an equal part of the bounty, which its passes share by their seats."""
        name = name or kind.job_pass
        whole, seating = self._offer, self.passes[name]
        seats = sum(each.seats for each in self.passes.values())
        bounty = whole.bounty * kind.steps * seating.seats // (self.file.kind.steps * seats)
        # After a panel, the hard questions are left, and they may have all the job's undecided steps.
        harder = 1 + by_panel / kind.steps
        return replace(
            whole,
            kind=kind,
            rule=seating.plan.rule,
            planned_seats=seating.seats,
            bounty=max(bounty, kind.steps),
            max_undecided=min(whole.max_undecided * harder, 1) if name is Pass.ROSTER else 1,
            unweighted=name is Pass.PANEL or whole.unweighted,
        )

    def _note(self, name: Pass, task: Task, voters: Sequence[str] = ()) -> None:
        self.passes[name].at_any_url.note(task, voters=voters)
        self.passes[name].at_these_urls.note(task)
