"""The process around a node, relay or oracle: its log, its /health and /metrics server, and a clean stop."""

import asyncio
import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from socketserver import ThreadingMixIn
from typing import Any, TypeVar
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import click
import structlog
import uvloop
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from vagusmaker.errors import BadInput
from vagusmaker.log import configure_logs, log
from vagusmaker_cli.output import Output
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.text import one_line

# How long a stop waits for a thread that is stuck on the network. All that a daemon stores survives a kill.
STOP_SECONDS = 10

# A URL's user, password, path and query may each hold an API key.
_URL = re.compile(r"\b([a-z]+://)(?:[^\s/]*@)?([^\s/?#]+)\S*", re.IGNORECASE)

T = TypeVar("T")


metrics_port_option = click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve /health and /metrics on this loopback port; 0 picks a free one.",
)


@contextmanager
def daemon(name: str, out: Output, metrics_port: int | None) -> Iterator[Monitor]:
    """Wrap a daemon's whole life, start-up included. SIGTERM and Ctrl-C end the block without an error."""
    configure_logs(json=out.json or not sys.stderr.isatty())
    structlog.configure(processors=[_scrub, *structlog.get_config()["processors"]])
    logging.basicConfig(handlers=[_LibraryLogs(logging.ERROR)], force=True)
    monitor = Monitor(name)
    with ExitStack() as stack:
        if metrics_port is not None:
            stack.enter_context(_serving(monitor, metrics_port))
        try:
            yield monitor
        except KeyboardInterrupt:
            log.info("stopped on request")


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """Run the daemon's event loop. A signal cancels `work`, and then ends the `daemon` block."""

    async def until_signalled() -> T:
        task = asyncio.ensure_future(work)

        def stop() -> None:
            _limit_the_stop()
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        return await task

    try:
        return uvloop.run(until_signalled())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _answer(monitor: Monitor, request: WSGIEnvironment, respond: StartResponse) -> list[bytes]:
    match request["PATH_INFO"]:
        case "/metrics":
            respond("200 OK", [("Content-Type", CONTENT_TYPE_LATEST)])
            return [generate_latest(monitor.registry)]
        case "/health":
            troubles = {topic: _safe(reason) for topic, reason in dict(monitor.troubles()).items()}
            status = "503 Service Unavailable" if troubles else "200 OK"
            respond(status, [("Content-Type", "application/json")])
            return [json.dumps({"healthy": not troubles, "troubles": troubles}).encode()]
    respond("404 Not Found", [("Content-Type", "text/plain")])
    return [b"There are /health and /metrics.\n"]


def _limit_the_stop() -> None:
    timer = threading.Timer(STOP_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def _safe(value: Any) -> Any:
    """Text with each URL cut down to its host, and nothing that a terminal would obey."""
    match value:
        case str():
            return one_line(_URL.sub(r"\1\2", value))
        case Mapping():
            return {_safe(key): _safe(each) for key, each in value.items()}
        case list() | tuple():
            return [_safe(each) for each in value]
    return value


def _scrub(_logger: object, _level: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    return {key: _safe(value) for key, value in event.items()}


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = {"reason": repr(record.exc_info[1])} if record.exc_info else {}
        log.error(record.getMessage(), library=record.name, **cause)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """A client that hangs up or says nothing is no news."""


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        """Nor is each request."""


@contextmanager
def _serving(monitor: Monitor, port: int) -> Iterator[None]:
    try:
        server = make_server("127.0.0.1", port, partial(_answer, monitor), _Server, _Handler)
    except OSError as error:
        raise BadInput(
            f"cannot listen on port {port} ({error.strerror}); give another --metrics-port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("serving health and metrics", port=server.server_port)
        try:
            yield
        finally:
            server.shutdown()
