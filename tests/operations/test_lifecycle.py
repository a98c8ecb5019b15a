"""Stopping, clients that leave, workers that die and a device that fails."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import httpx
import numpy as np
import pytest
from onnx import TensorProto
from tests.support.exporters import to_json, to_ndjson, zeek_flow, zeek_probe
from tests.support.marked_bundles import graph, version_of, write_bundle
from tests.support.observing import (
    connect,
    metric,
    request_head,
    wait_until,
    wait_until_compiled,
    workers_of,
)
from tests.support.server import running_server
from tests.support.traffic import incidents_of, outline


def refuses_connections(server):
    try:
        connect(server).close()
    except ConnectionError:
        return True
    return False


def accepted(server, body):
    """A request that the server has begun to read, with its last byte still to come."""
    client = connect(server)
    client.sendall(request_head(len(body), "Expect: 100-continue"))
    assert client.recv(100).startswith(b"HTTP/1.1 100")
    client.sendall(body[:-1])
    return client


def reply_on(client):
    with client, HTTPResponse(client) as reply:
        reply.begin()
        return reply.status, json.load(reply)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_finishes_accepted_work_and_flushes_alerts(workers, tmp_path):
    probes = list(map(zeek_probe, range(300)))
    alerts, body = tmp_path / "alerts", to_ndjson(probes)
    with running_server("--workers", workers, "--alerts", f"file:{alerts}") as server:
        client = accepted(server, body)
        server.process.terminate()
        wait_until(lambda: refuses_connections(server))
        client.sendall(body[-1:])
        status, reply = reply_on(client)
        assert (status, len(reply["results"])) == (200, 300)
        assert server.process.wait(10) == 0
    incident = json.loads(alerts.read_text().splitlines()[-1])
    assert outline([incident]) == outline(incidents_of(probes))


def test_work_that_outlasts_the_drain_is_told_to_come_again():
    with running_server("--drain-seconds", "1") as server:
        client = accepted(server, to_json(zeek_flow(0)))
        server.process.terminate()
        assert reply_on(client)[0] == 503
        assert server.process.wait(10) == 0


def test_a_client_that_leaves_harms_nobody_in_its_batch():
    bodies = [to_json(zeek_flow(number)) for number in range(200)]
    with running_server() as server:
        wait_until_compiled(server)
        server.client.post("/classify", content=bodies[0]).raise_for_status()
        clients = [connect(server) for _ in bodies]
        # Held still, the server finds every request waiting, and takes them as one batch.
        server.process.send_signal(signal.SIGSTOP)
        for number, (client, body) in enumerate(zip(clients, bodies, strict=True)):
            client.sendall(request_head(len(body)) + (body[:-5] if number % 4 == 1 else body))
            if number % 2:
                client.close()
        server.process.send_signal(signal.SIGCONT)
        for number in range(0, len(bodies), 2):
            status, reply = reply_on(clients[number])
            assert (status, reply["results"][0]["id"]) == (200, zeek_flow(number)["uid"])
        assert metric(server, "batch_flows_count") < metric(server, "flows_total")
        assert '"error"' not in server.log_path.read_text()


def test_a_killed_worker_is_replaced_and_no_counter_goes_down(tmp_path):
    folder, body = write_bundle(tmp_path / "marked", 1), to_json([zeek_flow(0)] * 5)

    def versions(server):
        """Each on a new connection, so that every worker is asked."""
        with httpx.Client(headers={"Connection": "close"}, timeout=60, trust_env=False) as client:
            url = f"{server.url}/classify"
            with ThreadPoolExecutor(4) as pool:
                return set(
                    pool.map(lambda _: version_of(client.post(url, content=body)), range(24))
                )

    with running_server("--workers", "2", "--models", str(folder)) as server:
        server.client.headers["Connection"] = "close"
        assert versions(server) == {1}
        write_bundle(folder, 2)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: metric(server, "reloads_total", outcome="loaded") >= 2)
        # The replacement cannot load this, and must serve what the dead worker served.
        (folder / "binary.onnx").write_bytes(b"")
        victim, _ = workers_of(server)
        victim.kill()
        wait_until(lambda: victim not in workers_of(server))
        assert metric(server, "flows_total") == 24 * 5
        assert versions(server) == {2}
        assert metric(server, "flows_total") == 48 * 5
        assert len(workers_of(server)) == 2

        write_bundle(folder, 3)
        wait_until(lambda: versions(server) == {3})


# With no GPU to break, a CPU session is labelled CUDA; the error itself is onnxruntime's own.
LABELLED_CUDA = """
from flowsieve.detection.bundle import Bundle

load = Bundle.load

def labelled(folder, device="cpu"):
    bundle = load(folder, "cpu")
    bundle.provider = "CUDAExecutionProvider"
    return bundle

Bundle.load = labelled
"""


def test_a_device_error_fails_readiness_until_a_reload(tmp_path):
    lookup = [("Cast", ["x"], "at", {"to": TensorProto.INT64}), ("Gather", ["few", "at"], "y", {})]
    fails_after_ten_seconds = graph(lookup, 1, few=np.zeros(10, np.float32))
    folder = write_bundle(tmp_path / "marked", 1, {"scaler.onnx": fails_after_ten_seconds})
    (tmp_path / "sitecustomize.py").write_text(LABELLED_CUDA)
    with running_server("--models", str(folder), env={"PYTHONPATH": str(tmp_path)}) as server:

        def classify(duration):
            return server.client.post("/classify", json=zeek_flow(0) | {"duration": duration})

        assert version_of(classify(1)) == 1
        for reply in (classify(50), classify(1), server.client.get("/readyz")):
            assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")
        assert server.client.get("/healthz").status_code == 200
        assert metric(server, "ready") == 0
        server.process.send_signal(signal.SIGHUP)
        # The flow that failed is tried once more, for the incidents' sake, and fails again.
        wait_until(lambda: metric(server, "uncounted_flows_total", reason="failure") == 1)
        assert server.client.get("/readyz").status_code == 200
        assert version_of(classify(1)) == 1
