"""Brownie imports this file when it loads the project. It changes this process only, and no settings."""

import atexit
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import brownie.network.contract
from brownie._config import CONFIG
from brownie.network.contract import Contract, ProjectContract
from brownie.network.state import _add_deployment

from tools.build import MOCKS
from tools.node import prepare
from vagusmaker_runner.devnet import Devnet


def brownie_load_source(path: Path, source: str) -> str:
    """Leave out the test-only contracts, which `tools.build` compiles when a test asks for them."""
    return (
        "// SPDX-License-Identifier: Apache-2.0\npragma solidity ^0.8.0;" if MOCKS in path.parents else source
    )


def _use_private_chain() -> None:
    """By default Brownie attaches to whatever listens on port 8545, which may be somebody's devnet."""
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vagusmaker-brownie-"))
    url = cleanup.enter_context(Devnet(Path(home)).running("anvil"))
    CONFIG.networks["development"] = {"id": "development", "cmd": "anvil", "host": url, "cmd_settings": {}}
    warnings.filterwarnings("ignore", r"rpc\.\w+ should not be called directly")  # Brownie's own calls


def _add_deployment_with_plain_sources(
    contract: Contract | ProjectContract, alias: str | None = None
) -> None:
    """Brownie 1.22.2's compiled code insists on a dict of sources, which a project's contracts do not have.

    Without this, `at` and `deploy` raise a TypeError on every live network.
    """
    paths = contract._build.get("allSourcePaths", {}).values()
    sources = {path: contract._sources.get(path) for path in paths}
    _add_deployment(
        SimpleNamespace(address=contract.address, _build=contract._build, _sources=sources), alias
    )


prepare()
brownie.network.contract._add_deployment = _add_deployment_with_plain_sources
if CONFIG.mode != "compile":
    _use_private_chain()
