"""Moving tokens into and out of a contract that holds them: the manager, or the pool."""

from vagusmaker.chain.contract import Call, Contract, Token
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Claimed
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.errors import BadInput

# Homes that share a key, as all do that use a devnet's sponsor, can take each other's allowance.
APPROVALS = 8


def send_with_tokens(sender: Sender, call: Call, token: Token, amount: int) -> Receipt:
    """Send a call that takes `amount` from the sender, after approving that much."""
    tries_left = APPROVALS
    # Without the lock, another command in this home could replace the allowance in between.
    with sender.chain.turn(sender.address):
        while True:
            tries_left -= 1
            allowed = token.read("allowance", sender.address, call.to)
            if allowed < amount:
                # Some tokens refuse to change one allowance to another, unless it is first set to zero.
                for each in [0, amount] if allowed else [amount]:
                    sender.send(token.call("approve", call.to, each))
            try:
                return sender.send(call)
            except Reverted as error:
                if error.name == "FeeOnTransfer":
                    raise BadInput(
                        f"{token.symbol} charges a fee on transfer, which the escrow does not support; "
                        "use another token"
                    ) from None
                if error.name != "ERC20InsufficientAllowance" or not tries_left:
                    raise


def claim_from(escrow: Contract, sender: Sender, token: Token, to: str | None = None) -> int:
    """Collect all that the sender is owed. That may be nothing, also because another home had the same key."""
    if not escrow.read("claimable", token.address, sender.address):
        return 0
    try:
        receipt = sender.send(escrow.call("claim", token.address, to or sender.address))
    except Reverted as error:
        if error.name != "NothingToClaim":
            raise
        return 0
    return receipt.events_of(Claimed, escrow)[0].amount
