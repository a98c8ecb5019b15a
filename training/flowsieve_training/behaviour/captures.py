"""Labelled files of real networks, read whole and in order."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.context.connections import by_name, connections_of, counters_of
from flowsieve.context.context import Seen
from flowsieve.context.records import Records
from flowsieve.detection.manifest import AttackClass
from flowsieve.flows import portable
from flowsieve.schema import FAMILIES
from flowsieve_training.behaviour.labelling import LABELS, LEFT_OUT
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.datasets.connections import Connections

CATALOGUE = "catalogue.json"
BENIGN_FLOW, UNLABELLED_FLOW = -1, -2


class Capture(NamedTuple):
    name: str
    home: Sequence[str]
    flows: Records
    families: Indexes
    """For each flow a place in FAMILIES, `BENIGN_FLOW` or `UNLABELLED_FLOW`."""


def catalogue_entry(file: Path) -> dict[str, Any] | None:
    """A folder may describe its files: each one's `name`, `home` networks and `may_train`."""
    catalogue = file.parent / CATALOGUE
    entries = json.loads(catalogue.read_text()) if catalogue.is_file() else []
    return next((each for each in entries if each["name"] == file.name.partition(".")[0]), None)


def read_capture(data_set: Connections, file: Path, home: Sequence[str]) -> Capture:
    parts, families = [], []
    classes: list[AttackClass] = []
    columns = data_set.label_columns(file)
    for flows in data_set.blocks(file, portable.INPUTS):
        connections = connections_of(flows)
        parts.append(connections.flows if connections else counters_of(flows))
        families.append(data_set._codes([flows.table.text(name) for name in columns], classes))
    if not parts:
        raise TrainingDataError(f"{file} has no flows")
    places = np.array(
        [BENIGN_FLOW, *(FAMILIES.index(each.family) for each in classes), UNLABELLED_FLOW]
    )
    entry = catalogue_entry(file) or {}
    name = file.name.partition(".")[0]
    return Capture(
        name, entry.get("home", home), np.concatenate(parts), places[np.concatenate(families)]
    )


def behaviour_labels(capture: Capture, seen: Seen) -> Indexes:
    """Publishers label by family, and from an attack's first flow on.

    A flow gets the behaviour that its context shows by then, or is left out.
    """
    labels = np.where(capture.families == BENIGN_FLOW, 0, LEFT_OUT)
    for family, behaviour, shown in _behaviours(by_name(seen.inputs)):
        labels[(capture.families == FAMILIES.index(family)) & shown] = LABELS.index(behaviour)
    return labels


def _behaviours(inputs: Records) -> Iterator[tuple[Any, str, Any]]:
    """A later one holds over an earlier one."""
    inbound = inputs["destination_is_home"] > inputs["source_is_home"]
    yield "scan", "probe", inbound
    yield "scan", "sweep", inputs["new_hosts_an_hour"] >= 8
    yield "scan", "port-scan", inputs["new_ports_a_day"] >= 8
    yield "brute-force", "password-guessing", inputs["flows_a_day"] >= np.where(inbound, 2, 7)
    yield "dos", "flood", inputs["destination_failures_a_minute"] + inputs["flows_a_minute"] >= 100
    yield "botnet", "beacon", (inputs["calls"] >= 4) & ~inbound
    yield (
        "botnet",
        "control-connection",
        (inputs["duration"] >= 600) & ~inbound,
    )
    tunnel = (inputs["port_is_dns"] > 0) & (inputs["flows_a_minute"] + inputs["packets_out"] >= 20)
    yield "botnet", "dns-tunnel", tunnel
    yield "exfiltration", "bulk-upload", inputs["bytes_out_a_day"] >= 1e8
    yield "lateral-movement", "lateral-movement", inputs["new_hosts_a_day"] >= 3
