"""Brownie's own entry point. The first test compiles the project, if build/ is stale."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools.build import SHIPPED_INTERFACES
from tools.node import BUILD, ROOT
from vagusmaker.chain.artifacts import all_artifacts
from vagusmaker_runner.session import connect

pytestmark = pytest.mark.slow

# Brownie files a live network's contracts in the checkout, under the chain id that it was told.
UNUSED_CHAIN_ID = 987654321


@pytest.fixture
def brownie(tmp_path):
    """With settings of its own. The chain programs stay where they are installed."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    env = {**os.environ, "HOME": tmp_path, "XDG_CACHE_HOME": cache}

    def run(*args, typed=()):
        command = [Path(sys.executable).with_name("brownie"), *args]
        lines = "".join(f"{line}\n" for line in typed)
        result = subprocess.run(command, cwd=ROOT, env=env, input=lines, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    yield run
    shutil.rmtree(BUILD / "deployments" / str(UNUSED_CHAIN_ID), ignore_errors=True)


def test_brownie_test_passes(brownie):
    assert re.search(r"\d+ passed", brownie("test"))


def test_the_shipped_artifacts_are_what_the_sources_compile_to(brownie):
    """If not, run `uv run python -m tools.build`. This uses Brownie's build, since a second takes over a minute."""
    brownie("compile")
    built = [json.loads(path.read_bytes()) for path in (BUILD / "contracts").glob("*.json")]
    fresh = {
        each["contractName"]: (each["abi"], each["bytecode"], each["deployedBytecode"])
        for each in built
        if each["contractName"] in SHIPPED_INTERFACES
        or (each["type"] == "contract" and each["bytecode"] and each["sourcePath"].startswith("contracts/"))
    }
    shipped = {each.name: (each.abi, each.bytecode.hex(), each.runtime.hex()) for each in all_artifacts()}
    assert [name for name in fresh | shipped if fresh.get(name) != shipped.get(name)] == []


def test_the_console_deploys_on_a_chain_of_its_own_and_runs_a_task(brownie):
    typed = [
        'run("deploy")',
        "print('before', MicroTaskManager[0].taskCount(), TestUSDC[0].symbol(), len(OpenRules))",
        'run("small_task")',
        "print('after', MicroTaskManager[0].taskCount(), TestUSDC[0].balanceOf(MicroTaskManager[0]))",
    ]
    output = brownie("console", typed=typed)
    assert re.search(r"listening at '127\.0\.0\.1:(?!8545')", output)
    assert "before 0 USDC 1" in output and "after 1 0" in output, output
    assert output.count("has 3 USDC") == 3


def test_the_console_on_a_home_cannot_undo_or_lose_its_chain(brownie, tmp_path):
    home = tmp_path / "home"
    with connect(home, rpc=None, chain="anvil") as session:
        session.deploy_if_needed()
    typed = [
        "chain.snapshot()",
        'run("small_task")',
        *("chain.undo()", "chain.revert()", "chain.reset()", "chain.reset()", "network.disconnect()"),
    ]
    assert "may not snapshot, reset" in brownie("run", "home", "main", home, "-i", typed=typed)
    with connect(home, rpc=None) as session:
        assert session.borrows_devnet  # the console stopped what it had started
        assert session.task(1).view().step == 3


def test_a_contract_is_found_on_an_added_network(brownie, anvil_url, tmp_path):
    with connect(tmp_path / "home", anvil_url) as session:
        manager = session.deploy_if_needed().manager.address
    brownie("networks", "add", "Ethereum", "mine", f"host={anvil_url}", f"chainid={UNUSED_CHAIN_ID}")
    typed = [f"print('tasks', MicroTaskManager.at('{manager}').taskCount())"]
    assert "tasks 0" in brownie("console", "--network", "mine", typed=typed)
