"""Take invented flows through the context alone, or through the whole pipeline."""

from datetime import UTC, datetime

import numpy as np
from tests.support.traffic import detector

from flowsieve import Pipeline
from flowsieve.context.connections import by_name, connections_of
from flowsieve.context.context import Context

SMALL = 2**-8


def in_order(*parts):
    return sorted((record for part in parts for record in part), key=lambda each: each["start"])


def pieces(records, step):
    """Of a list or an Arrow table."""
    return [records[first : first + step] for first in range(0, len(records), step)]


def observe(records, context=None, site=""):
    flows = detector().read(records)
    assert not flows.errors
    return (context or Context(scale=SMALL)).observe(connections_of(flows, site))


def inputs_of(records, context=None, site=""):
    return by_name(observe(records, context, site).inputs)


def scores_of(pipeline, records, step=10**9, **options):
    parts = [pipeline.classify(part, **options).score for part in pieces(records, step)]
    return np.concatenate(parts)


def run(records, step=20_000, **options):
    """The pipeline, and the last notice of each incident that it announced along the way."""
    pipeline, announced = Pipeline(detector(), **options), {}
    for part in pieces(records, step):
        pipeline.classify(part)
        announced |= {each["id"]: each for each in pipeline.commit()}
    return pipeline, list(
        (announced | {each["id"]: each for each in pipeline.incidents()}).values()
    )


def alerts_of(records, step=20_000, **options):
    """Withdrawn ones too, since somebody was told of them."""
    return run(records, step, **options)[1]


def zeek(record, **fields):
    """A plain record as a line of conn.log or, with fields, of another log about the same flow."""
    ends = {
        "ts": record["start"],
        "uid": f"C{record['start']}",
        "id.orig_h": record["source"],
        "id.orig_p": record["source_port"],
        "id.resp_h": record["destination"],
        "id.resp_p": record["destination_port"],
    }
    return ends | (
        fields
        or {
            "proto": record["protocol"],
            "duration": record["duration"],
            "conn_state": "SF" if record["packets_back"] else "S0",
            "orig_pkts": record["packets_out"],
            "orig_ip_bytes": record["bytes_out"],
            "resp_pkts": record["packets_back"],
            "resp_ip_bytes": record["bytes_back"],
        }
    )


def eve(record, **event):
    """A plain record as Suricata's flow event, or as another event about the same flow."""
    start, end = (
        datetime.fromtimestamp(record["start"] + later, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f+0000")
        for later in (0, record["duration"])
    )
    event = event or {
        "flow": {
            "pkts_toserver": record["packets_out"],
            "pkts_toclient": record["packets_back"],
            "bytes_toserver": record["bytes_out"] + 14 * record["packets_out"],
            "bytes_toclient": record["bytes_back"] + 14 * record["packets_back"],
            "start": start,
            "end": end,
        }
    }
    return event | {
        "timestamp": start,
        "event_type": next(iter(event)),
        "src_ip": record["source"],
        "src_port": record["source_port"],
        "dest_ip": record["destination"],
        "dest_port": record["destination_port"],
        "proto": record["protocol"].upper(),
    }
