"""A small file that stands for gigabytes is refused by a process with little memory to spare."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from tests.operations.test_limits import REFUSED, flows_with, gzipped, one_long_run
from tests.support.exporters import to_arrow, to_csv, to_parquet, to_zeek_log, zeek_flow

from flowsieve import Detector
from flowsieve.errors import InputTooLargeError
from flowsieve.flows.formats import compression, expansion

FLOW = zeek_flow(0)
COMMENTS = gzipped(b"#\n" * (1 << 21), 250)
BOMBS = {name: REFUSED[name][0] for name in REFUSED if name.startswith(("arrow", "parquet "))} | {
    "arrow of nulls": lambda: to_arrow(pa.table({name: pa.nulls(2**31 - 1) for name in FLOW})),
    "comments": lambda: gzipped(to_csv([FLOW]), 1) + COMMENTS,
    "comments in a zeek log": lambda: gzipped(to_zeek_log([FLOW]), 1) + COMMENTS,
    "nothing but a preamble": lambda: gzipped(b"#open x\n" * (1 << 19), 250),
    "empty rows": lambda: gzipped(to_csv([FLOW]), 1) + gzipped(b"," * 17 + b"\n" * 10**6, 999),
    "zstd of spaces": lambda: pa.compress(b" " * (1 << 24), "zstd", asbytes=True) * 1000,
    "a search reply": lambda: gzip.compress(b'{"hits":{"hits":[%b{}]}}' % (b"{}," * 10**7), 1),
}
del BOMBS["parquet in gzip"]  # It streams to a temporary file, and is then found to be damaged.

READ_EACH = """
import json, resource, sys, psutil
from flowsieve import Detector
from flowsieve.errors import FlowsieveError

reader = Detector.load("portable", "cpu").reader()
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30,) * 2)

def refusal(path, is_pipe):
    with open(path, "rb") as file:
        file.seekable = lambda: not is_pipe
        try:
            return f"read {sum(map(len, reader.read_stream(file)))} records"
        except FlowsieveError as error:
            return f"{type(error).__name__}: {error}"

found = {path: [refusal(path, pipe) for pipe in {False, "arrow" in path}] for path in sys.argv[1:]}
print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to cap a process's memory")
def test_a_file_or_a_pipe_that_stands_for_gigabytes_is_refused(tmp_path):
    for name, make in BOMBS.items():
        (tmp_path / name).write_bytes(make())
    # Arrow's own allocator would reserve a gigabyte of the cap at once.
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    command = [sys.executable, "-c", READ_EACH, *BOMBS]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True)
    for name, refusals in json.loads(done.stdout).items():
        for refusal in refusals:
            assert refusal.startswith("InputTooLargeError"), (name, refusal)
            assert "more memory" not in refusal, name


@pytest.mark.parametrize(
    "pack",
    [
        lambda table: to_parquet(table, row_group_size=2000),
        lambda table: to_arrow(pa.Table.from_batches(table.to_batches(2000)), compression="zstd"),
        lambda table: gzip.compress(to_csv(table.to_pylist()), 1),
    ],
    ids=["parquet", "arrow", "gzip"],
)
def test_a_file_may_expand_to_more_than_is_held_at_once(pack, monkeypatch, tmp_path):
    for module in (expansion, compression):
        monkeypatch.setattr(module, "MAX_BYTES_AT_ONCE", 1 << 20)
    (path := tmp_path / "flows").write_bytes(pack(flows_with(pa.array(np.arange(20_000) % 7))))
    assert sum(map(len, Detector.load("portable", "cpu").classify_file(path))) == 20_000


def test_one_batch_may_not(monkeypatch):
    monkeypatch.setattr(expansion, "MAX_BYTES_AT_ONCE", 1 << 20)
    body = to_arrow(flows_with(one_long_run("x" * 200, 16_000)), compression="zstd")
    with pytest.raises(InputTooLargeError, match="at once; write smaller batches"):
        list(Detector.load("portable", "cpu").reader().read_bytes(body))
