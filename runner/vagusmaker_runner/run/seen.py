"""A set of questions that is kept on disk, so that memory does not grow with a table."""

import sqlite3


class Seen:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE seen (question BLOB PRIMARY KEY) WITHOUT ROWID")
        self.close = self._database.close

    def __contains__(self, question: bytes) -> bool:
        return bool(self._database.execute("SELECT 1 FROM seen WHERE question = ?", (question,)).fetchone())

    def is_new(self, question: bytes) -> bool:
        return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (question,)).rowcount > 0
