"""A real Kubo, offline and on loopback. Import the `kubo_api` fixture where it is needed."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.waits import wait_for_text


@dataclass
class Kubo:
    repo: Path

    @property
    def environment(self):
        return os.environ | {"IPFS_PATH": str(self.repo), "IPFS_TELEMETRY": "off"}

    @property
    def api(self):
        """The RPC API, as a multiaddr."""
        return (self.repo / "api").read_text()

    @property
    def gateway(self):
        return (self.repo / "gateway").read_text()

    def run(self, *arguments):
        """The output of an `ipfs` command."""
        done = subprocess.run(["ipfs", *arguments], env=self.environment, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout


@contextmanager
def run_kubo(folder):
    need("ipfs")
    kubo = Kubo(folder / "repo")
    # The test profile listens on free loopback ports and knows no peers.
    kubo.run("init", "--profile", "test", "--empty-repo")
    kubo.run("config", "--json", "AutoConf.Enabled", "false")
    log = folder / "daemon.log"
    command = ["ipfs", "daemon", "--offline"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=kubo.environment, stdout=output, stderr=output) as daemon,
    ):
        try:
            wait_for_text(daemon, log, "Daemon is ready")
            yield kubo
        finally:
            daemon.kill()


@pytest.fixture(scope="session")
def kubo_api(tmp_path_factory):
    """The multiaddr of Kubo's RPC API."""
    with run_kubo(tmp_path_factory.mktemp("kubo")) as kubo:
        yield kubo.api
