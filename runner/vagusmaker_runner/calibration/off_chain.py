"""What `calibrate` and `tune` share: a task off chain, and voters whose replies are kept in the home."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from hashlib import sha256
from pathlib import Path

from vagusmaker.errors import BadInput, Paused
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.urls import parse_url
from vagusmaker.taskfile import TaskFile, load_task
from vagusmaker_agents.calibration.samples import Asker
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.reply_store import ReplyStore, voter_key
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_agents.sampler import TRIES
from vagusmaker_runner.home import OWNER_ONLY, Home


@contextmanager
def off_chain(path: Path) -> Iterator[TaskFile]:
    """The task, with its rows in a temporary store."""
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedStore(Path(folder))) as store:
        file = load_task(path, store)
        if file.kind.open_ended:
            raise BadInput(
                f"the questions of {path} are known only as it runs; use a `rows` task that asks one of them, "
                "or test the program with `vagusmaker.testing.StandIn`"
            )
        yield file


class OffChainVoters:
    """A roster's models. Calls for the same command, task and roster count toward one limit until `finish`."""

    def __init__(
        self,
        home: Path,
        command: str,
        task: Path,
        voters: Sequence[VoterSettings],
        max_calls: int | None,
        fresh: bool,
    ) -> None:
        folder = Home(home)
        folder.create()
        self.folder = folder.path / "samples"
        self.folder.mkdir(OWNER_ONLY, exist_ok=True)
        self._voters = voters
        job = sha256(os.fsencode(task.resolve()) + b"".join(map(voter_key, voters))).hexdigest()[:16]
        self._count = self.folder / f"{command}-{job}{'-fresh' * fresh}.json"
        # A fresh start that was interrupted continues where it stopped.
        self._forget = fresh and not self._count.exists()
        self._budget = CallBudget(self._count, max_calls)

    @asynccontextmanager
    async def askers(self) -> AsyncIterator[list[Asker]]:
        # A Ctrl-C while the task was loading takes effect here, before any sample is forgotten or paid for.
        await asyncio.sleep(0)
        async with AsyncExitStack() as stack:
            store = stack.enter_context(closing(ReplyStore(self.folder / "replies.sqlite")))
            askers = []
            for voter in self._voters:
                model = EndpointModel(voter, self._budget)
                stack.push_async_callback(model.close)
                askers.append(Asker(voter, model, store))
            for voter in self._voters if self._forget else ():
                store.forget(voter)
            try:
                yield askers
            except ModelUnavailable as error:
                raise Paused(f"{error}. The samples so far are kept") from None

    def terms(self) -> str:
        """Sentences to follow an estimate of calls: retries, the limit, and where the prompts go."""
        servers = ", ".join(dict.fromkeys(parse_url(voter.url).server for voter in self._voters))
        limit = self._budget.limit
        cap = "" if limit is None else f" --max-calls leaves {max(limit - self._budget.used, 0):,}."
        retries = f"Discarded replies cost more: a turn takes up to {TRIES} calls."
        return f"{retries}{cap} Prompts go to {servers}."

    def finish(self) -> None:
        self._count.unlink(missing_ok=True)
