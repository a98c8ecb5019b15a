"""Cut JSON into small blocks of whole records, so that a fault slows only its own block."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from flowsieve.errors import InputTooLargeError, UnreadableInputError
from flowsieve.flows.limits import MAX_RECORD_BYTES

BLOCK_BYTES = 1 << 16
_LONG_RUN_BYTES = 1 << 14
# What msgspec and the standard library raise for text that is not the JSON asked for.
MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)

_ENVELOPE = re.compile(rb'"flows"\s*:\s*\[')
_BETWEEN_ELEMENTS = re.compile(rb"\}\s*,(?=\s*\{)")
# Only where sound JSON has no break inside a record, unless it is indented.
_BETWEEN_LINES = re.compile(rb'\n(?<![:\[\n]\n)\n*+(?=[^\s"}\],:])|\}\s*(?=\{"\w)')
# After a fault, reading goes on where a block could have been cut, or at an indented record.
_NEXT_RECORD = re.compile(_BETWEEN_LINES.pattern.decode() + r'|\n(?=[ \t]*\{")|\Z', re.ASCII)
_MAX_LOOKS_AHEAD = 20
_JSON_START = re.compile(rb"\s*[\[{]")
_JSON_LINE = re.compile(rb'\n\{".*\}\r?$', re.MULTILINE)
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_ANY = msgspec.json.Decoder()
_LENIENT = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Stands for a line that is not JSON."""

    problem: str


@dataclass(frozen=True, slots=True)
class Block:
    """Whole records: an array of them, or one after another."""

    text: bytes
    is_array: bool

    def decode_any(self) -> list[Any]:
        """Decode with no expectations. Only a malformed array raises."""
        with suppress(*MALFORMED):
            return list(_ANY.decode(self.text) if self.is_array else _ANY.decode_lines(self.text))
        text = self.text.decode(errors="replace")
        if self.is_array:
            return list(json.loads(text))
        return list(_decode_each(text))


def is_json(head: bytes) -> bool:
    """A log may begin with the tail of a record, or with a line of the shipper's own."""
    return bool(_JSON_START.match(head) or _JSON_LINE.search(head, 0, 4096))


def _decode_each(text: str) -> Iterator[Any]:
    """A record at a time, so that a fault costs only its own."""
    position, end, looks_ahead = 0, 0, _MAX_LOOKS_AHEAD
    while first := _NOT_SPACE.search(text, position):
        start = first.start()
        if start >= end:
            end = next(_NEXT_RECORD.finditer(text, start)).end()
        try:
            record, length = _LENIENT.raw_decode(text[start:end].rstrip())
        except MALFORMED as error:
            record, length = Unreadable(f"not JSON: {_reason(error)}"), end - start
            # A sound record may have a line break anywhere, so it may only seem to end here.
            if first[0] == "{" and looks_ahead:
                try:
                    record, length = _LENIENT.raw_decode(text[start:])
                except MALFORMED:
                    looks_ahead -= 1
        yield record
        position = start + length


def _reason(error: BaseException, offset: int = 0) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at character {offset + error.pos + 1:,}"
    return "nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def decode_blocks[Decoded](
    head: bytes,
    chunks: Iterable[bytes],
    decode: Callable[[Block], Decoded],
    *,
    first_block: int = BLOCK_BYTES,
    longest: int = MAX_RECORD_BYTES,
    take_known: Callable[[bytes, int, bool], tuple[Decoded, int] | None] = lambda *_: None,
) -> Iterator[Decoded | None]:
    """Decode an array, `{"flows": [...]}` or a run of objects. None marks a pause in the input.

    `take_known` is first offered the text from each record's start, and says how far it got.
    """
    start = _array_start(head)
    is_array = start > 0
    between = _BETWEEN_ELEMENTS if is_array else _BETWEEN_LINES
    pending, consumed, fault = head, 0, None
    source, step = iter(chunks), min(first_block, BLOCK_BYTES)
    while True:
        size = step
        while True:
            while not fault and (known := take_known(pending, start, is_array)):
                # After a long run, the record that ended it is likely to be the only odd one.
                size = step = 1 if known[1] - start > _LONG_RUN_BYTES else step
                decoded, start = known
                yield decoded
            if not (cut := between.search(pending, start + size)):
                break
            records = memoryview(pending)[start : cut.end() - is_array]
            _check_size(len(records) - size, fault, longest)
            try:
                text = b"".join((b"[", records, b"]")) if is_array else bytes(records)
                decoded = decode(Block(text, is_array))
            except MALFORMED as error:
                # The cut may have fallen inside a record, so look further before giving up.
                fault, size = _reason(error, consumed + start - 1), 2 * len(records)
                _check_size(size // 4, fault, longest)
                continue
            yield decoded
            start, fault = cut.end(), None
            size = step = min(2 * step + len(records), BLOCK_BYTES)
        chunk = _next_chunk(source, held=len(pending) - start)
        if chunk is None:
            break
        _check_size(len(pending) - start - size, fault, longest)
        pending, consumed, start = pending[start:] + chunk, consumed + start, 0
        if not chunk and not is_array:
            start = _end_of_finished(pending)
            yield decode(Block(pending[:start], is_array=False))
            yield None
    _check_size(len(pending) - start - size, fault, longest)
    try:
        last = pending[start:]
        if is_array:
            last = _close_array(last, in_envelope=not head.lstrip().startswith(b"["))
        decoded = decode(Block(last, is_array))
    except MALFORMED as error:
        raise UnreadableInputError(f"not JSON: {_reason(error, consumed + start - 1)}") from error
    yield decoded


def _next_chunk(source: Iterator[bytes], held: int) -> bytes | None:
    """A long document is searched again after each chunk, so it must not come in small ones."""
    if held <= 2 * MAX_RECORD_BYTES:
        return next(source, None)
    gathered = bytearray()
    while len(gathered) < held // 2 and (chunk := next(source, None)) is not None:
        gathered += chunk
    return bytes(gathered) or None


def _end_of_finished(text: bytes) -> int:
    """After the last whole line, unless that is inside a record of several lines."""
    end = text.rfind(b"\n") + 1
    last = text.rfind(b"\n{", 0, end) + 1
    first_line = text[last : text.find(b"\n", last)].strip()
    is_open = first_line.startswith(b"{") and not first_line.endswith(b"}")
    return last if is_open and text.count(b"{", last, end) > text.count(b"}", last, end) else end


def _check_size(size: int, fault: str | None, longest: int) -> None:
    if size <= longest:
        return
    if fault:
        raise UnreadableInputError(f"not JSON: {fault}")
    raise InputTooLargeError(f"a record is longer than {longest:,} bytes")


def _array_start(head: bytes) -> int:
    """Where the first element of the array of records starts, or 0 if there is no array."""
    # Where a second object follows the first line, that line is all there is to search.
    line = head.find(b"\n", 0, BLOCK_BYTES)
    is_lines = head.startswith(b"{") and head.startswith(b"}\n{", line - 1)
    opening = head[: line if is_lines else BLOCK_BYTES]
    if opening.lstrip().startswith(b"["):
        return opening.index(b"[") + 1
    if envelope := b'flows"' in opening and _ENVELOPE.search(opening):
        with suppress(*MALFORMED):
            _ANY.decode(opening[: envelope.end()] + b"]}")
            return envelope.end()
    return 0


def _close_array(rest: bytes, *, in_envelope: bool) -> bytes:
    text = b"[" + rest
    if not in_envelope:
        return text
    inner, brace, after = text.rpartition(b"}")
    if brace and not after.strip():
        with suppress(*MALFORMED):
            msgspec.json.decode(inner, type=msgspec.Raw)
            return inner
    # The envelope has further members, or the records are not strict JSON.
    readable = text.decode(errors="replace")
    _, end = _LENIENT.raw_decode(readable)
    json.loads('{"flows":0' + readable[end:])
    return readable[:end].encode()
