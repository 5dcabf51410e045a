"""Every reply that was paid for, kept so that nothing is asked twice."""

import asyncio
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from vagusmaker.errors import VagusError, require_format
from vagusmaker.kinds.base import Prompt
from vagusmaker_agents.models.base import Reply, TimedReply
from vagusmaker_agents.models.voters import VoterSettings

__all__ = ["ReplyStore", "TimedReply", "read_replies", "voter_key"]

FORMAT_VERSION = 1
_BUSY_SECONDS = 60
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE replies (
        voter BLOB, prompt BLOB, seed INTEGER, text TEXT, tokens INTEGER, truncated INTEGER, seconds REAL,
        PRIMARY KEY (voter, prompt, seed)
    );
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# Added without a new format version, since a release that does not know it loses nothing.
_OVERLAPS = "CREATE TABLE IF NOT EXISTS overlaps (voter BLOB PRIMARY KEY, requests REAL)"
_PUT = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)"
_GET = "SELECT text, tokens, truncated, seconds FROM replies WHERE voter = ? AND prompt = ? AND seed = ?"


@lru_cache(256)
def voter_key(voter: VoterSettings) -> bytes:
    """A digest of all that shapes a voter's replies."""
    shaping = {"name", "model", "url", "temperature", "max_tokens", "reasoning_effort", "extra"}
    return _digest(voter.model_dump_json(include=shaping))


class ReplyStore:
    """Prompts and URLs are stored only as digests."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: list[tuple[object, ...]] = []
        with self._explained(), FileLock(path.with_suffix(".lock")):
            self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            require_format(path, version, FORMAT_VERSION)
            if not version:
                self._database.executescript(_SCHEMA)
            self._database.execute(_OVERLAPS)
            # Only a power cut can lose the last few replies, and they can be asked for again.
            self._database.execute("PRAGMA synchronous = NORMAL")
            # Each checkpoint waits for the disk, and by default there is one every few hundred replies.
            self._database.execute("PRAGMA wal_autocheckpoint = 10000")

    def get(self, voter: VoterSettings, prompt: Prompt, seed: int) -> TimedReply | None:
        with self._explained():
            row = self._database.execute(_GET, (voter_key(voter), _digest(prompt), seed)).fetchone()
        return TimedReply(Reply(row[0], row[1], bool(row[2])), row[3]) if row else None

    async def put(self, voter: VoterSettings, prompt: Prompt, seed: int, timed: TimedReply) -> None:
        """The replies that come in one turn of the event loop are written together.

        What the server refused or cut is not kept, since the fix may be a change at the server.
        """
        (text, tokens, truncated, discard), seconds = timed
        if discard:
            return
        self._unwritten.append((voter_key(voter), _digest(prompt), seed, text, tokens, truncated, seconds))
        try:
            await asyncio.sleep(0)
        finally:
            if self._unwritten:
                with self._explained(), self._database:
                    self._database.execute("BEGIN IMMEDIATE")
                    self._database.executemany(_PUT, self._unwritten)
                self._unwritten.clear()

    def overlap(self, voter: VoterSettings, measured: float | None) -> float | None:
        """How many requests were in flight, on average, while the replies were timed. Keeps what is `measured`."""
        key = voter_key(voter)
        with self._explained():
            if measured:
                self._database.execute("INSERT OR REPLACE INTO overlaps VALUES (?, ?)", (key, measured))
            row = self._database.execute("SELECT requests FROM overlaps WHERE voter = ?", (key,)).fetchone()
        return row[0] if row else None

    def forget(self, voter: VoterSettings) -> None:
        with self._explained():
            self._database.execute("DELETE FROM replies WHERE voter = ?", (voter_key(voter),))

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise VagusError(
                f"cannot keep samples in {self._path}: {error}; free some disk space, or delete that file"
            ) from error


def read_replies(
    path: Path, voter: VoterSettings, prompts: Iterable[Prompt]
) -> dict[tuple[Prompt, int], Reply]:
    """By prompt and seed, each prompt's in the order that they were stored. The file is not changed.

    One that is damaged, or is not a store that this release can read, gives what could be read.
    """
    query = "SELECT seed, text, tokens, truncated FROM replies WHERE voter = ? AND prompt = ? ORDER BY rowid"
    key, found = voter_key(voter), {}
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database,
    ):
        is_known = database.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION
        has_any = database.execute("SELECT 1 FROM replies WHERE voter = ?", (key,)).fetchone()
        for prompt in prompts if is_known and has_any else ():
            for seed, text, tokens, truncated in database.execute(query, (key, _digest(prompt))):
                found[prompt, seed] = Reply(text, tokens, bool(truncated))
    return found


def _digest(prompt: Prompt) -> bytes:
    if isinstance(prompt, str):
        return sha256(prompt.encode(errors="replace")).digest()
    if not (prompt.earlier or prompt.schema):
        return _digest(prompt.text)
    # No text starts with this byte.
    return sha256(b"\xff" + json.dumps(prompt).encode()).digest()
