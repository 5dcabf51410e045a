"""Running the oracle until it is stopped."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.errors import ChainUnavailable, OutOfGasMoney, Refused
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.log import log
from vagusmaker.protocol.tone import Reading
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import Session


class Oracles:
    """An oracle for the home's deployment, and one for each predecessor until its last task has ended."""

    def __init__(self, session: Session, sender: Sender, watched: Sequence[int], woke: bool) -> None:
        self._session = session
        self._sender = sender
        self._watched = watched
        self._latest, *earlier = session.deployments_in_use()
        self._all = {self._latest: self._start(self._latest, woke)}
        self._running = [*self._all.values()]
        for deployment in earlier:
            self._add(deployment, woke)

    @property
    def posts(self) -> int:
        return sum(oracle.posts for oracle in [*self._all.values()])

    @property
    def troubles(self) -> dict[str, str]:
        return {topic: words for oracle in self._running for topic, words in oracle.troubles.items()}

    def tick(self) -> dict[int, Reading]:
        with suppress(ChainUnavailable, Refused):  # each oracle reports an outage itself
            self._session.follow_successor()
            if self._session.deployment is not self._latest:
                self._add(self._session.deployment, woke=False)
                self._latest = self._session.deployment
        readings = {oracle: oracle.tick() for oracle in self._running}
        latest = self._all.get(self._latest)
        # A predecessor's heartbeats cost gas, and only its unended tasks need them.
        self._running = [each for each in readings if each is latest or each.has_tasks or not readings[each]]
        return worst_readings(readings.values())

    def _add(self, deployment: Deployment, woke: bool) -> None:
        """Another key may be the oracle there, which must not stop this one where it has the role."""
        try:
            self._all[deployment] = self._start(deployment, woke)
        except BadInput as error:
            log.warning("not serving a deployment", contract=deployment.manager.address, reason=str(error))
        else:
            self._running.append(self._all[deployment])

    def _start(self, deployment: Deployment, woke: bool) -> Oracle:
        watched = own_tasks(self._session, deployment, self._watched)
        return Oracle(deployment, self._sender, self._session.store, watched=watched, woke=woke)


def own_tasks(session: Session, deployment: Deployment, numbers: Iterable[int]) -> list[int]:
    return [each for each in numbers if session.deployment.task_home(each) is deployment]


def worst_readings(readings: Iterable[Mapping[int, Reading]]) -> dict[int, Reading]:
    """Several deployments' readings by scope. Each has one for the system, and the highest is kept."""
    return dict(sorted((item for each in readings for item in each.items()), key=lambda item: item[1].vti))


async def run_oracle(oracle: Oracles, monitor: Monitor, interval: float) -> None:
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
