"""Follow logs and folders of them, through rotation, compression and restarts.

A log is known by its first record, not by its name, so a rotated or compressed file is taken up
where the live one was left. Each batch carries the positions to save with its results.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import BinaryIO

import msgspec

from flowsieve.errors import FlowsieveError, UnreadableInputError
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources import folders
from flowsieve.flows.sources.batches import Batch, OnFailure
from flowsieve.flows.sources.merging import has_flows, in_time_order
from flowsieve.flows.sources.pipes import POLL_SECONDS
from flowsieve.flows.sources.tailing import Beginning, Position, Tail, Text, beginning_of

_LOG_KEY, _PATH_KEY = "follow:log:", "follow:path:"
_MOST_KEPT_OPEN = 64
_WAITS_A_LISTING = 10
# A writer may go on using a file for a while after its rotation.
SETTLE_SECONDS = 5
_KEEP_OPEN_SECONDS = 300
FORGET_SECONDS = 86_400


def follow(
    paths: Sequence[str | Path],
    reader: Callable[[], Reader],
    stop: Event,
    saved: Mapping[str, str],
    on_failure: OnFailure,
) -> Generator[Batch]:
    """Read the logs from the `saved` positions, and wait for more until `stop` is set."""
    with closing(Follower(paths, reader, saved, on_failure)) as follower:
        while not stop.is_set():
            with closing(follower.catch_up()) as batches:
                for batch in batches:
                    yield batch
                    if stop.is_set():
                        return
            stop.wait(max(POLL_SECONDS, _WAITS_A_LISTING * follower.listing_seconds))


@dataclass
class _File:
    path: str
    status: os.stat_result
    is_rotated: bool = False
    is_given: bool = False
    """The user named this very file."""
    is_history: bool = False
    """It was rotated before the following began, unless a position says otherwise."""

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    @property
    def stamp(self) -> str:
        return f"{self.status.st_ino} {self.status.st_size} {self.status.st_mtime_ns}"

    @property
    def quiet_seconds(self) -> float:
        return time.time() - self.status.st_mtime

    @cached_property
    def is_settled(self) -> bool:
        return self.quiet_seconds > SETTLE_SECONDS

    @property
    def state(self) -> str:
        """A file that ends in part of a line is looked at again when this changes."""
        return f"{self.stamp} {self.is_settled} {self.is_rotated}"


@dataclass
class _OpenFile:
    """Kept open, so that its last lines are read even if it is moved away or deleted."""

    path: str
    stream: BinaryIO
    beginning: Beginning


@dataclass
class _Log:
    """A file with something new in it."""

    file: _File
    key: str
    start: float
    names_only: bool
    follower: Follower

    def read(self) -> Generator[Flows]:
        return self.follower.read(self)


class Follower:
    def __init__(
        self,
        paths: Sequence[str | Path],
        reader: Callable[[], Reader],
        saved: Mapping[str, str],
        on_failure: OnFailure,
    ) -> None:
        self._paths, self._reader, self._on_failure = list(map(Path, paths)), reader, on_failure
        self._awaited = self._paths
        self._positions = {
            key: msgspec.json.decode(value, type=Position)
            for key, value in saved.items()
            if key.startswith(_LOG_KEY)
        }
        self._history_ends = {k: int(v) for k, v in saved.items() if k.startswith(_PATH_KEY)}
        self._seen: dict[str, str | None] = {
            position.finished: key for key, position in self._positions.items()
        }
        """By the stamp or state of each file that holds nothing new, its log's key."""
        self._last_present = dict.fromkeys(self._positions, time.monotonic())
        self._open: dict[tuple[int, int], _OpenFile] = {}
        self._changes: dict[str, str | None] = {}
        self._reported: dict[str, float] = {}
        self.listing_seconds = 0.0

    def catch_up(self) -> Generator[Batch]:
        """Read what the logs hold now, in time order."""
        began = time.thread_time()
        files = self._list()
        self.listing_seconds = time.thread_time() - began
        listed = time.monotonic()
        logs: dict[str, _Log] = {}
        for file in sorted(files, key=lambda file: (file.status.st_mtime_ns, not file.is_rotated)):
            # A second copy of a log waits for the next round, which starts where the first ends.
            is_new = file.stamp not in self._seen and file.state not in self._seen
            if is_new and (log := self._identify(file)):
                logs.setdefault(log.key, log)
        with closing(in_time_order(list(logs.values()))) as merged:
            for log, flows in merged:
                if (position := self._positions.get(log.key)) is None:
                    continue
                first = position.records_done + 1
                position.records_done += 0 if flows is None else len(flows)
                self._changes[log.key] = msgspec.json.encode(position).decode()
                changes, self._changes = self._changes, {}
                yield Batch(flows, log.file.path, first, changes, names_only=log.names_only)
        self._forget_all_but(files, listed)
        if self._changes:
            changes, self._changes = self._changes, {}
            yield Batch(None, positions=changes)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].stream.close()

    def _list(self) -> list[_File]:
        files: dict[tuple[int, int], _File] = {}
        self._awaited = [path for path in self._awaited if not os.path.exists(path)]  # noqa: PTH110
        for path in self._awaited:
            self._report(UnreadableInputError(f"{path} does not exist yet, or cannot be reached"))
        for path in self._paths:
            for found in folders.files_in(str(path), self._report):
                file = _File(*found, is_given=found.path == str(path))
                files.setdefault(file.identity, file)
        for path in self._paths:
            rotated = folders.rotated_from(path, self._report)
            history_end = self._history_end(path, rotated)
            for found in rotated:
                is_history = found.status.st_mtime_ns <= history_end
                if not is_history or found.status.st_ctime_ns > history_end:
                    file = _File(*found, is_rotated=True, is_history=is_history)
                    files.setdefault(file.identity, file)
        for identity, held in list(self._open.items()):
            if identity in files:
                files[identity].is_rotated |= files[identity].path != held.path
                continue
            gone = _File(held.path, os.fstat(held.stream.fileno()), is_rotated=True)
            files[identity] = gone
            # While a deleted file is open, its space stays taken.
            patience = _KEEP_OPEN_SECONDS if gone.status.st_nlink else SETTLE_SECONDS
            if gone.stamp in self._seen and gone.quiet_seconds > patience:
                self._open.pop(identity).stream.close()
        return list(files.values())

    def _history_end(self, path: Path, rotated: list[folders.Found]) -> int:
        key = _PATH_KEY + os.fsencode(path.absolute()).decode(errors="replace")
        if key not in self._history_ends:
            newest = max((found.status.st_mtime_ns for found in rotated), default=0)
            self._history_ends[key] = min(newest, time.time_ns())
            self._changes[key] = str(self._history_ends[key])
        return self._history_ends[key]

    def _forget_all_but(self, files: list[_File], listed: float) -> None:
        """A position outlasts its files by a day: they may be on a disk that is away."""
        stamps = {each for file in files for each in (file.stamp, file.state)}
        for stamp, key in self._seen.items():
            if key and stamp in stamps:
                self._last_present[key] = listed
        for key, last in list(self._last_present.items()):
            if files and listed - last > FORGET_SECONDS:
                del self._last_present[key]
                self._positions.pop(key, None)
                self._changes[key] = None
        self._seen = {stamp: key for stamp, key in self._seen.items() if stamp in stamps}

    def _identify(self, file: _File) -> _Log | None:
        try:
            with self._opened(file) as (text, beginning):
                if beginning is None and text.damage and file.is_settled:
                    raise text.damage
            is_output = beginning and folders.holds_verdicts(file.path, beginning.first_records)
        except OSError as error:
            self._report_lost(file, error)
            return None
        except FlowsieveError as error:
            if file.is_given or folders.is_named_as_flow_log(file.path):
                self._report(UnreadableInputError(f"{file.path}: {error}"))
            self._seen[file.stamp] = None
            return None
        if beginning is None:
            self._seen[file.state] = None
            return None
        key, records = _LOG_KEY + beginning.key, beginning.first_records
        is_known = key in self._positions
        if (file.is_history and not is_known) or is_output:
            self._seen[file.stamp] = None
            return None
        self._last_present[key] = time.monotonic()
        named = not file.is_given and folders.is_named_as_name_log(file.path)
        start = -math.inf if is_known else beginning.start
        return _Log(file, key, start, named and not has_flows(records), self)

    def read(self, log: _Log) -> Generator[Flows]:
        file = log.file

        def report(error: FlowsieveError) -> None:
            self._report(UnreadableInputError(f"{file.path}: {error}"))

        try:
            with self._opened(file) as (text, beginning):
                # It may have been replaced while it waited for its turn.
                if beginning is None or _LOG_KEY + beginning.key != log.key:
                    return
                position = self._positions.setdefault(log.key, Position())
                tail = Tail(text, beginning, position)
                yield from tail.read(self._reader, report, complete=_is_complete(file, text))
        except OSError as error:
            self._report_lost(file, error)
            return
        except FlowsieveError:
            return  # replaced by something else, which the next round reports
        if text.damage and file.is_settled:
            report(text.damage)
        self._seen[file.state] = log.key
        if tail.is_finished and not text.damage:
            self._seen[file.stamp] = log.key
            position.finished = file.stamp

    @contextmanager
    def _opened(self, file: _File) -> Iterator[tuple[Text, Beginning | None]]:
        """The file leaves `_open` while it is in use, so that nothing else closes it."""
        held = self._open.pop(file.identity, None)
        stream = held.stream if held else Path(file.path).open("rb", buffering=0)  # noqa: SIM115
        try:
            text = Text(stream)
            if not os.path.samestat(text.status, file.status):
                raise FileNotFoundError
            beginning = held.beginning if held else None
            if beginning is None or text.read(0, len(beginning.text)) != beginning.text:
                beginning = beginning_of(text, self._reader(), complete=_is_complete(file, text))
            yield text, beginning
        except BaseException:
            stream.close()
            raise
        if beginning is None or text.is_compressed:
            stream.close()
            return
        self._open[file.identity] = _OpenFile(held.path if held else file.path, stream, beginning)
        if len(self._open) > _MOST_KEPT_OPEN:
            self._open.pop(next(iter(self._open))).stream.close()

    def _report_lost(self, file: _File, error: OSError) -> None:
        # A file that has just been rotated is found again under its new name.
        if not isinstance(error, FileNotFoundError):
            self._report(UnreadableInputError(f"{file.path}: {error.strerror}"))

    def _report(self, error: FlowsieveError) -> None:
        """Say the same thing once an hour at most."""
        now = time.monotonic()
        self._reported = {text: when for text, when in self._reported.items() if now - when < 3600}
        if str(error) not in self._reported:
            self._reported[str(error)] = now
            self._on_failure(error)


def _is_complete(file: _File, text: Text) -> bool:
    return text.is_compressed or (file.is_rotated and file.is_settled)
