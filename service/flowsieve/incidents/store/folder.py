"""The state folder, and the servers that share it."""

import fcntl
import logging
import os
import sqlite3
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.store.database import FILE_NAME, Database

log = logging.getLogger(__name__)


def state_root(chosen: Path | None) -> Path | None:
    """The chosen folder must be writable. By default any will do, and None means memory only."""
    if chosen is not None:
        try:
            return _writable(chosen.expanduser())
        except OSError as error:
            raise FlowsieveError(f"--state-dir: cannot write to {chosen}: {error}") from error
    with suppress(OSError, RuntimeError):
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        return _writable(home / "flowsieve")
    with suppress(OSError):
        folder = Path(tempfile.gettempdir()) / f"flowsieve-{os.getuid()}"
        folder.mkdir(0o700, exist_ok=True)
        # Anyone could have made it first.
        if folder.lstat().st_uid == os.getuid() and not folder.lstat().st_mode & 0o077:
            log.warning("keeping state in a temporary folder", extra={"folder": str(folder)})
            return _writable(folder)
    log.error(
        "no folder is writable, so incidents and alerts end with this process; set --state-dir"
    )
    return None


def open_database(root: Path) -> Database:
    """A damaged file is set aside, so that the network does not go unwatched."""
    path = root / FILE_NAME
    # SQLite does not wait for another process that is turning a new file to WAL mode.
    with (root / "lock").open("ab") as opening:
        fcntl.flock(opening, fcntl.LOCK_EX)
        try:
            return Database(path)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            aside = path.with_suffix(f".damaged-{int(time.time())}")
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
            details = {"error": str(error), "kept_as": str(aside)}
            log.error("the store is damaged; starting with an empty one", extra=details)
            return Database(path)


def become_owner(database: Database, name: str) -> IO[bytes] | None:
    """Carry on from a stopped server of this name, or else from one of this command.

    Sets `database.owner`, and gives the lock to hold while running.
    """
    command = name.partition("-")[0]
    with database.transaction():
        known = database.rows(
            "SELECT owner, name FROM owners ORDER BY name = ? DESC, started_at DESC", (name,)
        )
        alike = (owner for owner, other in known if other.partition("-")[0] == command)
        stopped = next((owner for owner in alike if not is_running(database, owner)), None)
        database.owner = database.value(
            "REPLACE INTO owners VALUES (?, ?, ?) RETURNING owner", (stopped, name, time.time())
        )
        return try_lock(_lock_path(database.path, database.owner)) if database.path else None


def is_running(database: Database, owner: int) -> bool:
    """Call it in a transaction, so that no two processes try a lock at the same moment."""
    if not database.path:
        return owner == database.owner
    lock = try_lock(_lock_path(database.path, owner))
    if lock:
        lock.close()
    return lock is None


def try_lock(path: Path) -> IO[bytes] | None:
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def _lock_path(database: Path, owner: int) -> Path:
    return database.with_name(f"lock.{owner}")


def _writable(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder):
        return folder
