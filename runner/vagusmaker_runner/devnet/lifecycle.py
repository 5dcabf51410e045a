"""Starting, sharing and stopping a home's devnet."""

import fcntl
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_runner.devnet.programs import DEFAULT, HOST, PROGRAMS
from vagusmaker_runner.home import Home
from vagusmaker_runner.progress import Say, say_nothing
from vagusmaker_runner.signals import termination_unwinds, uninterrupted

RECORD = "devnet/process"
PATIENCE = 300  # seconds: anvil reads and writes its whole chain when it starts and stops
POLL = 0.05


@dataclass(frozen=True)
class DevnetStatus:
    running: bool
    chain: str | None = None
    chain_id: int | None = None
    url: str | None = None
    pid: int | None = None


@dataclass(frozen=True)
class DevnetRecord:
    """What the home stores about the devnet's last start."""

    chain: str
    port: int
    pid: int
    stays: bool
    """False while the devnet runs only for the commands that are using it."""

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


class Devnet:
    """One chain program on loopback, with its data in the home."""

    def __init__(self, home: Path, say: Say = say_nothing) -> None:
        self._say = say
        self._home = Home(home)
        self._data = self._home.devnet / "chain"
        self._log = self._home.devnet / "chain.log"
        self._lock = FileLock(self._home.devnet / "turn.lock")  # one start or stop at a time

    def status(self) -> DevnetStatus:
        record = self._record()
        if record is None:
            return DevnetStatus(running=False)
        chain_id = PROGRAMS[record.chain].chain_id
        if self._process(record) is None:
            return DevnetStatus(False, record.chain, chain_id)
        return DevnetStatus(True, record.chain, chain_id, record.url, record.pid)

    def up(self, chain: str | None = None, port: int | None = None, detach: bool = True) -> str:
        """Start the devnet if it is down, and return its URL. With `detach`, only `down` will stop it."""
        self._home.create()
        with self._lock:
            record = self._record()
            chain = self._choose_chain(chain, record)
            if record and (running := self._process(record)):
                if port not in (None, record.port):
                    raise BadInput(
                        f"the devnet is already running on port {record.port}; run `vagusmaker devnet down` first"
                    )
                self._wait(running, record)  # whoever started it may have been killed while waiting
            else:
                record = self._start(chain, choose_port(port, record.port if record else None))
            if detach and not record.stays:
                self._home.write_json(RECORD, asdict(replace(record, stays=True)))
            return record.url

    def down(self) -> None:
        if self._record() is None:
            return
        with self._lock, uninterrupted():
            record = self._record()
            if record and (running := self._process(record)):
                stop(running)

    @contextmanager
    def running(self, chain: str | None = None) -> Iterator[str]:
        """Yields the devnet's URL. The last command to finish stops it, unless `devnet up` started it."""
        self._home.create()
        # Each user holds a shared lock, which the system releases even after `kill -9`.
        with termination_unwinds(), (self._home.devnet / "users.lock").open("w") as users:
            try:
                fcntl.flock(users, fcntl.LOCK_SH)
                yield self.up(chain, detach=False)
            finally:
                with uninterrupted(), self._lock:
                    record = self._record()
                    if record and not record.stays:
                        with suppress(BlockingIOError):  # another command still holds its lock
                            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                            self.down()
                    fcntl.flock(users, fcntl.LOCK_UN)

    def _choose_chain(self, asked: str | None, record: DevnetRecord | None) -> str:
        chain = asked or (record.chain if record else DEFAULT)
        if chain not in PROGRAMS:
            raise BadInput(f"there is no chain program {chain!r}; choose ganache or anvil")
        if record and chain != record.chain:
            raise BadInput(
                f"{self._home.path} holds a chain made by {record.chain}; for {chain}, use another --home"
            )
        return chain

    def _start(self, chain: str, port: int) -> DevnetRecord:
        program = PROGRAMS[chain]
        self._data.mkdir(exist_ok=True)
        command = program.command(self._data, port, program.chain_id, self._say)
        started = None
        try:
            with uninterrupted():
                started = self._spawn(command)
                record = DevnetRecord(chain, port, started.pid, stays=False)
                self._home.write_json(RECORD, asdict(record))
            self._wait(started, record)
        except BaseException:
            if started:
                with uninterrupted():
                    stop(started)
            raise
        return record

    def _spawn(self, command: list[str]) -> psutil.Process:
        with self._log.open("wb") as log:
            try:
                return psutil.Popen(
                    command,
                    cwd=self._home.devnet,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # the terminal's Ctrl-C must not stop it while a command still needs it
                )
            except OSError as error:
                raise VagusError(
                    f"cannot run {command[0]} ({error.strerror}); delete the folder of that package, "
                    "then run the same command to install it again"
                ) from error

    def _wait(self, running: psutil.Process, record: DevnetRecord) -> None:
        if not wait_until_serving(running, record.port):
            raise VagusError(f"{record.chain} did not start; see {self._log} for why, or use another --home")

    def _process(self, record: DevnetRecord) -> psutil.Process | None:
        """The process, if it serves this home's data. The system may have reused its process id."""
        with suppress(psutil.Error):
            process = psutil.Process(record.pid)
            if any(Path(word).is_relative_to(self._data) for word in process.cmdline()):
                return process
        return None

    def _record(self) -> DevnetRecord | None:
        match self._home.read_json(RECORD):
            case None:
                return None
            case {"chain": str(chain), "port": int(port), "pid": int(pid), "stays": bool(stays)} if (
                chain in PROGRAMS
            ):
                return DevnetRecord(chain, port, pid, stays)
        raise BadInput(f"{self._home.path / RECORD}.json is damaged; restore it, or use another --home")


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
