"""Deploying for a person: every check first, before any gas is spent."""

from collections.abc import Mapping

from eth_utils.currency import from_wei

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.deployment import PARTS
from vagusmaker.chain.errors import OutOfGasMoney, Reverted
from vagusmaker.chain.faucet import top_up
from vagusmaker.chain.fees import Market
from vagusmaker.chain.reverts import execute
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker_cli.output import Output
from vagusmaker_runner.session import Session

ROLES = ("governor", "guardian", "oracle")

# The EVM's prices for a byte sent and a byte of code kept, and room for a creation and its constructor.
GAS_PER_BYTE_SENT = 16
GAS_PER_BYTE_KEPT = 200
GAS_PER_CONTRACT = 150_000
# Returns `block.number`, by way of Shanghai's PUSH0: NUMBER PUSH0 MSTORE PUSH1 32 PUSH0 RETURN.
PROBE = "0x435f5260205ff3"


def deploy(
    session: Session, out: Output, key: str | None, token: str | None, named: Mapping[str, str | None]
) -> None:
    chain = session.chain
    if not chain.is_devnet and (missing := [f"--{role}" for role in ROLES if not named[role]]):
        raise BadInput(f"{chain.label} is not a devnet, so no role has a default; give {', '.join(missing)}")
    roles = {role: session.address(role if (given := named[role]) is None else given) for role in ROLES}
    token = None if token is None else session.token(token).address
    sender = session.sender("governor", key)
    if not chain.is_devnet:
        _require_fit(chain)
    # What an interrupted deployment has spent already need not be there again.
    if not top_up(chain, sender.address) and not session.has_begun_deploying(sender):
        _require_gas_money(sender)

    earlier = session.deployment.manager.address if session.has_deployment else None
    waits = f", each waiting for {chain.confirmations} confirmations" if chain.confirmations else ""
    out.say(f"Deploying {len(PARTS)} contracts from {sender.address}{waits}.")
    deployment = session.deploy(sender, roles["governor"], roles["guardian"], roles["oracle"], token)
    if earlier:
        out.say(f"The tasks of the earlier deployment are still there, under --contract {earlier}.")

    shown = {"contract": deployment.manager.address, "token": session.default_token, **roles}
    parts = {part: getattr(deployment, part).address for part in PARTS}
    out.result(
        shown | {"chain_id": chain.chain_id, "block": deployment.first_block, "parts": parts},
        "\n".join(f"{name.title():8}  {address}" for name, address in shown.items() if address),
    )


def deployment_gas() -> int:
    """A little more than the contracts take. They cannot be estimated, as each needs those before it."""
    return sum(
        GAS_PER_CONTRACT + GAS_PER_BYTE_SENT * len(part.bytecode) + GAS_PER_BYTE_KEPT * len(part.runtime)
        for part in map(load_artifact, PARTS.values())
    )


def _require_fit(chain: Chain) -> None:
    """Logs are found, and readings ordered, by block numbers that the contracts note. Some rollups differ."""
    head = chain.head()
    try:
        answer = execute(chain, "eth_call", [{"data": PROBE}, hex(head)], None)
    except Reverted:
        raise BadInput(f"{chain.label} cannot run the Shanghai EVM's code; use another chain") from None
    if int.from_bytes(from_hex(answer)) not in (head, head + 1):
        raise BadInput(f"contracts on {chain.label} do not see its own block numbers; use another chain")


def _require_gas_money(sender: Sender) -> None:
    chain = sender.chain
    needed, balance = deployment_gas() * Market.read(chain).fees().cap, chain.balance(sender.address)
    if balance < needed:
        raise OutOfGasMoney(
            f"{sender.address} has {from_wei(balance, 'ether'):.3g} of the chain's own coin, and deploying may "
            f"take {from_wei(needed, 'ether'):.3g} at today's fees; send it more, or use another --key"
        )
