"""What the user asked `run` to do."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.program import Program
from vagusmaker.tables.dicts import write_dicts
from vagusmaker.tables.writer import check_output
from vagusmaker.taskfile import TaskFile, load_task
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.home import OWNER_ONLY, Home
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.program.code import loaded
from vagusmaker_runner.progress import Progress, Say
from vagusmaker_runner.session import Session, connect


@dataclass(frozen=True)
class RunRequest:
    task_file: Path
    voters: Sequence[str | VoterSettings]
    voters_file: Path | None
    # A table to use in place of the task file's input.
    table: Path | None
    out: Path
    limit: int | None
    fresh: bool
    max_calls: int | None
    max_cost: Decimal | None
    home: Path
    chain: str | None
    rpc: str | None
    ipfs: str | None
    publish: bool
    say: Say
    progress: Progress

    def load(self, resources: ExitStack) -> TaskFile:
        home = Home(self.home)
        home.create()
        store = resources.enter_context(closing(EmbeddedStore(home.evidence)))
        return load_task(self.task_file, store, self.limit, self.table)

    def connect(self, resources: ExitStack, file: TaskFile, seats: int) -> tuple[Session, TaskFile]:
        """Faults in the user's files are reported before a chain is installed or started."""
        file.plan(seats)
        if (panel := file.settings.panel or 0) > seats:
            raise BadInput(f"`panel` is {panel}, and there are only {seats} voters; lower it, or add voters")
        origin, table = file.kind.table_origin, None
        if isinstance(file.kind, Program):
            table = file.kind.table
            with loaded(file.kind.path):
                pass
        check_output(self.out, [*file.inputs, self.voters_file], origin.file if origin else table or ())

        session = resources.enter_context(
            connect(self.home, self.rpc, chain=self.chain, ipfs=self.ipfs, say=self.say)
        )
        if not session.chain.is_devnet:
            raise BadInput(
                f"`run` works only on a development chain, and {session.chain.label} is not one; "
                "leave out --rpc, or use `vagusmaker task create`"
            )
        require_publish(session.chain, self.ipfs, self.publish)
        if self.ipfs:  # only now may the rows go to Kubo
            file = load_task(self.task_file, session.store, self.limit, self.table)
        if not session.has_deployment:
            session.deploy_if_needed()
        return session, file


def keep_rows(home: Home, rows: Iterable[Mapping[str, object]]) -> Path:
    """Rows from Python, as a table in the home, where `review` finds them again. It is named by its content."""
    home.create()
    (folder := home.path / "jobs").mkdir(OWNER_ONLY, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        write_dicts(draft := Path(scratch, "rows.jsonl"), rows)
        with draft.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        return draft.replace(folder / f"rows-{name}.jsonl")
