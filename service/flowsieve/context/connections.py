"""A batch of flows in the form that the context takes. Any thread or process can make it."""

from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Matrix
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


@np.errstate(all="ignore")
def counters_of(flows: Flows) -> Records:
    """The flows without their endpoints."""
    records = np.zeros(len(flows), FLOW)
    records["start"] = np.nan
    records["source_port"] = records["port"] = NO_PORT
    counters, details = flows.counters, flows.details
    if counters is None:
        return records
    # A bundle of another view has not checked these fields.
    total = counters.protocol + counters.packets_out + counters.bytes_out
    usable = flows.scorable if flows.sampled is None else flows.scorable | flows.sampled
    records["is_sound"] = usable & np.isfinite(total)
    records["protocol"] = counters.protocol
    for name in ("packets_out", "packets_back", "bytes_out", "bytes_back"):
        records[name] = getattr(counters, name).clip(0, _LARGEST_COUNT)
    given = {
        "duration": counters.duration,
        "state": details.state,
        "tcp_flags": details.tcp_flags,
        "sampling": details.sampling,
        "time_step": details.time_step,
        "source_is_home": details.source_is_local,
        "destination_is_home": details.destination_is_local,
    }
    for name, values in given.items():
        if values is not None:
            records[name] = np.fmin(np.fmax(values, 0), _LARGEST_COUNT)
    return records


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
