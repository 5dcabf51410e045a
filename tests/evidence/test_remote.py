import asyncio
import socket
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from tests.evidence.blocks import raw
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.remote import GatewayStore, KuboStore, may_redirect
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Layered

CID, DATA = raw(b"a block")
OK = b"HTTP/1.0 200 OK\r\n"
MOVED = b"HTTP/1.0 302 Found\r\nLocation: %b\r\n\r\n"


@pytest.fixture
def serve():
    """Start a server that sends some bytes, and then `forever` again and again."""
    servers = []

    def start(answer, forever=None):
        class Handler(StreamRequestHandler):
            def handle(self):
                while self.rfile.readline().strip():
                    pass
                with suppress(ConnectionError):
                    self.wfile.write(answer.pop(0) if isinstance(answer, list) else answer)
                    while forever is not None and servers:
                        self.wfile.write(forever)
                        time.sleep(0.01)

        servers.append(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{servers[-1].server_address[1]}"

    yield start
    started = servers.copy()
    servers.clear()
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("answer", "forever"),
    [
        (b"HTTP/1.0 404 Not Found\r\n\r\n", None),
        (b"\x1b[2J not HTTP\r\n", None),
        (OK + b"Content-Length: 7\r\n\r\na bl", None),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n7\r\na bl", None),
        (b"", b""),
        (OK + b"Slow: ", b"x"),
        (OK + b"\r\n", b"x"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n-1\r\n", bytes(2**19)),
        (MOVED % b"/again", None),
        (MOVED % b"file:///nowhere", None),
        (MOVED % b"http://[", None),
        (MOVED % b"http://127.0.0.1:99999/", None),
        (b"HTTP/1.0 429 Slow down\r\nRetry-After: 9999\r\n\r\n", None),
    ],
    ids=[
        *("not found", "junk", "cut", "cut chunk", "silent", "dripping header", "dripping body"),
        *("negative chunk", "redirect loop", "redirect to a file", "bad redirect", "bad port", "long wait"),
    ],
)
def test_a_gateway_without_the_whole_block_in_time_is_unavailable(serve, answer, forever):
    with pytest.raises(EvidenceUnavailable) as refusal:
        GatewayStore(serve(answer, forever) + "/private-token", timeout=0.2).get(CID)
    assert str(refusal.value).isprintable()
    assert "private-token" not in str(refusal.value)


@pytest.mark.parametrize(
    ("answer", "forever"),
    [
        (OK + b"\r\nanother block", None),
        (OK + b"\r\n", bytes(2**19)),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n", b"80000\r\n" + bytes(2**19) + b"\r\n"),
    ],
    ids=["changed", "endless", "endless chunks"],
)
def test_a_gateway_with_other_bytes_is_invalid(serve, answer, forever):
    with pytest.raises(EvidenceInvalid):
        GatewayStore(serve(answer, forever), timeout=60).get(CID)


def test_a_redirect_is_followed_without_reading_its_body_and_the_block_is_still_checked(serve):
    def through_redirect(answer, forever=None):
        return GatewayStore(serve(MOVED % serve(answer, forever).encode(), bytes(2**19)), timeout=60).get(CID)

    assert through_redirect(OK + b"\r\n" + DATA) == DATA
    with pytest.raises(EvidenceInvalid):
        through_redirect(OK + b"\r\n", bytes(2**19))


def test_a_redirect_never_leads_to_a_more_private_address():
    # Addresses are only compared: nothing connects to them.
    ranks = {"127.0.0.1": 0, "::ffff:127.0.0.1": 0, "a.ipfs.localhost": 0, "10.0.0.1": 1, "1.2.3.4": 2}
    for source in ranks:
        for target in ranks:
            assert asyncio.run(may_redirect(source, target)) == (ranks[target] >= ranks[source])


def test_a_busy_gateway_is_asked_again_even_from_an_event_loop(serve):
    async def read():
        return GatewayStore(serve([b"HTTP/1.0 429 Slow down\r\n\r\n", OK + b"\r\n" + DATA])).get(CID)

    assert asyncio.run(read()) == DATA


def test_a_kubo_that_searches_for_ever_times_out(serve):
    with pytest.raises(EvidenceUnavailable, match="in time"):
        KuboStore(serve(b"", b""), timeout=0.2).get(CID)


def test_a_kubo_with_other_bytes_is_invalid(serve):
    with pytest.raises(EvidenceInvalid):
        KuboStore(serve(OK + b"\r\nanother block")).get(CID)


def test_a_kubo_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kubo = KuboStore(f"/ip4/127.0.0.1/tcp/{closed.getsockname()[1]}")
        with pytest.raises(EvidenceUnavailable, match="ipfs daemon"):
            kubo.get(CID)
        with pytest.raises(VagusError, match="ipfs daemon"):
            kubo.put([(CID, DATA)])


@pytest.mark.parametrize("kind", [GatewayStore, KuboStore])
@pytest.mark.parametrize(
    "address",
    ["", "localhost:1", "/ip4/x", "file:///x", "http://me:secret@localhost", "http://[", "http://a b"],
)
def test_a_bad_address_is_refused_without_being_repeated(kind, address):
    with pytest.raises(BadInput) as refusal:
        kind(address)
    assert "secret" not in str(refusal.value)


def test_layers_pass_over_bad_sources_and_keep_a_copy(serve, store, other_store):
    lying, honest = GatewayStore(serve(OK + b"\r\nlie")), GatewayStore(serve(OK + b"\r\n" + DATA))
    with pytest.raises(EvidenceUnavailable):
        Layered(store, other_store).get(CID)
    with pytest.raises(EvidenceInvalid):
        Layered(store, lying, other_store).get(CID)
    assert Layered(store, other_store, lying, honest).get(CID) == DATA
    assert store.get(CID) == DATA
