"""The plain schema for flows that flowsieve decodes itself. Times and protocols are numbers."""

from dataclasses import replace

import pyarrow as pa

from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common, plain
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import table_from_columns
from flowsieve.flows.reader import Reader
from flowsieve.flows.table import Table


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, table.number("protocol"), table.number("duration"))


assert plain.FEED.counters is not None
DECODED = replace(
    plain.FEED,
    fields={
        **plain.FEED.fields,
        "start": common.optional(Field(("start",))),
        "protocol": Field(("protocol",), highest=255),
    },
    counters=Reading(plain.FEED.counters.fields, _counters),
    checks=tuple(check for check in plain.FEED.checks if check is not common.KNOWN_PROTOCOL),
    endpoints=common.endpoints(lambda table: table.number("start")),
    units_may_vary=False,
)


def decoded_flows(records: pa.RecordBatch, reader: Reader, feed: Feed = DECODED) -> Flows:
    plan = reader.planner.choose(feed, records.schema.names)
    return Flows(plan, table_from_columns(plan, records.num_rows, records.column))
