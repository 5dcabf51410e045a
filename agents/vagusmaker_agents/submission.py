"""Sending a vote or a window with enough gas. The chain's estimate alone can be too low."""

from vagusmaker.chain.contract import Call
from vagusmaker.chain.delivery import TOO_LITTLE_GAS
from vagusmaker.chain.errors import Refused, Reverted
from vagusmaker.chain.events import Settled
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import RAW, Store, cid_of
from vagusmaker.protocol.merkle import checkpoint_block

# Ethereum's limit for one transaction.
MOST_GAS = 2**24

# These errors mean that the task changed between reading it and sending, so read it again.
RACES = frozenset({"Stale", "TaskNotOpen", "WrongMode", "Paused", "ShutDown", "TooSoon", "WindowTooLarge"})


def send_with_gas(sender: Sender, call: Call, guess: int, doubtful: bool = False) -> Receipt:
    """Send with the larger of the chain's estimate and the `guess`, and again if a new estimate asks for more.

    The guess covers the vote that turns out to confirm a step, and the estimate covers other gas prices.
    """
    gas = min(guess, MOST_GAS)
    # A failure costs nothing on a devnet, where estimating every call would more than halve the speed.
    if doubtful or not sender.chain.is_devnet:
        gas = max(gas, sender.estimate(call))
    while True:
        try:
            return sender.send(call, gas=gas)
        except (Reverted, Refused) as error:
            lacked_gas = (
                error.may_lack_gas if isinstance(error, Reverted) else TOO_LITTLE_GAS.search(str(error))
            )
            if not lacked_gas or (needed := sender.estimate(call)) <= gas:
                raise
            gas = needed


def keep_checkpoint(task: Task, receipt: Receipt, store: Store) -> None:
    """Store the block that a settlement's checkpoint CID names, so that it resolves."""
    manager, chain_id = task.deployment.manager, task.chain.chain_id
    for event in receipt.events_of(Settled, manager):
        block = checkpoint_block(chain_id, manager.address, task.id, event.step, event.state, event.root)
        store.put([(cid_of(block, RAW), block)])
