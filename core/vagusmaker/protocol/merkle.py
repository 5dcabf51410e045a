"""The Merkle tree of a task's answers, and its checkpoints. This mirrors `StepTree.sol` and `Leaves.sol`."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from vagusmaker.protocol.answers import HASHED, NO_ANSWER, WORD, keccak

BRANCH_LEVEL = 10
BRANCH_SIZE = 1 << BRANCH_LEVEL
CHECKPOINT_VERSION = 1
_EMPTY = NO_ANSWER


class Decision(IntEnum):
    UNDECIDED = 0
    VOTED = 1
    RESOLVED = 2


def leaf_of(word: bytes, question: bytes = b"", resolved: bool = False) -> bytes:
    """A step's word, or NO_ANSWER if it is undecided. With a question or a person's answer, a hash that names both."""
    if not (question or resolved):
        return word
    decision = Decision.RESOLVED if resolved else Decision(word != NO_ANSWER)
    return bytes([HASHED]) + keccak(keccak(decision.to_bytes(WORD) + (question or NO_ANSWER) + word))[1:]


class StepTree:
    """Leaf i is that of step i."""

    def __init__(self) -> None:
        self.size = 0
        self._frontier: dict[int, bytes] = {}

    def append(self, leaves: Iterable[bytes]) -> list[bytes]:
        """Add leaves, and return the roots of the branches that they complete."""
        nodes = list(leaves)
        size, level, branches = self.size, 0, []
        self.size += len(nodes)
        while nodes:
            if level == BRANCH_LEVEL:
                branches = nodes.copy()
            if size >> level & 1:
                nodes.insert(0, self._frontier[level])
            if len(nodes) % 2:
                self._frontier[level] = nodes.pop()
            nodes = _parents(nodes)
            level += 1
        return branches

    @property
    def root(self) -> bytes:
        node = _EMPTY
        for level in range(self.size.bit_length()):
            if self.size >> level & 1:
                node = keccak(self._frontier[level] + node)
            elif node != _EMPTY:
                node = keccak(node + _EMPTY)
        return node


def prove(step: int, own: Sequence[bytes], branches: Sequence[bytes], tail: Sequence[bytes]) -> list[bytes]:
    """The siblings of a step's leaf, from the bottom up.

    `own` is the leaves of the step's branch, `branches` the roots of all the full ones, and `tail` the leaves
    after those. For a step in the tail, `own` is the tail.
    """
    depth = (len(branches) * BRANCH_SIZE + len(tail)).bit_length()
    low, _ = _climb(own, step % BRANCH_SIZE, min(depth, BRANCH_LEVEL))
    tops = [*branches, *_climb(tail, 0, BRANCH_LEVEL)[1]]
    return low + _climb(tops, step // BRANCH_SIZE, depth - BRANCH_LEVEL)[0]


def checkpoint_block(
    chain_id: int, manager: str, task_id: int, step: int, state: bytes, root: bytes
) -> bytes:
    """The raw block whose CID a settlement records."""
    numbers = (CHECKPOINT_VERSION, chain_id, int(manager, 16), task_id, step)
    return b"".join(number.to_bytes(WORD) for number in numbers) + state + root


def _climb(bottom: Sequence[bytes], index: int, levels: int) -> tuple[list[bytes], list[bytes]]:
    """The siblings on the way up from `index`, and the nodes of the level reached."""
    nodes, siblings = list(bottom), []
    for level in range(levels):
        nodes += [_EMPTY] * (len(nodes) % 2)
        sibling = index >> level ^ 1
        siblings.append(nodes[sibling] if sibling < len(nodes) else _EMPTY)
        nodes = _parents(nodes)
    return siblings, nodes


def _parents(nodes: list[bytes]) -> list[bytes]:
    return [keccak(left + right) for left, right in zip(nodes[::2], nodes[1::2], strict=True)]
