"""From the paths a user gives to labelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flowsieve.schema import Input, View
from flowsieve_training.core.registry import Choice, Registry, TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.base import DataSet
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.split import Split, SplitSettings, split_rows

AUTO = "auto"

# Files are offered to the data sets in this order, and go to the first that recognises them.
DATASETS: Registry[DataSet] = Registry(
    "data set",
    {
        "cic": "datasets.cic:Cic",
        "kdd": "datasets.kdd:Kdd",
        "unsw-nb15": "datasets.unsw:Unsw",
        "nf-v2": "datasets.nf_v2:NetFlowV2",
        "awid": "datasets.awid:Awid",
        "zeek": "datasets.connections:Zeek",
        "table": "datasets.table:OwnTable",
        "connections": "datasets.connections:Connections",
        "networks": "behaviour.data_set:Networks",
    },
)


def list_files(paths: Sequence[Path]) -> list[Path]:
    """Replace each folder by the files under it, each file once."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise TrainingDataError(f"{path} does not exist")
        found = [path]
        if path.is_dir():
            found = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file() and not any(p[0] == "." for p in file.relative_to(path).parts)
            ]
        if not found:
            raise TrainingDataError(f"{path} has no files")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def choose_data_set(choice: Choice, files: Sequence[Path], view: View | None = None) -> Choice:
    """Replace `auto` by the first data set, of `view` if one is given, that knows a file."""
    if choice.name != AUTO:
        return choice
    for name in DATASETS.entries:
        data_set = DATASETS.find(name)
        takes_settings = choice.settings.keys() <= data_set.model_fields.keys()
        if (
            view in (None, data_set.view)
            and takes_settings
            and any(map(data_set.recognises, files))
        ):
            return choice.model_copy(update={"name": name})
    raise TrainingDataError(
        f"{files[0]} is not a labelled file of a known data set ({', '.join(DATASETS.entries)})"
        + (f" with the settings {', '.join(choice.settings)}" if choice.settings else "")
        + ". For a table of your own, give --label and --benign-label"
    )


def read_rows(
    choice: Choice,
    paths: Sequence[Path],
    *,
    view: View | None = None,
    inputs: tuple[Input, ...] | None = None,
    progress: Progress = quiet,
) -> LabelledFlows:
    """Read files and folders: for training, or with its `view` and `inputs` for a bundle."""
    data_set, files = _open(choice, paths, view)
    return data_set.read(files, inputs, progress)


def read_split(
    choice: Choice,
    settings: SplitSettings,
    paths: Sequence[Path],
    test_paths: Sequence[Path] = (),
    progress: Progress = quiet,
) -> Split:
    """Read and split. The files under `test_paths`, if there are any, are the test part."""
    data_set, files = _open(choice, [*paths, *test_paths], None)
    rows = data_set.read(files, None, progress)
    if test_paths and not rows.file_sizes:
        raise TrainingDataError(
            f"--test does not go with the data set '{choice.name}', which has its own test part. "
            "Give those files to `flowsieve evaluate` afterwards"
        )
    if not test_paths:
        return split_rows(rows, settings)
    tested = {file.resolve() for file in list_files(test_paths)}
    test = np.repeat([file.resolve() in tested for file in files], rows.file_sizes)
    return replace(split_rows(rows, settings, test), method="the files given as test data")


def _open(choice: Choice, paths: Sequence[Path], view: View | None) -> tuple[DataSet, list[Path]]:
    files = list_files(paths)
    data_set = DATASETS.build(choose_data_set(choice, files, view))
    files = [file for file in files if file in paths or data_set.holds_flows(file)]
    if not files:
        raise TrainingDataError(f"{paths[0]} has no files of flows")
    return data_set, files
