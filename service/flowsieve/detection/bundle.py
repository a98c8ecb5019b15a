"""A bundle: checked as it is loaded, then run as two stages."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
from pydantic import ValidationError

from flowsieve.arrays import Indexes, Matrix
from flowsieve.detection import sessions
from flowsieve.detection.manifest import (
    BINARY_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    MULTICLASS_FILE,
    SCALER_FILE,
    Manifest,
)
from flowsieve.detection.sessions import CPU, CUDA, Device, Graph
from flowsieve.errors import BundleError, DeviceError
from flowsieve.flows.plan import Target, unknown_inputs

UNKNOWN_CLASS = -1

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the bundles inside the package; a checkout has them at its top.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"


class Scores(NamedTuple):
    """`score` has a value for each flow; `classes` and `confidence` for each of `attack_rows`."""

    score: Matrix
    attack_rows: Indexes
    classes: Indexes
    confidence: Matrix


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def find_bundles(name_or_folder: str | Path | None = None) -> list[Path]:
    """Resolve a shipped bundle's name, a bundle or a folder of them. None is all shipped ones."""
    folder = SHIPPED if name_or_folder is None else Path(name_or_folder)
    shipped = {path.name: path for path in _bundles_in(SHIPPED)}
    if isinstance(name_or_folder, str) and name_or_folder in shipped:
        # A folder of data may well share a shipped bundle's name.
        return [folder if (folder / MANIFEST_FILE).is_file() else shipped[name_or_folder]]
    found = [folder] if (folder / MANIFEST_FILE).is_file() else _bundles_in(folder)
    if not found:
        raise BundleError(
            f"{folder} is not a bundle, a folder of them, or a shipped one ({', '.join(shipped)})"
        )
    return found


def _bundles_in(folder: Path) -> list[Path]:
    manifests = sorted(folder.glob(f"*/{MANIFEST_FILE}"))
    return [path.parent for path in manifests if not path.parent.name.startswith(".")]


def read_manifest(folder: Path) -> Manifest:
    try:
        content = json.loads(_read(folder, MANIFEST_FILE))
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise BundleError(
                f"{folder}: format {version} is newer than this flowsieve reads "
                f"({FORMAT_VERSION}); upgrade flowsieve"
            )
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BundleError(f"{folder}: {MANIFEST_FILE}: {where}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{folder}: {MANIFEST_FILE} is not JSON: {error}") from error


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    # Links inside the folder are fine: Kubernetes mounts its volumes that way.
    if not path.resolve().is_relative_to(folder.resolve()):
        raise BundleError(f"{folder}: {name} leads outside the bundle")
    if not path.is_file():
        raise BundleError(f"{folder}: {name} is missing")
    try:
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{folder}: {name}: {error.strerror}") from error


class Bundle:
    """Two stages and their scaler. `cpu_reason` says why `auto` did not choose the GPU."""

    def __init__(
        self, folder: Path, manifest: Manifest, files: dict[str, bytes], provider: str
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.target = Target(manifest.name, manifest.view, manifest.inputs)
        self.provider = provider
        self.cpu_reason: str | None = None
        self.scaler = Graph(files[SCALER_FILE], provider)
        self.binary = Graph(files[BINARY_FILE], provider)
        self.multiclass = Graph(files[MULTICLASS_FILE], provider)
        self.stage_1 = self._stage(self.binary, 1)
        self.stage_2 = self._stage(self.multiclass, len(manifest.classes))

    @classmethod
    def load(cls, folder: str | Path, device: Device = "cpu") -> Self:
        folder = Path(folder)
        manifest = read_manifest(folder)
        if unknown := unknown_inputs(manifest.view, manifest.inputs):
            raise BundleError(f"{folder}: no feed gives these inputs: {', '.join(unknown)}")
        # The bytes that are checked are the bytes that are run, whatever happens to the files.
        files = {name: _read(folder, name) for name in manifest.files}
        for name, digest in manifest.files.items():
            if hashlib.sha256(files[name]).hexdigest() != digest:
                raise BundleError(f"{folder}: {name} does not match its hash in the manifest")
        reason = None
        if device != "cpu":
            try:
                if manifest.cpu_only:
                    raise DeviceError("it has operators that only run on a CPU")
                sessions.prepare_cuda()
                return cls(folder, manifest, files, CUDA)
            except Exception as error:  # onnxruntime's errors share no other base
                reason = str(error)
                if device == "cuda":
                    raise DeviceError(f"'{manifest.name}' cannot use CUDA: {reason}") from error
        try:
            bundle = cls(folder, manifest, files, CPU)
        except Exception as error:
            raise BundleError(f"{folder}: the graphs do not run: {error}") from error
        bundle.cpu_reason = reason
        return bundle

    def _stage(self, model: Graph, outputs: int) -> Callable[[Matrix], Matrix]:
        width = len(self.manifest.inputs)
        stage: Callable[[Matrix], Matrix] = (
            sessions.BoundStage(self.scaler, model, width)
            if self.provider == CUDA
            else sessions.CpuStage(self.scaler, model)
        )
        trial = stage(np.zeros((2, width), np.float32))
        if trial.shape != (2, outputs) or not np.isfinite(trial).all():
            raise BundleError(f"a stage does not give {outputs} finite values for each flow")
        return stage

    def score(
        self, features: Matrix, observe: Callable[[str, float], None] | None = None
    ) -> Scores:
        """Run stage 1 on every row and stage 2 on the attacks. `observe` is told their times."""
        thresholds = self.manifest.thresholds
        score = self._run("binary", self.stage_1, features, 1, observe)[:, 0]
        (attack_rows,) = (score >= thresholds.attack).nonzero()
        if not len(attack_rows):
            return Scores(score, attack_rows, attack_rows, score[:0])
        width = len(self.manifest.classes)
        shares = self._run("multiclass", self.stage_2, features[attack_rows], width, observe)
        classes, confidence = shares.argmax(axis=1), np.fmax(shares.max(axis=1), 0)
        classes[(confidence < thresholds.confidence) | (confidence == 0)] = UNKNOWN_CLASS
        return Scores(score, attack_rows, classes, confidence)

    def _run(
        self,
        name: str,
        stage: Callable[[Matrix], Matrix],
        features: Matrix,
        outputs: int,
        observe: Callable[[str, float], None] | None,
    ) -> Matrix:
        if not len(features):
            return np.empty((0, outputs), np.float32)
        started = perf_counter()
        try:
            result = stage(features)
        except Exception as error:
            raise DeviceError(
                f"'{self.manifest.name}' failed on {self.provider}: {error}"
            ) from error
        if observe:
            observe(name, perf_counter() - started)
        return result
