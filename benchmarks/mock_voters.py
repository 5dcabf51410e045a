"""OpenAI-compatible voters that always say "yes", in a process of their own, and a slow link to a relay.

Each voter has its own port and serves any number of requests at once. The HTTP is the least that will do, so that
the mock takes little CPU from what is measured.
"""

import asyncio
import json
import multiprocessing
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

import uvloop

HOST = "127.0.0.1"
TAIL_SHARE = 0.05
# How many times longer a reply in the tail takes, and every reply of a slow voter.
SLOWER = 10
# The share of the rows after which a voter dies.
DEATH = 0.1
ROUND_TRIP_SECONDS = 0.1

_CHOICE = {"finish_reason": "stop", "message": {"role": "assistant", "content": "yes"}}
_BODY = json.dumps({"choices": [_CHOICE], "usage": {"prompt_tokens": 30, "completion_tokens": 1}}).encode()
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_BODY),
    _BODY,
)
_LENGTH = re.compile(rb"(?i)content-length: *(\d+).*?\r\n\r\n", re.DOTALL)
_ROW = re.compile(rb"Row (\d+)")


class Case(NamedTuple):
    rows: int
    seconds: float
    # None leaves it to the product.
    concurrency: int | None
    voters: int = 3
    tail: bool = False
    sequential: bool = False
    # What is wrong with the last voter: "slow" or "dead".
    fault: str = ""


class Seen(NamedTuple):
    """Row 0 is left out, since voters are tried on it before the work begins."""

    # From the first request to the last reply that its client still waited for.
    seconds: float
    # For each voter, the requests for each row.
    calls: list[Counter[int]]
    most_in_flight: int


class _Voters:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.calls: list[Counter[int]] = [Counter() for _ in range(case.voters)]
        self.first = self.last = 0.0
        self.in_flight = self.most_in_flight = 0
        self.servers: list[asyncio.Server] = []

    def latency(self, voter: int, row: int) -> float | None:
        """Counts the request. The time depends only on the voter, the row and how often it was asked."""
        if row == 0:
            return 0
        case = self.case
        fault = case.fault if voter == case.voters - 1 else ""
        if fault == "dead" and (row > DEATH * case.rows or not self.servers[voter].is_serving()):
            self.servers[voter].close()
            return None
        self.first = self.first or time.monotonic()
        self.calls[voter][row] += 1
        is_tail = case.tail and random.Random(f"{voter} {row} {self.calls[voter][row]}").random() < TAIL_SHARE
        return case.seconds * (SLOWER if is_tail or fault == "slow" else 1)


class _Client(asyncio.Protocol):
    def __init__(self, voters: _Voters, voter: int) -> None:
        self._voters, self._voter = voters, voter
        self._received = b""
        self._timer: asyncio.Handle | None = None

    def connection_made(self, transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        length = _LENGTH.search(self._received)
        if not length or len(self._received) < length.end() + int(length[1]):
            return
        row, self._received = _ROW.search(self._received), b""
        voters = self._voters
        seconds = voters.latency(self._voter, int(row[1]) if row else 0)
        if seconds is None:
            self._transport.abort()
            return
        voters.in_flight += 1
        voters.most_in_flight = max(voters.most_in_flight, voters.in_flight)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._reply)

    def _reply(self) -> None:
        self._transport.write(_REPLY)
        self._timer, self._voters.last = None, time.monotonic()
        self._voters.in_flight -= 1

    def connection_lost(self, _) -> None:
        if self._timer:
            self._timer.cancel()
            self._voters.in_flight -= 1


async def _delay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def read() -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                queue.put_nowait((time.monotonic() + ROUND_TRIP_SECONDS / 2, data))
        queue.put_nowait((0, b""))

    reading = asyncio.create_task(read())
    while (sent := await queue.get())[1] and not writer.is_closing():
        await asyncio.sleep(sent[0] - time.monotonic())
        with suppress(RuntimeError):  # the other end closed meanwhile
            writer.write(sent[1])
    reading.cancel()
    writer.close()


async def _link(
    port: int, nodes: asyncio.Barrier, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Nodes reach the relay together, so that one which is slow to start is no part of the time for the calls."""
    try:
        head = await reader.readuntil(b"\r\n\r\n")
        if b"upgrade: websocket" in head.lower():
            with suppress(asyncio.BrokenBarrierError):
                await nodes.wait()
                await nodes.abort()  # a node that reconnects waits for no other
        far_reader, far_writer = await asyncio.open_connection(HOST, port)
    except (OSError, EOFError):
        writer.close()
    else:
        far_writer.write(head)
        await asyncio.gather(_delay(reader, far_writer), _delay(far_reader, writer))


async def _serve(case: Case, relay_port: int | None, pipe: Connection) -> None:
    loop, voters = asyncio.get_running_loop(), _Voters(case)
    for voter in range(case.voters):
        voters.servers.append(
            await loop.create_server(partial(_Client, voters, voter), HOST, 0, backlog=1024)
        )
    links = (
        [await asyncio.start_server(partial(_link, relay_port, asyncio.Barrier(case.voters)), HOST, 0)]
        if relay_port
        else []
    )
    pipe.send([server.sockets[0].getsockname()[1] for server in (*voters.servers, *links)])
    while await asyncio.to_thread(pipe.recv):
        pipe.send(Seen(voters.last - voters.first, voters.calls, voters.most_in_flight))


def _main(*arguments) -> None:
    uvloop.run(_serve(*arguments))


class Mock(NamedTuple):
    urls: list[str]
    # Where nodes reach the relay through the slow link.
    relay_url: str
    pipe: Connection

    def seen(self) -> Seen:
        self.pipe.send(True)
        return self.pipe.recv()


@contextmanager
def mock_voters(case: Case, relay_port: int | None = None) -> Iterator[Mock]:
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=_main, args=(case, relay_port, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ports = pipe.recv()
        yield Mock(
            [f"http://{HOST}:{port}/v1" for port in ports[: case.voters]], f"ws://{HOST}:{ports[-1]}", pipe
        )
    finally:
        process.kill()
        process.join()
