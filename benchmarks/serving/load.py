"""Drive a server on loopback with wrk, on a core of its own."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SERVER_CORE = ("taskset", "-c", "0")

_SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for index = 1, tonumber(args[2]) do
    local file = assert(io.open(args[1] .. "/" .. index, "rb"))
    local body = file:read("*a")
    file:close()
    requests[index] = wrk.format("POST", nil, {["Content-Type"] = args[3]}, body)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d, %d]", summary.requests, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
"""


class Outcome(NamedTuple):
    requests: int
    requests_per_s: float
    failures: int
    p50_ms: float
    p99_ms: float


def drive(url, bodies, content_type, connections, seconds, threads=1):
    """Send the bodies in turn. Each thread sends them all, from a core of its own."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "turns.lua")
        script.write_text(_SCRIPT)
        for number, body in enumerate(bodies, 1):
            Path(folder, str(number)).write_bytes(body)
        command = ["taskset", "-c", f"1-{threads}", "wrk", f"-t{threads}", f"-c{connections}"]
        command += [f"-d{seconds}s", "--timeout=30s"]
        command += ["-s", script, url, "--", folder, str(len(bodies)), content_type]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    requests, microseconds, failures, p50, p99 = json.loads(output.splitlines()[-1])
    rate = (requests - failures) / microseconds * 1e6
    return Outcome(requests, rate, failures, p50 / 1e3, p99 / 1e3)
