"""The process around a node, relay or oracle: its log, its /health and /metrics server, and a clean stop."""

import asyncio
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import click
import structlog
import uvloop
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from vagusmaker.log import configure_logs, log
from vagusmaker_cli.output import Output
from vagusmaker_runner.monitor import Monitor
from vagusmaker_runner.text import one_line

# How long a stop waits for a thread that is stuck on the network. Exiting then loses no stored data.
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
    """Wraps a daemon from start-up to exit. SIGTERM and Ctrl-C end the block without an error."""
    configure_logs(json=out.json or not sys.stderr.isatty())
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, _scrub, *structlog.get_config()["processors"]]
    )
    logging.basicConfig(handlers=[_LibraryLogs(logging.ERROR)], force=True)
    monitor = Monitor(name)
    with ExitStack() as stack:
        if metrics_port is not None:
            stack.enter_context(_serve_metrics(monitor, metrics_port))
        try:
            yield monitor
        except KeyboardInterrupt:
            log.info("stopped on request")


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """Run the daemon's event loop. A signal cancels `work`, and then ends the `daemon` block."""

    async def until_signalled() -> T:
        task = asyncio.ensure_future(work)

        def stop() -> None:
            exit_if_stuck = threading.Timer(STOP_SECONDS, os._exit, [0])
            exit_if_stuck.daemon = True
            exit_if_stuck.start()
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        return await task

    try:
        return uvloop.run(until_signalled())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _safe(value: Any) -> Any:
    """Cut each URL down to its host, and escape terminal control characters."""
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


@contextmanager
def _serve_metrics(monitor: Monitor, port: int) -> Iterator[None]:
    # Imported here, so that `vagusmaker node --help` stays quick.
    from aiohttp import web

    from vagusmaker_runner.loopback_server import serve_on_loopback

    def respond(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(
                body=generate_latest(monitor.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
            )
        if request.path == "/health":
            troubles = {topic: _safe(reason) for topic, reason in dict(monitor.troubles()).items()}
            return web.json_response(
                {"healthy": not troubles, "troubles": troubles}, status=503 if troubles else 200
            )
        return web.Response(status=404, text="This port serves only /health and /metrics.\n")

    with serve_on_loopback(respond, port, "--metrics-port") as bound:
        log.info("serving health and metrics", port=bound)
        yield
