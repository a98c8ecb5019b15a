"""What can be checked of the CUDA path without a GPU. CUDA is hidden where there is one."""

import subprocess
import sys

import numpy as np
import pytest
from benchmarks.serving import gpu
from tests.support.flows import mixed
from tests.support.server import FLOWSIEVE, environment

from flowsieve import Detector
from flowsieve.detection.bundle import SHIPPED, Bundle
from flowsieve.detection.sessions import CPU, CUDA, BoundStage, check_placement
from flowsieve.errors import DeviceError

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_cuda_refuses_to_start_without_a_gpu(tmp_path):
    command = [FLOWSIEVE, "serve", "--port", "0", "--device", "cuda"]
    ended = subprocess.run(
        command, env=environment(tmp_path, NO_GPU), capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    assert "cannot use CUDA" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_a_session_that_quietly_fell_back_is_caught(tmp_path):
    """With the driver check out of the way, onnxruntime hands over a CPU session for CUDA."""
    script = """
from flowsieve import Detector
from flowsieve.detection import sessions
runtime.prepare_cuda = lambda: None
bundle = Detector.load("cic", "auto").bundles["cic"]
assert bundle.provider == sessions.CPU and bundle.cpu_reason
Detector.load("cic", "cuda")
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], env=environment(tmp_path, NO_GPU), capture_output=True
    )
    assert b"DeviceError: 'cic' cannot use CUDA" in ended.stderr
    assert not ended.stdout


def test_only_shape_arithmetic_may_stay_on_the_cpu():
    check_placement(CUDA, {CUDA: ["Gemm"], CPU: ["Shape", "Concat"]})
    with pytest.raises(DeviceError, match="TreeEnsembleClassifier"):
        check_placement(CUDA, {CUDA: ["Gemm"], CPU: ["Shape", "TreeEnsembleClassifier"]})


def test_an_error_while_running_is_raised_and_not_retried_elsewhere():
    bundle = Bundle.load(SHIPPED / "cic")
    assert not bundle.binary.session._enable_fallback
    with pytest.raises(DeviceError, match="'cic' failed"):
        bundle.score(np.zeros((1, 3), np.float32))


def test_padded_buffers_give_the_plain_result_at_every_size():
    detector = Detector.load("cic", "cpu")
    bundle, features = detector.bundles["cic"], detector.classify(mixed(150)).flows.features
    for graph, plain in ((bundle.binary, bundle.stage_1), (bundle.multiclass, bundle.stage_2)):
        padded = BoundStage(bundle.scaler, graph, features.shape[1], "cpu", (4, 64))
        counts = (150, 1, 4, 5, 64, 65, 3)
        results = [padded(features[-count:]) for count in counts]
        for count, result in zip(counts, results, strict=True):
            np.testing.assert_allclose(result, plain(features[-count:]), atol=1e-5)


def test_the_gpu_benchmark_notices_a_disagreement():
    bundle, other = Bundle.load(SHIPPED / "cic"), Bundle.load(SHIPPED / "cic")
    features = gpu.invent_flows(bundle, 500)
    assert gpu.disagreement(bundle, other, features) == (0, 0)
    other.stage_1 = lambda rows: 1 - bundle.stage_1(rows)
    difference, changed = gpu.disagreement(bundle, other, features)
    assert difference > 0.5
    assert changed > 400
