"""What an Arrow file will take once decompressed, which pyarrow does not say until it has tried.

The slots and layouts are those of Message.fbs and File.fbs in the Arrow format.
"""

import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from flatbuffers.table import Table

from flowsieve.flows.formats.expansion import Allowance

_MESSAGE_HEADER, _MESSAGE_METADATA = 2, 4
_DICTIONARY_DATA = 1
_BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = 1, 2, 3
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_PAIR = struct.Struct("<qq")
_BLOCK = struct.Struct("<qi4xq")
_FOOTER_END = struct.Struct("<i6s")


def check_ipc(body: pa.Buffer, allowance: Allowance, *, is_file: bool) -> None:
    for message in _file_messages(body) if is_file else pa.ipc.MessageReader.open_stream(body):
        check_message(message, allowance)


def check_message(message: pa.ipc.Message, allowance: Allowance) -> None:
    allowance.spend(message.metadata.size, held=False)
    # A reader keeps every dictionary, and one batch at a time.
    if message.type == "dictionary":
        _check_buffers(message, allowance)
    elif message.type == "record batch":
        with allowance.for_a_while():
            _check_buffers(message, allowance)


def _check_buffers(message: pa.ipc.Message, allowance: Allowance) -> None:
    root = _root(message.metadata)
    batch = _child(root, _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child(batch, _DICTIONARY_DATA)
    # A column of nulls or of runs takes no room, however long it is.
    allowance.spend(sum(abs(cells) for cells, _ in _structs(batch, _BATCH_NODES, _PAIR)))
    # Before version 5, compression was declared among the message's own metadata.
    is_old = message.metadata_version < pa.ipc.MetadataVersion.V5
    compressed = _slot(batch, _BATCH_COMPRESSION) or (is_old and _slot(root, _MESSAGE_METADATA))
    for start, size in _structs(batch, _BATCH_BUFFERS, _PAIR):
        if compressed and size:
            size = max(size, *struct.unpack_from("<q", message.body, start))
        allowance.spend(size)


def _file_messages(body: pa.Buffer) -> Iterator[pa.ipc.Message]:
    """Follow the footer as the reader will: it may name one batch many times."""
    end = body.size - _FOOTER_END.size
    footer = _root(body[end - _FOOTER_END.unpack_from(body, end)[0] : end])
    for slot in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start, metadata_size, _ in _structs(footer, slot, _BLOCK):
            message = pa.ipc.read_message(body[start:])
            body_size = message.body.size if message.body else 0
            if body_size and message.body.address != body.address + start + metadata_size:
                raise ValueError("its footer and a batch disagree")
            yield message


def _root(buffer: pa.Buffer) -> Table:
    return Table(buffer.to_pybytes(), struct.unpack_from("<I", buffer)[0])


def _slot(table: Table, slot: int) -> int:
    """Where a field lies in its table, or 0 if it is absent."""
    return int(table.Offset(4 + 2 * slot))


def _child(table: Table, slot: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + _slot(table, slot)))


def _structs(table: Table, slot: int, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
    if offset := _slot(table, slot):
        start = table.Vector(offset)
        end = start + layout.size * table.VectorLen(offset)
        yield from layout.iter_unpack(table.Bytes[start:end])
