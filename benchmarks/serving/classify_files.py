"""Time and peak memory of `classify` and `hunt` on a Zeek log of invented flows.

python -m benchmarks serving.classify_files [--rows 100 1000000] [--cores 1 2] [--duckdb PYTHON]

The log is of an office of 5,000 hosts, with outages and 17 attacks each day.
Times include start-up, and the output is thrown away.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from benchmarks.serving.office_logs import ZEEK_HEADER, ZEEK_TSV, Traffic, as_lines

FLOWSIEVE = Path(sys.executable).with_name("flowsieve")
JOBS = {
    "classify": ["classify"],
    "classify --incidents": ["classify", "--incidents"],
    "classify --explain": ["classify", "--explain"],
    "hunt": ["hunt"],
}
BLOCK_ROWS = 200_000
OTHER_CHECKOUT = "import sys; from flowsieve.cli.main import main; sys.exit(main())"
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


def write_log(path, rows):
    traffic = Traffic()
    with path.open("wb") as log:
        log.write(ZEEK_HEADER)
        for first in range(0, rows, BLOCK_ROWS):
            log.write(as_lines(traffic.take(min(BLOCK_ROWS, rows - first)), ZEEK_TSV))


def measure(command):
    """GNU time reports the memory: a child of this process would inherit this one's peak."""
    began = time.monotonic()
    timed = ["/usr/bin/time", "--format", "%U %S %M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return time.monotonic() - began, user + system, kilobytes / 1024


def commands_of(args):
    commands = {name: [args.flowsieve, *JOBS[name]] for name in args.jobs}
    if args.duckdb:
        commands["DuckDB, grouping only"] = [args.duckdb, "-c", DUCKDB]
    if args.against:
        path = f"PYTHONPATH={args.against / 'service'}"
        python = args.flowsieve.with_name("python")
        commands[f"{args.against.name}: classify --incidents"] = [
            *("env", path, python, "-c", OTHER_CHECKOUT, *JOBS["classify --incidents"])
        ]
    return commands


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--rows", type=int, nargs="+", default=[100, 1_000_000])
    add("--cores", type=int, nargs="+", default=[len(os.sched_getaffinity(0))])
    add("--rounds", type=int, default=1, help="the commands take turns, and medians are printed")
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    add("--flowsieve", type=Path, default=FLOWSIEVE, help="the command of another environment")
    add("--duckdb", metavar="PYTHON", help="also group the log with this interpreter's DuckDB")
    add("--against", type=Path, metavar="CHECKOUT", help="also run another version of flowsieve")
    add("--logs", type=Path, metavar="DIR", help="keep the logs here, and use them again")
    args = parser.parse_args()
    commands, cores = commands_of(args), sorted(os.sched_getaffinity(0))
    print("| Command | Records | Cores | Time | CPU time | Peak memory |\n|---|" + "--:|" * 5)
    with TemporaryDirectory() as folder:
        for rows, used in product(args.rows, args.cores):
            if not (log := Path(args.logs or folder, f"conn.{rows}.log")).exists():
                write_log(log, rows)
            os.sched_setaffinity(0, cores[:used])
            turns = [
                [measure([*each, log]) for each in commands.values()] for _ in range(args.rounds)
            ]
            for name, (seconds, cpu, megabytes) in zip(commands, np.median(turns, 0), strict=True):
                times = f"{seconds:.2f} s | {cpu:.2f} s"
                print(f"| {name} | {rows:,} | {used} | {times} | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
