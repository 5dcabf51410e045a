"""A job whose seats are the user's own models, with their nodes in this process."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from vagusmaker.chain.events import SeatFilled
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Pass, Question
from vagusmaker.taskfile import LONGEST_STALL
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import Usage
from vagusmaker_agents.models.costs import require_prices
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.prices import dollars
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings, read_roster
from vagusmaker_runner import Json
from vagusmaker_runner.offers import make_offer
from vagusmaker_runner.run.job import Job, Roster
from vagusmaker_runner.run.local_work import LocalWork
from vagusmaker_runner.run.plan import describe_job
from vagusmaker_runner.run.request import RunRequest
from vagusmaker_runner.run.roster import addresses_for, as_stored
from vagusmaker_runner.run.voter_checks import try_voters
from vagusmaker_runner.signals import uninterrupted
from vagusmaker_runner.worker import Worker


def _answer_settings(voter: VoterSettings) -> tuple[str | float, ...]:
    """The settings that shape a voter's answers. The others can change while a task is under way."""
    extras = voter.model_dump_json(include={"reasoning_effort", "extra"})
    return voter.model, voter.temperature, voter.max_tokens, *([extras] if extras != "{}" else [])


def _in_seat_order(voters: Sequence[VoterSettings]) -> list[VoterSettings]:
    """So that the order in which voters are named does not matter."""
    return sorted(voters, key=lambda voter: (_answer_settings(voter), voter.url))


def _roster(voters: Sequence[VoterSettings]) -> Roster:
    same = {"model", "url", "temperature", "reasoning_effort", "extra"}
    models = sorted((voter.model_dump_json(include=same), voter.max_tokens) for voter in voters)
    return Roster(list(map(_answer_settings, voters)), [voter.url for voter in voters], models)


class LocalJob(Job):
    def __init__(self, request: RunRequest, worker: Worker) -> None:
        file = request.load(worker.resources)
        named = read_roster(request.voters, request.voters_file, file.settings)
        if request.max_cost is not None:
            require_prices(named)
        session, file = request.connect(worker.resources, file, len(named))
        roster, panel = _in_seat_order(named), _in_seat_order(named[: file.settings.panel])
        self.voters = {Pass.PANEL: panel, Pass.ROSTER: roster, Pass.SECOND_LOOK: roster}
        # The voters that have been tried, by name, each with the time-out that suits it.
        self.tried: dict[str, VoterSettings] = {}
        # One for each voter, whatever number of tasks it sits on, so that its `concurrency` holds.
        self.models: dict[str, EndpointModel] = {}

        offer = make_offer(file, file.plan(len(named)), session.token(), [], session.account("relay").address)
        if "stall_time" not in file.settings.model_fields_set:
            # Here a dead voter shows in its own failed request, so a stall clock could only stop a slow one.
            offer = replace(offer, stall_time=LONGEST_STALL)
        super().__init__(request, worker, session, file, offer, _roster(roster), _roster(panel))
        self.budget.set_prices(roster)

    def model_of(self, voter: VoterSettings) -> EndpointModel:
        if voter.name not in self.models:
            self.models[voter.name] = EndpointModel(voter, self.budget)
        return self.models[voter.name]

    def replies_file(self, name: Pass) -> Path:
        return self.session.home.path / "runs" / f"{self.passes[name].name}.sqlite"

    async def new_task(
        self, kind: Kind, first: Question | None, needs_answer: bool = True, by_panel: int = 0
    ) -> Task:
        run = self.worker.run
        await run(self.session.deploy_if_needed)
        offer = replace(self._offer_for(kind, by_panel), voters=await run(self._seats_for, kind.job_pass))
        if first and self.worked_on:
            self.say(f"Next pass, the {kind.job_pass}.")
        elif first:
            self.say(await run(describe_job, self, offer, first, self.voters))
            self.say("Trying each voter.")
            roster = self.voters[Pass.ROSTER]
            try:
                tried = await try_voters(roster, kind, first, self.budget, self.say, needs_answer)
            except ModelUnavailable as error:
                raise BadInput(f"{error} (nothing was funded)") from None
            self.tried = {voter.name: voter for voter in tried}
        return await run(self._fund, offer)

    def work_on(self, name: Pass, task: Task) -> LocalWork:
        return LocalWork(self, name, task)

    async def close(self) -> None:
        await asyncio.gather(*(model.close() for model in self.models.values()))

    def settle_up(self, tasks: Sequence[Task]) -> tuple[Json, list[str]]:
        calls, usage = self.budget.used, self.budget.usage()
        costs = [each.cost for each in usage.values() if each.cost is not None]
        data = {
            "calls": calls,
            "tokens": {
                part: sum(getattr(each, part) for each in usage.values()) for part in ("prompt", "reply")
            },
            "cost": float(sum(costs)) if costs else None,
            "usage": {
                name: {
                    key: each if isinstance(each, int | None) else float(each)
                    for key, each in used._asdict().items()
                }
                for name, used in usage.items()
            },
        }
        return data, [*_cost_notes(usage), f"{calls:,} model calls so far."]

    def _find_tasks(self, name: Pass) -> None:
        note = self.passes[name].at_any_url
        if noted := note.noted():
            with suppress(FileNotFoundError):  # where release 0.1.0 kept the count
                self._calls_file.with_stem(f"{noted.task}-{noted.created[2:18]}").replace(self._calls_file)
        if (unfinished := note.find()) and unfinished.id >= self.standard.since:
            self._follow_move(unfinished)
        super()._find_tasks(name)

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
        return seated == set(addresses_for(self.session.home, self.voters[Pass.PANEL]))

    def _seats_for(self, name: Pass) -> list[str]:
        """Those of an unfinished task that the devnet has lost, whose replies go with them, or else the voters' own."""
        seating, voters = self.passes[name], self.voters[name]
        lost, here = seating.at_any_url.noted(), seating.at_these_urls.noted()
        ended = seating.at_any_url.latest()
        is_lost = lost and not ended and (lost.voters or (here and here.created == lost.created))
        if lost and is_lost and lost.task >= self.standard.since:
            self.say(
                f"The chain no longer has task {lost.task}, so a new task takes its place. "
                "The replies that were paid for are used again, and their calls still count."
            )
            self._begin()
            return list(lost.voters) or addresses_for(self.session.home, voters)
        under_way = self.session.home.read_json(self._under_way)
        if under_way is None or self.standard.since > under_way["since"]:
            self._calls_file.unlink(missing_ok=True)
        self._begin()
        addresses = addresses_for(self.session.home, voters)
        if lost:  # that task is over, so this one asks afresh
            with closing(ReplyStore(self.replies_file(name))) as replies:
                for address, voter in zip(addresses, voters, strict=True):
                    replies.forget(as_stored(voter, address))
        return addresses

    def _fund(self, offer: Offer) -> Task:
        with uninterrupted():  # Ctrl-C must not come between the payment and the note of it
            task = self.session.create_task(self.session.sender("sponsor"), offer)
            self._note(offer.kind.job_pass, task, offer.voters)
        self.say(f"Task {task.id} is funded.")
        return task


def _cost_notes(usage: Mapping[str, Usage]) -> Iterator[str]:
    if not any(each.prompt or each.reply or each.cost is not None for each in usage.values()):
        return
    yield "Tokens, by the servers' own counts:"
    for name, each in usage.items():
        line = f"  {name}: {each.calls:,} calls, {each.prompt:,} prompt and {each.reply:,} reply tokens"
        line += "" if each.cost is None else f", {dollars(each.cost)}"
        if each.uncounted:
            line += f". Counts are missing for {each.uncounted:,} calls"
            line += (
                f", which may have cost {dollars(each.estimated_cost)} more" if each.estimated_cost else ""
            )
        yield line
    if costs := [each.cost for each in usage.values() if each.cost is not None]:
        yield f"  In all: {dollars(sum(costs[1:], costs[0]))}"
