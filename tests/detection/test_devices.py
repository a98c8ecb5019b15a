"""What can be checked of the CUDA path without a GPU. CUDA is hidden where there is one."""

import subprocess
import sys

import numpy as np
import pytest
from benchmarks.serving import gpu
from tests.support.cpu_as_gpu import pretend
from tests.support.marked_bundles import graph
from tests.support.server import FLOWSIEVE, environment

from flowsieve.detection import bundle as bundles
from flowsieve.detection import cuda
from flowsieve.detection.bundle import SHIPPED, Bundle
from flowsieve.detection.faster_stages import Choice, FasterStages, break_even
from flowsieve.detection.gpu_stages import PADDED_BATCHES, GpuStages, batch_sizes
from flowsieve.detection.graph_survey import Node, survey
from flowsieve.detection.sessions import CPU, CUDA, Graph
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
from flowsieve.detection import cuda, sessions
cuda.driver = cuda.load_libraries = lambda: None
bundle = Detector.load("cic", "auto").bundles["cic"]
bundle.start_gpu()
assert bundle.provider == sessions.CPU and bundle.cpu_reason
Detector.load("cic", "cuda")
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], env=environment(tmp_path, NO_GPU), capture_output=True
    )
    assert b"DeviceError: 'cic' cannot use CUDA: onnxruntime could not load" in ended.stderr
    assert not ended.stdout


def test_one_operator_may_stay_on_the_cpu_for_shapes_and_not_for_flows():
    nodes = [
        ("Shape", ["x"], "shape", {}),
        ("Max", ["shape", "one"], "same", {"name": "on shapes"}),
        ("Abs", ["same"], "still", {}),
        ("Reshape", ["x", "still"], "flows", {}),
        ("Max", ["flows", "zero"], "most", {"name": "on flows"}),
        ("Abs", ["most"], "y", {}),
    ]
    model = graph(nodes, 1, one=np.ones(1, np.int64), zero=np.zeros(1, np.float32))
    surveyed = survey(model, 1)
    assert not surveyed.stranded([Node("", "Shape"), Node("on shapes", "Max"), Node("", "Abs")])
    assert surveyed.stranded([Node("on flows", "Max")]) == ["Max"]
    with pytest.raises(DeviceError, match=r"on the CPU: Abs, Max, Reshape$"):
        cuda.check_placement(cuda.open_graph(model, CPU), surveyed)


def test_the_largest_batch_follows_the_models_size_and_the_free_memory():
    gib = 2**30
    assert batch_sizes(4_000, 8 * gib) == list(PADDED_BATCHES)
    assert batch_sizes(2**20, 80 * gib)[-1] == 2048
    assert batch_sizes(2**20, 1 * gib)[-1] == 256
    assert batch_sizes(2**20, 20 * 2**20) == [16]
    with pytest.raises(DeviceError, match="only 10 MiB"):
        batch_sizes(2**20, 10 * 2**20)


def test_the_break_even_counts_the_padding():
    assert break_even(0, 1, {16: 100, 128: 100, 256: 110}) == 101
    assert break_even(0, 1, {16: 10, 128: 100, 256: 200}) == 201
    assert break_even(9, 1, {16: 5, 128: 6}) == 1
    assert break_even(0, 1, {16: 5, 128: 200}) == np.inf


def test_a_busy_gpu_is_passed_over_and_later_tried_again():
    choice = Choice(0, 1, {16: 100, 1000: 100})
    assert [choice.prefers_gpu(count) for count in (99, 200, 5000)] == [False, True, True]
    choice.note(200, 100 + 2000)
    assert choice.prefers_gpu(1000)
    turns = [choice.prefers_gpu(200) for _ in range(300)]
    assert turns.index(True) == 200
    for _ in range(20):
        choice.note(200, 100)
    assert choice.prefers_gpu(102)


def test_auto_times_each_stage_on_both_devices(monkeypatch):
    pretend(monkeypatch.setattr)
    cpu, on_gpu = (Bundle.load(SHIPPED / "cic", device).stages for device in ("cpu", "cuda"))

    def seconds(run):
        run()
        stages, rows = run.args
        return len(rows) if stages is cpu else 40.5

    monkeypatch.setattr("flowsieve.detection.faster_stages.best_time", seconds)
    faster = FasterStages(cpu, on_gpu)
    assert (faster.detecting.break_even, faster.classifying.break_even) == (41, 41)


def test_an_error_while_running_is_raised_and_not_retried_elsewhere():
    bundle = Bundle.load(SHIPPED / "cic")
    assert not bundle.binary.session._enable_fallback
    with pytest.raises(DeviceError, match="'cic' failed"):
        bundle.score(np.zeros((1, 3), np.float32))


def test_the_scaler_sees_each_flow_once(monkeypatch):
    bundle, scaled, run = Bundle.load(SHIPPED / "cic"), [], Graph.__call__

    def counting(graph, rows):
        scaled.append(len(rows) * (graph is bundle.scaler))
        return run(graph, rows)

    monkeypatch.setattr(Graph, "__call__", counting)
    assert len(bundle.score(gpu.invent_flows(bundle, 1300)).attack_rows)
    assert sum(scaled) == 1300


@pytest.fixture
def cpu_as_gpu(monkeypatch):
    """The GPU's code over CPU sessions. It gives the sizes of the batches sent to stage 1."""
    pretend(monkeypatch.setattr)
    detect, sent = GpuStages.detect, []
    monkeypatch.setattr(
        GpuStages, "detect", lambda *given: sent.append(len(given[1])) or detect(*given)
    )
    wins_from_100 = {16: 99.5, 16_384: 99.5}
    monkeypatch.setattr(Choice, "measure", lambda *_: Choice(0, 1, wins_from_100))
    return sent


@pytest.mark.parametrize(("device", "smallest"), [("cuda", 1), ("auto", 100)])
def test_padded_buffers_give_the_plain_result_at_every_size(cpu_as_gpu, device, smallest):
    plain, padded = Bundle.load(SHIPPED / "cic"), Bundle.load(SHIPPED / "cic", device)
    padded.start_gpu()
    features = gpu.invent_flows(plain, 5000)
    for count in (5000, 1, 16, 17, 99, 100, 300, 3):
        cpu_as_gpu.clear()
        results = zip(padded.score(features[-count:]), plain.score(features[-count:]), strict=True)
        for result, expected in results:
            np.testing.assert_allclose(result, expected, atol=1e-4)
        assert bool(cpu_as_gpu) == (count >= smallest)


def test_auto_starts_cuda_only_once_there_is_enough_work(cpu_as_gpu, monkeypatch):
    monkeypatch.setattr(bundles, "best_time", lambda _: 0.032)  # A millisecond for each flow
    bundle = Bundle.load(SHIPPED / "cic", "auto")
    features = gpu.invent_flows(bundle, 600)
    bundle.score(features)
    assert (bundle.provider, cpu_as_gpu) == (CPU, [])
    bundle.score(features)
    assert bundle.provider == CUDA
    assert 600 in cpu_as_gpu


def test_a_gpu_that_works_but_never_wins_is_no_failure(cpu_as_gpu, monkeypatch):
    monkeypatch.setattr(Choice, "measure", lambda *_: Choice(0, 1, {16: 17}))
    bundle = Bundle.load(SHIPPED / "cic", "auto")
    bundle.start_gpu(required=True)
    assert (bundle.provider, bundle.cpu_reason) == (CPU, "the CPU is faster at every batch size")


def test_the_gpu_benchmark_reports_on_everything(cpu_as_gpu, monkeypatch, capsys):
    rates = iter([100, 50, 100] * 6 + [100_000, 50, 50])
    monkeypatch.setattr(gpu, "flows_per_second", lambda *_: next(rates) * 1000)
    assert list(gpu.check(SHIPPED / "cic")) == [
        "cic is slower under auto than on the CPU at 100,000 flows"
    ]
    report = capsys.readouterr().out
    for part in ("MiB of GPU memory", "binary on", "0 of 5,000", "from 100 flows in stage 1"):
        assert part in report


def test_the_gpu_benchmark_notices_a_disagreement():
    bundle, other = Bundle.load(SHIPPED / "cic"), Bundle.load(SHIPPED / "cic")
    features = gpu.invent_flows(bundle, 500)
    assert gpu.disagreement(bundle, other, features) == (0, 0)
    other.stage_1 = lambda rows: 1 - bundle.stage_1(rows)
    difference, changed = gpu.disagreement(bundle, other, features)
    assert difference > 0.5
    assert changed > 400
