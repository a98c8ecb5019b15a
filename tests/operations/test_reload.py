"""Models swap with no gap, and a bad bundle never replaces a good one."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.external_data_helper import set_external_data
from tests.support.exporters import to_json, zeek_flow
from tests.support.marked_bundles import constant, version_of, write_bundle
from tests.support.observing import metric, wait_until
from tests.support.server import running_server

SMALL, LARGE = to_json(zeek_flow(0)), to_json([zeek_flow(number) for number in range(500)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("models") / "marked", 1)


@pytest.fixture(scope="module")
def server(folder):
    with running_server("--models", str(folder.parent), "--alerts", "none") as server:
        yield server


def serving(server, body=SMALL):
    return version_of(server.client.post("/classify", content=body))


def reload(server, outcome):
    before = metric(server, "reloads_total", outcome=outcome)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: metric(server, "reloads_total", outcome=outcome) > before)


def test_swaps_under_load_leave_no_gap_and_mix_no_versions(server, folder):
    done = threading.Event()

    def ask(body):
        return [serving(server, body) for _ in iter(done.is_set, True)]

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(ask, body) for body in (SMALL, SMALL, LARGE)]
        try:
            for version in range(2, 6):
                write_bundle(folder, version)
                reload(server, "loaded")
            # With no signal: the folder is watched.
            write_bundle(folder, 6)
            wait_until(lambda: serving(server) == 6)
        finally:
            done.set()
    for client in clients:
        assert client.result() == sorted(client.result())
        assert len(set(client.result())) > 1
    assert metric(server, "model_info") == metric(server, "model_info", version="6") == 1


def truncated(folder):
    path = write_bundle(folder, 99) / "multiclass.onnx"
    path.write_bytes(path.read_bytes()[:-9])


def altered(folder):
    (write_bundle(folder, 99) / "binary.onnx").write_bytes(constant(0.01))


def without_manifest(folder):
    (write_bundle(folder, 99) / "manifest.json").unlink()


def linked_outside(folder):
    path = write_bundle(folder, 99) / "binary.onnx"
    path.symlink_to(path.rename(folder.parents[1] / "outside.onnx"))


def weights_outside(folder, name):
    secret = folder.parent / "secret"
    secret.write_bytes(np.float32(0.9).tobytes())
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "value")
    set_external_data(tensor, name or str(secret))
    tensor.ClearField("raw_data")
    write_bundle(folder, 99, {"binary.onnx": constant(0, value=tensor)})


FAULTS = {
    "truncated": truncated,
    "altered": altered,
    "without a manifest": without_manifest,
    "newer": lambda folder: write_bundle(folder, 99, format_version=1000),
    "not a graph": lambda folder: write_bundle(folder, 99, {"binary.onnx": b"junk"}),
    "scores NaN": lambda folder: write_bundle(folder, 99, {"binary.onnx": constant(np.nan)}),
    "names a file outside": lambda folder: write_bundle(folder, 99, {"../secret": b"x"}),
    "links outside": linked_outside,
    "takes weights from a relative path": lambda folder: weights_outside(folder, "../secret"),
    "takes weights from an absolute path": lambda folder: weights_outside(folder, None),
    "takes weights from the working folder": lambda folder: weights_outside(folder, "LICENSE"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_bundle_never_replaces_a_good_one(server, folder, fault):
    for path in folder.iterdir():
        path.unlink()
    write_bundle(folder, 7)
    reload(server, "loaded")
    FAULTS[fault](folder)
    reload(server, "refused")
    assert serving(server) == 7
    assert server.client.get("/readyz").status_code == 200
