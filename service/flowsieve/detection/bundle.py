"""A bundle: checked as it is loaded, then run as two stages."""

import hashlib
import json
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
from pydantic import ValidationError

from flowsieve.arrays import Indexes, Matrix
from flowsieve.context.inputs import NAMES
from flowsieve.detection import cuda
from flowsieve.detection.faster_stages import FasterStages, PaddedStages, best_time
from flowsieve.detection.manifest import (
    BINARY_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    MULTICLASS_FILE,
    SCALER_FILE,
    Manifest,
)
from flowsieve.detection.sessions import CPU, CUDA, CpuStages, Device, Graph, Stages
from flowsieve.detection.shared_gpu import opened_gpu
from flowsieve.errors import BundleError, DeviceError
from flowsieve.flows.plan import Target, unknown_inputs

UNKNOWN_CLASS = -1
# About what it takes to start CUDA. `auto` does so once the CPU would have worked for this long.
GPU_START_SECONDS = 1.0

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


def _unknown_inputs(manifest: Manifest) -> list[str]:
    if manifest.reads_context:
        return [given.name for given in manifest.inputs if given.name not in NAMES]
    return unknown_inputs(manifest.view, manifest.inputs)


class Bundle:
    """Two stages and their scaler. `cpu_reason` says why `auto` did not choose the GPU.

    `scaler`, `binary` and `multiclass` are always on the CPU; `stages` is what scores flows.
    """

    def __init__(self, folder: Path, manifest: Manifest, files: dict[str, bytes]) -> None:
        self.folder = folder
        self.manifest = manifest
        self.target = Target(manifest.name, manifest.view, manifest.record_inputs)
        self.provider = CPU
        self.cpu_reason: str | None = None
        self._models = [files[name] for name in (SCALER_FILE, BINARY_FILE, MULTICLASS_FILE)]
        self.scaler, self.binary, self.multiclass = map(Graph, self._models)
        self.stages: Stages = self._checked(CpuStages(self.scaler, self.binary, self.multiclass))
        self._device: Device = "cpu"
        self._starting = threading.Lock()
        self._flows_until_gpu: float | None = None

    @classmethod
    def load(cls, folder: str | Path, device: Device = "cpu") -> Self:
        """Under `auto`, CUDA is started by enough flows or by `start_gpu`."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        if unknown := _unknown_inputs(manifest):
            raise BundleError(f"{folder}: no feed gives these inputs: {', '.join(unknown)}")
        # The bytes that are checked are the bytes that are run, whatever happens to the files.
        files = {name: _read(folder, name) for name in manifest.files}
        for name, digest in manifest.files.items():
            if hashlib.sha256(files[name]).hexdigest() != digest:
                raise BundleError(f"{folder}: {name} does not match its hash in the manifest")
        try:
            bundle = cls(folder, manifest, files)
        except Exception as error:  # onnxruntime's errors share no other base
            raise BundleError(f"{folder}: the graphs do not run: {error}") from error
        bundle._device = device
        if device == "cuda":
            bundle.start_gpu(required=True)
        elif device == "auto":
            bundle._plan_gpu_start()
        return bundle

    def start_gpu(self, *, required: bool = False) -> None:
        """Move to the GPU now, as a server does, unless the bundle was loaded for the CPU."""
        with self._starting:
            self._flows_until_gpu = None
            if self._device == "cpu" or self.provider == CUDA:
                return
            try:
                self._check_gpu_is_possible()
                with opened_gpu(self._models, len(self.manifest.inputs)) as gpu:
                    self._move_to(gpu)
            except Exception as error:
                self.cpu_reason = str(error)
                if required:
                    raise DeviceError(f"'{self.manifest.name}' cannot use CUDA: {error}") from error

    def _move_to(self, gpu: PaddedStages) -> None:
        self._checked(gpu)
        if self._device == "cuda":
            self.stages, self.provider = gpu, CUDA
        elif (faster := FasterStages(self.stages, gpu)).uses_gpu:
            self.stages, self.provider = faster, CUDA
        else:
            self.cpu_reason = "the CPU is faster at every batch size"

    def _check_gpu_is_possible(self) -> None:
        if self.manifest.cpu_only:
            raise DeviceError("it has operators that only run on a CPU")
        cuda.driver()

    def _plan_gpu_start(self) -> None:
        try:
            self._check_gpu_is_possible()
        except DeviceError as error:
            self.cpu_reason = str(error)
            return
        trial = np.zeros((32, len(self.manifest.inputs)), np.float32)
        seconds_per_flow = best_time(lambda: self.stage_1(trial)) / len(trial)
        self._flows_until_gpu = GPU_START_SECONDS / seconds_per_flow

    def _checked(self, stages: Stages) -> Stages:
        trial = np.zeros((2, len(self.manifest.inputs)), np.float32)
        results = stages.detect(trial, np.inf)[0], stages.classify(stages.scale(trial))
        for result, outputs in zip(results, (1, len(self.manifest.classes)), strict=True):
            if result.shape != (2, outputs) or not np.isfinite(result).all():
                raise BundleError(f"a stage does not give {outputs} finite values for each flow")
        return stages

    @cached_property
    def context_columns(self) -> Indexes | None:
        """Where a behaviour model's inputs are among the context's. None if they are the same."""
        wanted = tuple(each.name for each in self.manifest.inputs)
        return None if wanted == NAMES else np.array(list(map(NAMES.index, wanted)))

    def stage_1(self, features: Matrix) -> Matrix:
        return self.stages.detect(features, np.inf)[0]

    def stage_2(self, features: Matrix) -> Matrix:
        return self.stages.classify(self.stages.scale(features))

    def score(
        self, features: Matrix, observe: Callable[[str, float], None] | None = None
    ) -> Scores:
        """Run stage 1 on every row and stage 2 on the attacks. `observe` is told their times."""
        if not len(features):
            no_values, no_rows = np.empty(0, np.float32), np.empty(0, np.intp)
            return Scores(no_values, no_rows, no_rows, no_values)
        if (remaining := self._flows_until_gpu) is not None:
            self._flows_until_gpu = remaining - len(features)
            if remaining < len(features):
                self.start_gpu()
        thresholds = self.manifest.thresholds
        try:
            started = perf_counter()
            output, attacks = self.stages.detect(features, thresholds.attack)
            detected = perf_counter()
            shares = self.stages.classify(attacks) if len(attacks) else None
        except Exception as error:
            raise DeviceError(
                f"'{self.manifest.name}' failed on {self.provider}: {error}"
            ) from error
        if observe:
            if shares is not None:
                observe("multiclass", perf_counter() - detected)
            observe("binary", detected - started)
        score = output[:, 0]
        (attack_rows,) = (score >= thresholds.attack).nonzero()
        if shares is None:
            return Scores(score, attack_rows, attack_rows, score[:0])
        classes, confidence = shares.argmax(axis=1), np.fmax(shares.max(axis=1), 0)
        classes[(confidence < thresholds.confidence) | (confidence == 0)] = UNKNOWN_CLASS
        return Scores(score, attack_rows, classes, confidence)
