"""Past a limit comes a clear refusal, from a server that has little memory to spare."""

import gzip
import itertools
import struct
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest
from tests.support.exporters import to_arrow, to_csv, to_json, to_ndjson, to_parquet, zeek_flow
from tests.support.observing import memory_mb
from tests.support.server import running_server

MEGABYTE = 2**20
FLOW = zeek_flow(0)
# Most bombs below stand for gigabytes.
SPARE_MEMORY = 1024 * MEGABYTE


@pytest.fixture(scope="module")
def server():
    """The default limits. Arrow's own allocator would reserve a gigabyte of the cap at once."""
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("needs Linux, to cap another process's memory")
    with running_server("--alerts", "none", env={"ARROW_DEFAULT_MEMORY_POOL": "system"}) as server:
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_MEMORY,) * 2)
        yield server
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < SPARE_MEMORY


def flows_with(column, name="uid"):
    same = pa.Table.from_pylist([FLOW]).take(np.zeros(len(column), np.int32))
    return same.drop_columns(name).append_column(name, column)


def one_long_text(rows=16_000):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), ["x" * 200_000])


def one_long_run(value, rows):
    return pa.RunEndEncodedArray.from_arrays(pa.array([rows], pa.int64()), [value])


def views_of_one_text(rows=16_000, size=200_000):
    views = pa.py_buffer(struct.pack("<i4sii", size, b"xxxx", 0, 0) * rows)
    return pa.Array.from_buffers(pa.string_view(), rows, [None, views, pa.py_buffer(b"x" * size)])


def arrow_that_claims_gigabytes(new):
    body = to_arrow(flows_with(pa.array(["x" * 1001] * 1000)), new, "zstd")
    return body.replace(struct.pack("<q", 1_001_000), struct.pack("<q", 4 << 30))


def parquet_whose_page_claims_gigabytes():
    """The footer still states the true size."""
    table = flows_with(pa.array(["x" * (2**20 - 4)]))
    body = to_parquet(table, compression="zstd", write_statistics=False)
    # 2**20 becomes 2**31 - 1, a byte longer; nothing that is read lies after it.
    return body.replace(b"\x15\x04\x15\x80\x80\x80\x01", b"\x15\x04\x15\xfe\xff\xff\xff\x0f")


def parquet_of_shared_prefixes():
    texts = pa.chunked_array([pa.array(["x" * 200_000] * 50)] * 220)
    how = {"column_encoding": {"uid": "DELTA_BYTE_ARRAY"}, "write_statistics": False}
    return to_parquet(flows_with(texts), use_dictionary=False, **how)


def gzipped(text, copies):
    return gzip.compress(text) * copies


EXPANDS = "expand to more than"
REFUSED = {
    "body": (lambda: b" " * (65 * MEGABYTE), 413, "the body is larger"),
    "chunked body": (lambda: itertools.repeat(b" " * MEGABYTE, 65), 413, "the body is larger"),
    "gzip of spaces": (lambda: gzipped(b" " * 4 * MEGABYTE, 1000), 413, "expands to more than"),
    "gzip of one field": (
        lambda: gzipped(b'{"uid":"', 1) + gzipped(b"x" * 4 * MEGABYTE, 1000), 413, "longer than",
    ),
    "records": (
        lambda: gzipped(to_ndjson([FLOW]), 1) + gzipped(b"{}\n" * 100_000, 500), 413, "records",
    ),
    "reply": (lambda: gzipped(to_ndjson([FLOW | {"uid": "x" * 500_000}]), 500), 413, "summary"),
    "nesting": (lambda: b"[" * 500_000, 400, "nested too deeply"),
    "field": (lambda: to_json(FLOW | {"uid": "x" * 2 * MEGABYTE}), 413, "longer than"),
    "line": (lambda: b"a,b\n" + b"x" * 9 * MEGABYTE, 413, "longer than"),
    "columns": (lambda: b",".join(b"c%d" % n for n in range(9000)) + b"\n1", 413, "fields"),
    "arrow buffer": (lambda: arrow_that_claims_gigabytes(pa.ipc.new_stream), 413, EXPANDS),
    "arrow file buffer": (lambda: arrow_that_claims_gigabytes(pa.ipc.new_file), 413, EXPANDS),
    "arrow dictionary": (lambda: to_arrow(flows_with(one_long_text())), 413, EXPANDS),
    "arrow long cells": (lambda: to_arrow(flows_with(one_long_text(1300))), 413, "1,300 cells"),
    "arrow run": (lambda: to_arrow(flows_with(one_long_run("x" * 200_000, 16_000))), 413, EXPANDS),
    "arrow views": (lambda: to_arrow(flows_with(views_of_one_text())), 413, EXPANDS),
    "arrow rows": (
        lambda: to_arrow(pa.table({name: one_long_run(1, 2**31 - 1) for name in FLOW})),
        413, EXPANDS,
    ),
    "parquet dictionary": (
        lambda: to_parquet(flows_with(one_long_text()), store_schema=False), 413, EXPANDS,
    ),
    "parquet page": (parquet_whose_page_claims_gigabytes, 413, EXPANDS),
    "parquet prefixes": (parquet_of_shared_prefixes, 413, EXPANDS),
    "parquet in gzip": (
        lambda: gzipped(b"PAR1", 1) + gzipped(bytes(4 * MEGABYTE), 1000), 413, "expands to more",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED)
def test_past_a_limit_comes_a_clear_refusal(server, name):
    make, status, words = REFUSED[name]
    reply = server.client.post("/classify", content=make())
    assert (reply.status_code, reply.json()["status"]) == (status, status), reply.text[:300]
    assert words in reply.json()["detail"]
    assert "score" in server.client.post("/classify", json=FLOW).json()["results"][0]


def test_a_shipper_s_largest_batch_is_under_every_limit(server):
    body = to_ndjson(map(zeek_flow, range(1000))) * 33
    assert len(body) > 10 * MEGABYTE
    for content in (body, gzip.compress(body, 1)):
        summary = server.client.post("/classify?reply=summary", content=content).json()["summary"]
        assert (summary["records"], summary["unscored"]) == (33_000, 0)


def test_a_header_repeated_for_every_record_is_read_in_linear_time(server):
    """Parsing the rest again at each header would outlast the client's patience."""
    reply = server.client.post("/classify?reply=summary", content=to_csv([FLOW]) * 5000)
    assert reply.json()["summary"]["records"] == 5000


def test_what_clients_choose_fills_no_cache(server):
    def memory_after(numbers):
        for number in numbers:
            # One wide character makes Python keep four bytes for each.
            table = to_csv([FLOW | {f"{number}\N{MATHEMATICAL BOLD SMALL A}{'x' * 90_000}": 1}])
            headers = {"Host": f"localhost:{number}", "Content-Type": f"text/csv; n={number}"}
            server.client.post("/classify", content=table, headers=headers).raise_for_status()
            # This empties the verdict buffer, which otherwise holds a batch for up to two seconds.
            server.client.get("/incidents").raise_for_status()
        return memory_mb(server)

    filled = memory_after(range(40))
    # Kept for ever, these names alone would take 28 MB.
    assert memory_after(range(40, 120)) - filled < 14
