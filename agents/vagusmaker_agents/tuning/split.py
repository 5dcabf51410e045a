"""Dividing the gold rows between the proposer, which writes lessons, and the gate, which tests them."""

import json
import math
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, row_cells
from vagusmaker_agents.calibration.cases import Case

# One row in this many is for the proposer.
PROPOSER_EVERY = 5
LEAST_PROPOSER_ROWS = 3
LEAST_GATE_ROWS = 25
LEAST_GOLD = 50


class Split(NamedTuple):
    proposer: list[Case]
    gate: list[Case]


def split_gold(kind: Kind, cases: Sequence[Case]) -> Split:
    """A row's side depends on its content alone, so no later run, with more gold or less, moves it.

    Rows with the same content count once. The order is that of their digests, which is as good as random.
    """
    by_digest = sorted({_digest(kind, case): case for case in cases}.items())
    shown = [case for digest, case in by_digest if digest % PROPOSER_EVERY == 0]
    # A sequential row's question holds the answer to the row before it.
    revealed = set() if kind.independent else {case.question.step - 1 for case in shown}
    gate = [
        case for digest, case in by_digest if digest % PROPOSER_EVERY and case.question.step not in revealed
    ]
    short = max(
        gold_for(kind, LEAST_GATE_ROWS - len(gate)), PROPOSER_EVERY * (LEAST_PROPOSER_ROWS - len(shown))
    )
    if short > 0:
        raise BadInput(
            f"the gold file's {len(by_digest):,} different rows leave {len(shown):,} for writing lessons and "
            f"{len(gate):,} for testing them, but {LEAST_PROPOSER_ROWS} and {LEAST_GATE_ROWS} are needed; "
            f"label about {short} more rows"
        )
    return Split(shown, gate)


def gold_for(kind: Kind, gate_rows: int) -> int:
    """About how many gold rows are needed for the gate to get `gate_rows`."""
    return math.ceil(gate_rows / (1 - 1 / PROPOSER_EVERY) ** (1 if kind.independent else 2))


def _digest(kind: Kind, case: Case) -> int:
    content = json.dumps([sorted(row_cells(kind, case.question.step).values()), case.question.state.hex()])
    return int.from_bytes(sha256(content.encode()).digest())
