"""How a daemon reaches its chain, which after a reboot may come up later than it does."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from vagusmaker.chain.connection import GREETING_SECONDS
from vagusmaker.chain.endpoint import Endpoint
from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker_agents.scheduler import RETRY_SECONDS, Health
from vagusmaker_runner.home import FORMAT, Home
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.session import Session, connect

# `session.connect`, with the front's way to show notes and ask for passwords.
Connect = Callable[..., AbstractContextManager[Session]]


@contextmanager
def connect_daemon(
    monitor: Monitor,
    home: Path,
    rpc: str | None,
    contract: str | None,
    connect: Connect = connect,
    **options: Any,
) -> Iterator[Session]:
    """Wait for a URL that has worked from this home before. Any other may be a typing mistake, and fails at once."""
    folder = Home(home)
    # Hashed, since a URL may hold an API key.
    note = f"reached/{hashlib.sha256((rpc or '').strip().encode()).hexdigest()}"
    if rpc and folder.read_json(note):
        _wait_for(Endpoint(rpc.strip(), GREETING_SECONDS), monitor)
    with connect(home, rpc, contract, **options) as session:
        if rpc:
            folder.write_json(note, {"format": FORMAT})
        yield session


def _wait_for(endpoint: Endpoint, monitor: Monitor) -> None:
    troubles, starting = Health(), monitor.troubles
    monitor.troubles = lambda: troubles.now or starting()
    while True:
        try:
            endpoint.request("eth_chainId", [], attempts=1)
        except ChainUnavailable as error:
            troubles.note("chain", str(error))
            time.sleep(RETRY_SECONDS)
        else:
            troubles.note("chain", None)
            return
