"""The connection to the store's file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowsieve.errors import FlowsieveError

FILE_NAME = "flowsieve.sqlite3"
_FORMAT = 1
_BUSY_SECONDS = 10

Parameters = Sequence[Any] | Mapping[str, Any]


class Database:
    """Thread-safe. With no path it lives in memory. A pickled one opens the same file again."""

    def __init__(self, path: Path | None, owner: int = 0, *, read_only: bool = False) -> None:
        self.path = path
        self.owner = owner
        """The server on whose behalf it is used."""
        self.lock = threading.RLock()
        if path and not read_only:
            # It holds addresses. SQLite gives the files beside it the same permissions.
            _create_private(path)
        mode = "ro" if read_only else "rw"
        self._connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode={mode}" if path else ":memory:",
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            self._prepare(read_only)
        except BaseException:
            self._connection.close()
            raise

    @classmethod
    def existing(cls, folder: Path, *, read_only: bool = False) -> Database:
        path = folder.expanduser() / FILE_NAME
        if not path.is_file():
            raise FlowsieveError(f"{folder} is not a state folder: it has no {FILE_NAME}")
        try:
            return cls(path, read_only=read_only)
        except sqlite3.Error as error:
            raise FlowsieveError(f"cannot open {path}: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path, self.owner)

    def rows(self, query: str, parameters: Parameters = ()) -> list[Any]:
        with self.lock:
            return self._connection.execute(query, parameters).fetchall()

    def column(self, query: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.rows(query, parameters)]

    def value(self, query: str, parameters: Parameters = ()) -> Any:
        return next(iter(self.column(query, parameters)), None)

    def run(self, statement: str, parameters: Parameters = ()) -> int:
        """Gives the number of rows changed."""
        with self.lock:
            return self._connection.execute(statement, parameters).rowcount

    def run_many(self, statement: str, parameters: Sequence[Parameters]) -> None:
        with self.lock:
            self._connection.executemany(statement, parameters)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock:
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _prepare(self, read_only: bool) -> None:
        found = self.value("PRAGMA user_version")
        if found > _FORMAT:
            raise FlowsieveError(f"{self.path} was written by a newer flowsieve")
        # In WAL mode a commit outlives the process at once, and the machine after a checkpoint.
        self._connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
            "PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 16000000"
        )
        if found < _FORMAT and not read_only:
            schema = Path(__file__).with_name("schema.sql").read_text()
            self._connection.executescript(
                "PRAGMA journal_mode = WAL;"
                f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {_FORMAT}; COMMIT"
            )


def _create_private(path: Path) -> None:
    # Closing any descriptor of an open database would drop this process's SQLite locks on it.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
