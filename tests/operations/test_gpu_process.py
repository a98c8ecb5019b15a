"""Workers share one GPU process. CPU sessions stand in for CUDA's in every process."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

import httpx
import numpy as np
import psutil
import pytest
from benchmarks.serving.gpu import invent_flows
from tests.support.cpu_as_gpu import pretend
from tests.support.exporters import zeek_flow
from tests.support.marked_bundles import graph, version_of, write_bundle
from tests.support.observing import wait_until
from tests.support.server import running_server

from flowsieve.detection import shared_gpu
from flowsieve.detection.bundle import SHIPPED, Bundle
from flowsieve.errors import DeviceError
from flowsieve.runtime.gpu_process import running_gpu_process

ROOT = Path(__file__).parents[2]


@pytest.fixture
def pretending(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(
        "from tests.support.cpu_as_gpu import pretend\npretend()"
    )
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{ROOT}", prepend=":")
    monkeypatch.setattr(shared_gpu, "_address", None)
    pretend(monkeypatch.setattr)


@contextmanager
def gpu_process(folder):
    with running_gpu_process("cuda", folder):
        yield max(psutil.Process().children(), key=psutil.Process.create_time)


def test_threads_get_the_plain_results_at_every_size(pretending, tmp_path):
    plain = Bundle.load(SHIPPED / "cic")
    features = invent_flows(plain, 3000)
    batches = [features[-count:] for count in (3000, 1, 16, 17, 100, 300, 3)] * 4
    with gpu_process(tmp_path), ThreadPoolExecutor(4) as threads:
        shared = Bundle.load(SHIPPED / "cic", "cuda")
        assert isinstance(shared.stages, shared_gpu.SharedStages)
        for batch, scores in zip(batches, threads.map(shared.score, batches), strict=True):
            for result, expected in zip(scores, plain.score(batch), strict=True):
                np.testing.assert_allclose(result, expected, atol=1e-4)
        np.testing.assert_allclose(shared.stage_2(features), plain.stage_2(features), atol=1e-4)


def shares_memory(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    return any("rw-s" in line and gettempdir() in line for line in maps)


def test_errors_come_back_and_a_retired_bundle_is_let_go(pretending, tmp_path):
    lookup = [("Cast", ["x"], "at", {"to": 7}), ("Gather", ["few", "at"], "y", {})]
    fails_from_ten = graph(lookup, 1, few=np.zeros(10, np.float32))
    folder = write_bundle(tmp_path / "marked", 1, {"scaler.onnx": fails_from_ten})
    with gpu_process(tmp_path) as process:
        bundle = Bundle.load(folder, "cuda")
        with pytest.raises(DeviceError, match="out of data bounds"):
            bundle.score(np.full((1, 1), 50, np.float32))
        assert len(bundle.score(np.ones((1, 1), np.float32)).score) == 1
        wait_until(lambda: shares_memory(process))
        del bundle
        wait_until(lambda: not shares_memory(process), 10)


def gpu_processes(server):
    lines = map(json.loads, server.log_path.read_text().splitlines())
    return [line["pid"] for line in lines if line["message"] == "started the GPU's process"]


def test_workers_fail_with_the_gpus_process_and_recover_on_a_reload(pretending, tmp_path):
    folder = write_bundle(tmp_path / "marked", 1)
    with running_server("--models", folder, "--workers", 2, "--device", "cuda") as server:

        def classify():
            return httpx.post(f"{server.url}/classify", json=zeek_flow(0), trust_env=False)

        assert {version_of(classify()) for _ in range(8)} == {1}
        (first,) = gpu_processes(server)
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: len(gpu_processes(server)) == 2)
        assert {classify().status_code for _ in range(8)} == {503}
        write_bundle(folder, 2)
        wait_until(lambda: all(classify().status_code == 200 for _ in range(8)))
        assert version_of(classify()) == 2
        second = gpu_processes(server)[1]
    assert not psutil.pid_exists(second)
