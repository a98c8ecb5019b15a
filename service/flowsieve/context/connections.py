"""A batch of flows in the form that the context takes. Any thread or process can make it."""

from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Floats, Matrix
from flowsieve.compiled import Loop, helper
from flowsieve.context.inputs import INPUTS, NAMES
from flowsieve.context.name_events import Names, names_of
from flowsieve.context.records import FLOW, NO_PORT, Records, fill_endpoints, fill_ports
from flowsieve.context.traits import describe
from flowsieve.flows.flows import Flows

_UNCOMPILED_SECONDS_A_FLOW = 2e-5
_LARGEST_COUNT = 1e15


class Connections(NamedTuple):
    site: str
    flows: Records
    """One for each record of the batch."""
    names: Names


def connections_of(flows: Flows, site: str = "") -> Connections | None:
    """None if the records have no addresses, and so can have no context."""
    reading = flows.plan.feed.endpoints
    addressed = reading is not None and not set(reading.fields).isdisjoint(flows.plan.texts)
    if not addressed and flows.name_events is None:
        return None
    records = counters_of(flows)
    if flows.endpoints:
        fill_endpoints(records, flows.endpoints)
    return Connections(site, records, names_of(flows.name_events, records, flows.names))


def counters_of(flows: Flows) -> Records:
    """The flows without their endpoints."""
    records, unknown = np.zeros(len(flows), FLOW), np.full(len(flows), np.nan)
    counters, details = flows.counters, flows.details
    if counters is None:
        records["start"] = np.nan
        records["source_port"] = records["port"] = NO_PORT
        return records
    given = (
        flows.scorable if flows.sampled is None else flows.scorable | flows.sampled,
        *(counters.protocol, counters.packets_out, counters.bytes_out),
        *(counters.packets_back, counters.bytes_back, counters.duration),
        *(details.state, details.tcp_flags, details.sampling, details.time_step),
        *(details.source_is_local, details.destination_is_local),
    )
    columns = np.array([unknown if each is None else each for each in given], np.float64)
    _fill.choose(len(flows) * _UNCOMPILED_SECONDS_A_FLOW)(records, columns)
    return records


def _fill_counters(records: Records, columns: Floats) -> None:
    """`columns` has a row for each of the values that `counters_of` gives."""
    for row in range(len(records)):
        flow, values = records[row], columns[:, row]
        flow["start"], flow["source_port"], flow["port"] = np.nan, NO_PORT, NO_PORT
        # A bundle of another view has not checked these fields.
        flow["is_sound"] = values[0] > 0 and np.isfinite(values[1] + values[2] + values[3])
        flow["protocol"] = int(_known(values[1])) & 255
        flow["packets_out"], flow["bytes_out"] = _count(values[2]), _count(values[3])
        flow["packets_back"], flow["bytes_back"] = _count(values[4]), _count(values[5])
        flow["duration"] = _known(values[6])
        flow["state"], flow["tcp_flags"] = int(_known(values[7])), int(_known(values[8]))
        flow["sampling"], flow["time_step"] = _known(values[9]), _known(values[10])
        flow["source_is_home"], flow["destination_is_home"] = values[11] > 0, values[12] > 0


@helper
def _known(value: float) -> float:
    return min(value, _LARGEST_COUNT) if value > 0 else 0.0


@helper
def _count(value: float) -> float:
    return value if np.isnan(value) else _known(value)


_fill = Loop(_fill_counters, lambda: (np.zeros(0, FLOW), np.zeros((1, 1))))


def own_inputs(records: Records) -> Matrix:
    """The input matrix, with what each flow shows by itself filled in."""
    inputs = np.zeros((len(records), len(NAMES)), np.float32)
    describe.choose(len(records) * _UNCOMPILED_SECONDS_A_FLOW)(records, by_name(inputs))
    return inputs


def inputs_alone(flows: Flows) -> Matrix:
    """The input matrix of flows that are judged without context."""
    records = counters_of(flows)
    if flows.endpoints:
        fill_ports(records, flows.endpoints)
    return own_inputs(records)


def by_name(inputs: Matrix) -> Records:
    return inputs.view(INPUTS)[:, 0]
