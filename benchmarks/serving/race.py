"""Race flowsieve against other model servers. Needs Linux, two cores and wrk.

python -m benchmarks.serving.race [--rounds 3] [--seconds 3] [--only Mosec] [--plot FILE.png]
"""

import argparse
import json
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from benchmarks.serving import workloads
from benchmarks.serving.contestants import CONTESTANTS, FLOWSIEVE, install, scores_in, started
from benchmarks.serving.load import drive
from benchmarks.serving.race_report import draw, print_tables
from benchmarks.serving.workloads import as_arrow, as_csv, as_json, cic_flows, scored_fields


class Work(NamedTuple):
    name: str
    flows: int
    connections: int
    encode: Callable | None = None
    """A body that only flowsieve takes. With none, each server gets its own."""
    content_type: str = "application/json"


def _spoilt(value):
    def encode(records):
        middle = len(records) // 2
        spoilt = records[middle] | {"Flow Duration": value}
        return as_json([*records[:middle], spoilt, *records[middle + 1 :]])

    return encode


def _lines(path):
    return lambda records: b"".join(workloads.feed_lines(path, len(records)))


_ARROW = "application/vnd.apache.arrow.stream"
WORKS = (
    Work("batch", 1000, 4),
    Work("single", 1, 64),
    Work("lone", 1, 1),
    Work("CSV, every column", 1000, 4, as_csv, "text/csv"),
    Work("CSV, inputs only", 1000, 4, lambda flows: as_csv(flows, scored_fields()), "text/csv"),
    Work("Arrow, every column", 10_000, 4, as_arrow, _ARROW),
    Work(
        "Arrow, inputs only, float32",
        10_000,
        4,
        lambda flows: as_arrow(flows, scored_fields(), pa.float32()),
        _ARROW,
    ),
    Work("Zeek JSON", 1000, 4, _lines("zeek/zeek-conn.json.log")),
    Work("Suricata EVE", 1000, 4, _lines("suricata/suricata-eve-flows.ndjson")),
    Work("JSON, one Infinity", 1000, 4, _spoilt(float("inf"))),
    Work("JSON, one null", 1000, 4, _spoilt(None)),
    Work("JSON, one text for a number", 1000, 4, _spoilt("abc")),
)


def bodies_for(work, contestant):
    count = max(2, min(500, 8000 // work.flows))
    encode = work.encode or contestant.encode
    return [encode(cic_flows(work.flows, skip=turn * work.flows)) for turn in range(count)]


def check_agreement(servers):
    """Nobody races who gives other scores."""
    flows = cic_flows(50)
    scoring = [server for server in servers if server.contestant.scores]
    ours, *theirs = (scores_in(each.post(each.contestant.encode(flows))) for each in scoring)
    for server, scores in zip(scoring[1:], theirs, strict=True):
        np.testing.assert_allclose(scores, ours, atol=1e-4, err_msg=server.contestant.name)


def race(servers, works, rounds, seconds):
    """One server runs at a time. The rest are stopped, so that none polls on the shared core."""
    outcomes, bodies = defaultdict(list), {}
    for server in servers:
        server.signal(signal.SIGSTOP)
    for _ in range(rounds):
        for work in works:
            for server in servers:
                contestant, batching = server.contestant, server.batching
                if work.encode and contestant is not FLOWSIEVE:
                    continue
                if batching and work.name != "single":
                    continue
                key = (work.name, contestant.encode)
                sent = bodies[key] = bodies.get(key) or bodies_for(work, contestant)
                server.signal(signal.SIGCONT)
                server.post(sent[0]).raise_for_status()
                outcome = drive(server.url, sent, work.content_type, work.connections, seconds)
                # Let it finish what wrk left behind.
                server.post(sent[0])
                time.sleep(0.05)
                server.signal(signal.SIGSTOP)
                outcomes[work, contestant.name, batching].append((outcome, sent))
    return [_summarise(*key, runs) for key, runs in outcomes.items()]


def _summarise(work, server, batching, runs):
    rates = [outcome.requests_per_s for outcome, _ in runs]
    size = np.mean([len(body) for body in runs[0][1]])
    return {
        "work": work.name,
        "server": server,
        "batching": batching,
        "flows_per_s": median(rates) * work.flows,
        "runs": [round(rate * work.flows) for rate in rates],
        "mb_per_s": median(rates) * size / 1e6,
        "p50_ms": median(outcome.p50_ms for outcome, _ in runs),
        "p99_ms": median(outcome.p99_ms for outcome, _ in runs),
        "failures": sum(outcome.failures for outcome, _ in runs),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="the peers to race (default: all)")
    parser.add_argument("--works", nargs="*", help="the workloads (default: all)")
    parser.add_argument("--environments", type=Path, default=Path("build/peers"))
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    chosen = [c for c in CONTESTANTS if c is FLOWSIEVE or args.only is None or c.name in args.only]
    works = [work for work in WORKS if not args.works or work.name in args.works]
    programs = [install(contestant, args.environments.resolve()) for contestant in chosen]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(started(contestant, folder, batching))
            for contestant, folder in zip(chosen, programs, strict=True)
            for batching in ((False, True) if contestant.may_batch else (False,))
        ]
        idle = servers[0].memory_mb()
        check_agreement(servers)
        results = race(servers, works, args.rounds, args.seconds)
        print_tables(results)
        print(f"\nflowsieve's memory: {idle:.0f} MB idle, {servers[0].memory_mb():.0f} MB after")
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    if args.plot:
        draw(results, args.plot)


if __name__ == "__main__":
    main()
