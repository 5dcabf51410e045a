"""VagusMaker from Python. These functions do what the commands do, but print nothing and never prompt.

Input that cannot work raises `BadInput`, and any other expected failure raises `VagusError`.
"""

from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from vagusmaker.audit import AuditReport, audit_task
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import Store
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.home import PathLike, home_path
from vagusmaker_runner.progress import Progress, Say, no_progress, say_nothing
from vagusmaker_runner.run.job import RunRequest
from vagusmaker_runner.run.result import RunResult
from vagusmaker_runner.run.stages import run_job
from vagusmaker_runner.session import connect
from vagusmaker_runner.sponsor import Sponsor
from vagusmaker_runner.summary import summarize
from vagusmaker_runner.worker import run_blocking

__all__ = [
    "AuditReport",
    "BadInput",
    "RunResult",
    "Sponsor",
    "VagusError",
    "VoterSettings",
    "arun",
    "audit",
    "run",
]

P = ParamSpec("P")
T = TypeVar("T")


async def arun(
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
    say: Say = say_nothing,
    progress: Progress = no_progress,
) -> RunResult:
    """Put a task to its voters, or go on with it, and write the answers to `out`.

    A pause is a result, not an error. `say` is called with the plan and other notes, from any thread.
    """
    request = RunRequest(
        task_file=Path(task_file),
        voters=voters,
        voters_file=None if voters_file is None else Path(voters_file),
        out=Path(f"{Path(task_file).stem}-answers.csv" if out is None else out),
        limit=limit,
        max_calls=max_calls,
        home=home_path(home),
        chain=chain,
        rpc=rpc,
        ipfs=ipfs,
        publish=publish,
        say=say,
        progress=progress,
    )
    return await run_job(request, _summarize)


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function, assigned=["__doc__", "__annotations__"])
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(function(*args, **kwargs))

    return run


run = _blocking(arun)


def audit(
    task: int,
    *,
    home: PathLike | None = None,
    rpc: str | None = None,
    contract: str | None = None,
    ipfs: str | None = None,
    gateways: Sequence[str] = (),
) -> AuditReport:
    """Check a task from its chain's logs, and against whatever evidence can be found."""
    with connect(home_path(home), rpc, contract, ipfs=ipfs, gateways=gateways, joined=True) as session:
        return audit_task(session.task(task), session.store)


def _summarize(task: Task, store: Store) -> tuple[dict[str, Any], str]:
    # Importing this module must load neither rich, which lays out tables, nor the grader.
    from vagusmaker_cli.demo.hanoi import grader_for
    from vagusmaker_cli.render.audit import summary_text

    data = summarize(task, store, grader_for(task))
    return data, summary_text(task, data)
