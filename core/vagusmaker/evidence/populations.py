"""The rows that a sample is drawn from, as evidence. docs/evidence.md gives the format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import Link, document_blocks, get_document, join, split
from vagusmaker.evidence.store import Block, EvidenceInvalid, Store

# A task's number, and a step of it.
Place = tuple[int, int]

# Below the most that an export follows from one root.
MAX_BYTES = 1000 * 2**20


@dataclass(frozen=True)
class Population:
    tasks: tuple[int, ...]
    # A row for each entry, and a column for each field: the step times the number of tasks, plus the task's index.
    codes: NDArray[np.uint64]

    @classmethod
    def of(cls, rows: Sequence[Sequence[Place]]) -> Self:
        """Rows that were asked once count once, and the order of the rows makes no difference."""
        entries = sorted(set(map(tuple, rows)))
        if not entries:
            raise BadInput("there are no confirmed rows to draw a sample from")
        tasks = tuple(sorted({task for entry in entries for task, _ in entry}))
        index = {task: position for position, task in enumerate(tasks)}
        codes = (step * len(tasks) + index[task] for entry in entries for task, step in entry)
        if len(set(map(len, entries))) > 1 or not entries[0]:
            raise ValueError("every row of a population must have the same number of fields, and one or more")
        population = cls(tasks, np.fromiter(codes, np.uint64).reshape(len(entries), -1))
        if population.repeats_a_step():
            raise ValueError("different rows of a population must not share a step")
        return population

    @classmethod
    def read(cls, store: Store, cid: str) -> Self:
        what = f"the population {cid}"
        match get_document(store, cid):
            case {
                "tasks": [*tasks],
                "fields": int(fields),
                "width": int(1 | 2 | 4 | 8 as width),
                "places": parts,
            }:
                data = join(store, parts, MAX_BYTES, what)
                is_whole = data and fields > 0 and len(data) % (fields * width) == 0
                if is_whole and tasks and all(type(task) is int for task in tasks):
                    codes = np.frombuffer(data, f">u{width:d}").astype(np.uint64)
                    return cls(tuple(tasks), codes.reshape(-1, int(fields)))
        raise EvidenceInvalid(f"{what} is not a list of rows")

    def blocks(self) -> list[Block]:
        """Its root comes last."""
        width = np.min_scalar_type(self.codes.max()).itemsize
        if self.codes.size * width > MAX_BYTES:
            raise BadInput(f"{self.codes.size:,} answers are too many to draw a sample from; split the table")
        parts = split(self.codes.astype(f">u{width}").tobytes())
        shape = {"tasks": self.tasks, "fields": self.codes.shape[1], "width": width}
        return [*parts, *document_blocks(shape | {"places": [Link(cid) for cid, _ in parts]})]

    def __len__(self) -> int:
        return len(self.codes)

    def entry(self, position: int) -> tuple[Place, ...]:
        places = (divmod(code, len(self.tasks)) for code in self.codes[position].tolist())
        return tuple((self.tasks[index], step) for step, index in places)

    def steps_of(self, task_id: int) -> NDArray[np.uint64]:
        count = np.uint64(len(self.tasks))
        steps: NDArray[np.uint64] = self.codes[self.codes % count == self.tasks.index(task_id)] // count
        return steps

    def repeats_a_step(self) -> bool:
        return bool((np.diff(np.sort(self.codes, axis=None)) == 0).any())
