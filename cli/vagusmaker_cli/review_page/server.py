"""The review page's HTTP server. Its files are public, and all else needs the secret."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.explorer.server import FILES, HEADERS, OWN_HOST, error_response, file_response
from vagusmaker_runner import Json
from vagusmaker_runner.loopback_server import HOST, body_of, serve_on_loopback
from vagusmaker_runner.review.worklist import Worklist

STATIC = Path(__file__).parent / "static"
OWN_FILES = FILES | {f"/review/{file.name}": file for file in STATIC.iterdir()} | {"/": STATIC / "index.html"}
ROUTE = re.compile("/api/([a-z]+)(?:/([0-9a-z]+))?")
_TEXTS = TypeAdapter(list[str])


@contextmanager
def serve_review(work: Worklist, port: int, report: Callable[[Json], str]) -> Iterator[tuple[str, str]]:
    """Yields the URL and the secret. `report` is told of each recording, and returns what the page says of it.

    The secret is no part of the URL, because a terminal opens a link by passing it to a program, and any user can
    read a program's arguments. Nor is it a cookie, which a browser would send to every port of this host.
    """
    page = _Page(work, report)
    with serve_on_loopback(page.respond, port, "--port") as bound:
        yield f"http://{HOST}:{bound}/", page.secret


class _Page:
    def __init__(self, work: Worklist, report: Callable[[Json], str]) -> None:
        self.secret = secrets.token_hex(16)
        self._work, self._report = work, report
        self._recorded: str | None = None

    def respond(self, request: web.BaseRequest) -> web.Response:
        host = request.headers.get("Host", "")
        if not OWN_HOST.fullmatch(host):
            return error_response(HTTPStatus.FORBIDDEN, f"open the page at {HOST} or localhost")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return error_response(HTTPStatus.FORBIDDEN, "no other site may use this page")
        if request.method == "GET" and (file := OWN_FILES.get(request.rel_url.raw_path)):
            return file_response(file)
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {self.secret}".encode()):
            return error_response(HTTPStatus.UNAUTHORIZED, "paste the secret that the command printed")
        try:
            return self._answer(request)
        except (web.HTTPRequestEntityTooLarge, ValidationError):
            return error_response(
                HTTPStatus.BAD_REQUEST, "a row takes a list of texts, of under 1 MiB in all"
            )
        except (VagusError, OSError) as error:
            status = HTTPStatus.BAD_REQUEST if isinstance(error, BadInput) else HTTPStatus.BAD_GATEWAY
            return error_response(status, str(error))

    def _answer(self, request: web.BaseRequest) -> web.Response:
        work, route = self._work, ROUTE.fullmatch(request.rel_url.raw_path)
        answer: object
        match request.method, route and route.groups():
            case "GET", ("rows", None):
                answer = work.overview()
            case "GET", ("rows", str(key)):
                answer = work.row(key)
            case "PUT", ("rows", str(key)):
                answer = work.keep(key, _TEXTS.validate_json(body_of(request)))
            case "GET", ("pending", None):
                answer = work.pending() | {"recorded": self._recorded}
            case "POST", ("record", str(digest)):
                self._recorded = self._report(work.record(digest))
                answer = {}
            case _:
                return error_response(HTTPStatus.NOT_FOUND, "there is no such page")
        return web.json_response(answer, headers=HEADERS)
