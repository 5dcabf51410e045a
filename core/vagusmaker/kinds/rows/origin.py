"""The table that a task came from: its cells, its skipped rows and, for the sponsor, its file."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import count
from pathlib import Path
from typing import Self

from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.rows.chunks import StoredRows, count_rows
from vagusmaker.kinds.rows.settings import Spec
from vagusmaker.kinds.rows.skipped import SkippedRows
from vagusmaker.kinds.rows.source import readings
from vagusmaker.tables import RowResult, Table, write_answers


class TableOrigin:
    """Rows are numbered from 1, skipped ones included. Steps are numbered from 0, and leave those out.

    The spec does not hold the input file. So `path`, `notes` and the methods that read the file are
    available only for a task that was loaded from its task file, or after `with_file`.
    """

    def __init__(self, spec: Spec, store: Store, file: Table | None, notes: Sequence[str]) -> None:
        self._spec = spec
        self._stored = StoredRows(store, spec.pages, len(spec.columns))
        self._skipped = SkippedRows(spec.skipped or b"")
        self._file = file
        self.skipped = self._skipped.count
        self.size = count_rows(spec.pages) + self.skipped
        # Sentences about the input, to show before the task is funded.
        self.notes = notes

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def file(self) -> Table:
        assert self._file, "the task was loaded from its spec; call with_file first"
        return self._file

    def cells(self, step: int) -> dict[str, str]:
        """The cells of a step's row that the prompt uses, by column."""
        return dict(zip(self._spec.columns, self._stored[step], strict=True))

    def row_number(self, step: int) -> int:
        return self._skipped.row_number(step)

    def with_file(self, path: Path) -> Self:
        """The same origin with its input read from `path`, which must hold the task's rows."""
        other = copy(self)
        for table in readings(path, self._spec.columns, self.size if self._spec.cut_short else None):
            other._file = table
            if other._file_matches():
                return other
        raise BadInput(f"{path} has changed since the task was made; pass a copy of the original table")

    def row_ids(self, id_column: str = "id") -> Iterator[tuple[int | None, str]]:
        """Each row's step and its id in a gold file: its cell in `id_column`, or else its number."""
        position = self.file.position(id_column) if id_column != "id" or self.file.has("id") else None
        for number, (step, cells) in enumerate(self._rows(), 1):
            yield step, str(number) if position is None else cells[position].strip()

    def write_answers(
        self, out: Path, results: Iterable[RowResult], protect: Iterable[Path] = ()
    ) -> Path | None:
        """Copy the input to `out`, with each step's result beside its row. See `tables.write_answers`."""
        return write_answers(out, self.file.columns, self._rows(), results, [self.file.path, *protect])

    def _rows(self) -> Iterator[tuple[int | None, list[str]]]:
        """Each row of the file with its step, or with None if it is skipped."""
        steps = count()
        for number, cells in enumerate(self.file, 1):
            # A blank row is never a step, even if the spec does not list it.
            yield None if number in self._skipped or not "".join(cells).strip() else next(steps), cells

    def _file_matches(self) -> bool:
        positions = [self.file.position(name) for name in self._spec.columns]
        asked = ([cells[at].strip() for at in positions] for step, cells in self._rows() if step is not None)
        steps = range(self.size - self.skipped)
        return all(next(asked, None) == self._stored[step] for step in steps) and next(asked, None) is None
