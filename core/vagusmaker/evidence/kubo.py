"""Evidence in Kubo, the IPFS daemon, through its RPC API."""

import io
import re
import warnings
from collections.abc import Iterable

import ipfshttpclient
from ipfshttpclient.exceptions import AddressError, Error, ErrorResponse
from ipfshttpclient.exceptions import TimeoutError as KuboTimeout

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.car import block_section, header_section
from vagusmaker.evidence.cids import checked, verify
from vagusmaker.evidence.store import Block, EvidenceUnavailable
from vagusmaker.evidence.urls import parse_url

_WRITE_SECONDS = 120
# CIDs travel in the URL, which has a limited length.
_PINS_PER_CALL = 100
# The client wraps most network errors, but not those that come in the middle of a response.
_FAILURES = (Error, OSError)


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
        by_cid = {}
        for cid, data in blocks:
            verify(cid, data)
            by_cid[cid] = data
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
            data: bytes = self._client.block.get(checked(cid), timeout=self._timeout)
        except _FAILURES as error:
            raise EvidenceUnavailable(
                f"block {cid} is not available from Kubo at {self._address}: {_cause(error)}"
            ) from error
        verify(cid, data)
        return data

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
