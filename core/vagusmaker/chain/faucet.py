"""Topping up accounts for gas on a devnet, from the prefunded accounts that the node has unlocked."""

import time

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import Refused
from vagusmaker.chain.fees import Market

# The first five accounts play the roles, and a person is likeliest to use them too, so they pay last.
FIRST_SOURCE = 5
# Small, so that ten accounts of 1,000 coins can pay for tens of thousands of keys.
SMALLEST_GIFT = 10**17
RECEIPT_SECONDS = 60


def top_up(chain: Chain, address: str, market: Market | None = None) -> bool:
    """Returns whether the account can now pay for any transaction. On other chains it does nothing: False."""
    if not chain.is_devnet:
        return False
    enough = 2 * (market or Market.read(chain)).max_cost
    if chain.balance(address) >= enough:
        return True
    try:
        accounts = chain.request("eth_accounts")
    except Refused:
        return False
    gift = max(2 * enough, SMALLEST_GIFT)
    for source in accounts[FIRST_SOURCE:] + accounts[:FIRST_SOURCE]:
        if chain.balance(source) > 2 * gift and _pay(chain, source, address, gift):
            return True
    return False


def _pay(chain: Chain, source: str, to: str, wei: int) -> bool:
    try:
        with chain.turn(source):
            tx_hash = chain.request("eth_sendTransaction", [{"from": source, "to": to, "value": hex(wei)}])
            deadline = time.monotonic() + RECEIPT_SECONDS
            while not (receipt := chain.receipt(tx_hash)) and time.monotonic() < deadline:
                time.sleep(0.005)
    except Refused:  # the account is locked, or somebody else has just sent from it
        return False
    return receipt is not None and int(receipt["status"], 16) == 1
