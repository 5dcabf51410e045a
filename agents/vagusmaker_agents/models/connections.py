"""HTTP connections to one model's server: its key, its proxy, and the certificates to trust."""

import os
import resource
import ssl
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from vagusmaker.evidence.urls import BaseUrl

CANNOT_CONNECT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL)
BROKEN = (aiohttp.ClientError, OSError)

# Many servers close an idle connection after five seconds, and a request that meets the close is lost.
_IDLE_SECONDS = 4
_LONGEST_HEADER = 65_536
# Each request in flight is an open file, and the usual limit is 256 or 1,024. macOS allows no more than this.
_OPEN_FILES = 10_240
_on_unsent: ContextVar[Callable[[], None]] = ContextVar("on_unsent")


class _Connector(aiohttp.TCPConnector):
    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().connect(req, *args, **kwargs)
        except BaseException:
            _on_unsent.get()()
            raise


class Connections:
    """Redirects are never followed.

    Raises `ValueError` or `OSError` if the environment names an unusable proxy or certificate.
    """

    def __init__(self, url: BaseUrl, key: str) -> None:
        self._session: aiohttp.ClientSession | None = None
        headers = {"User-Agent": "vagusmaker", "Accept": "application/json"}
        proxy = _proxy_for(url)
        self._options: dict[str, Any] = {
            # These go with each request, since aiohttp shows a session's own headers to the proxy.
            "headers": headers | ({"Authorization": f"Bearer {key}"} if key else {}),
            "allow_redirects": False,
            "proxy": proxy,
        }
        if url.scheme == "https" or (proxy and proxy.scheme == "https"):
            self._options["ssl"] = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))

    async def request(
        self, url: str, body: object = None, on_unsent: Callable[[], None] = lambda: None
    ) -> tuple[int, Mapping[str, str], bytes]:
        """POST `body` as JSON, or GET if there is none. `on_unsent` is told if it ends while it connects."""
        _on_unsent.set(on_unsent)
        self._session = self._session or self._open()
        method = "GET" if body is None else "POST"
        async with self._session.request(method, url, json=body, **self._options) as response:
            return response.status, response.headers, await response.read()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
            )
        return aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_LONGEST_HEADER,
        )


def _proxy_for(url: BaseUrl) -> URL | None:
    """aiohttp's own `trust_env` would ignore ALL_PROXY, and send passwords from ~/.netrc."""
    proxies = getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    # Prompts for a local model must not leave through a proxy.
    if not named or url.is_local or proxy_bypass(url.server) or proxy_bypass(url.host.strip("[]")):
        return None
    proxy = URL(named if "://" in named else f"http://{named}")
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise ValueError("it is not an http proxy")
    return proxy


@cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    if folder and not file:
        return ssl.create_default_context(capath=folder)
    return ssl.create_default_context(cafile=file or certifi.where())
