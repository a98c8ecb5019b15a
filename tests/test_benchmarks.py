import subprocess
import sys

from tests.conftest import ROOT


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_one_command_lists_and_runs_the_benchmarks():
    listed = benchmarks().stdout
    assert "Check each bundle on a GPU" in listed
    assert "serving.workloads" not in listed
    assert "--models" in benchmarks("serving.gpu", "--help").stdout
    assert "lists them" in benchmarks("serving.workloads").stderr
