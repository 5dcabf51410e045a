"""Running the oracle until it is stopped."""

import asyncio

from vagusmaker.chain.errors import OutOfGasMoney
from vagusmaker.log import log
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.monitor import Monitor


async def run_oracle(oracle: Oracle, monitor: Monitor, interval: float) -> None:
    vtis: dict[str, float] = {}
    unfunded: dict[str, str] = {}
    monitor.gauge("vti", "The latest reading, 0 to 100", lambda: vtis, label="task")
    monitor.counter("posts", "Readings and heartbeats posted", lambda: oracle.posts)
    log.info("reading the chain")
    while True:
        try:
            readings = await asyncio.to_thread(oracle.tick)
        except OutOfGasMoney as error:  # it continues by itself once someone has funded it
            if not unfunded:
                log.error("waiting for funds to pay for gas", reason=str(error))
            unfunded["gas"] = str(error)
        else:
            unfunded.clear()
            vtis = {str(scope or "system"): reading.vti for scope, reading in readings.items()}
        monitor.troubles = lambda: oracle.troubles | unfunded
        await asyncio.sleep(interval)
