"""The servers in the race: how each is installed, started and asked."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import httpx
import numpy as np
import psutil
from benchmarks.serving.load import SERVER_CORE
from benchmarks.serving.office_logs import ZEEK_JSON, as_lines
from benchmarks.serving.workloads import as_json, as_tensor, cic_flows, scored_fields
from tests.support.office_records import Inventor

from flowsieve.context.connections import by_name, own_inputs
from flowsieve.context.inputs import NAMES
from flowsieve.context.records import FLOW, TCP
from flowsieve.detection.bundle import SHIPPED

PEERS = Path(__file__).parent / "peers"
LOOPS_LOADED = "the compiled loops are loaded"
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
    bundle: str = "cic"
    python: str = sys.executable
    """An older version, for a peer that does not run on ours."""


FLOWSIEVE = Contestant("flowsieve", ("flowsieve", "serve", "--device=cpu", "--port={port}"))
_MOSEC = ("mosec==0.9.8", "orjson")
CONTESTANTS = (
    FLOWSIEVE,
    Contestant("Mosec", ("python", "on_mosec.py"), _MOSEC, may_batch=True),
    Contestant("Mosec", ("python", "on_mosec_for_sensors.py"), _MOSEC, bundle="portable"),
    Contestant(
        "MLServer",
        ("python", "on_mlserver.py"),
        ("mlserver==1.7.1", "orjson", *_UVICORN),
        _TENSOR_ROUTE,
        as_tensor,
        may_batch=True,
        python="3.12",
    ),
    Contestant(
        "Triton",
        ("python", "on_triton.py"),
        ("nvidia-pytriton==0.7.0",),
        _TENSOR_ROUTE,
        as_tensor,
        python="3.12",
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
        subprocess.run([*uv, "venv", folder, "--python", contestant.python], check=True)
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

    def post(self, body, query=""):
        headers = {"Content-Type": "application/json"}
        url = self.url + query
        return httpx.post(url, content=body, headers=headers, timeout=60, trust_env=False)

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def signal(self, number):
        for process in self.family():
            with suppress(psutil.Error):
                process.send_signal(number)

    def wait_until_idle(self):
        """So that one turn's background work does not fall in the next. Some peers never rest."""
        before = None
        for _ in range(10):
            used = sum(sum(process.cpu_times()[:2]) for process in self.family())
            if used == before:
                return
            before = used
            time.sleep(0.03)

    def memory_mb(self):
        return sum(process.memory_info().rss for process in self.family()) / 2**20


@cache
def _port_inputs():
    """For each input that describes a port, the ports that set it."""
    flows = np.zeros(2**16, FLOW)
    flows["port"], flows["protocol"], flows["is_sound"] = np.arange(2**16), TCP, True
    inputs = by_name(own_inputs(flows))
    return {name: inputs[name].nonzero()[0].tolist() for name in NAMES if "port_is_" in name}


def _library_folder(programs):
    asking = "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
    return subprocess.check_output([programs / "python", "-c", asking], text=True).strip()


@contextmanager
def started(contestant, programs, batching):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        (ports := Path(folder, "ports.json")).write_text(json.dumps(_port_inputs()))
        env = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            # Triton embeds Python, and must find this interpreter's library.
            "LD_LIBRARY_PATH": _library_folder(programs),
            "RACE_BUNDLE": str(SHIPPED / contestant.bundle),
            "RACE_PORT_INPUTS": str(ports),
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
    body, deadline = running.contestant.encode(cic_flows(1)), time.monotonic() + 300
    if running.contestant.bundle == "portable":
        body = as_lines(Inventor().syns(np.zeros(1), 1, 2, 80), ZEEK_JSON)
    while running.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            running.post(body).raise_for_status()
            if running.contestant is not FLOWSIEVE or LOOPS_LOADED in Path(log.name).read_text():
                return
        time.sleep(0.2)
    log.seek(0)
    raise RuntimeError(f"{running.contestant.name} did not start:\n{log.read()[-3000:]}")
