"""Deploying the contracts, with every check made before any gas is spent."""

from collections.abc import Mapping

from eth_utils.currency import from_wei

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.contract import execute
from vagusmaker.chain.delivery import Market
from vagusmaker.chain.deployment import PARTS
from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.pool import LABEL, Pool, Settings
from vagusmaker.chain.sender import top_up
from vagusmaker.errors import BadInput
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import ROLES, holders, list_periphery, pool_for, progress_note
from vagusmaker_runner.session import Session

# The EVM's prices for a byte sent and a byte of code kept, and room for a creation and its constructor.
GAS_PER_BYTE_SENT = 16
GAS_PER_BYTE_KEPT = 200
GAS_PER_CONTRACT = 150_000
# Returns `block.number`, by way of Shanghai's PUSH0: NUMBER PUSH0 MSTORE PUSH1 32 PUSH0 RETURN.
PROBE = "0x435f5260205ff3"


def deploy(session: Session, token: str | None, named: Mapping[str, str | None]) -> Json:
    """`named` has an address, a key's name or None for each of ROLES."""
    chain = session.chain
    if not chain.is_devnet and (missing := [f"--{role}" for role in ROLES if not named[role]]):
        raise BadInput(f"{chain.label} is not a devnet, so no role has a default; pass {', '.join(missing)}")
    roles = {role: session.address(given) for role, given in named.items() if given is not None}
    token = None if token is None else session.token(token).address
    sender = session.sender("governor", session.key)
    if not chain.is_devnet:
        _require_compatible(chain)
    # An interrupted deployment has paid for part of the gas already, so it needs less than the full amount.
    if not top_up(chain, sender.address) and not session.home.read_json(progress_note(sender)):
        needed, balance = deployment_gas() * Market.read(chain).fees().cap, chain.balance(sender.address)
        if balance < needed:
            raise OutOfGasMoney(
                f"{sender.address} has {from_wei(balance, 'ether'):.3g} of the chain's own coin, and deploying may "
                f"cost {from_wei(needed, 'ether'):.3g} at today's fees; send it more, or use another --key"
            )

    waits = f", each waiting for {chain.confirmations} confirmations" if chain.confirmations else ""
    session.say(f"Deploying {len(PARTS)} contracts from {sender.address}{waits}.")
    deployment = session.deploy(sender, roles, token)
    return {
        "contract": deployment.manager.address,
        "predecessor": deployment.predecessor and deployment.predecessor.manager.address,
        "token": session.default_token,
        "pool": pool.address if (pool := Pool.find(deployment)) else None,
        **{role: next(iter(accounts), None) for role, accounts in holders(deployment).items()},
        "chain_id": chain.chain_id,
        "block": deployment.first_block,
        "parts": {part: getattr(deployment, part).address for part in PARTS},
    }


def add_pool(session: Session, token: str | None) -> Json:
    """Deploy and list it, unless that is done. If the key is no governor's, `call` is left for one to send."""
    deployment, call = session.deploy_if_needed(), None
    with session.home.lock("deploying"):
        pool = Pool.find(deployment)
        if pool and token and session.token(token).address != pool.token.address:
            raise BadInput(
                f"the deployment already lists the pool at {pool.address}, whose token is {pool.token.address}; "
                "it can list only one, so leave out --token"
            )
        if not pool:
            settings, sender = Settings.usual(session.token(token)), session.sender("governor", session.key)
            session.say("Deploying the pool, and the rules that it allows.")
            pool = pool_for(session.home, sender, deployment, settings)
            call = list_periphery(deployment, sender, LABEL, pool.address)
    return {
        "contract": deployment.manager.address,
        "token": pool.token.address,
        "pool": pool.address,
        "call": call,
    }


def deployment_gas() -> int:
    """An upper bound. The chain cannot estimate the gas, since each contract needs those before it."""
    return sum(
        GAS_PER_CONTRACT + GAS_PER_BYTE_SENT * len(part.bytecode) + GAS_PER_BYTE_KEPT * len(part.runtime)
        for part in map(load_artifact, PARTS.values())
    )


def _require_compatible(chain: Chain) -> None:
    """Logs are looked up by the `block.number` that the contracts record, which some rollups take from L1."""
    head = chain.head()
    try:
        answer = execute(chain, "eth_call", [{"data": PROBE}, hex(head)], None)
    except Reverted:
        raise BadInput(
            f"{chain.label} does not support the Shanghai EVM, which the contracts need; use another chain"
        ) from None
    if int.from_bytes(from_hex(answer)) not in (head, head + 1):
        raise BadInput(
            f"on {chain.label}, `block.number` is not the chain's own block number; use another chain"
        )
