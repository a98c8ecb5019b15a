"""A task's context between owners. It is too large for the changelog, so it is a local file.

The changelog names the file, and says where in the repartition topic it was saved. The next owner
reads on from there, or from some hours back if it does not have the file.
"""

import secrets
from pathlib import Path

import msgspec

from flowsieve.context.context import Context
from flowsieve.kafka.merge import Progress
from flowsieve.runtime import metrics
from flowsieve.runtime.checkpoints import ContextFile


class _Entry(msgspec.Struct):
    series: str
    """Begins the name of each of this task's files."""
    file: str
    progress: Progress


class SavedContext:
    def __init__(self, context: Context, folder: Path, entry: bytes | None) -> None:
        self._folder = folder
        self._entry = msgspec.msgpack.decode(entry, type=_Entry) if entry else None
        self._series = self._entry.series if self._entry else secrets.token_hex(8)
        # A temporary name of its own, in case an ousted owner on this machine is still writing.
        self._file = ContextFile(context, folder / self._new_name())

    def load(self) -> Progress | None:
        entry = self._entry
        if entry and self._file.load(self._folder / Path(entry.file).name):
            return entry.progress
        self._entry = None
        return None

    def save(self, progress: Progress, *, now: bool) -> bytes | None:
        """If a file was due and is written, give its entry for the changelog."""
        is_same = self._entry.progress == progress if self._entry else not progress.done
        if is_same or not (now or self._file.is_due):
            return None
        name = self._new_name()
        is_saved = self._file.write() and self._file.publish(self._folder / name)
        metrics.CONTEXT_CHECKPOINTS.labels("saved" if is_saved else "failed").inc()
        if not is_saved:
            return None
        self._entry = _Entry(self._series, name, progress)
        return msgspec.msgpack.encode(self._entry)

    def remove_older(self) -> None:
        """Call it once the changelog has the newest entry."""
        for path in self._folder.iterdir():
            is_ours = path.name.startswith(f"context-{self._series}-")
            if is_ours and self._entry and path.name != self._entry.file:
                path.unlink(missing_ok=True)

    def _new_name(self) -> str:
        return f"context-{self._series}-{secrets.token_hex(8)}"
