"""The default store: one SQLite file, which threads and processes can share."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import (
    FORMAT_VERSION,
    Block,
    EvidenceUnavailable,
    check_version,
    checked,
    verify,
)

_BUSY_SECONDS = 60
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE blocks (cid TEXT PRIMARY KEY, data BLOB NOT NULL);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# Putting a block again repairs a damaged copy.
_PUT = "INSERT INTO blocks VALUES (?, ?) ON CONFLICT DO UPDATE SET data = ?2 WHERE data != ?2"
_GET = "SELECT CAST(data AS BLOB) FROM blocks WHERE cid = ?"


class EmbeddedStore:
    """Blocks in `folder`, which is created by the first `put` and never by a read."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "blocks.sqlite"
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def put(self, blocks: Iterable[Block]) -> None:
        # Gathered before locking, since `blocks` may be reading from this store or a slow one.
        blocks = [(cid, verify(cid, data)) for cid, data in blocks]
        with self._connection() as database, database:
            database.executemany(_PUT, blocks)

    def get(self, cid: str) -> bytes:
        checked(cid)
        row = None
        if self._path.exists():
            with self._connection() as database:
                row = database.execute(_GET, (cid,)).fetchone()
        if row is None:
            raise EvidenceUnavailable(f"block {cid} is not in the local evidence store")
        return verify(cid, row[0])

    def close(self) -> None:
        with self._lock:
            if self._database is not None:
                self._database.close()
                self._database = None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._database = self._database or self._open()
                yield self._database
            except (sqlite3.Error, OSError) as error:
                raise VagusError(
                    f"cannot use the evidence store {self._path}: {error}; "
                    "check that its disk has free space and that you may write there"
                ) from error

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait for other processes while it switches a new file to WAL.
        with FileLock(self._path.with_suffix(".lock"), timeout=_BUSY_SECONDS), ExitStack() as on_failure:
            database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
            on_failure.callback(database.close)
            if version := database.execute("PRAGMA user_version").fetchone()[0]:
                check_version(version, f"the evidence store {self._path}")
            else:
                database.executescript(_SCHEMA)
            # A seat signs for its evidence, so a block must survive a power cut once `put` returns.
            database.execute("PRAGMA synchronous = FULL")
            on_failure.pop_all()
        return database
