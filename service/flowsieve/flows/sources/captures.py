"""Packet captures, as flows in the plain schema."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

from flowsieve.errors import MissingExtraError, UnreadableInputError
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader

_BATCH_BYTES = 1 << 20


def read_capture(path: Path | str, reader: Reader) -> Iterator[Flows]:
    """Read a pcap or pcapng file. `Detector.reader()` gives the reader."""
    if find_spec("nfstream") is None:
        raise MissingExtraError("pcap", "nfstream")
    return reader.read_chunks(_metered(Path(path)))


def _metered(path: Path) -> Iterator[bytes]:
    # NFStream forks, pins its process to one core and swallows Ctrl-C, so it gets its own.
    # The path is absolute because a bare name that is no file would be taken for an interface.
    command = [sys.executable, "-P", "-m", "flowsieve.flows.sources.meter", str(path.absolute())]
    with (
        TemporaryFile() as complaints,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=complaints, start_new_session=True
        ) as meter,
    ):
        assert meter.stdout is not None
        try:
            while chunk := meter.stdout.read(_BATCH_BYTES):
                yield chunk
            meter.wait()
        finally:
            _stop(meter)
        if meter.returncode:
            complaints.seek(0)
            reason = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UnreadableInputError(f"the capture could not be metered: {reason}")


def _stop(meter: "subprocess.Popen[bytes]") -> None:
    """End a meter whose flows are no longer wanted, with the process that it forked."""
    if meter.poll() is not None:
        return
    if sys.platform == "win32":
        meter.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(meter.pid, signal.SIGKILL)
