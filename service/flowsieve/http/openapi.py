"""What FastAPI cannot work out: problems, and bodies for `/classify` that the bundles accept."""

import csv
import io
import json
from collections.abc import Callable
from typing import Any

from flowsieve.detection.manifest import Manifest
from flowsieve.flows.feeds import FEEDS
from flowsieve.http import problems
from flowsieve.http.schemas import Problem

_PROBLEMS = {
    400: "The body or the query is unreadable.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin header is foreign.",
    413: "The request is past a limit.",
    415: "The container or encoding is not one that is read.",
    422: "No bundle fits; the detail names the missing fields.",
    429: "The service is at capacity. Retry after the time in Retry-After.",
    503: "The models cannot run. Retry after the time in Retry-After.",
}
_ZEEK_RECORD = {
    "ts": 1767225600.25, "uid": "Cexample1", "id.orig_h": "192.0.2.10", "id.orig_p": 51514,
    "id.resp_h": "198.51.100.7", "id.resp_p": 443, "proto": "tcp", "duration": 1.84,
    "orig_bytes": 1290, "resp_bytes": 18544, "conn_state": "SF", "history": "ShADadFf",
    "orig_pkts": 16, "orig_ip_bytes": 2130, "resp_pkts": 19, "resp_ip_bytes": 19540,
}  # fmt: skip


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: _problem(_PROBLEMS[status]) for status in statuses or _PROBLEMS}


def store_responses() -> dict[int | str, dict[str, Any]]:
    return problem_responses(400, 401, 403) | {
        404: _problem("There is no such incident or allow entry."),
        "4XX": _problem("The request is refused; the detail says why."),
        503: _problem("The store cannot be used, as when the disk is full."),
    }


def _problem(description: str) -> dict[str, Any]:
    content = {problems.MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {"description": description, "content": content}


def _as_ndjson(record: dict[str, Any]) -> str:
    return json.dumps(record) + "\n"


def _as_csv(record: dict[str, Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([record.keys(), record.values()])
    return text.getvalue()


def _zeek_log() -> str:
    names, values = ("\t".join(map(str, row)) for row in (_ZEEK_RECORD, _ZEEK_RECORD.values()))
    return f"#separator \\x09\n#path\tconn\n#fields\t{names}\n{values}\n"


def example_record(manifest: Manifest) -> dict[str, Any]:
    """A record that the bundle reads: for most, the median benign value of each input."""
    if manifest.view == "portable":
        return _ZEEK_RECORD
    feed = next((feed for feed in FEEDS if feed.own_view == manifest.view), None)
    record: dict[str, Any] = {}
    if feed:
        record = {feed.fields[name].spellings[0]: 1 for name in feed.signature}
    for entry in manifest.inputs:
        quantiles = manifest.profile.benign.get(entry.name) if manifest.profile else None
        usual = round(quantiles[len(quantiles) // 2], 3) if quantiles else 0
        name = feed.fields[entry.name].spellings[0] if feed else entry.name
        record[name] = entry.vocabulary[0] if entry.vocabulary else usual
    return record


def request_body(manifests: list[Manifest]) -> dict[str, Any]:
    record = {"type": "object", "description": "A flow, with its exporter's own field names."}
    records = {"type": "array", "items": record}
    envelope = {"type": "object", "properties": {"flows": records}, "required": ["flows"]}
    text, binary = {"type": "string"}, {"type": "string", "format": "binary"}

    def examples(written: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        return {each.name: {"value": written(example_record(each))} for each in manifests}

    return {
        "required": True,
        "description": "Any of these may be gzip-compressed. The container is told from its bytes.",
        "content": {
            "application/json": {
                "schema": {"anyOf": [record, records, envelope]},
                "examples": examples(lambda record: [record]),
            },
            "application/x-ndjson": {"schema": text, "examples": examples(_as_ndjson)},
            "text/csv": {"schema": text, "examples": examples(_as_csv)},
            "text/plain": {
                "schema": text | {"description": "A Zeek log."},
                "examples": {"conn.log": {"value": _zeek_log()}},
            },
            "application/vnd.apache.parquet": {"schema": binary},
            "application/vnd.apache.arrow.stream": {"schema": binary},
        },
    }
