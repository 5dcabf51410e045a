"""Several reads that must all describe one block, from a node that may keep only its newest state."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from vagusmaker.chain.connection import Chain, Reads, reading
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.errors import ChainUnavailable, StateGone
from vagusmaker.chain.logs import Topic, read_logs

PATIENCE_SECONDS = 60

T = TypeVar("T")


def at_one_block(
    chain: Chain,
    pick: Callable[[], int],
    read: Callable[[int], T],
    contracts: Sequence[Contract],
    topic1: Sequence[Topic] | None = None,
) -> T:
    """Call `read` with the block number that `pick` returns.

    If that block's state is pruned, the latest state is read instead, provided that nothing has changed since.
    So every change to what is read must come with a log of the `contracts`, under `topic1` if it is given.
    """

    def has_changed(since: int) -> bool:
        return any(read_logs(chain, contracts, since + 1, chain.newest_state_block(), topic1=topic1))

    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with suppress(StateGone), reading(Reads.EXACT):
            return read(pick())
        block = pick()
        try:
            with reading(Reads.NEWEST):
                answer = read(block)
        except Exception:
            if not has_changed(block):  # after a change, the error may only come from reading two states
                raise
        else:
            if not has_changed(block):
                return answer
        if time.monotonic() > deadline:
            raise ChainUnavailable(
                f"the chain at {chain.label} has pruned the state of block {block}, and the contracts keep "
                "changing; try again later, or pass --rpc with a node that keeps recent state"
            )
        time.sleep(0.02)
