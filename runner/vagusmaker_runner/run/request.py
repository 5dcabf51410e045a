"""What the user asked `run` to do, and opening all that it needs."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.tables.writer import check_output
from vagusmaker.taskfile import TaskFile, load_task
from vagusmaker_agents.models.voters import VoterSettings, read_roster
from vagusmaker_runner.home import Home
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.progress import Progress, Say
from vagusmaker_runner.session import Session, connect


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
        if self.rpc and self.chain:
            raise BadInput(
                "--chain picks the home's own devnet, and --rpc another chain; pass only one of them"
            )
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
        session.deploy_if_needed()
        return session, file, roster
