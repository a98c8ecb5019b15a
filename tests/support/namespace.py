"""Run a test's function in a network namespace of its own, where no packet can leave."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
_CABLE = """
    ip link set lo up
    ip link add sensor type veth peer name switch
    echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6
    ip link set sensor up
    ip link set switch up
    exec "$@"
"""


def run_in_namespace(function, prefix=()):
    """There, frames sent on the interface `switch` arrive on `sensor`."""
    if not shutil.which("ip") or subprocess.run([*_UNSHARE, "true"], check=False).returncode:
        pytest.skip("needs network namespaces and iproute2")
    call = f"import runpy; runpy.run_path({inspect.getfile(function)!r})[{function.__name__!r}]()"
    done = subprocess.run(
        [*_UNSHARE, "sh", "-ec", _CABLE, "sh", *prefix, sys.executable, "-c", call],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
