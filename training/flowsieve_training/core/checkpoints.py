"""Saves the state of a training run, so that the same run can go on after it was stopped."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.outputs import replacing, writing

Arrays = Mapping[str, NDArray[Any]]

_SECONDS = "seconds"
# A checkpoint, or the draft of one that a killed run left behind.
_OWN_FILE = re.compile(r"\.?[0-9a-f]{32}\.npz(\.\w+\.part)?")


@dataclass
class Checkpoints:
    """One file for each thing fitted, named by a hash of the recipe and of what it was given.

    So a run never goes on from the state of another recipe, or of other data.
    """

    folder: Path
    recipe: str
    restored_seconds: float = 0
    """The time that earlier runs spent on what has been loaded. It counts towards the budget."""

    def path(self, name: str, *data: NDArray[Any]) -> Path:
        digest = hashlib.sha256(f"{self.recipe}\n{name}".encode())
        for array in data:
            digest.update(np.ascontiguousarray(array).data)
        return self.folder / f"{digest.hexdigest()[:32]}.npz"

    def save(self, path: Path, arrays: Arrays, seconds: float) -> None:
        with writing(path):
            self.folder.mkdir(parents=True, exist_ok=True)
        contents: dict[str, Any] = {**arrays, _SECONDS: seconds}
        with replacing(path) as stream:
            np.savez(stream, **contents)

    def load(self, path: Path) -> Arrays | None:
        if not path.exists():
            return None
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        self.restored_seconds += float(arrays.pop(_SECONDS))
        return arrays


def checkpoint_folder(out: Path) -> Path:
    """Beside the bundle, and hidden so that a server does not take it for one."""
    out = out.resolve()
    return out.with_name(f".{out.name}.checkpoints")


def remove_checkpoints(folder: Path) -> None:
    for path in folder.glob("*"):
        if _OWN_FILE.fullmatch(path.name):
            path.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
