"""Print text from records, file names included, so that it cannot steer a terminal."""

import re
import sys
from collections.abc import Iterable

import msgspec

# JSON escapes the C0 controls itself. These are DEL, the C1 controls and the bidirectional marks.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\x8e\x8f\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_ENCODER = msgspec.json.Encoder()


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def warn(message: str) -> None:
    # One call, so that the lines of two threads do not mix.
    sys.stderr.write("".join(f"{printable(line)}\n" for line in message.split("\n")))


def json_lines(records: Iterable[object]) -> bytes:
    lines = _ENCODER.encode_lines(records)
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    return _CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), lines)


def print_lines(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
