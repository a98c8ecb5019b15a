"""CPU time and peak memory of `flowsieve classify` on a Zeek log of invented flows.

python -m benchmarks.serving.classify_files [--rows 100 1000000] [-- OPTION...]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

EXAMPLE = Path(__file__).parents[2] / "examples" / "zeek-conn.log"
BLOCK_ROWS = 100


def write_log(path, rows):
    lines = EXAMPLE.read_bytes().splitlines(keepends=True)
    records = [line for line in lines if not line.startswith(b"#")]
    block = b"".join(records) * (BLOCK_ROWS // len(records))
    with path.open("wb") as log:
        log.writelines(lines[: -len(records)])
        log.writelines([block] * (rows // BLOCK_ROWS))


def measure(log, options):
    command = [Path(sys.executable).with_name("flowsieve"), "classify", log, *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("classify failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1_000_000])
    parser.add_argument("options", nargs="*", help="passed on to classify")
    args = parser.parse_args()
    print("| Records | File | CPU time | Peak memory |\n|---:|---:|---:|---:|")
    for rows in args.rows:
        with TemporaryDirectory() as folder:
            write_log(log := Path(folder, "conn.log"), rows)
            seconds, megabytes = measure(log, args.options)
            size = log.stat().st_size / 1e6
            print(f"| {rows:,} | {size:,.2f} MB | {seconds:.2f} s | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
