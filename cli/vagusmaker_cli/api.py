"""VagusMaker from Python. These functions do what the commands do, but print nothing and never prompt.

Input that cannot work raises `BadInput`, and any other expected failure raises `VagusError`.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from vagusmaker.audit import AuditReport, audit_task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.textfiles import quote
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.home import Home, PathLike, home_path
from vagusmaker_runner.invites import parse_relay_url
from vagusmaker_runner.passwords import find_password
from vagusmaker_runner.progress import Progress, Say, no_progress, say_nothing
from vagusmaker_runner.review.actions import Review
from vagusmaker_runner.run.request import PoolRequest, RunRequest, keep_rows
from vagusmaker_runner.run.result import Front, RunResult
from vagusmaker_runner.run.stages import run_job
from vagusmaker_runner.session import connect
from vagusmaker_runner.sponsor import Sponsor
from vagusmaker_runner.worker import run_blocking

__all__ = [
    "AuditReport",
    "BadInput",
    "RunResult",
    "Sponsor",
    "VagusError",
    "VoterSettings",
    "apply_review",
    "arun",
    "audit",
    "review",
    "run",
]

P = ParamSpec("P")
T = TypeVar("T")


async def arun(
    task_file: PathLike,
    voters: Sequence[str | VoterSettings] = (),
    *,
    voters_file: PathLike | None = None,
    rows: Iterable[Mapping[str, object]] | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    fresh: bool = False,
    max_calls: int | None = None,
    max_cost: Decimal | float | str | None = None,
    home: PathLike | None = None,
    chain: str | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
    publish: bool = False,
    pool: bool = False,
    seats: int | None = None,
    contract: str | None = None,
    key: str | None = None,
    password: str | Callable[[str], str] = find_password,
    host: str | None = None,
    port: int | None = None,
    relay_url: str | None = None,
    yes: bool | Callable[[], bool] = False,
    max_gas: Decimal | float | str | None = None,
    say: Say = say_nothing,
    progress: Progress = no_progress,
) -> RunResult:
    """Put a task to its voters, or go on with it, and write the answers to `out`.

    `rows` take the place of the task file's input, and then the answers go to the home unless there is an `out`.
    With `pool`, the voters are drawn from the pool, and off a devnet nothing is spent without `yes`.
    A pause is a result, not an error. `say` is called with the plan and other notes, from any thread.
    """
    table = drawn = None
    if pool:
        url = None if relay_url is None else parse_relay_url(relay_url)
        unlock = password if callable(password) else lambda _: password
        coins = None if max_gas is None else _amount(max_gas, "in the chain's coin, such as 0.05")
        drawn = PoolRequest(seats or 0, contract, key, unlock, host, port, url, yes, coins)
    elif any(each is not None for each in (seats, contract, key, host, port, relay_url, max_gas)):
        raise BadInput(
            "--seats, --contract, --key, --host, --port, --relay-url and --max-gas need --pool; "
            "add it, or leave them out"
        )
    if rows is not None:
        table = await asyncio.to_thread(keep_rows, Home(home_path(home)), rows)
    usual_out = table.with_suffix(".answers.jsonl") if table else f"{Path(task_file).stem}-answers.csv"
    request = RunRequest(
        task_file=Path(task_file),
        voters=voters,
        voters_file=None if voters_file is None else Path(voters_file),
        table=table,
        out=Path(usual_out if out is None else out),
        limit=limit,
        fresh=fresh,
        max_calls=max_calls,
        max_cost=None if max_cost is None else _amount(max_cost, "in dollars, such as 2.50", "$"),
        home=home_path(home),
        chain=chain,
        rpc=rpc,
        ipfs=ipfs,
        publish=publish,
        say=say,
        progress=progress,
        pool=drawn,
    )
    return await run_job(request, _front())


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
        return audit_task(session.task(task), session.store, deployment=session.deployment)


def review(
    task_file: PathLike,
    out: PathLike,
    *,
    sample: int | None = None,
    home: PathLike | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
) -> dict[str, Any]:
    """Write a sheet of a job's undecided rows, and of `sample` confirmed ones."""
    with connect(home_path(home), rpc, ipfs=ipfs, joined=True) as session:
        return Review(session, Path(task_file)).write(Path(out), sample)


def apply_review(
    task_file: PathLike,
    sheet: PathLike,
    *,
    home: PathLike | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
) -> dict[str, Any]:
    """Record a sheet's answers as rulings."""
    with connect(home_path(home), rpc, ipfs=ipfs, joined=True) as session:
        return Review(session, Path(task_file)).apply(Path(sheet))


def _amount(amount: Decimal | float | str, form: str, sign: str = "") -> Decimal:
    with suppress(InvalidOperation):
        if 0 <= (number := Decimal(str(amount).strip().removeprefix(sign))) < 10**12:
            return number
    raise BadInput(f"the most to spend is {quote(amount)}; write it {form}")


def _front() -> Front:
    # Importing this module must load neither rich, which lays out tables, nor the grader.
    from vagusmaker_cli.demo.hanoi import grader_for
    from vagusmaker_cli.render.audit import summary_text

    return Front(grader_for, summary_text)
