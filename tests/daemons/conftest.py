import pytest

from tests.daemons.network import Network
from vagusmaker_agents import scheduler
from vagusmaker_agents.network import client, server, transport, wire
from vagusmaker_runner.session import connect


@pytest.fixture(scope="session")
def session(anvil_url, tmp_path_factory):
    with connect(tmp_path_factory.mktemp("sponsor"), anvil_url) as session:
        session.deploy_if_needed()
        yield session


@pytest.fixture
def network(session, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "RETRY_SECONDS", 0.2)
    monkeypatch.setattr(transport, "PROBE_SECONDS", 0.1)
    monkeypatch.setattr(client, "RECONNECT", client.RECONNECT._replace(pauses=(0.1, 0.2, 0.4)))
    # A slow machine must not pass for a slow peer. The tests of these limits set their own.
    monkeypatch.setattr(transport, "GRACE_SECONDS", 1000)
    for module in (client, server):
        monkeypatch.setattr(module, "HANDSHAKE_SECONDS", 1000)
    monkeypatch.setitem(wire.SOCKET_OPTIONS, "ping_timeout", 1000)
    return Network(session, tmp_path)
