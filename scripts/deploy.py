"""`run("deploy")`: the command's own deployment routine, with its contracts loaded into Brownie."""

from brownie import project, web3
from brownie._config import CONFIG

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract, Token
from vagusmaker.chain.deployment import Deployment, deploy
from vagusmaker.chain.pool import ALLOWED_RULES, LABEL, Settings, deploy_pool
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.keys import dev_account

EXTRAS = ("TestUSDC", *ALLOWED_RULES)


def main() -> Deployment:
    """The first funded account deploys, and holds every role."""
    if CONFIG.network_type != "development":
        raise BadInput("this script signs with a public test key; use `vagusmaker deploy` on a live network")
    account = dev_account(0)
    sender = Sender(Chain(web3.provider.endpoint_uri), account)
    deployment = deploy(sender, account.address, account.address, account.address)
    usdc, *rules = (sender.deploy(load_artifact(name)) for name in EXTRAS)
    settings = Settings.usual(Token(sender.chain, usdc.address))
    pool = deploy_pool(deployment, sender, settings, [each.address for each in rules])
    sender.send(deployment.manager.call("setPeriphery", LABEL, pool.address))
    load([*deployment.contracts, usdc, *rules, pool.contract])
    return deployment


def load(contracts: list[Contract]) -> None:
    """Put each contract in its container, so that `MicroTaskManager[-1]` and the like give it."""
    containers = project.get_loaded_projects()[0]
    for contract in contracts:
        containers[contract.artifact.name].at(contract.address)
        print(f"{contract.artifact.name} is at {contract.address}")
