"""A real Prometheus on loopback."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yml"


class Prometheus:
    def __init__(self, url, process, log_path):
        self.url = url
        self.process = process
        self.log_path = log_path
        self.client = httpx.Client(base_url=url, trust_env=False)

    def query(self, expression):
        """The samples of an instant query. An invalid one fails the test."""
        reply = self.client.get("/api/v1/query", params={"query": expression})
        assert reply.status_code != 400, f"{expression}: {reply.text}"
        return reply.raise_for_status().json()["data"]["result"]

    def wait_for(self, expression, seconds=60):
        """The samples, as soon as there are any."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.HTTPError):
                if samples := self.query(expression):
                    return samples
            time.sleep(0.1)
        pytest.fail(f"no samples for {expression}\n{self.log_path.read_text()[-2000:]}")


@contextmanager
def running_prometheus(target, token=None, config=None):
    """Scrape one target or several as job `flowsieve`, with our rules."""
    if not shutil.which("prometheus"):
        pytest.skip("needs prometheus on the PATH")
    targets = [target] if isinstance(target, str) else target
    job = {"job_name": "flowsieve", "static_configs": [{"targets": targets}]}
    if token:
        job["authorization"] = {"credentials": token}
    config = config or {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [job],
    }
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [
            "prometheus",
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={address}",
        ]
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        prometheus = Prometheus(f"http://{address}", process, folder / "log")
        try:
            prometheus.wait_for("vector(1)")
            yield prometheus
        finally:
            prometheus.client.close()
            process.kill()
            process.wait()
