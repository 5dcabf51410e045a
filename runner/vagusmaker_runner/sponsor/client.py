"""The sponsor's actions as coroutines."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker_runner import Json
from vagusmaker_runner.home import PathLike, home_path
from vagusmaker_runner.progress import Say, say_nothing
from vagusmaker_runner.safety.pauses import resume
from vagusmaker_runner.session import Session, connect
from vagusmaker_runner.sponsor import decisions, roster
from vagusmaker_runner.sponsor.answers import read_answers
from vagusmaker_runner.sponsor.claims import claim
from vagusmaker_runner.sponsor.create import TaskRequest, create_task
from vagusmaker_runner.sponsor.deploy import deploy
from vagusmaker_runner.sponsor.details import latest_tasks, overview, task_details
from vagusmaker_runner.sponsor.evidence import export_evidence
from vagusmaker_runner.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(kw_only=True, eq=False, repr=False)
class Sponsor:
    """Use it as `async with Sponsor(...) as sponsor`. Most methods return what their command prints with --json.

    Calls run one at a time in a worker thread. One that has started is completed even if its caller is cancelled.
    """

    home: PathLike | None = None
    rpc: str | None = None
    contract: str | None = None
    chain: str | None = None
    key: str | None = None
    password: str | None = None
    ipfs: str | None = None
    gateways: Sequence[str] = ()
    say: Say = say_nothing
    # One thread for everything, because the home's locks belong to the thread that took them.
    _worker: Worker | None = field(default=None, init=False)

    async def __aenter__(self) -> Self:
        if self._worker:
            raise BadInput("this Sponsor is open already; create another one")
        loop, password = asyncio.get_running_loop(), self.password

        def say(note: str) -> None:
            loop.call_soon_threadsafe(self.say, note)

        where = home_path(self.home), self.rpc, self.contract
        connection = connect(*where, chain=self.chain, ipfs=self.ipfs, gateways=self.gateways, say=say)
        self._worker = Worker()
        try:
            self._session: Session = await self._worker.run(self._worker.resources.enter_context, connection)
        except BaseException:
            await self.__aexit__()
            raise
        self._session.key = self.key
        if password is not None:
            self._session.password = lambda _: password
        return self

    async def __aexit__(self, *_: object) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.__aexit__()

    async def deploy(
        self,
        *,
        governor: str | None = None,
        guardian: str | None = None,
        oracle: str | None = None,
        token: str | None = None,
    ) -> Json:
        roles = {"governor": governor, "guardian": guardian, "oracle": oracle}
        return await self._run(lambda session: deploy(session, token, roles))

    async def create(
        self,
        task_file: PathLike,
        voters: Sequence[str] = (),
        *,
        seats: int | None = None,
        relay: str | None = None,
        direct: bool = False,
        token: str | None = None,
        publish: bool = False,
        seats_may_go_direct: bool = False,
    ) -> Json:
        request = TaskRequest(
            Path(task_file), voters, seats, relay, direct, token, self.ipfs, publish, seats_may_go_direct
        )
        return await self._run(lambda session: create_task(session, request))

    async def tasks(self, *, last: int | None = None) -> list[Json]:
        return await self._run(
            lambda session: [overview(*each) for each in latest_tasks(session.deployment, last)]
        )

    async def show(self, task: int) -> Json:
        return (await self._on_task(task_details, task)).data

    async def results(self, task: int) -> list[str | None]:
        """The answers so far, in order. None is an undecided step or a skipped row."""
        return await self._on_task(lambda session, found: [*read_answers(session, found, found.view())], task)

    async def admit(
        self, task: int, voters: Sequence[str], *, relay_url: str | None = None, public_rpc: str | None = None
    ) -> Json:
        return await self._on_task(roster.admit, task, voters, relay_url, public_rpc)

    async def invite(self, task: int, *, relay_url: str | None = None, public_rpc: str | None = None) -> Json:
        return await self._on_task(roster.invite, task, relay_url, public_rpc)

    async def evict(self, task: int, voter: str) -> Json:
        return await self._on_task(roster.evict, task, voter)

    async def set_relay(self, task: int, relay: str | None, *, relay_url: str | None = None) -> Json:
        """With None for the relay, switch to direct mode."""
        return await self._on_task(roster.set_relay, task, relay, relay_url)

    async def resolve(self, task: int, answer: str, *, step: int | None = None) -> Json:
        """Record the answer to the split step. With `step`, refuse unless that is the step that is split."""
        return await self._on_task(decisions.resolve, task, answer, step)

    async def reopen(self, task: int, *, step: int | None = None) -> Json:
        return await self._on_task(decisions.reopen, task, step)

    async def cancel(self, task: int) -> Json:
        return await self._on_task(decisions.cancel, task)

    async def resume(self, task: int | None) -> Json:
        """End a task's pause, or with None the system's. It waits until the pause is a minute old."""
        return await self._run(lambda session: resume(session, task))

    async def claim(self, *, to: str | None = None, token: str | None = None) -> Json:
        """Claims that failed are listed under `failures`. Their money stays in the contract."""
        return await self._run(lambda session: claim(session, to, token).to_json())

    async def export_evidence(self, task: int, file: PathLike, *, force: bool = False) -> Json:
        """Blocks that no store had are listed under `missing`."""
        return await self._on_task(export_evidence, task, Path(file), force)

    async def _on_task(
        self, action: Callable[Concatenate[Session, Task, P], T], task: int, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda session: action(session, session.task(task), *args, **kwargs))

    async def _run(self, action: Callable[[Session], T]) -> T:
        if self._worker is None:
            raise BadInput("this Sponsor is not open; call it inside `async with Sponsor(...) as sponsor`")
        return await self._worker.run(action, self._session)
