"""The explorer's HTTP server: loopback only, GET only, and a fixed set of files."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import get_args

from aiohttp import web

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.tables.answers import RowStatus
from vagusmaker_cli.explorer.pages import Pages
from vagusmaker_runner.loopback_server import HOST, serve_on_loopback
from vagusmaker_runner.row_table import Search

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
NUMBER = "([0-9]{1,18})"
SUBJECT = "(tasks/[0-9]{1,18}|jobs/[0-9a-f]{32})"
# Each is given the pages, the query, and the groups of its pattern.
ROUTES: dict[str, Callable[..., object]] = {
    f"pages/{NUMBER}": lambda pages, _, number: pages.jobs(int(number)),
    "pool": lambda pages, query: pages.pool(_page(query)),
    SUBJECT: lambda pages, query, address: pages.job(address, _page(query)),
    f"{SUBJECT}/rows": lambda pages, query, address: pages.rows(address, _search(query), _page(query)),
    f"{SUBJECT}/rows/{NUMBER}": lambda pages, query, address, row: pages.row(
        address, int(row), _search(query), _page(query)
    ),
    f"tasks/{NUMBER}/steps/{NUMBER}": lambda pages, _, task, step: pages.step(int(task), int(step)),
    f"tasks/{NUMBER}/disputed/{NUMBER}": lambda pages, _, task, step: pages.disputed(int(task), int(step)),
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
            if found := re.fullmatch(f"/api/{route}", path):
                return web.json_response(page(pages, request.query, *found.groups()), headers=HEADERS)
    except ChainUnavailable:
        return error_response(HTTPStatus.SERVICE_UNAVAILABLE, "the chain is not answering")
    except sqlite3.Error as error:
        fix = "free some disk space, or run the job again to write it afresh"
        return error_response(
            HTTPStatus.INTERNAL_SERVER_ERROR, f"cannot use the table of rows ({error}); {fix}"
        )
    except VagusError as error:
        status = HTTPStatus.NOT_FOUND if isinstance(error, BadInput) else HTTPStatus.BAD_GATEWAY
        return error_response(status, pages.words(error))
    return error_response(HTTPStatus.NOT_FOUND, "there is no such page")


def _page(query: Mapping[str, str]) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", number := query.get("page", "1")):
        raise BadInput("pages are numbered from 1")
    return int(number)


def _search(query: Mapping[str, str]) -> Search:
    if (status := query.get("status", "")) not in ("", *get_args(RowStatus)):
        raise BadInput(f"a row's status is one of {', '.join(get_args(RowStatus))}")
    text = query.get("search", "").encode(errors="replace").decode()
    return Search(text, status, "dissent" in query, "discards" in query)


def file_response(file: Path) -> web.Response:
    return web.Response(
        body=file.read_bytes(), content_type=TYPES[file.suffix], charset="utf-8", headers=HEADERS
    )


def error_response(status: HTTPStatus, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=HEADERS)
