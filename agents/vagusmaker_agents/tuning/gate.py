"""The sequential test that a lesson must pass, and the gold rows that are set aside for it.

Each row is asked with and without the lesson. If the lesson is no gain, a row whose outcome changes is at
best a fair coin. By Hoeffding's lemma, exp(s·(wins - losses) - s²·(wins + losses)/2) then has a mean of at
most 1 for any stake s > 0, and by Ville's inequality it ever reaches 1/a with a chance of at most a. So the
test may look after every row. Rows whose outcome stays the same cost it nothing.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from statistics import NormalDist, fmean
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, row_cells
from vagusmaker_agents.calibration.cases import Case, by_row

# The chance of keeping any useless lesson, shared out among the lessons that are tried.
FALSE_ACCEPTANCE = 0.05
# The chance of giving up on a lesson that is worth `gain`.
FALSE_REJECTION = 0.1
GAIN = 0.1
# A large stake shows a large gain soonest, and a small one a small gain. Their mean is a valid test too.
STAKES = (0.25, 0.5, 1.0)
# For estimates only: the share of rows whose outcome changes when they are asked again.
_USUAL_CHANGE = 0.3
# One row in this many is for the proposer.
PROPOSER_EVERY = 5
LEAST_PROPOSER_ROWS = 3
LEAST_GATE_ROWS = 25
LEAST_GOLD = 50


class LessonVerdict(StrEnum):
    KEPT = "kept"
    NO_GAIN = "no gain"
    UNPROVEN = "too little gold"


@dataclass
class Gate:
    lessons_tried: int
    gain: float = GAIN
    rows: int = 0
    right_without: int = 0
    right_with: int = 0
    changed: int = 0
    # For each stake, the logarithm of the evidence that the gain is under `gain`.
    _against: list[float] = field(default_factory=lambda: [0.0] * len(STAKES))

    def add(self, right_without: bool, right_with: bool) -> LessonVerdict | None:
        """Count one more row. The first verdict ends the test."""
        self.rows += 1
        self.right_without += right_without
        self.right_with += right_with
        self.changed += right_with != right_without
        shortfall = self.gain - (right_with - right_without)
        self._against = [
            total + math.log1p(stake * shortfall) for total, stake in zip(self._against, STAKES, strict=True)
        ]
        if self.p_value <= FALSE_ACCEPTANCE / self.lessons_tried:
            return LessonVerdict.KEPT
        if fmean(map(math.exp, self._against)) >= 1 / FALSE_REJECTION:
            return LessonVerdict.NO_GAIN
        return None

    @property
    def p_value(self) -> float:
        """Valid wherever the test stops, for this lesson alone."""
        net = self.right_with - self.right_without
        return 1 / max(fmean(math.exp(stake * net - stake**2 * self.changed / 2) for stake in STAKES), 1)


def rows_needed(gain: float, lessons_tried: int) -> int:
    """About how many rows show a true `gain` four times in five."""
    boundary = math.sqrt(2 * math.log(len(STAKES) * lessons_tried / FALSE_ACCEPTANCE))
    return math.ceil(max(_USUAL_CHANGE, gain) * ((boundary + NormalDist().inv_cdf(0.8)) / gain) ** 2)


class Split(NamedTuple):
    """Each row has a case for each of its fields that is labelled."""

    proposer: list[list[Case]]
    gate: list[list[Case]]


def split_gold(kind: Kind, cases: Sequence[Case]) -> Split:
    """A row's side depends on its content alone, so no later run, with more gold or less, moves it.

    Rows with the same content count once. The order is that of their digests, which is as good as random.
    """
    by_digest = sorted({_digest(kind, row[0]): row for row in by_row(kind, cases)}.items())
    shown = [row for digest, row in by_digest if digest % PROPOSER_EVERY == 0]
    # A sequential row's question holds the answer to the row before it.
    revealed = set() if kind.independent else {row[0].question.step - 1 for row in shown}
    gate = [
        row for digest, row in by_digest if digest % PROPOSER_EVERY and row[0].question.step not in revealed
    ]
    short = max(
        gold_for(kind, LEAST_GATE_ROWS - len(gate)), PROPOSER_EVERY * (LEAST_PROPOSER_ROWS - len(shown))
    )
    if short > 0:
        raise BadInput(
            f"the {len(by_digest):,} different gold rows leave {len(shown):,} for writing lessons and "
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
