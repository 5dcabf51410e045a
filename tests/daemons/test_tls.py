"""wss:// through Caddy, on loopback, with a certificate of the test's own."""

import asyncio
import os
import ssl
import subprocess
from contextlib import contextmanager

import pytest

from tests.daemons.network import in_event_loop
from tests.support.chains import free_port
from tests.support.needs import need
from tests.support.waits import wait_for_text
from vagusmaker import addresses
from vagusmaker.chain.task import Status
from vagusmaker.evidence import remote
from vagusmaker.evidence.store import EvidenceUnavailable, from_digest
from vagusmaker_agents.network.client import dial

CADDYFILE = """
{
    admin off
    auto_https off
    persist_config off
    servers {
        protocols h1 h2
    }
}
:%d {
    bind 127.0.0.1
    tls cert.pem key.pem
    reverse_proxy 127.0.0.1:%d
}
"""
CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
CERTIFICATE += " -subj /CN=localhost -addext subjectAltName=DNS:localhost"


@contextmanager
def caddy(folder, upstream):
    program, port, log = need("caddy"), free_port(), folder / "caddy.log"
    subprocess.run([need("openssl"), *CERTIFICATE.split()], cwd=folder, check=True, capture_output=True)
    (folder / "Caddyfile").write_text(CADDYFILE % (port, upstream))
    homes = dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(folder))
    with (
        log.open("w") as errors,
        subprocess.Popen([program, "run"], cwd=folder, env=os.environ | homes, stderr=errors) as process,
    ):
        try:
            wait_for_text(process, log, "serving initial configuration")
            yield port
        finally:
            process.kill()


@in_event_loop
async def test_a_task_is_served_through_a_tls_proxy_whose_certificate_is_checked(
    network, tmp_path, monkeypatch
):
    task = network.create()
    relay = await network.relay()
    monkeypatch.setattr(remote, "_tls", ssl.create_default_context)
    monkeypatch.setattr(addresses, "is_public", lambda address: address in ("127.0.0.1", "::1"))

    async def fetch_spec(host):
        gateway = remote.GatewayStore(f"https://{host}:{port}", public_only=True)
        return await asyncio.to_thread(gateway.get, from_digest(task.terms.spec))

    async def is_refused(host):
        with pytest.raises(ssl.SSLCertVerificationError):
            await dial(f"wss://{host}:{port}")
        with pytest.raises(EvidenceUnavailable):
            await fetch_spec(host)

    with caddy(tmp_path, network.port) as port:
        await is_refused("localhost")  # nobody vouches for it yet
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        await is_refused("127.0.0.1")  # it is for another name

        # The guard connects to an address, and the certificate must still be checked against the name.
        network.url = f"wss://localhost:{port}"
        await network.enter_async_context(dial(network.url, public_only=True))
        assert await fetch_spec("localhost")

        nodes = [await network.node(seat) for seat in range(3)]
        await network.finish(relay, *nodes)
    assert task.view().status is Status.COMPLETED
