"""VagusMaker from Python: `run` and `audit` do what the commands of those names do.

They block, and print nothing. From a coroutine or a notebook, call them through `asyncio.to_thread`.
What cannot work raises `BadInput`, and any other expected failure `VagusError`.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from vagusmaker.audit import AuditReport, audit_task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.files import kept_note
from vagusmaker.history import results
from vagusmaker.tables import check_output
from vagusmaker.taskfile import load_task
from vagusmaker_agents.models.voters import VoterSettings, read_roster
from vagusmaker_runner.home import Home, home_path
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.progress import Progress, no_progress
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.run.output import ResultsCopy, write_output
from vagusmaker_runner.run.result import RunResult, report
from vagusmaker_runner.session import connect

__all__ = ["AuditReport", "BadInput", "RunResult", "VagusError", "VoterSettings", "audit", "run"]

PathLike = str | os.PathLike[str]


def run(
    task_file: PathLike,
    voters: Sequence[str | VoterSettings] = (),
    *,
    voters_file: PathLike | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    max_calls: int | None = None,
    home: PathLike | None = None,
    chain: str | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
    publish: bool = False,
    say: Callable[[str], None] = lambda _: None,
    progress: Progress = no_progress,
) -> RunResult:
    """Put a task to its voters, or go on with it, and write what is decided to `out`.

    A pause is a result, not an error. `say` gets the plan and other notes.
    """
    if rpc and chain:
        raise BadInput("--chain picks the home's own devnet, and --rpc another chain; give one of them")
    path, folder = Path(task_file), Home(home_path(home))
    answers = Path(f"{path.stem}-answers.csv" if out is None else out)
    roster_file = None if voters_file is None else Path(voters_file)

    with ExitStack() as stack:
        # All that the files alone can show is refused before a chain is installed or started.
        folder.create()
        file = load_task(path, stack.enter_context(closing(EmbeddedStore(folder.evidence))), limit)
        roster = read_roster(voters, roster_file, file.settings)
        plan = file.plan(len(roster))
        check_output(answers, [*file.inputs, roster_file])

        session = stack.enter_context(connect(folder.path, rpc, chain=chain, ipfs=ipfs, say=say))
        if not session.chain.is_devnet:
            raise BadInput(
                f"`run` plays every role with a devnet's funded accounts, and {session.chain.label} is none; "
                "leave out --rpc, or use `vagusmaker task create`"
            )
        require_publish(session.chain, ipfs, publish)
        if ipfs:
            file = load_task(path, session.store, limit)
            plan = file.plan(len(roster))
        session.deploy_if_needed()

        job = Job(session, file, plan, roster, max_calls, say)
        task = job.obtain(stack, ipfs)
        copy = stack.enter_context(closing(ResultsCopy(task, folder.path)))
        try:
            copy.catch_up()
            work = job.work(task, progress, copy.catch_up)
            kept = write_output(results(task), file, answers)
        except BaseException:
            # The first failure is the one to report.
            with suppress(VagusError):
                kept = write_output(copy, file, answers)
                say(
                    f"What is decided so far is in {answers}. The same command goes on from there.{kept_note(kept)}"
                )
            raise
        if kept:
            say(kept_note(kept).strip())
        flags = ["--ipfs", ipfs] if ipfs else []
        return report(
            session, task, file.kind, work, job.names(task), answers, kept, job.budget(task).used, flags
        )


def audit(
    task: int,
    *,
    home: PathLike | None = None,
    rpc: str | None = None,
    contract: str | None = None,
    ipfs: str | None = None,
    gateways: Sequence[str] = (),
) -> AuditReport:
    """Check a task from its chain's logs, and against whatever evidence is at hand."""
    with connect(home_path(home), rpc, contract, ipfs=ipfs, gateways=gateways, joined=True) as session:
        return audit_task(session.task(task), session.store)
