"""Writing a job's answers out."""

import json
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from vagusmaker.answers.types import Value
from vagusmaker.tables.columns import unique_names
from vagusmaker.tables.jsonlines import JsonText
from vagusmaker.tables.writer import write_records
from vagusmaker_runner.run.answers import Answers, Census
from vagusmaker_runner.run.decisions import LastRun
from vagusmaker_runner.run.job import Job


class Output:
    """Making one writes the file. It keeps a private copy too, for a caller that wants the rows as values."""

    def __init__(self, job: Job, answers: Answers) -> None:
        self.census, self._header = Census(), answers.header
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        # Where an old output was kept.
        self.kept = write_records(
            job.request.out, answers.header, self._records(answers), job.file.inputs, answers.style
        )
        request = job.request
        LastRun(standard=job.standard, limit=request.limit, table=request.table).save(
            job.session.home, request.task_file
        )

    def dicts(self) -> list[dict[str, Any]]:
        self._copy.seek(0)
        keys = unique_names(self._header)
        return [
            dict(zip(keys, map(_plain, pickle.load(self._copy)), strict=True))
            for _ in range(self.census.rows.total())
        ]

    def _records(self, answers: Answers) -> Iterator[Sequence[Value]]:
        for row in answers.rows():
            self.census.add(row)
            record = [*row.cells, *row.values, *row.result]
            pickle.dump(record, self._copy)
            yield record


def _plain(cell: Value) -> Any:
    """A JSON input's numbers, lists and nulls come back as they went in."""
    return json.loads(cell or "null") if isinstance(cell, JsonText) else cell
