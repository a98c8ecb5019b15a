"""Evaluates a behaviour model: each labelled network goes through a context of its own."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import AttackClass
from flowsieve.flows.feed import name_key
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources.folders import is_named_as_name_log
from flowsieve.schema import Family
from flowsieve_training.behaviour.captures import CATALOGUE, catalogue_entry
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.base import UNLABELLED, Label, digests
from flowsieve_training.datasets.connections import Connections
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import list_files
from flowsieve_training.datasets.traffic import read_flows, read_traffic
from flowsieve_training.evaluation.alerts import alert_results
from flowsieve_training.evaluation.metrics import AlertResults
from flowsieve_training.evaluation.scoring import Evaluation, evaluate


class _Families(Connections):
    """A label may also be one of the bundle's own types."""

    types: dict[str, Family]

    def label(self, *cells: str) -> Label:
        family = self.types.get(name_key(cells[0]))
        return AttackClass(name=family, family=family) if family else super().label(*cells)


class _Network(NamedTuple):
    files: list[Path]
    home: Sequence[str]


def evaluate_networks(
    bundle: Bundle,
    paths: Sequence[Path],
    home: Sequence[str] = (),
    label_settings: Mapping[str, object] | None = None,
    progress: Progress = quiet,
) -> tuple[Evaluation, dict[str, str]]:
    """Give the figures, in which classes are families, and the files' hashes."""
    types = {name_key(each.name): each.family for each in bundle.manifest.classes}
    data_set = _Families.model_validate({"types": types, **(label_settings or {})})
    networks = _networks(data_set, paths, home)
    classes: list[AttackClass] = []
    left_out: Counter[str] = Counter()
    alerts: dict[str, AlertResults] = {}
    features, labels = [], []
    for name, network in networks.items():
        progress("Reading", len(alerts) / len(networks))
        by_file = {}
        for file in network.files:
            blocks = read_flows(file, Reader([bundle.target], data_set.label_columns(file)))
            by_file[file.resolve()] = data_set.record_labels(file, blocks, classes)
        traffic = read_traffic(bundle, network.files, network.home)
        truth = traffic.spread(by_file, UNLABELLED)
        labelled, scored = truth != UNLABELLED, traffic.is_scored
        if not labelled.any():
            raise TrainingDataError(f"{network.files[0]} has no label in {data_set.label_column}")
        left_out.update(
            unscored=int((labelled & ~scored).sum()), unlabelled=int((scored & ~labelled).sum())
        )
        features.append(traffic.features[labelled & scored])
        labels.append(truth[labelled & scored])
        alerts[name] = alert_results(traffic, truth, classes)
    progress("Reading", 1)
    if not sum(sizes := list(map(len, labels))):
        raise TrainingDataError(
            f"{paths[0]} has no labelled flow that can be read: {traffic.first_fault}"
        )
    rows = LabelledFlows(
        view=bundle.manifest.view,
        inputs=bundle.manifest.inputs,
        classes=tuple(classes),
        source_names=tuple(networks),
        features=np.concatenate(features),
        labels=np.concatenate(labels),
        sources=np.repeat(np.arange(len(sizes)), sizes),
        official_test=np.zeros(sum(sizes), np.bool_),
        left_out=+left_out,
    )
    found = evaluate(bundle, rows, by_family=True)
    files = digests(file for network in networks.values() for file in network.files)
    return replace(found, results=found.results.model_copy(update={"networks": alerts})), files


def _networks(
    data_set: Connections, paths: Sequence[Path], home: Sequence[str]
) -> dict[str, _Network]:
    """A catalogue's files are a network each. Other files are pooled as in training."""
    networks: dict[str, _Network] = {}
    names_only: defaultdict[Path, list[Path]] = defaultdict(list)
    for file in list_files(paths):
        entry = catalogue_entry(file)
        catalogued = any((folder / CATALOGUE).is_file() for folder in file.parents[:2])
        if file not in paths and (not entry if catalogued else not data_set.holds_flows(file)):
            continue
        if not entry and is_named_as_name_log(str(file)):
            names_only[file.parent].append(file)
            continue
        name, own = (entry["name"], entry.get("home", ())) if entry else (data_set.source(file), ())
        networks.setdefault(name, _Network([], home or own)).files.append(file)
    if not networks:
        raise TrainingDataError(f"{paths[0]} has no files of flows")
    for network in networks.values():
        for folder in dict.fromkeys(file.parent for file in list(network.files)):
            network.files.extend(names_only[folder])
    return networks
