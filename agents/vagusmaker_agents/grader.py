"""The right answers to Towers of Hanoi. Only the simulated model, the demo and the benchmarks import this."""

from vagusmaker.kinds.hanoi import Hanoi, peg_sets
from vagusmaker.protocol.answers import WORD


def best_move(state: bytes) -> bytes:
    """The first move of the shortest way to the goal from any state that is short of it."""
    pegs = peg_sets(state)
    left = pegs[0] | pegs[1] | pegs[2]
    target, move = 2, (0, 0, 0)
    # The largest disk that is out of place must move, and for that all the smaller ones go to the third peg.
    while misplaced := left & ~pegs[target]:
        disk = misplaced.bit_length()
        left = (1 << disk - 1) - 1
        source = 0 if pegs[0] >> disk - 1 & 1 else 1 if pegs[1] >> disk - 1 & 1 else 2
        move = (disk, source, target)
        target = 3 - source - target
    return bytes(move)


def true_state(hanoi: Hanoi, step: int) -> bytes:
    """The state that `step` starts from, if every move before it was right."""
    if step == 0:
        return hanoi.start()
    pegs = 0
    for disk in range(1, hanoi.disks + 1):
        # Each disk moves half as often as the one above it, and round the pegs the other way.
        moves = (step - 1 + 2 ** (disk - 1)) >> disk
        peg = moves * (1 if (hanoi.disks - disk) % 2 else -1) % 3
        pegs |= 1 << 64 * peg + disk - 1
    # A state also records the last move, so that one is played.
    before = pegs.to_bytes(WORD)
    return hanoi.next_state(step - 1, before, best_move(before)) or before
