"""A job's passes, and finding or funding the task that does each."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vagusmaker.chain.events import SeatFilled
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Status, Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Pass, Question
from vagusmaker.protocol.planning import Plan
from vagusmaker.taskfile import LONGEST_STALL
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.offers import make_offer
from vagusmaker_runner.run.decisions import LastRun, Standard, job_name, request_cid
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.plan import describe_job
from vagusmaker_runner.run.request import RunRequest
from vagusmaker_runner.run.roster import addresses_for
from vagusmaker_runner.run.voter_checks import try_voters
from vagusmaker_runner.run_index import RunIndex
from vagusmaker_runner.signals import uninterrupted
from vagusmaker_runner.worker import Worker


def as_stored(voter: VoterSettings, address: str) -> VoterSettings:
    """Replies are kept under the voter's seat, since its name and URL may change during a task."""
    return voter.model_copy(update={"name": address, "url": ""})


def _answer_settings(voter: VoterSettings) -> tuple[str | float, ...]:
    """The settings that shape a voter's answers. The others can change while a task is under way."""
    extras = voter.model_dump_json(include={"reasoning_effort", "extra"})
    return voter.model, voter.temperature, voter.max_tokens, *([extras] if extras != "{}" else [])


def _in_seat_order(voters: Sequence[VoterSettings]) -> list[VoterSettings]:
    """So that the order in which voters are named does not matter."""
    return sorted(voters, key=lambda voter: (_answer_settings(voter), voter.url))


def _name(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Seating:
    """Who votes in one pass and under what rule, and the home's notes of its task."""

    voters: list[VoterSettings]
    plan: Plan
    # A server may come back from an outage at another URL. But one name can also mean different models at two
    # URLs, so finished answers are reused only for the same URLs.
    at_any_url: RunIndex
    at_these_urls: RunIndex
    replies_file: Path

    @property
    def models(self) -> list[tuple[str, int]]:
        """For each voter: what makes it the same voter in another run, and its limit on tokens."""
        same = {"model", "url", "temperature", "reasoning_effort", "extra"}
        return sorted((voter.model_dump_json(include=same), voter.max_tokens) for voter in self.voters)


class Job:
    """Its constructor and plain methods block, so they run in the worker."""

    def __init__(self, request: RunRequest, worker: Worker) -> None:
        self.request, self.worker, self.say = request, worker, request.say
        self.session, self.file, named = request.open(worker.resources)
        session, file, settings = self.session, self.file, self.file.settings
        self.roster, plan = _in_seat_order(named), file.plan(len(named))
        # The voters that have been tried, by name, each with the time-out that suits it.
        self.tried: dict[str, VoterSettings] = {}

        # One for each voter, whatever number of tasks it sits on, so that its `concurrency` holds.
        self.models: dict[str, EndpointModel] = {}

        offer = make_offer(file, plan, session.token(), [], session.account("relay").address)
        if "stall_time" not in settings.model_fields_set:
            # Here a dead voter shows in its own failed request, so a stall clock could only stop a slow one.
            offer = replace(offer, stall_time=LONGEST_STALL)
        self._offer = offer

        terms = [offer.bounty, offer.error_rate, offer.relay_share, offer.max_undecided, offer.stall_time]
        self.spec = request_cid(session.store, file.kind)
        asked = [self.spec, file.kind.rules().runtime.hex(), bool(request.ipfs)]
        # A program's spec says little, since it may be edited while its task goes on.
        asked += [job_name(request.task_file)] * file.kind.open_ended
        identity = ["run", asked, offer.rule[:3], terms, list(map(_answer_settings, self.roster))]
        self.passes: dict[Pass, Seating] = {}
        if settings.panel:
            panel = _in_seat_order(named[: settings.panel])
            request_of_panel = [identity, Pass.PANEL, list(map(_answer_settings, panel))]
            self.passes[Pass.PANEL] = self._seating(request_of_panel, panel, file.panel_plan(len(panel)))
        self.passes[Pass.ROSTER] = self._seating(identity, self.roster, plan)
        if settings.second_look:
            self.passes[Pass.SECOND_LOOK] = self._seating([identity, Pass.SECOND_LOOK], self.roster, plan)
        worker.resources.enter_context(self.passes[Pass.ROSTER].at_any_url)

        self._calls_file = session.home.path / "calls" / f"{_name(identity)}.json"
        self.budget = CallBudget(self._calls_file, request.max_calls, request.max_cost)
        self.budget.set_prices(self.roster)
        # Holds {"since": the standard's} from the first call until the job is done.
        self._under_way = f"runs/{_name(identity)}-under-way"
        self.standard = Standard(
            rosters={name: _name([same for same, _ in each.models]) for name, each in self.passes.items()},
            max_tokens={name: [limit for _, limit in each.models] for name, each in self.passes.items()},
            lead=plan.rule.lead,
            k=plan.rule.k,
            since=self._fresh_since() if request.fresh else 0,
        )
        self.index = worker.resources.enter_context(closing(QuestionIndex(session)))
        # The tasks that this command has put to voters, and those that it may yet go on with.
        self.worked_on: set[int] = set()
        self.unfinished: dict[Pass, Task] = {}
        self._restore_index()
        for name in self.passes:
            self._find_tasks(name)

    def model_of(self, voter: VoterSettings) -> EndpointModel:
        if voter.name not in self.models:
            self.models[voter.name] = EndpointModel(voter, self.budget)
        return self.models[voter.name]

    def finished_task(self) -> Task | None:
        """The whole roster's task, if the same request finished it."""
        task = self.passes[Pass.ROSTER].at_these_urls.latest()
        is_finished = task and task.view().status in (Status.COMPLETED, Status.FAILED)
        return task if task and is_finished and task.id >= self.standard.since else None

    def go_on_with(self, name: Pass) -> Task:
        task = self.unfinished.pop(name)
        self.say(f"Continuing task {task.id} from step {task.view().step:,}.")
        self.passes[name].at_these_urls.note(task)
        self._begin(counts_afresh=False)
        return task

    async def new_task(
        self, kind: Kind, first: Question | None, needs_answer: bool = True, by_panel: int = 0
    ) -> Task:
        """Before the first task, show the plan and try each voter on `first`, if it has any question.

        With `needs_answer`, each must give one. `by_panel` is the number of steps that the panel spared this pass.
        """
        run, seating = self.worker.run, self.passes[kind.job_pass]
        await run(self.session.deploy_if_needed)
        offer = self._offer_for(kind, await run(self._seats_for, seating), by_panel)
        if first and self.worked_on:
            self.say(f"Next pass, the {kind.job_pass}.")
        elif first:
            plans = {name: (each.plan, each.voters) for name, each in self.passes.items()}
            self.say(await run(describe_job, self.session.deployment, offer, plans, first, self.request.ipfs))
            self.say("Trying each voter.")
            try:
                tried = await try_voters(self.roster, kind, first, self.budget, self.say, needs_answer)
            except ModelUnavailable as error:
                raise BadInput(f"{error} (nothing was funded)") from None
            self.tried = {voter.name: voter for voter in tried}
        return await run(self._fund, offer)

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

    def _seating(self, request: object, voters: list[VoterSettings], plan: Plan) -> Seating:
        notes = (
            RunIndex(self.session, request),
            RunIndex(self.session, [request, [voter.url for voter in voters]]),
        )
        return Seating(voters, plan, *notes, self.session.home.path / "runs" / f"{_name(request)}.sqlite")

    def _fresh_since(self) -> int:
        """A fresh start that was interrupted goes on where it stopped."""
        following: int = self.session.deployment.manager.read("taskCount") + 1
        since = (self.session.home.read_json(self._under_way) or {}).get("since")
        return min(since or following, following)

    def _find_tasks(self, name: Pass) -> None:
        """Make sure that the index has the tasks of the same request."""
        seating = self.passes[name]
        if noted := seating.at_any_url.noted():
            with suppress(FileNotFoundError):  # where release 0.1.0 kept the count
                self._calls_file.with_stem(f"{noted.task}-{noted.created[2:18]}").replace(self._calls_file)
        unfinished = seating.at_any_url.find()
        task = unfinished or seating.at_these_urls.latest()
        if not task or task.id < self.standard.since:
            return
        if not unfinished and task.view().status not in (Status.COMPLETED, Status.FAILED):
            self.index.withdraw(task)
            return
        if unfinished:
            self.unfinished[name] = task
            self._follow_move(task)
        self.index_task(name, task)

    def _follow_move(self, task: Task) -> None:
        """If an unfinished task's voters are now at other URLs, so are those of the tasks that it builds on."""
        if not (own := self.index.source_of(task)):
            return
        for earlier in map(self.session.task, task.kind(self.session.store).earlier_tasks):
            source = self.index.source_of(earlier)
            if not (source and source.job_pass in self.passes and source.rosters & own.rosters):
                continue
            if source.job_pass is not Pass.PANEL or self._had_this_panel(earlier):
                self.index_task(source.job_pass, earlier)

    def _had_this_panel(self, task: Task) -> bool:
        """The whole roster's request is the same under any panel, so the panel before it may have been another."""
        seating = self.passes[Pass.PANEL]
        if (noted := seating.at_any_url.noted()) and noted.created == task.created_hash:
            return True
        seated = {event.voter for event in task.events_of(SeatFilled, last=task.created_block)}
        return seated == set(addresses_for(self.session.home, seating.voters))

    def _restore_index(self) -> None:
        """If the index was lost, add the tasks that the task file's last run rested on."""
        if not (last := LastRun.find(self.session.home, self.request.task_file)):
            return
        for task, counts in last.tasks_on(self.session):
            if not self.index.number_of(task):
                name, old = task.kind(self.session.store).job_pass, last.standard
                rosters = [old.rosters[name], old.job] if counts else []
                self.index.add(task, name, rosters, old.max_tokens.get(name, []), old.since)

    def _begin(self, counts_afresh: bool) -> None:
        home, since = self.session.home, self.standard.since
        under_way = home.read_json(self._under_way)
        if counts_afresh and (under_way is None or since > under_way["since"]):
            self._calls_file.unlink(missing_ok=True)
        home.write_json(self._under_way, {"since": since or (under_way or {}).get("since", 0)})

    def _seats_for(self, seating: Seating) -> list[str]:
        """Those of an unfinished task that the devnet has lost, whose replies go with them, or else the voters' own."""
        lost, here = seating.at_any_url.noted(), seating.at_these_urls.noted()
        ended = seating.at_any_url.latest()
        is_lost = lost and not ended and (lost.voters or (here and here.created == lost.created))
        if lost and is_lost and lost.task >= self.standard.since:
            self.say(
                f"The chain no longer has task {lost.task}, so a new task takes its place. "
                "The replies that were paid for are used again, and their calls still count."
            )
            self._begin(counts_afresh=False)
            return list(lost.voters) or addresses_for(self.session.home, seating.voters)
        self._begin(counts_afresh=True)
        addresses = addresses_for(self.session.home, seating.voters)
        if lost:  # that task is over, so this one asks afresh
            with closing(ReplyStore(seating.replies_file)) as replies:
                for address, voter in zip(addresses, seating.voters, strict=True):
                    replies.forget(as_stored(voter, address))
        return addresses

    def _offer_for(self, kind: Kind, addresses: list[str], by_panel: int) -> Offer:
        """Each step of the job has an equal part of the bounty, which its passes share by their seats."""
        whole, seating = self._offer, self.passes[kind.job_pass]
        seats = sum(len(each.voters) for each in self.passes.values())
        bounty = whole.bounty * kind.steps * len(addresses) // (self.file.kind.steps * seats)
        # After a panel, the hard questions are left, and they may have all the job's undecided steps.
        harder = 1 + by_panel / kind.steps
        return replace(
            whole,
            kind=kind,
            rule=seating.plan.rule,
            voters=addresses,
            bounty=max(bounty, kind.steps),
            max_undecided=min(whole.max_undecided * harder, 1) if kind.job_pass is Pass.ROSTER else 1,
            unweighted=kind.job_pass is Pass.PANEL or whole.unweighted,
        )

    def _fund(self, offer: Offer) -> Task:
        seating = self.passes[offer.kind.job_pass]
        with uninterrupted():  # Ctrl-C must not come between the payment and the note of it
            task = self.session.create_task(self.session.sender("sponsor"), offer)
            seating.at_any_url.note(task, voters=offer.voters)
            seating.at_these_urls.note(task)
        self.say(f"Task {task.id} is funded.")
        return task
