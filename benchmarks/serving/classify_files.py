"""Time and peak memory of `classify` and `hunt` on a Zeek log of invented flows.

python -m benchmarks serving.classify_files [--rows 100 1000000] [--cores 1] [--duckdb]

The log is of an office of 2,000 hosts, at 200 flows a second. One flow in a hundred is a scan's.
Times include start-up, and the output is thrown away.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

FLOWSIEVE = Path(sys.executable).with_name("flowsieve")
JOBS = {
    "classify": ["classify"],
    "classify --incidents": ["classify", "--incidents"],
    "hunt": ["hunt"],
}
BLOCK_ROWS, FLOWS_A_SECOND, HOSTS, SERVICES = 200_000, 200, 2000, 50_000
# The least that any tool must do to find a beacon.
DUCKDB = """
import duckdb, os, sys
duckdb.sql(f"SET threads = {len(os.sched_getaffinity(0))}")
duckdb.sql(f'''
    SELECT count(*) FROM (
        SELECT count(*), min(column00), max(column00), sum(column17), sum(column19)
        FROM read_csv('{sys.argv[1]}', delim = '\t', header = false, skip = 2, nullstr = '-')
        GROUP BY column02, column04, column05
    )''').fetchall()
"""


def joined(*parts, between=""):
    texts = (pa.array(each).cast(pa.string()) if np.ndim(each) else each for each in parts)
    return pc.binary_join_element_wise(*texts, between)


def invent(first, count, chance):
    numbers = np.arange(first, first + count)
    is_scan = numbers % 100 == 99
    host = np.where(is_scan, 7, chance.integers(HOSTS, size=count))
    service = chance.zipf(1.3, count) % SERVICES
    out = np.where(is_scan, 1, 4 + chance.geometric(0.1, count))
    back = np.where(is_scan, 0, 3 + chance.geometric(0.05, count))
    sent, received = out * chance.integers(20, 300, count), back * chance.integers(50, 1400, count)
    sent[is_scan] = 0
    server = joined("198", "18", service // 256, service % 256, between=".")
    columns = {
        "ts": np.round(1_767_225_600 + (numbers + chance.random(count)) / FLOWS_A_SECOND, 6),
        "uid": joined("C", chance.integers(10**16, 10**17, count)),
        "id.orig_h": joined("10", "0", host // 250, host % 250 + 1, between="."),
        "id.orig_p": chance.integers(32768, 61000, count),
        "id.resp_h": pc.if_else(is_scan, "10.0.9.9", server),
        "id.resp_p": np.where(is_scan, numbers // 100 % 65535 + 1, 443),
        "proto": "tcp",
        "service": np.where(is_scan, "-", "ssl"),
        "duration": np.where(is_scan, 0, np.round(chance.lognormal(0, 1.5, count), 6)),
        "orig_bytes": sent,
        "resp_bytes": received,
        "conn_state": np.where(is_scan, "S0", "SF"),
        "local_orig": "T",
        "local_resp": np.where(is_scan, "T", "F"),
        "missed_bytes": "0",
        "history": np.where(is_scan, "S", "ShADadFf"),
        "orig_pkts": out,
        "orig_ip_bytes": sent + 52 * out,
        "resp_pkts": back,
        "resp_ip_bytes": received + 52 * back,
        "tunnel_parents": "-",
    }
    return pa.table(
        {name: pa.repeat(v, count) if isinstance(v, str) else v for name, v in columns.items()}
    )


def write_log(path, rows):
    chance = np.random.default_rng(0)
    options = arrow_csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as log:
        for first in range(0, rows, BLOCK_ROWS):
            block = invent(first, min(BLOCK_ROWS, rows - first), chance)
            if not first:
                names = "\t".join(block.column_names)
                log.write(f"#separator \\x09\n#fields\t{names}\n".encode())
            arrow_csv.write_csv(block, log, options)


def measure(command):
    """GNU time reports the memory: a child of this process would inherit this one's peak."""
    began = time.monotonic()
    timed = ["/usr/bin/time", "--format", "%U %S %M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return time.monotonic() - began, user + system, kilobytes / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1_000_000])
    parser.add_argument("--cores", type=int, help="default: all")
    parser.add_argument("--duckdb", action="store_true", help="also group the log with DuckDB")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    commands = {name: [FLOWSIEVE, *job] for name, job in JOBS.items()}
    if args.duckdb:
        commands["DuckDB, grouping only"] = [sys.executable, "-c", DUCKDB]
    print("| Command | Records | Time | CPU time | Peak memory |\n|---|---:|---:|---:|---:|")
    for rows in args.rows:
        with TemporaryDirectory() as folder:
            write_log(log := Path(folder, "conn.log"), rows)
            for name, command in commands.items():
                seconds, cpu, megabytes = measure([*command, log])
                print(f"| {name} | {rows:,} | {seconds:.2f} s | {cpu:.2f} s | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
