"""Evidence outside this process: at a gateway or a relay, or in Kubo, the IPFS daemon."""

import asyncio
import io
import ipaddress
import re
import ssl
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import cache
from typing import TYPE_CHECKING

import ipfshttpclient
from ipfshttpclient.exceptions import AddressError, Error, ErrorResponse
from ipfshttpclient.exceptions import TimeoutError as KuboTimeout

from vagusmaker.addresses import PrivateAddress, connect_publicly, is_public
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.car import block_section, header_section
from vagusmaker.evidence.store import MAX_BLOCK_BYTES, Block, EvidenceUnavailable, checked, verify
from vagusmaker.evidence.urls import parse_url
from vagusmaker.retry import RetryPolicy, TryAgain, retry_after

# It is slow to import, so it is imported only when a gateway is read.
if TYPE_CHECKING:
    import httpx

MOST_REDIRECTS = 5
_RETRIES = RetryPolicy((0.25, 1))
_tls = cache(ssl.create_default_context)

_WRITE_SECONDS = 120
# CIDs travel in the URL, which has a limited length.
_PINS_PER_CALL = 100
# The client wraps most network errors, but not those that come in the middle of a response.
_FAILURES = (Error, OSError)


class GatewayStore:
    """An IPFS gateway or a relay, read-only. It is not trusted.

    It has `timeout` seconds for each connection and each read, and twice that for the whole block. With `public_only`,
    it connects to no private or local address.
    """

    def __init__(self, url: str, timeout: float = 10, public_only: bool = False) -> None:
        try:
            self._url = parse_url(url)
        except ValueError as error:
            raise BadInput(f"gateway: {error}") from None
        self._timeout = timeout
        self._public_only = public_only

    def put(self, blocks: Iterable[Block]) -> None:
        raise VagusError(f"the gateway at {self._url.server} is read-only; store evidence locally or in Kubo")

    def get(self, cid: str) -> bytes:
        # Only async httpx can cut off a very slow response, and the caller's thread may already run a loop.
        with ThreadPoolExecutor(1) as thread:
            return verify(cid, thread.submit(asyncio.run, self._fetch(checked(cid))).result())

    def close(self) -> None:
        """Nothing is held open between reads."""

    async def _fetch(self, cid: str) -> bytes:
        import httpx

        base = f"{self._url.scheme}://{self._url.server}{self._url.path.removesuffix('/ipfs')}"
        # Not compressed, or a small body could unpack to any size.
        headers = {"Accept": "application/vnd.ipld.raw", "Accept-Encoding": "identity"}
        client = httpx.AsyncClient(headers=headers, timeout=self._timeout, verify=_tls(), trust_env=False)
        try:
            async with client, asyncio.timeout(2 * self._timeout):
                url = httpx.URL(f"{base}/ipfs/{cid}?format=raw")
                return await _RETRIES.call_async(lambda: self._follow(client, url))
        except (TryAgain, EvidenceUnavailable, PrivateAddress) as error:
            cause = str(error)
        except (OSError, ValueError, OverflowError, ExceptionGroup, httpx.HTTPError, httpx.InvalidURL):
            cause = "the gateway is down, or did not send the whole block in time"
        raise EvidenceUnavailable(f"block {cid} is not available from {self._url.server}: {cause}")

    async def _follow(self, client: "httpx.AsyncClient", url: "httpx.URL") -> bytes:
        """Follow redirects here, because httpx would read each redirect's body, however long."""
        for _ in range(1 + MOST_REDIRECTS):
            # Kubo redirects to CID.ipfs.localhost, which many systems cannot resolve.
            target = url.copy_with(host="localhost") if url.host.endswith(".localhost") else url
            async with aclosing(await self._open(client, url, target.host)) as response:
                if not response.has_redirect_location:
                    return await self._read_block(response)
                url = url.join(response.headers["Location"])
            if not (self._public_only or await may_redirect(target.host, url.host)):
                raise EvidenceUnavailable("the gateway redirects to a private or local address")
        raise EvidenceUnavailable(f"the gateway redirects more than {MOST_REDIRECTS} times")

    async def _open(self, client: "httpx.AsyncClient", url: "httpx.URL", host: str) -> "httpx.Response":
        """Ask `host` for the URL."""
        import httpx

        async def send(address: str) -> httpx.Response:
            request = client.build_request(
                "GET",
                url.copy_with(host=address),
                headers={"Host": url.netloc.decode()},
                extensions={"sni_hostname": host},
            )
            return await client.send(request, stream=True)

        return await (connect_publicly(host, send, httpx.ConnectError) if self._public_only else send(host))

    async def _read_block(self, response: "httpx.Response") -> bytes:
        """The body, or enough of it to show that it is too large."""
        status, wait = response.status_code, retry_after(response.headers.get("Retry-After", "")) or 0
        if status in (429, 502, 503) and wait < self._timeout:
            raise TryAgain(f"HTTP {status}", wait)
        if status != 200:
            raise EvidenceUnavailable(f"HTTP {status}")
        data = bytearray()
        async for piece in response.aiter_raw():
            data += piece
            if len(data) > MAX_BLOCK_BYTES:
                break
        return bytes(data)


async def may_redirect(source: str, target: str) -> bool:
    """A stranger's gateway must not point the reader at its own machine or network."""
    return source == target or await _publicness(target) >= await _publicness(source)


async def _publicness(host: str) -> int:
    if host.endswith(".localhost"):
        return 0
    found = await asyncio.get_running_loop().getaddrinfo(host, None)
    addresses = [ipaddress.ip_address(each[4][0]) for each in found]
    addresses = [getattr(each, "ipv4_mapped", None) or each for each in addresses]
    return min(
        0 if each.is_loopback or each.is_link_local or each.is_unspecified else 1 + is_public(str(each))
        for each in addresses
    )


class KuboStore:
    """`api_address` is a multiaddr or an http URL. `timeout` bounds the search for a block."""

    def __init__(self, api_address: str, timeout: float = 20) -> None:
        try:
            self._address = api_address if api_address.startswith("/") else _multiaddr(api_address)
            # Not `connect`, whose version check rejects every current Kubo.
            self._client = ipfshttpclient.Client(self._address, session=True, timeout=_WRITE_SECONDS)
        except (AddressError, ValueError):
            raise BadInput(
                "Kubo's API address is not valid; write it as /ip4/127.0.0.1/tcp/5001 or http://127.0.0.1:5001"
            ) from None
        self._timeout = timeout
        # The client passes urllib3 an obsolete argument, which users can do nothing about.
        warnings.filterwarnings("ignore", "The 'strict' parameter", FutureWarning, "urllib3")

    def put(self, blocks: Iterable[Block]) -> None:
        """If this fails midway, Kubo garbage-collects the blocks that were not pinned."""
        by_cid = {cid: verify(cid, data) for cid, data in blocks}
        if not (cids := list(by_cid)):
            return
        # A CAR file carries our own CIDs, so that none of Kubo's defaults can change them.
        car = header_section(cids[-1:]) + b"".join(block_section(*block) for block in by_cid.items())
        try:
            self._client.dag.imprt(io.BytesIO(car), opts={"pin-roots": False, "stats": True})
            for start in range(0, len(cids), _PINS_PER_CALL):
                self._pin(cids[start : start + _PINS_PER_CALL])
        except _FAILURES as error:
            raise VagusError(f"cannot store evidence in Kubo at {self._address}: {_cause(error)}") from error

    def get(self, cid: str) -> bytes:
        try:
            return verify(cid, self._client.block.get(checked(cid), timeout=self._timeout))
        except _FAILURES as error:
            raise EvidenceUnavailable(
                f"block {cid} is not available from Kubo at {self._address}: {_cause(error)}"
            ) from error

    def close(self) -> None:
        self._client.close()

    def _pin(self, cids: list[str]) -> None:
        # Pin each block directly: a recursive pin would fetch whatever a stranger's block links to.
        try:
            self._client.pin.add(*cids, recursive=False, offline=True)
        except ErrorResponse as error:
            if "already pinned recursively" not in str(error):
                raise
            if len(cids) > 1:
                for cid in cids:
                    self._pin([cid])


def _multiaddr(text: str) -> str:
    url = parse_url(text)
    if url.path not in ("", "/api/v0"):
        raise ValueError("Kubo's API has a fixed path")
    family = "ip6" if ":" in url.host else "ip4" if re.fullmatch(r"[\d.]+", url.host) else "dns"
    return f"/{family}/{url.host.strip('[]')}/tcp/{url.port}/{url.scheme}"


def _cause(error: Exception) -> str:
    if isinstance(error, ErrorResponse):
        return ascii(str(error)[:200])
    if isinstance(error, KuboTimeout):
        return "Kubo did not respond in time"
    return "its API is not responding; start `ipfs daemon`, and check the address"
