"""Folders for state, each held by one process at a time."""

import fcntl
import logging
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO

from flowsieve.errors import FlowsieveError

log = logging.getLogger(__name__)

_LOCK = "lock"
_ABANDONED_AFTER = 30 * 24 * 3600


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
    log.error("no folder is writable, so waiting alerts end with this process; set --state-dir")
    return None


class Folder:
    """The first of `name`, `name.2`, ... under `parent` that no running process holds."""

    def __init__(self, parent: Path, name: str) -> None:
        name = re.sub(r"[^\w-]", "_", name)[:200]
        try:
            parent.mkdir(0o700, exist_ok=True)
            for number in count(1):
                self.path = parent / (name if number == 1 else f"{name}.{number}")
                self.path.mkdir(0o700, exist_ok=True)
                if lock := _lock(self.path):
                    self._lock = lock
                    os.utime(self.path)
                    return
        except OSError as error:
            raise FlowsieveError(f"--state-dir: cannot use {parent}: {error}") from error

    def release(self) -> None:
        self._lock.close()


def remove_abandoned(parent: Path) -> None:
    """Servers on passing ports would otherwise leave a folder each, for good."""
    for lock_file in parent.glob(f"*/{_LOCK}"):
        folder = lock_file.parent
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER and (lock := _lock(folder)):
                with lock:
                    shutil.rmtree(folder)


def _writable(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder):
        return folder


def _lock(folder: Path) -> IO[bytes] | None:
    file = (folder / _LOCK).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
