"""Start the meter, and turn what it prints into flows.

It has its own process because it handles each packet in Python, and parses them in C as well.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.errors import MissingExtraError, UnreadableInputError
from flowsieve.flows.cells import as_floats
from flowsieve.flows.connections import Endpoints, NameEvents
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources.decoded import decoded_flows

_PROGRAM = (sys.executable, "-P", "-m", "flowsieve.flows.sources.metering.meter")
_PLAIN_COLUMNS = (
    *("start", "source", "destination", "source_port", "destination_port", "protocol"),
    *("packets_out", "packets_back", "bytes_out", "bytes_back", "tcp_flags", "name"),
)


def require_nfstream() -> None:
    if find_spec("nfstream") is None:
        raise MissingExtraError("pcap", "nfstream")


class MeterProcess:
    def __init__(
        self, subject: str, arguments: Sequence[str], inherited: Sequence[int] = ()
    ) -> None:
        self.packets = 0
        self.left_out: Counter[str] = Counter()
        self._subject = subject
        self._errors = TemporaryFile()  # noqa: SIM115
        # In a session of its own, so that Ctrl-C leaves it time to hand over its open flows.
        self._process = subprocess.Popen(
            [*_PROGRAM, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            pass_fds=inherited,
            start_new_session=True,
        )

    def read(self) -> Iterator[pa.RecordBatch]:
        with suppress(pa.ArrowInvalid, OSError, StopIteration):  # Its status says why it ended.
            stream = pa.ipc.open_stream(self._process.stdout)
            while True:
                records, totals = stream.read_next_batch_with_custom_metadata()
                self.packets = int(totals["packets"])
                self.left_out = Counter(json.loads(totals["left_out"]))
                yield records
        if status := self._process.wait():
            self._errors.seek(0)
            reason = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            reason = reason if status > 0 else f"the meter was ended by signal {-status}"
            raise UnreadableInputError(f"{self._subject} could not be metered: {reason}")

    def finish(self) -> None:
        """Ask a live meter to print its open flows and end."""
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):
            self._process.stdin.write(b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        with self._errors, suppress(BrokenPipeError), self._process:
            self._process.kill()


def as_flows(records: pa.RecordBatch, reader: Reader) -> Flows:
    is_query = records["is_query"].to_numpy(zero_copy_only=False)
    metered, queries = records.filter(~is_query), records.filter(is_query)
    duration = as_floats(pc.subtract(metered["end"], metered["time"])) / 1000
    plain = metered.select(_PLAIN_COLUMNS).append_column("duration", pa.array(duration))
    flows = decoded_flows(plain, reader)
    if queries.num_rows:
        flows.name_events = NameEvents(
            rows=np.cumsum(~is_query)[is_query],
            kind=pa.repeat("dns", queries.num_rows),
            endpoints=Endpoints(
                queries["source"],
                queries["destination"],
                as_floats(queries["source_port"]),
                as_floats(queries["destination_port"]),
                as_floats(queries["start"]),
            ),
            name=queries["name"],
            answers=queries["answers"],
            severity=np.full(queries.num_rows, np.nan),
        )
    return flows
