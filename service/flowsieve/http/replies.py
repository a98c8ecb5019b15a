"""The bodies of successful replies from `/classify`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from flowsieve.detection.manifest import Manifest
from flowsieve.detection.verdicts import VERDICTS, Verdicts
from flowsieve.errors import InputTooLargeError
from flowsieve.flows.flows import Flows
from flowsieve.flows.limits import MEGABYTE
from flowsieve.http.result_loop import write_results

MAX_REPLY_BYTES = 128 * MEGABYTE

encode = msgspec.json.Encoder().encode

# Fluent Bit takes a reply of over 4,096 bytes for a failure, and sends the batch again.
_MAX_SUMMARY_BYTES = 3_500
_LISTED_ERRORS = 5
_LISTED_TYPES = 30
_NO_RECORDS = "The body held no flows: it has no records."
_ALL_SKIPPED = "The body held no flows: every record is of another kind, and none was scored."


def _identity(manifest: Manifest | None) -> dict[str, str] | None:
    return None if manifest is None else {"name": manifest.name, "version": manifest.version}


def opening(manifest: Manifest | None) -> bytes:
    """A full reply is this, the array of results, any warnings, and a closing brace."""
    return b'{"model":%b,"results":' % encode(_identity(manifest))


def _closing(warnings: list[str]) -> bytes:
    return b',"warnings":%b}' % encode(warnings) if warnings else b"}"


def _warnings(found: Iterable[str], records: int, skipped: int) -> list[str]:
    if records > skipped:
        return list(found)
    return [*found, _ALL_SKIPPED if records else _NO_RECORDS]


def _skipped(flows: Flows, rows: slice = slice(None)) -> int:
    return 0 if flows.skipped is None else int(np.count_nonzero(flows.skipped[rows]))


def small_replies(verdicts: Verdicts, counts: Sequence[int]) -> list[bytes]:
    """A full reply for each of the requests that shared a batch, given their record counts."""
    flows, head, results = verdicts.flows, opening(verdicts.manifest), verdicts.to_results()
    spans = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
    if not _skipped(flows) and not flows.warnings:
        return [b"%b%b}" % (head, encode(results[rows])) for rows in spans]
    return [
        head
        + encode(results[rows])
        + _closing(_warnings(flows.warnings_about(rows), count, _skipped(flows, rows)))
        for rows, count in zip(spans, counts, strict=True)
    ]


class FullReply:
    def __init__(self) -> None:
        self._manifest: Manifest | None = None
        self._parts: list[memoryview] = []
        self._size = self._records = self._skipped = 0
        self._warnings: dict[str, None] = {}

    def add(self, verdicts: Verdicts) -> None:
        self._manifest = verdicts.manifest
        self._records += len(verdicts)
        self._skipped += _skipped(verdicts.flows)
        self._warnings |= dict.fromkeys(verdicts.flows.warnings)
        results = write_results(verdicts) or memoryview(encode(verdicts.to_results()))[1:-1]
        self._parts.append(results)
        self._size += len(self._parts[-1])
        if self._size > MAX_REPLY_BYTES:
            raise InputTooLargeError(
                f"the reply would be larger than {MAX_REPLY_BYTES:,} bytes; ask for reply=summary"
            )

    def body(self) -> bytes:
        closing = _closing(_warnings(self._warnings, self._records, self._skipped))
        return b"%b[%b]%b" % (opening(self._manifest), b",".join(self._parts), closing)


class SummaryReply:
    def __init__(self) -> None:
        self._manifest: Manifest | None = None
        self._verdicts = Counter(dict.fromkeys(VERDICTS, 0))
        self._attack_types: Counter[str] = Counter()
        self._errors: list[dict[str, Any]] = []
        self._warnings: dict[str, None] = {}

    def add(self, verdicts: Verdicts) -> None:
        self._manifest = verdicts.manifest
        self._warnings |= dict.fromkeys(verdicts.flows.warnings)
        errors, earlier = verdicts.flows.errors, self._verdicts.total()
        for row in sorted(errors)[: _LISTED_ERRORS - len(self._errors)]:
            self._errors.append({"record": earlier + row + 1, "error": errors[row][:200]})
        self._verdicts.update(verdicts.counts())
        self._attack_types.update(verdicts.attack_counts())

    def body(self) -> bytes:
        types, errors = self._attack_types.most_common(_LISTED_TYPES), list(self._errors)
        records = self._verdicts.total()
        warnings = _warnings(self._warnings, records, self._verdicts["skipped"])
        while True:
            summary = {
                "records": records,
                **self._verdicts,
                "attack_types": dict(types),
                "errors": errors,
            }
            reply = {"model": _identity(self._manifest), "summary": summary}
            body = encode(reply)[:-1] + _closing(warnings)
            if len(body) <= _MAX_SUMMARY_BYTES:
                return body
            (errors or types or warnings).pop()
