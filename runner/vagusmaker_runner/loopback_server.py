"""An HTTP server on 127.0.0.1, for the explorer, the review page, and the daemons' /health and /metrics."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vagusmaker.errors import BadInput

HOST = "127.0.0.1"
IDLE_SECONDS = 10

Respond = Callable[[web.BaseRequest], web.Response]

# A malformed request gets status 400, and is not worth a traceback in the log.
_library_log = logging.getLogger(__name__)
_library_log.addFilter(lambda record: not isinstance((record.exc_info or (0, 0))[1], HttpProcessingError))


@contextmanager
def serve_on_loopback(respond: Respond, port: int, option: str) -> Iterator[int]:
    """Yields the port. The server has its own thread, so it answers while the caller is busy.

    `respond` may block. `option` is the command's option for the port, which an error names.
    """
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise BadInput(
            f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            f"pass another {option}, or {option} 0 for any free port"
        ) from None
    stop: Future[None] = Future()
    thread = Thread(target=asyncio.run, args=[_serve(respond, listener, stop)], daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        stop.set_result(None)
        thread.join()


def body_of(request: web.BaseRequest) -> bytes:
    """For `respond` to call, so that no body is read unasked. Over 1 MiB raises `HTTPRequestEntityTooLarge`."""
    return asyncio.run_coroutine_threadsafe(request.read(), request.task.get_loop()).result()


async def _serve(respond: Respond, listener: socket.socket, stop: Future[None]) -> None:
    loop = asyncio.get_running_loop()
    # aiohttp's own idle limit starts only after a connection's first request.
    silent: set[web.RequestHandler] = set()

    def close_if_silent(handler: web.RequestHandler) -> None:
        if handler in silent:
            silent.remove(handler)
            handler.force_close()

    class Server(web.Server):
        def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
            super().connection_made(handler, transport)
            silent.add(handler)
            loop.call_later(IDLE_SECONDS, close_if_silent, handler)

    async def handle(request: web.BaseRequest) -> web.Response:
        silent.discard(request.protocol)
        response: Future[web.Response] = Future()
        response.set_running_or_notify_cancel()

        def work() -> None:
            try:
                response.set_result(respond(request))
            except Exception as error:
                response.set_exception(error)

        # Not a thread pool: Python waits for those at exit, and a request may be stuck on the chain.
        Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(response)

    server = Server(handle, access_log=None, logger=_library_log, keepalive_timeout=IDLE_SECONDS)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await asyncio.wrap_future(stop)
    await runner.cleanup()
