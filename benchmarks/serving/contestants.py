"""The servers in the race: how each is installed, started and asked."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import httpx
import psutil
from benchmarks.serving.load import SERVER_CORE
from benchmarks.serving.workloads import as_json, as_tensor, cic_flows, scored_fields

from flowsieve.detection.bundle import SHIPPED

PEERS = Path(__file__).parent / "peers"
_UVICORN = ("uvloop", "httptools")
_TENSOR_ROUTE = "/v2/models/flows/infer"


@dataclass(frozen=True)
class Contestant:
    name: str
    command: tuple[str, ...]
    packages: tuple[str, ...] = ()
    """Installed apart from the product. With none, it runs in the product's environment."""
    route: str = "/classify"
    encode: Callable = as_json
    may_batch: bool = False
    """Its batching has a switch, so it runs both ways and its better figure counts."""
    scores: bool = True


FLOWSIEVE = Contestant("flowsieve", ("flowsieve", "serve", "--device=cpu", "--port={port}"))
CONTESTANTS = (
    FLOWSIEVE,
    Contestant("Mosec", ("python", "on_mosec.py"), ("mosec==0.9.8", "orjson"), may_batch=True),
    Contestant(
        "MLServer",
        ("python", "on_mlserver.py"),
        ("mlserver==1.7.1", "orjson", *_UVICORN),
        _TENSOR_ROUTE,
        as_tensor,
        may_batch=True,
    ),
    Contestant(
        "Triton", ("python", "on_triton.py"), ("nvidia-pytriton==0.7.0",), _TENSOR_ROUTE, as_tensor
    ),
    Contestant(
        "BentoML",
        ("bentoml", "serve", "on_bentoml:Classify", "--host=127.0.0.1", "--port={port}"),
        ("bentoml==1.4.40", *_UVICORN),
        encode=lambda records: as_json({"flows": records}),
        may_batch=True,
    ),
    Contestant(
        "LitServe", ("python", "on_litserve.py"), ("litserve==0.2.19", *_UVICORN), may_batch=True
    ),
    Contestant("FastAPI", ("python", "on_fastapi.py"), ("fastapi", "uvicorn", *_UVICORN)),
    Contestant("Empty handler", ("python", "on_nothing.py"), scores=False),
)


def install(contestant, environments):
    """Give the folder that holds its programs."""
    if not contestant.packages:
        return Path(sys.executable).parent
    folder, uv = environments / contestant.name.lower(), (sys.executable, "-m", "uv", "--quiet")
    if not folder.exists():
        subprocess.run([*uv, "venv", folder, "--python", sys.executable], check=True)
    packages = (*contestant.packages, f"onnxruntime=={version('onnxruntime-gpu')}")
    subprocess.run([*uv, "pip", "install", "--python", folder, *packages], check=True)
    return folder / "bin"


def scores_in(reply):
    content = reply.raise_for_status().json()
    if "outputs" in content:
        return next(each["data"] for each in content["outputs"] if each["name"] == "score")
    results = content if isinstance(content, list) else content["results"]
    return [each["score"] for each in results]


@dataclass
class Running:
    contestant: Contestant
    batching: bool
    url: str
    process: subprocess.Popen

    def post(self, body):
        headers = {"Content-Type": "application/json"}
        return httpx.post(self.url, content=body, headers=headers, timeout=60, trust_env=False)

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def signal(self, number):
        for process in self.family():
            with suppress(psutil.Error):
                process.send_signal(number)

    def memory_mb(self):
        return sum(process.memory_info().rss for process in self.family()) / 2**20


@contextmanager
def started(contestant, programs, batching):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        env = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            # Triton embeds Python, and must find this interpreter's library.
            "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
            "RACE_BUNDLE": str(SHIPPED / "cic"),
            "RACE_FIELDS": json.dumps(scored_fields()),
            "RACE_PORT": str(port),
            "RACE_BATCHING": "on" if batching else "off",
            "OMP_NUM_THREADS": "1",
            "ORT_DISABLE_TELEMETRY": "1",
            "BENTOML_DO_NOT_TRACK": "True",
            "BENTOML_HOME": folder,
            "MLSERVER_METRICS_DIR": folder,
            "MLSERVER_ENVIRONMENTS_DIR": folder,
            "FLOWSIEVE_STATE_DIR": folder,
        }
        command = [*SERVER_CORE, *(part.format(port=port) for part in contestant.command)]
        process = subprocess.Popen(command, cwd=PEERS, env=env, stdout=log, stderr=log)
        url = f"http://127.0.0.1:{port}{contestant.route}"
        running = Running(contestant, batching, url, process)
        try:
            _wait_until_ready(running, log)
            yield running
        finally:
            with suppress(psutil.Error):
                running.signal(signal.SIGKILL)
            process.wait()


def _wait_until_ready(running, log):
    body, deadline = running.contestant.encode(cic_flows(1)), time.monotonic() + 180
    while running.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            running.post(body).raise_for_status()
            return
        time.sleep(0.2)
    log.seek(0)
    raise RuntimeError(f"{running.contestant.name} did not start:\n{log.read()[-3000:]}")
