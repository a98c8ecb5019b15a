import json
import os
import shutil
import subprocess

import pytest
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def compose():
    """Compose's own reading of the file, for a command line and some variables."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose, version 2.24 or newer, on the PATH")

    def config(*arguments, **variables):
        command = ["docker-compose", "--env-file", os.devnull, "config", "--format=json"]
        command += arguments
        env = {"PATH": os.environ["PATH"], **variables}
        result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        if "--hash" in arguments:
            return result.stdout
        return json.loads(result.stdout.replace("$$", "$"))

    return config
