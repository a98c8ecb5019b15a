"""A real `flowsieve serve` process on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

FLOWSIEVE = str(Path(sys.executable).with_name("flowsieve"))
START_SECONDS = 90


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    client: httpx.Client
    log_path: Path
    output_path: Path


def environment(folder, env=None):
    """This process's variables, without settings that would change the product."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FLOWSIEVE_")}
    return inherited | {"FLOWSIEVE_STATE_DIR": str(Path(folder) / "state")} | (env or {})


@contextmanager
def running_server(*options, env=None, command="serve", prefix=()):
    """Start on a free port and wait until it answers. `client` sends the token, if there is one."""
    with tempfile.TemporaryDirectory() as folder:
        log_path, output_path = Path(folder, "log"), Path(folder, "output")
        with log_path.open("w") as log, output_path.open("w") as output:
            process = subprocess.Popen(
                [*prefix, FLOWSIEVE, command, "--port", "0", *map(str, options)],
                env=environment(folder, env),
                stdout=output,
                stderr=log,
            )
        token = (env or {}).get("FLOWSIEVE_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            url = _wait_for_url(process, log_path).replace("0.0.0.0", "127.0.0.1")
            with httpx.Client(
                base_url=url, headers=headers, timeout=START_SECONDS, verify=False, trust_env=False
            ) as client:
                client.get("/healthz").raise_for_status()
                yield Server(url, process, client, log_path, output_path)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()


def _wait_for_url(process, log_path):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        for line in log_path.read_text().splitlines(keepends=True):
            if '"url"' in line and line.endswith("\n"):
                return json.loads(line)["url"]
        time.sleep(0.02)
    raise AssertionError(f"the server did not start:\n{log_path.read_text()}")
