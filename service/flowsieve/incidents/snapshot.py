"""An aggregator's state as bytes: a ZIP file of one Arrow stream, raw keys and JSON."""

import io
import zipfile
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.incident import Incident
from flowsieve.incidents.keys import Keys
from flowsieve.incidents.rows import Rows

_VERSION = 1
_KEY_SETS = ("contacts-older", "contacts-newer", "settled-older", "settled-newer")


class SnapshotError(FlowsieveError):
    """A snapshot is damaged, or of another format."""


class Summary(msgspec.Struct):
    incidents: list[Incident]
    unaddressed: dict[int, int]
    version: int = _VERSION


class State(NamedTuple):
    rows: Rows
    key_sets: list[Keys]
    summary: Summary


def encode(state: State) -> bytes:
    table, output = state.rows.to_arrow(), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr("summary.json", msgspec.json.encode(state.summary))
        with (
            archive.open("flows.arrows", "w") as member,
            pa.ipc.new_stream(member, table.schema, options=options) as writer,
        ):
            writer.write_table(table)
        for name, keys in zip(_KEY_SETS, state.key_sets, strict=True):
            archive.writestr(name, keys.astype("<u8", copy=False).tobytes())
    return output.getvalue()


def decode(data: bytes) -> State:
    """The archive's checksums catch damage before anything in it is parsed."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            summary = msgspec.json.decode(archive.read("summary.json"), type=Summary)
            if summary.version != _VERSION:
                raise ValueError(f"it has format {summary.version}, not {_VERSION}")
            table = pa.ipc.open_stream(archive.read("flows.arrows")).read_all()
            table.validate(full=True)
            key_sets = [np.frombuffer(archive.read(name), "<u8") for name in _KEY_SETS]
            return State(Rows.from_arrow(table), key_sets, summary)
    except Exception as error:  # zipfile, Arrow and msgspec share no other base
        raise SnapshotError(f"the snapshot of incidents cannot be read: {error}") from error
