"""The data of a behaviour model: simulated networks, and whatever real ones the user has."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from flowsieve.context.inputs import NAMES
from flowsieve.context.keys import mix
from flowsieve.detection.bundle import file_digest
from flowsieve.detection.manifest import AttackClass
from flowsieve.incidents.kinds import BEHAVIOURS
from flowsieve.schema import Input
from flowsieve_training.behaviour.captures import (
    CATALOGUE,
    behaviour_labels,
    catalogue_entry,
    read_capture,
)
from flowsieve_training.behaviour.examples import Examples, choose_examples, observe
from flowsieve_training.behaviour.labelling import LEFT_OUT
from flowsieve_training.behaviour.simulated import planted_examples, simulated_examples
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.connections import Connections
from flowsieve_training.datasets.labelled import LabelledFlows

INPUTS = tuple(Input(name=name) for name in NAMES)
SIMULATED, SIMULATED_TEST = "simulated", "simulated-test"
_TEST_EVERY, _MOST_REPEATS, _REAL_DRAWS = 10, 20, 3
_ROWS_A_SERVICE, _ROWS_AN_ATTACK = 40, 500


class Networks(Connections):
    """Every tenth simulated site is the test part."""

    simulated_sites: int = Field(900, ge=0)
    plantings: int = Field(4, ge=0, description="How often attacks are planted in a clean file.")
    home: tuple[str, ...] = Field((), description="For files that no catalogue describes.")
    leave_out: tuple[str, ...] = Field((), description="Files to skip, without their endings.")
    seed: int = Field(0, ge=0)

    @classmethod
    def recognises(cls, file: Path) -> bool:
        return False

    def holds_flows(self, file: Path) -> bool:
        """Under a catalogue, only the files that it lets us train on."""
        if any((folder / CATALOGUE).is_file() for folder in file.parents[:2]):
            return bool((catalogue_entry(file) or {}).get("may_train"))
        return super().holds_flows(file)

    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        return INPUTS

    def read(
        self,
        files: Sequence[Path],
        inputs: tuple[Input, ...] | None = None,
        progress: Progress = quiet,
    ) -> LabelledFlows:
        files = [file for file in files if file.name.partition(".")[0] not in self.leave_out]
        parts = list(self._examples(files, progress))
        names = tuple(dict.fromkeys(name for name, _ in parts))
        sources = np.repeat(
            [names.index(name) for name, _ in parts], [len(each.labels) for _, each in parts]
        )
        return LabelledFlows(
            view=self.view,
            inputs=INPUTS,
            classes=tuple(
                AttackClass(name=name, family=each.family) for name, each in BEHAVIOURS.items()
            ),
            source_names=names,
            features=np.concatenate([each.inputs for _, each in parts]),
            labels=np.concatenate([each.labels for _, each in parts]),
            sources=sources,
            official_test=np.array(names)[sources] == SIMULATED_TEST,
            files={
                f"{file.resolve().parent.name}/{file.name}": file_digest(file) for file in files
            },
        )

    def _examples(
        self, files: Sequence[Path], progress: Progress
    ) -> Iterator[tuple[str, Examples]]:
        for number, file in enumerate(files):
            progress("Reading", number / len(files))
            capture = read_capture(self, file, self.home)
            seen = observe(capture.flows.copy(), capture.home)
            labels, flows = behaviour_labels(capture, seen), capture.flows
            random = np.random.default_rng(self.seed)
            services = mix(flows["destination"], flows["port"])
            benign, attacks = (
                np.where(kept, labels, LEFT_OUT) for kept in (labels == 0, labels > 0)
            )
            for _ in range(_REAL_DRAWS):
                yield capture.name, choose_examples(seen, benign, services, _ROWS_A_SERVICE, random)
            chosen = choose_examples(seen, attacks, labels, _ROWS_AN_ATTACK, random)
            # An infection of a dozen flows should count for something.
            repeats = min(_ROWS_AN_ATTACK // max(len(chosen.labels), 1), _MOST_REPEATS)
            yield from [(capture.name, chosen)] * max(repeats, 1)
            infected = (labels > 0) & seen.flows["source_is_home"]
            for planting in range(self.plantings * (not infected.any())):
                if planted := planted_examples(
                    flows, capture.home, [self.seed, 1, planting, len(flows)]
                ):
                    yield capture.name, planted
        progress("Reading", 1)
        for number in range(self.simulated_sites):
            progress("Simulating networks", number / self.simulated_sites)
            name = SIMULATED if (number + 1) % _TEST_EVERY else SIMULATED_TEST
            yield name, simulated_examples([self.seed, 0, number])
        progress("Simulating networks", 1)
