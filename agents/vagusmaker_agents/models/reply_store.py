"""Every reply that was paid for, kept so that nothing is asked twice."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from vagusmaker.errors import VagusError, require_format
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.voters import VoterSettings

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
_GET = "SELECT text, tokens, truncated, seconds FROM replies WHERE voter = ? AND prompt = ? AND seed = ?"


class TimedReply(NamedTuple):
    reply: Reply
    seconds: float


def voter_key(voter: VoterSettings) -> bytes:
    """A digest of all that shapes a voter's replies."""
    shaping = {"name", "model", "url", "temperature", "max_tokens", "reasoning_effort", "extra"}
    return _digest(voter.model_dump_json(include=shaping))


class ReplyStore:
    """Prompts and URLs are stored only as digests."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained(), FileLock(path.with_suffix(".lock")):
            self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            require_format(path, version, FORMAT_VERSION)
            if not version:
                self._database.executescript(_SCHEMA)
            # Only a power cut can lose the last few replies, and they can be asked for again.
            self._database.execute("PRAGMA synchronous = NORMAL")

    def get(self, voter: VoterSettings, prompt: str, seed: int) -> TimedReply | None:
        with self._explained():
            row = self._database.execute(_GET, (voter_key(voter), _digest(prompt), seed)).fetchone()
        return TimedReply(Reply(row[0], row[1], bool(row[2])), row[3]) if row else None

    def put(self, voter: VoterSettings, prompt: str, seed: int, timed: TimedReply) -> None:
        """What the server refused or cut is not kept, since the fix may be a change at the server."""
        (text, tokens, truncated, discard), seconds = timed
        if discard:
            return
        row = (voter_key(voter), _digest(prompt), seed, text, tokens, truncated, seconds)
        with self._explained():
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", row)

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


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()
