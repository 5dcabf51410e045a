"""Private chains for tests: each has a temporary home and a free port."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from vagusmaker_runner.devnet import Devnet, lifecycle
from vagusmaker_runner.devnet.programs import NODE, install


def free_port():
    """A port that another process can bind."""
    return lifecycle.choose_port(None, None)


@contextmanager
def private_chain(kind):
    """The URL of a new chain: "anvil", "ganache" or "hardhat"."""
    with tempfile.TemporaryDirectory(prefix="vagusmaker-") as home, Devnet(Path(home)).running(kind) as url:
        yield url


@contextmanager
def users_chain(kind, *flags):
    """The URL of a "ganache" or an "anvil" as a person starts it, with only a port and these flags."""
    if kind == "ganache":
        program = [NODE, install("ganache", "ganache/dist/node/cli.js")]
    else:
        program = [install("anvil", "@foundry-rs/anvil-*/bin/anvil")]
    port = free_port()
    running = psutil.Popen([*map(str, program), "--port", str(port), *flags], stdout=subprocess.DEVNULL)
    try:
        assert lifecycle.wait_until_serving(running, port)
        yield f"http://127.0.0.1:{port}"
    finally:
        lifecycle.stop(running)


def take_back(chain, snapshot):
    """Undo the blocks since the snapshot. A transaction that anvil still pools would be mined a second time."""
    while chain.dev_client == "anvil" and int(chain.request("txpool_status")["pending"], 16):
        time.sleep(0.01)
    return chain.request("evm_revert", [snapshot])
