"""What each row of a job asked, in order. The explorer shows it, and so never has to run a program."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator

from vagusmaker.kinds.base import Kind
from vagusmaker_runner.row_table import RowQuestion
from vagusmaker_runner.run.answers import Asked


class AskLog:
    """A private file, so that memory does not grow with the questions. Rows are added one after another."""

    def __init__(self, kind: Kind) -> None:
        self._kind, self._count = kind, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, row: int, asked: Asked) -> None:
        first_wording = asked.field.text.partition("\0")[0] if asked.field and self._kind.open_ended else ""
        pickle.dump((row, *RowQuestion.of(self._kind, first_wording, asked.name, asked.decision)), self._file)
        self._count += 1

    def __iter__(self) -> Iterator[tuple[int, RowQuestion]]:
        self._file.seek(0)
        for _ in range(self._count):
            row, *fields = pickle.load(self._file)
            yield row, RowQuestion(*fields)
