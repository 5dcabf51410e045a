"""The SQLite file that holds a home's index of questions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from vagusmaker.errors import VagusError, require_format
from vagusmaker_runner.home import Home

FORMAT_VERSION = 1
_BUSY_SECONDS = 60
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    -- Devnets repeat task numbers, so `created` is the hash of the block that made the task. The index has its
    -- first `steps` outcomes, the last of which settled in the block with the hash `settled`.
    CREATE TABLE tasks (
        source INTEGER PRIMARY KEY, task INTEGER, created TEXT, pass TEXT, max_tokens TEXT, since INTEGER,
        steps INTEGER, block INTEGER, settled TEXT, UNIQUE (task, created)
    );
    -- A task has several if its voters' servers moved while it ran.
    CREATE TABLE rosters (source INTEGER, roster TEXT, PRIMARY KEY (source, roster));
    CREATE TABLE outcomes (
        source INTEGER, step INTEGER, question BLOB, outcome BLOB, PRIMARY KEY (source, step)
    ) WITHOUT ROWID;
    CREATE INDEX by_question ON outcomes (question);
    -- Copies of rulings, for the commands that use no chain.
    CREATE TABLE gold (question BLOB PRIMARY KEY, answer BLOB) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class Database:
    """One connection to the index, for one thread at a time."""

    def __init__(self, home: Home) -> None:
        home.create()
        self._path = home.path / "questions.sqlite"
        with self._explained(), FileLock(self._path.with_suffix(".lock")):
            self._connection = sqlite3.connect(self._path, _BUSY_SECONDS, check_same_thread=False)
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            require_format(self._path, version, FORMAT_VERSION)
            if not version:
                self._connection.executescript(_SCHEMA)
            self._connection.execute("PRAGMA synchronous = NORMAL")

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._connection:
            yield self._connection

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> VagusError:
        return VagusError(
            f"cannot use the index of questions in {self._path}: {error}; free some disk space, or if the file is "
            "damaged delete it, and run each job's last command again to rebuild it from the chain"
        )
