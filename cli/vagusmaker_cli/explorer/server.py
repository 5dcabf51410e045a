"""The explorer's HTTP server: loopback only, GET only, and a fixed set of files."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.explorer.pages import Pages
from vagusmaker_runner.loopback_server import HOST, serve_on_loopback

# Any other Host header means DNS rebinding. Any port is allowed, so that SSH tunnels work.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
STATIC = Path(__file__).parent / "static"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {
    f"/{file.relative_to(STATIC).as_posix()}": file for file in STATIC.rglob("*") if file.suffix in TYPES
} | {"/": STATIC / "index.html"}
HEADERS = {
    # With Trusted Types on, the browser refuses to parse any string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
NUMBER = "([0-9]{1,20})"
ROUTES: dict[re.Pattern[str], Callable[..., object]] = {
    re.compile(f"/api/pages/{NUMBER}"): Pages.tasks,
    re.compile(f"/api/tasks/{NUMBER}"): Pages.task,
    re.compile(f"/api/tasks/{NUMBER}/steps/{NUMBER}"): Pages.step,
}


@contextmanager
def serve_explorer(pages: Pages, port: int) -> Iterator[str]:
    """Yields the explorer's URL."""
    with serve_on_loopback(partial(_respond, pages), port, "--port") as bound:
        yield f"http://{HOST}:{bound}/"


def _respond(pages: Pages, request: web.BaseRequest) -> web.Response:
    if request.method != "GET":
        return error_response(HTTPStatus.NOT_IMPLEMENTED, "the explorer answers only GET requests")
    if not OWN_HOST.fullmatch(request.headers.get("Host", "")):
        return error_response(HTTPStatus.FORBIDDEN, f"open the explorer at {HOST} or localhost")
    path = request.rel_url.raw_path
    if file := FILES.get(path):
        return file_response(file)
    try:
        for route, page in ROUTES.items():
            if found := route.fullmatch(path):
                return web.json_response(page(pages, *map(int, found.groups())), headers=HEADERS)
    except ChainUnavailable:
        return error_response(HTTPStatus.SERVICE_UNAVAILABLE, "the chain is not answering")
    except VagusError as error:
        status = HTTPStatus.NOT_FOUND if isinstance(error, BadInput) else HTTPStatus.BAD_GATEWAY
        return error_response(status, pages.words(error))
    return error_response(HTTPStatus.NOT_FOUND, "there is no such page")


def file_response(file: Path) -> web.Response:
    return web.Response(
        body=file.read_bytes(), content_type=TYPES[file.suffix], charset="utf-8", headers=HEADERS
    )


def error_response(status: HTTPStatus, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=HEADERS)
