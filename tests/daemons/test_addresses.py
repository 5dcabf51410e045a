"""A stranger's URL leads to no private address.

Every name is resolved here, and only to this test's own servers on loopback, so even a broken guard sends nothing
elsewhere. IPv4's loopback stands for the internet, and a second address on it for a private network.
"""

import asyncio
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.evidence.blocks import raw
from vagusmaker import addresses
from vagusmaker.addresses import PrivateAddress, is_public, reach_of
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import EvidenceUnavailable
from vagusmaker_agents.network.client import FAILURES, dial

CID, DATA = raw(b"a block")
PUBLIC, PRIVATE = "127.0.0.1", "127.0.0.2"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hosts.append(self.headers["Host"])
        self.send_response(302 if self.server.moved_to else 200)
        self.send_header("Location", self.server.moved_to or "")
        self.end_headers()
        self.wfile.write(DATA)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, host, port):
        super().__init__((host, port), Handler)
        self.hosts, self.connections, self.moved_to = [], 0, None
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # the usual one looks up the host's name
        self.port = self.socket.getsockname()[1]

    def verify_request(self, *_):
        self.connections += 1
        return True

    def server_close(self):
        if hasattr(self, "hosts"):
            self.shutdown()
        super().server_close()


@pytest.fixture
def world(monkeypatch):
    """The public server, and what each name resolves to on its next look-ups. The private server must hear nothing."""
    names = {PUBLIC: [[PUBLIC]], PRIVATE: [[PRIVATE]]}

    def resolve(host, port, *_, **__):
        answers = names.get(host.decode() if isinstance(host, bytes) else host)
        if not answers:
            raise socket.gaierror("no such name")
        found = answers.pop(0) if len(answers) > 1 else answers[0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port or 0)) for each in found]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(addresses, "is_public", lambda address: address == PUBLIC)
    with Server(PUBLIC, 0) as public, Server(PRIVATE, public.port) as private:
        for variable in ("http_proxy", "https_proxy", "ws_proxy", "all_proxy"):
            monkeypatch.setenv(variable, f"http://{PRIVATE}:{private.port}")
        monkeypatch.setenv("no_proxy", "")
        yield public, names
    assert private.connections == 0


def fetch(host, port):
    return GatewayStore(f"http://{host}:{port}", public_only=True).get(CID)


def dial_failure(host, port):
    """The servers speak no WebSocket, so a dial always fails. On asyncio's own loop, which uses this resolver."""

    async def connect():
        with pytest.raises(FAILURES) as failure:
            await dial(f"ws://{host}:{port}", public_only=True)
        return failure.value

    return asyncio.run(connect())


@pytest.mark.parametrize("found", [[PRIVATE], [PUBLIC, PRIVATE]])
def test_a_name_with_a_private_address_is_not_connected_to(world, found):
    server, names = world
    names["relay.test"] = [found]
    for host in ("relay.test", PRIVATE):
        with pytest.raises(EvidenceUnavailable, match="private or local"):
            fetch(host, server.port)
        assert isinstance(dial_failure(host, server.port), PrivateAddress)
    assert server.connections == 0


def test_a_name_that_turns_private_after_the_check_is_reached_where_it_was_checked(world):
    server, names = world
    names["relay.test"] = [[PUBLIC], [PRIVATE]]
    assert fetch("relay.test", server.port) == DATA
    names["relay.test"] = [[PUBLIC], [PRIVATE]]
    dial_failure("relay.test", server.port)
    assert server.hosts == [f"relay.test:{server.port}"] * 2


@pytest.mark.parametrize("target", [PRIVATE, "inside.test", "relay.test", "a.localhost"])
def test_a_redirect_leads_to_no_private_address(world, target):
    server, names = world
    names |= {"inside.test": [[PRIVATE]], "localhost": [[PRIVATE]], "relay.test": [[PUBLIC], [PRIVATE]]}
    server.moved_to = f"http://{target}:{server.port}/"
    with pytest.raises(EvidenceUnavailable, match="private or local"):
        fetch("relay.test", server.port)
    names["relay.test"] = [[PUBLIC], [PRIVATE]]
    server.moved_to = f"ws://{target}:{server.port}/"
    dial_failure("relay.test", server.port)
    assert server.connections == 2


def test_a_name_that_does_not_resolve_is_neither_public_nor_private(world):
    found = [asyncio.run(reach_of(f"wss://{host}:1/")) for host in (PUBLIC, PRIVATE, "nowhere.test")]
    assert found == ["public", "private", None]


def test_which_addresses_are_public():
    # Text is only classified: nothing resolves it or connects to it.
    private = "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 192.0.0.99 224.0.0.1"
    private += " :: ::1 fe80::1%lo fc00::1 fec0::1 ff02::1 2001::1 ::7f00:1 ::ffff:10.0.0.1"
    private += " 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::"
    assert [text for text in private.split() if is_public(text)] == []
    assert all(map(is_public, ["1.2.3.4", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::102:304"]))
