"""The bodies of successful replies from `/classify`."""

from collections import Counter
from typing import Any

import msgspec

from flowsieve.detection.manifest import Manifest
from flowsieve.detection.verdicts import VERDICTS, Verdicts
from flowsieve.errors import InputTooLargeError
from flowsieve.flows.limits import MEGABYTE

MAX_REPLY_BYTES = 128 * MEGABYTE

encode = msgspec.json.Encoder().encode

# Fluent Bit takes a reply of over 4,096 bytes for a failure, and sends the batch again.
_MAX_SUMMARY_BYTES = 3_500
_LISTED_ERRORS = 5
_LISTED_TYPES = 30


def _identity(manifest: Manifest | None) -> dict[str, str] | None:
    return None if manifest is None else {"name": manifest.name, "version": manifest.version}


def opening(manifest: Manifest | None) -> bytes:
    """A full reply is this, the array of results, and a closing brace."""
    return b'{"model":%b,"results":' % encode(_identity(manifest))


class FullReply:
    def __init__(self) -> None:
        self._manifest: Manifest | None = None
        self._parts: list[memoryview] = []
        self._size = 0

    def add(self, verdicts: Verdicts) -> None:
        self._manifest = verdicts.manifest
        self._parts.append(memoryview(encode(verdicts.to_results()))[1:-1])
        self._size += len(self._parts[-1])
        if self._size > MAX_REPLY_BYTES:
            raise InputTooLargeError(
                f"the reply would be larger than {MAX_REPLY_BYTES:,} bytes; ask for reply=summary"
            )

    def body(self) -> bytes:
        return b"%b[%b]}" % (opening(self._manifest), b",".join(self._parts))


class SummaryReply:
    def __init__(self) -> None:
        self._manifest: Manifest | None = None
        self._verdicts = Counter(dict.fromkeys(VERDICTS, 0))
        self._attack_types: Counter[str] = Counter()
        self._errors: list[dict[str, Any]] = []

    def add(self, verdicts: Verdicts) -> None:
        self._manifest = verdicts.manifest
        errors, earlier = verdicts.flows.errors, self._verdicts.total()
        for row in sorted(errors)[: _LISTED_ERRORS - len(self._errors)]:
            self._errors.append({"record": earlier + row + 1, "error": errors[row][:200]})
        self._verdicts.update(verdicts.counts())
        self._attack_types.update(verdicts.attack_counts())

    def body(self) -> bytes:
        types, errors = self._attack_types.most_common(_LISTED_TYPES), list(self._errors)
        while True:
            summary = {
                "records": self._verdicts.total(),
                **self._verdicts,
                "attack_types": dict(types),
                "errors": errors,
            }
            body = encode({"model": _identity(self._manifest), "summary": summary})
            if len(body) <= _MAX_SUMMARY_BYTES:
                return body
            (errors or types).pop()
