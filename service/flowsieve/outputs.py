"""Write a file that the user named without destroying one that they still need."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from flowsieve.errors import FlowsieveError

_REPORT_START = b"<!doctype html>"
_REPORT_TITLE = b"<title>flowsieve"


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Allow a new file, an empty one, a device or a pipe, and what `is_ours` recognises.

    A shell pattern or a forgotten name easily puts an input where the output belongs.
    """
    with writing(path):
        if path.is_dir():
            raise FlowsieveError(f"cannot write {path}: it is a folder")
        if not path.resolve().parent.is_dir():
            raise FlowsieveError(f"cannot write {path}: its folder does not exist")
        if path.is_file() and path.stat().st_size and not is_ours(path):
            raise FlowsieveError(
                f"{path} exists and is not an earlier output of this kind, so it was left as it "
                "is. Give another name, or delete it first."
            )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only if the block ends without an exception."""
    if path.exists() and not path.is_file():
        with writing(path), path.open("ab") as device:
            yield device
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    with writing(path):
        stream = draft.open("xb")
    try:
        with writing(path):
            with stream:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Put the file's name on the system's errors."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FlowsieveError(f"cannot write {path}: {error.strerror or error}") from error


def check_report(path: Path) -> None:
    """Call this before the work that the report is about, so that a wrong name wastes none."""
    check_replaceable(path, _is_report)


def save_report(path: Path, html: str) -> None:
    """The page must have a title that starts with "flowsieve", by which it is known again."""
    check_report(path)
    with replacing(path) as stream:
        stream.write(html.encode())


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(4096)
    return head.lstrip().lower().startswith(_REPORT_START) and _REPORT_TITLE in head
