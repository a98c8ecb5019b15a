"""A bounded queue of lines in SQLite, which keeps it whole through a crash."""

import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path


class Spool:
    """Thread-safe. With no path it lives in memory."""

    def __init__(self, path: Path | None, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            self._db.executescript(
                "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS alerts"
                " (number INTEGER PRIMARY KEY AUTOINCREMENT, line BLOB NOT NULL)"
            )
            query = "SELECT count(*), total(length(line)) FROM alerts"
            count, size = self._db.execute(query).fetchone()
        except sqlite3.Error:
            self._db.close()
            raise
        self._count, self._size = int(count), int(size)

    def __len__(self) -> int:
        return self._count

    def push(self, lines: Sequence[bytes]) -> int:
        """Add lines, and say how many of the oldest were dropped to make room."""
        with self._lock:
            count, size, dropped = self._count + len(lines), self._size + sum(map(len, lines)), 0
            with self._db:
                self._db.executemany("INSERT INTO alerts (line) VALUES (?)", zip(lines))
                while size > self._limit:
                    number, line = self._oldest()
                    self._delete(number)
                    size, dropped = size - len(line), dropped + 1
            self._count, self._size = count - dropped, size
            return dropped

    def peek(self) -> tuple[int, bytes] | None:
        with self._lock:
            return self._oldest() if self._count else None

    def remove(self, number: int, line: bytes) -> None:
        with self._lock:
            with self._db:
                removed = self._delete(number)
            self._count, self._size = self._count - removed, self._size - removed * len(line)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _oldest(self) -> tuple[int, bytes]:
        query = "SELECT number, line FROM alerts ORDER BY number LIMIT 1"
        number, line = self._db.execute(query).fetchone()
        return number, line

    def _delete(self, number: int) -> int:
        return self._db.execute("DELETE FROM alerts WHERE number = ?", (number,)).rowcount
