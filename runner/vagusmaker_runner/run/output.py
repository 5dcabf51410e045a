"""Writing a job's answers out."""

import json
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vagusmaker.answers.types import Value
from vagusmaker.tables.columns import unique_names
from vagusmaker.tables.jsonlines import JsonText
from vagusmaker.tables.writer import write_records
from vagusmaker_runner.ask_log import AskLog
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.run.answers import Answers


class Output:
    """Making one writes the file. It keeps a private copy too, for a caller that wants the rows as values."""

    def __init__(self, answers: Answers, out: Path, protect: Sequence[Path]) -> None:
        self._header = answers.header
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        self.ask_log = answers.ask_log if isinstance(answers, Replay) else AskLog(answers.kind)
        # Where an old output was kept.
        self.kept = write_records(out, answers.header, self._records(answers), protect, answers.style)
        self._rows = answers.census.rows.total()

    def dicts(self) -> list[dict[str, Any]]:
        keys = unique_names(self._header)
        return [dict(zip(keys, map(_plain, record), strict=True)) for record in self.records()]

    def records(self) -> Iterator[Sequence[Value]]:
        self._copy.seek(0)
        return (pickle.load(self._copy) for _ in range(self._rows))

    def _records(self, answers: Answers) -> Iterator[Sequence[Value]]:
        for row in answers.rows():
            record = [*row.cells, *row.values, *row.result]
            pickle.dump(record, self._copy)
            for each in row.asked:
                self.ask_log.add(row.number, each)
            yield record


def _plain(cell: Value) -> Any:
    """A JSON input's numbers, lists and nulls come back as they went in."""
    return json.loads(cell or "null") if isinstance(cell, JsonText) else cell
