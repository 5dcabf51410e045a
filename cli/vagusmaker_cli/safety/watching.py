"""Running the oracle: as a daemon, or once for a person to read."""

import asyncio
from collections.abc import Sequence

from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.errors import OutOfGasMoney
from vagusmaker.errors import VagusError
from vagusmaker.log import log
from vagusmaker_cli.daemon_process import run_until_signalled
from vagusmaker_cli.output import Output
from vagusmaker_oracle.clock import Clock
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_oracle.survey import Survey
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import Session


def keep_watch(oracle: Oracle, monitor: Monitor, interval: float) -> None:
    vtis: dict[str, float] = {}
    unfunded: dict[str, str] = {}

    async def watch() -> None:
        nonlocal vtis
        while True:
            try:
                readings = await asyncio.to_thread(oracle.tick)
            except OutOfGasMoney as error:  # it goes on by itself once someone has funded it
                if not unfunded:
                    log.error("waiting for gas money", reason=str(error))
                unfunded["gas"] = str(error)
            else:
                unfunded.clear()
                vtis = {str(scope or "system"): reading.vti for scope, reading in readings.items()}
            monitor.troubles = lambda: oracle.troubles | unfunded
            await asyncio.sleep(interval)

    monitor.gauge("vti", "The latest reading, 0 to 100", lambda: vtis, label="task")
    monitor.counter("posts", "Readings and heartbeats posted", lambda: oracle.posts)
    log.info("reading the chain")
    run_until_signalled(watch())


def print_readings(session: Session, out: Output, watched: Sequence[int]) -> None:
    clock = Clock(session.chain)
    survey = Survey(session.deployment, clock, None, watched)
    readings = sorted(survey.read(clock.look()).items())
    out.result(
        {
            "block": survey.block,
            "readings": [{"task": scope or None, **reading._asdict()} for scope, reading in readings],
        },
        out.table(
            ("Task", "VTI", "Why"),
            [("system" if scope == SYSTEM else scope, each.vti, each.words) for scope, each in readings],
        ),
    )
    for task_id, unreadable in survey.unreadable.items():
        raise VagusError(f"task {task_id} could not be read: {unreadable.reason}")
