"""All that the user gave, read as one site's traffic: logs, labelled flows and triage decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.keys import Keys, distinct, mix
from flowsieve.context.records import Records
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import AttackClass
from flowsieve.incidents.changes import Record
from flowsieve.incidents.grouping import conversation_keys
from flowsieve.incidents.kinds import CONTROL_FAMILIES
from flowsieve_training.adaptation.labels import NO_LABEL, UNNAMED, label_of, read_labels
from flowsieve_training.adaptation.membership import (
    between_its_hosts,
    incident_of,
)
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Part, Progress, quiet
from flowsieve_training.datasets.base import digests
from flowsieve_training.datasets.traffic import Traffic, read_traffic


@dataclass(frozen=True)
class UserFlows:
    traffic: Traffic
    is_logged: Mask
    """The scored flows of the logs."""
    labels: Indexes
    """As in `Labels`, for each row of `traffic`."""
    table_rows: Part
    classes: tuple[AttackClass, ...]
    paths: list[Path]
    home: Sequence[str]
    files: dict[str, str]
    notes: list[str]


def read_user_flows(
    bundle: Bundle,
    logs: Sequence[Path] = (),
    labelled: Sequence[Path] = (),
    *,
    decisions: Sequence[Record] = (),
    label_settings: Mapping[str, str] | None = None,
    home: Sequence[str] = (),
    progress: Progress = quiet,
) -> UserFlows:
    """`decisions` are incidents whose `triage` is `confirmed` or `false-positive`."""
    given = read_labels(bundle, labelled, label_settings or {})

    for log in logs:
        if not (log.is_file() or log.is_dir()):
            problem = "is no file, and logs are read twice" if log.exists() else "does not exist"
            raise TrainingDataError(f"{log} {problem}")
    places = [log.resolve() for log in logs]
    others = [file for file in given.by_file if not any(map(file.is_relative_to, places))]
    paths = [*dict.fromkeys(logs), *others]
    traffic = read_traffic(bundle, paths, home, progress, "Reading the flows")
    logged = [number for number, file in enumerate(traffic.files) if file not in others]
    is_logged = np.isin(traffic.judged["file"], logged) & traffic.is_scored
    if logs and not is_logged.any():
        cause = traffic.first_fault or "it is empty"
        raise TrainingDataError(f"{logs[0]} has no flow that can be scored: {cause}")
    labels = np.where(traffic.is_scored, traffic.spread(given.by_file, NO_LABEL), NO_LABEL)
    if not decisions:
        column = (label_settings or {}).get("label_column", "label")
        _check_labelled(traffic, labels, list(given.by_file), column)
    is_logged &= ~_are_copies(traffic, labels != NO_LABEL)

    classes, notes = list(given.classes), []
    if traffic.faults:
        notes.append(
            f"{traffic.faults:,} records could not be scored. The first: {traffic.first_fault}"
        )
    if left_out := traffic.files_left_out:
        notes.append(f"{len(left_out):,} files were passed over. The first: {left_out[0]}")
    if decisions:
        decided, note = _decided_labels(bundle, traffic, decisions, classes)
        labels = np.where(labels == NO_LABEL, decided, labels)
        notes.append(note)
    files = digests(traffic.files) | given.files
    return UserFlows(
        traffic, is_logged, labels, given.table_rows, tuple(classes), paths, home, files, notes
    )


def _check_labelled(traffic: Traffic, labels: Indexes, files: list[Path], column: str) -> None:
    """A file may go without labels only if it has no flows either, like a log of DNS names."""

    def files_of(rows: Mask) -> set[Path]:
        return {traffic.files[n] for n in np.unique(traffic.judged["file"][rows])}

    labelled, scored = files_of(labels != NO_LABEL), files_of(traffic.is_scored)
    for file in files:
        if file not in labelled and (file in scored or labelled.isdisjoint(files)):
            cause = f"no label in {column}" if file in scored else traffic.first_fault
            raise TrainingDataError(
                f"{file} has no labelled flow that can be read: {cause or 'it is empty'}"
            )


def _are_copies(traffic: Traffic, labelled: Mask) -> Mask:
    """Labelled flows are often taken from the log, and must not be learnt as benign there."""
    keys = _flow_keys(traffic.flows)
    known = labelled & (traffic.flows["source"] != 0) & ~np.isnan(traffic.flows["start"])
    return ~labelled & np.isin(keys, keys[known])


def _flow_keys(flows: Records) -> Keys:
    ends = (flows[name] for name in ("source", "destination", "source_port", "port"))
    return mix(*ends, np.nan_to_num(flows["start"]).astype(np.int64))


def _decided_labels(
    bundle: Bundle, traffic: Traffic, decisions: Sequence[Record], classes: list[AttackClass]
) -> tuple[Indexes, str]:
    # The log's own incidents take part, so that a vague record does not claim their flows.
    places = incident_of(traffic, [*traffic.incidents, *decisions]) - len(traffic.incidents)
    labels = np.full(len(traffic), NO_LABEL, np.intp)
    found, keys = 0, conversation_keys(traffic.flows)
    for at, incident in enumerate(decisions):
        (members,) = np.nonzero(places == at)
        if not len(members):
            members = between_its_hosts(traffic, incident)
        if not len(members):
            continue
        if incident["family"] in CONTROL_FAMILIES and traffic.flows["source"][members].all():
            (members,) = np.nonzero(np.isin(keys, distinct(keys[members])))
        confirmed = incident["triage"] == "confirmed"
        # Where decisions disagree, the attack holds.
        members = members[confirmed | (labels[members] == NO_LABEL)]
        labels[members] = _class_of(bundle, incident, classes) if confirmed else 0
        found += 1
    labels[~traffic.is_scored] = NO_LABEL
    if not found:
        raise TrainingDataError(
            f"none of the {len(decisions):,} decided incidents has flows in these logs. Give the "
            f"logs of their time: the first was seen at {decisions[0]['first_seen']}"
        )
    return labels, f"{found:,} of {len(decisions):,} decided incidents have flows in these logs."


def _class_of(bundle: Bundle, incident: Record, classes: list[AttackClass]) -> int:
    family = incident["family"]
    attack = AttackClass(name=incident.get("attack_type") or family, family=family)
    is_own = bundle.manifest.reads_context or attack in bundle.manifest.classes
    return label_of(attack, classes) if is_own else UNNAMED
