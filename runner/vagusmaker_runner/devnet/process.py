"""A chain program's process and port."""

import json
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psutil

from vagusmaker.errors import BadInput
from vagusmaker_runner.devnet.programs import HOST

PATIENCE = 300  # seconds: anvil reads and writes its whole chain when it starts and stops
POLL = 0.05


def find(pid: int, data: Path) -> psutil.Process | None:
    """The process, if it serves this data folder. The system may have reused its process id."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if any(Path(word).is_relative_to(data) for word in process.cmdline()):
            return process
    return None


def stop(process: psutil.Process) -> None:
    """Let the program save its chain and end."""
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        deadline = time.monotonic() + PATIENCE
        while is_alive(process):
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(POLL)
        with suppress(psutil.TimeoutExpired):
            process.wait(0)  # reaps it, if it is our child


def is_alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads may still hold the port and the data.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def choose_port(asked: int | None, last: int | None) -> int:
    if asked:
        try:
            return _reserve(asked)
        except OSError as error:
            raise BadInput(
                f"cannot use port {asked} ({error.strerror}); choose another --port, "
                "or leave it out to get a free one"
            ) from error
    with suppress(OSError):
        return _reserve(last or 0)
    return _reserve(0)


def _reserve(port: int) -> int:
    """Leave the port in TIME_WAIT: for a minute a server can bind it by number, but the system will not pick it."""
    with socket.create_server((HOST, port)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def wait_until_serving(process: psutil.Process, port: int) -> bool:
    """False if the program ends, or never answers."""
    deadline = time.monotonic() + PATIENCE
    while is_alive(process) and time.monotonic() < deadline:
        with suppress(OSError, HTTPException):
            call(port, "eth_chainId")
            return True
        time.sleep(POLL)
    return False


def call(port: int, method: str, *params: object) -> Any:
    """One JSON-RPC call. Importing web3 or requests for it would slow every `devnet` command."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request("POST", "/", request, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["result"]
