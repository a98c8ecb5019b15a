"""Flows as plain dictionaries, for comparing with what a test sent."""

import math
from dataclasses import fields
from functools import cache

from flowsieve import Detector
from flowsieve.context.addresses import read_addresses


@cache
def reader():
    return Detector.load(device="cpu").reader()


def rows_of(batches):
    rows = []
    for flows in batches:
        parts = flows.endpoints, flows.counters
        columns = {
            field.name: getattr(part, field.name) for part in parts for field in fields(part)
        }
        columns |= {"tcp_flags": flows.details.tcp_flags, "name": flows.names}
        values = {name: column.tolist() for name, column in columns.items() if column is not None}
        for end in ("source", "destination"):
            values[end] = read_addresses(columns[end]).texts()
        rows += [
            {name: _known(column[row]) for name, column in values.items()}
            | {"error": flows.errors.get(row)}
            for row in range(len(flows))
        ]
    return rows


def pick(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def _known(value):
    return None if isinstance(value, float) and math.isnan(value) else value
