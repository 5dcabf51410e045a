"""What the user asked `run` to do, and finding or funding the task that does it."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vagusmaker.chain.task import Status, Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.registry import put_spec
from vagusmaker.tables.writer import check_output
from vagusmaker.taskfile import LONGEST_STALL, TaskFile, load_task
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings, read_roster
from vagusmaker_runner.home import Home
from vagusmaker_runner.offers import describe_plan, make_offer, require_publish
from vagusmaker_runner.progress import Progress, Say
from vagusmaker_runner.run.roster import addresses_for
from vagusmaker_runner.run.voter_checks import try_voters
from vagusmaker_runner.run_index import RunIndex
from vagusmaker_runner.session import Session, connect
from vagusmaker_runner.signals import uninterrupted
from vagusmaker_runner.worker import Worker


@dataclass(frozen=True)
class RunRequest:
    task_file: Path
    voters: Sequence[str | VoterSettings]
    voters_file: Path | None
    out: Path
    limit: int | None
    max_calls: int | None
    home: Path
    chain: str | None
    rpc: str | None
    ipfs: str | None
    publish: bool
    say: Say
    progress: Progress

    def open(self, resources: ExitStack) -> tuple[Session, TaskFile, list[VoterSettings]]:
        """Faults in the user's files are reported before a chain is installed or started."""
        home = Home(self.home)
        home.create()
        store = resources.enter_context(closing(EmbeddedStore(home.evidence)))
        file = load_task(self.task_file, store, self.limit)
        roster = read_roster(self.voters, self.voters_file, file.settings)
        file.plan(len(roster))
        check_output(self.out, [*file.inputs, self.voters_file])

        session = resources.enter_context(
            connect(home.path, self.rpc, chain=self.chain, ipfs=self.ipfs, say=self.say)
        )
        if not session.chain.is_devnet:
            raise BadInput(
                f"`run` works only on a development chain, and {session.chain.label} is not one; "
                "leave out --rpc, or use `vagusmaker task create`"
            )
        require_publish(session.chain, self.ipfs, self.publish)
        if self.ipfs:  # only now may the rows go to Kubo
            file = load_task(self.task_file, session.store, self.limit)
        if not session.has_deployment:
            session.deploy_if_needed()
        return session, file, roster


def as_stored(voter: VoterSettings, address: str) -> VoterSettings:
    """Replies are kept under the voter's seat, since its name and URL may change during a task."""
    return voter.model_copy(update={"name": address, "url": ""})


def _answer_settings(voter: VoterSettings) -> tuple[str | float, ...]:
    """The settings that shape a voter's answers. The others can change while a task is under way."""
    extras = voter.model_dump_json(include={"reasoning_effort", "extra"})
    return voter.model, voter.temperature, voter.max_tokens, *([extras] if extras != "{}" else [])


class Job:
    """Its constructor and plain methods block, so they run in the worker."""

    def __init__(self, request: RunRequest, worker: Worker) -> None:
        self.request = request
        self.worker = worker
        self.say = request.say
        self.session, self.file, roster = request.open(worker.resources)
        # Sorted, so that the order in which voters are named does not matter.
        self.roster = sorted(roster, key=lambda voter: (_answer_settings(voter), voter.url))
        self._plan = self.file.plan(len(roster))
        self.voters_were_tried = False

        session = self.session
        offer = make_offer(self.file, self._plan, session.token(), [], session.account("relay").address)
        if "stall_time" not in self.file.settings.model_fields_set:
            # Here a dead voter shows in its own failed request, so a stall clock could only stop a slow one.
            offer = replace(offer, stall_time=LONGEST_STALL)
        self._offer = offer

        terms = [offer.bounty, offer.error_rate, offer.relay_share, offer.max_undecided, offer.stall_time]
        spec = [put_spec(session.store, offer.kind), offer.kind.rules().runtime.hex(), bool(request.ipfs)]
        identity = ["run", spec, offer.rule[:3], terms, list(map(_answer_settings, self.roster))]
        # A server may come back from an outage at another URL. But one name can also mean different models
        # at two URLs, so finished answers are reused only for the same URLs.
        self._at_any_url = worker.resources.enter_context(RunIndex(session, identity))
        self._at_these_urls = RunIndex(session, [identity, [voter.url for voter in self.roster]])
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        self.replies_file = session.home.path / "runs" / f"{name}.sqlite"
        self._trial_calls_file = session.home.path / "calls" / f"{name}.json"

    def earlier_task(self) -> Task | None:
        """The task that the same request finished, or left unfinished."""
        task = self._at_these_urls.latest()
        if task and task.view().status in (Status.COMPLETED, Status.FAILED):
            self.say(f"Task {task.id} has finished already, so no model is asked.")
        elif task := self._at_any_url.find():
            self.say(f"Continuing task {task.id} from step {task.view().step:,}.")
            self._at_these_urls.note(task)
        return task

    async def new_task(self, replies: ReplyStore) -> Task:
        """Show the plan, try each voter, and fund the task."""
        run, kind = self.worker.run, self.file.kind
        await run(self.session.deploy_if_needed)
        addresses = await run(self._take_over_lost_task)
        if not addresses:
            addresses = await run(addresses_for, self.session.home, self.roster)
            if await run(self._at_any_url.latest):  # that task has ended, so this one asks afresh
                for address, voter in zip(addresses, self.roster, strict=True):
                    replies.forget(as_stored(voter, address))
        self._offer = replace(self._offer, voters=addresses)
        await run(self._show_plan)

        self.say("Trying each voter.")
        budget = CallBudget(self._trial_calls_file, self.request.max_calls)
        try:
            first = Question(0, kind.start())
            self.roster = await try_voters(self.roster, kind, first, budget, self.say, need_answer=True)
        except ModelUnavailable as error:
            raise BadInput(f"{error} (nothing was funded)") from None
        self.voters_were_tried = True
        return await run(self._fund)

    def note_if_ended(self, task: Task) -> None:
        noted = self._at_any_url.noted()
        if noted and noted.created == task.created_hash and task.view().status.ended:
            # Leave out its seats. If the devnet loses it, voters at other URLs must not reuse its replies.
            self._at_any_url.note(task)

    def _take_over_lost_task(self) -> list[str]:
        """The seats of an unfinished task that the devnet has lost, if there is one. Its replies go with them."""
        lost, here = self._at_any_url.noted(), self._at_these_urls.noted()
        if (
            not lost
            or self._at_any_url.latest()
            or not (lost.voters or (here and here.created == lost.created))
        ):
            return []
        self.say(
            f"The chain no longer has task {lost.task}, so a new task takes its place. "
            "The replies that were paid for are used again, and their calls still count."
        )
        with suppress(FileNotFoundError):
            self.calls_file(lost.task, lost.created).replace(self._trial_calls_file)
        return list(lost.voters)

    def _show_plan(self) -> None:
        self.say(
            describe_plan(self.session.deployment, self._offer, self._plan, self.request.ipfs, self.roster)
        )
        for voter in self.roster:
            if voter.temperature == 0:
                self.say(
                    f"At temperature 0, {voter.name} gives the same answer in every round, "
                    "so the real risk is higher than the plan says."
                )

    def _fund(self) -> Task:
        with uninterrupted():  # Ctrl-C must not come between the payment and the note of it
            task = self.session.create_task(self.session.sender("sponsor"), self._offer)
            self._at_any_url.note(task, voters=self._offer.voters)
            self._at_these_urls.note(task)
            self._trial_calls_file.replace(self.calls_file(task.id, task.created_hash))
        self.say(f"Task {task.id} is funded.")
        return task

    def calls_file(self, task_id: int, created_hash: str) -> Path:
        return self._trial_calls_file.with_stem(f"{task_id}-{created_hash[2:18]}")
