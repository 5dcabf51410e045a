"""What the user asked `run` to do."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.program import Program
from vagusmaker.protocol.rule import MAX_SEATS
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
class PoolRequest:
    """The options of `run --pool`."""

    seats: int
    contract: str | None
    key: str | None
    password: Callable[[str], str]
    host: str | None
    port: int | None
    relay_url: str | None
    # Whether real money may be spent, or a function that asks.
    yes: bool | Callable[[], bool]
    # In the chain's coin. By default it follows from the estimate.
    max_gas: Decimal | None

    def __post_init__(self) -> None:
        if not 1 <= self.seats <= MAX_SEATS:
            raise BadInput(
                f"--pool needs the number of seats to draw; pass --seats with 1 to {MAX_SEATS}, such as 7"
            )
        if self.port is not None and not 0 <= self.port < 2**16:
            raise BadInput(f"there is no port {self.port}; pass --port with 1 to 65535")
        # An unset shell variable must not open the port to everyone.
        if self.host is not None and not (self.host.strip() and self.relay_url):
            raise BadInput("--host needs an address, and a --relay-url that tells the voters how to reach it")
        if self.relay_url and self.port == 0:
            raise BadInput("--relay-url must lead to a port that you know; pass another --port than 0")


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
    pool: PoolRequest | None = None

    def __post_init__(self) -> None:
        own = self.voters or self.voters_file or self.chain or (self.max_calls, self.max_cost) != (None, None)
        if self.pool and own:
            raise BadInput(
                "with --pool the voters are strangers, who pay for their own model calls; leave out --voter, "
                "--voters, --simulate, --max-calls, --max-cost and --chain"
            )
        if self.pool and not self.publish:
            raise BadInput(
                "the pool's voters are strangers, and they and anyone who can reach the relay can read the "
                "prompts, with the cells that those use; pass --publish to allow that"
            )

    @property
    def key_flags(self) -> list[str]:
        """For the commands that the payer must sign."""
        return ["--key", self.pool.key] if self.pool and self.pool.key else []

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

        open_session = partial(connect, self.home, self.rpc, ipfs=self.ipfs, say=self.say)
        if self.pool:
            session = resources.enter_context(
                open_session(self.pool.contract, joined=True, password=self.pool.password)
            )
        else:
            session = resources.enter_context(open_session(chain=self.chain))
        if not (self.pool or session.chain.is_devnet):
            raise BadInput(
                f"`run` seats your own models only on a development chain, and {session.chain.label} is not one; "
                "leave out --rpc, or pass --pool"
            )
        require_publish(session.chain, self.ipfs, self.publish)
        if self.ipfs:  # only now may the rows go to Kubo
            file = load_task(self.task_file, session.store, self.limit, self.table)
        if not (self.pool or session.has_deployment):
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
