"""`brownie run home -i`: a console on a home's devnet, with the home's contracts loaded."""

import atexit
import os
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from brownie import network, rpc
from brownie._config import CONFIG

from scripts.deploy import EXTRAS, load
from vagusmaker.chain import contract  # the console inherits these names, and has a `Contract` of its own
from vagusmaker.chain.artifacts import VERSION, load_artifact
from vagusmaker.errors import BadInput
from vagusmaker_runner.deployments import RULES, lineage
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import DEFAULT_HOME
from vagusmaker_runner.session import Session, connect


def main(home: str | None = None) -> None:
    """The devnet starts if it is down, and is shared with other commands until Brownie exits."""
    folder = Path(home or os.environ.get("VAGUSMAKER_HOME") or DEFAULT_HOME).expanduser()
    if Devnet(folder).status().chain is None:
        raise BadInput(f"{folder} has no devnet; make one with `vagusmaker demo`, or name another home")
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    session = cleanup.enter_context(connect(folder, rpc=None))
    deployments = lineage(session.deployment)
    _switch_to(session.chain.url)
    load([*(deployments[0].contracts if deployments[0].version == VERSION else []), *_extras(session)])
    for each in deployments:
        if each.version < VERSION:
            print(
                f"The MicroTaskManager at {each.manager.address} is version {each.version}, so it is not loaded"
            )


def _switch_to(url: str) -> None:
    """Connect without handing Brownie the chain's process, which it would snapshot, and kill on leaving.

    As a live network it would be safe too, but Brownie would file the contracts under a chain id that every
    devnet shares, and load them on the next one.
    """
    network.disconnect()
    rpc.process, rpc.backend = None, _NoControl()
    CONFIG.networks["home"] = {"id": "home", "host": url, "cmd": "", "cmd_settings": {}}
    network.connect("home", launch_rpc=False)
    del CONFIG.networks["home"]  # so that a later `network.connect` cannot attach to it


class _NoControl:
    """Takes the place of Brownie's means to snapshot, revert, mine and move the clock."""

    def __getattr__(self, name: str) -> NoReturn:
        raise BadInput(
            "Brownie may not snapshot, reset or fast-forward a home's devnet, which holds its tasks; "
            "for a scratch chain, use `brownie console`"
        )


def _extras(session: Session) -> list[contract.Contract]:
    """The home's token and rules, where they are the ones that this project compiles."""
    shipped = {artifact.runtime: artifact for artifact in map(load_artifact, EXTRAS)}
    addresses = filter(None, [session.default_token, *(session.home.read_json(RULES) or [])])
    found = {address: shipped.get(session.chain.code(address)) for address in addresses}
    return [
        contract.Contract(session.chain, artifact, address) for address, artifact in found.items() if artifact
    ]
