"""Finding the contract that takes rulings and samples, and adding one to a deployment that has none."""

from vagusmaker.chain.artifacts import VERSION, load_artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.rulings import LABEL, genuine
from vagusmaker.errors import BadInput
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import list_periphery
from vagusmaker_runner.session import Session

# The home's list of those that it has deployed, so that a command that is run again does not deploy a second.
DEPLOYED = "rulings-contracts"


def rulings_contract(session: Session) -> Contract:
    """A devnet gets one when it is first needed. Afterwards `session.deployment` is the one that lists it."""
    deployment = _up_to_date(session)
    if not (contract := _listed(deployment)) and session.chain.is_devnet:
        add_rulings(session, None)
        contract = _listed(deployment)
    if not contract:
        command = session.command("deploy", "--rulings", "--key", "NAME")
        raise BadInput(
            f"the deployment at {deployment.manager.address} lists no contract for rulings that this release knows, "
            f"so nothing was recorded; its governor can add one with `{command}`"
        )
    return contract


def add_rulings(session: Session, key: str | None) -> Json:
    """Deploy and list it, unless that is done. If the key is no governor's, `call` is left for one to send."""
    deployment, call = _up_to_date(session), None
    with session.home.lock("deploying"):
        if not (contract := _listed(deployment)):
            sender = session.sender("governor", key)
            earlier = (genuine(deployment, address) for address in session.home.read_json(DEPLOYED) or [])
            if not (contract := next(filter(None, earlier), None)):
                session.say("Deploying the contract that records rulings.")
                contract = sender.deploy(load_artifact("Rulings"), deployment.manager.address)
                session.home.append_json(DEPLOYED, contract.address)
            call = list_periphery(deployment, sender, LABEL, contract.address)
    return {"contract": deployment.manager.address, "rulings": contract.address, "call": call}


def _up_to_date(session: Session) -> Deployment:
    """Version 1 cannot list contracts, so its tasks are served through a successor."""
    return session.deploy_if_needed() if session.deployment.version < VERSION else session.deployment


def _listed(deployment: Deployment) -> Contract | None:
    return genuine(deployment, deployment.manager.read("peripheryOf", LABEL))
