"""Race flowsieve against other model servers. Needs Linux, two cores and wrk.

python -m benchmarks.serving.race [--rounds 3] [--seconds 3] [--only Mosec] [--plot FILE.png]
"""

import argparse
import json
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from benchmarks.serving.contestants import CONTESTANTS, FLOWSIEVE, install, scores_in, started
from benchmarks.serving.load import drive
from benchmarks.serving.office_logs import EVE, ZEEK_JSON, Traffic, as_lines
from benchmarks.serving.race_report import draw, print_tables
from benchmarks.serving.workloads import as_arrow, as_csv, as_json, cic_flows, scored_fields


class Work(NamedTuple):
    name: str
    flows: int
    connections: int
    encode: Callable | None = None
    """A body that only flowsieve takes. With none, each server gets its own."""
    content_type: str = "application/json"
    template: str | None = None
    """A sensor's line. Such flows are never sent twice, as the context would know them."""


def _spoilt(value):
    def encode(records):
        middle = len(records) // 2
        spoilt = records[middle] | {"Flow Duration": value}
        return as_json([*records[:middle], spoilt, *records[middle + 1 :]])

    return encode


_MOST_FLOWS_A_SECOND = 800_000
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
    Work("Zeek JSON", 1000, 4, template=ZEEK_JSON),
    Work("Suricata EVE", 1000, 4, template=EVE),
    Work("JSON, one Infinity", 1000, 4, _spoilt(float("inf"))),
    Work("JSON, one null", 1000, 4, _spoilt(None)),
    Work("JSON, one text for a number", 1000, 4, _spoilt("abc")),
)


def takes_part(server, work):
    contestant = server.contestant
    if contestant is FLOWSIEVE:
        return True
    if server.batching and work.name != "single":
        return False
    return not work.encode and contestant.bundle == ("portable" if work.template else "cic")


@cache
def cic_bodies(flows, encode):
    count = max(2, min(500, 8000 // flows))
    return [encode(cic_flows(flows, skip=turn * flows)) for turn in range(count)]


def sensor_bodies(work, traffic, count):
    rows = traffic.peek(count * work.flows)
    starts = range(0, len(rows), work.flows)
    return [as_lines(rows[first : first + work.flows], work.template) for first in starts]


def check_agreement(servers, works):
    """Nobody races who gives other scores."""
    ours = servers[0]
    for work, server in product(works, servers[1:]):
        if not (server.contestant.scores and takes_part(server, work)):
            continue
        if work.template:
            bodies = [as_lines(Traffic().peek(500_000)[::500], work.template)] * 2
        else:
            bodies = [each.contestant.encode(cic_flows(50)) for each in (ours, server)]
        expected = scores_in(ours.post(bodies[0], "?context=off"))
        found = scores_in(server.post(bodies[1]))
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=server.contestant.name)


def race(servers, works, rounds, seconds):
    """One server runs at a time. The rest are stopped, so that none polls on the shared core."""
    outcomes, traffic = defaultdict(list), defaultdict(Traffic)
    for server in servers:
        server.signal(signal.SIGSTOP)
    for _, work in product(range(rounds), works):
        if work.template:
            sent = sensor_bodies(work, traffic[work], _MOST_FLOWS_A_SECOND * seconds // work.flows)
        for server in filter(partial(takes_part, work=work), servers):
            contestant, url = server.contestant, server.url
            if not work.template:
                sent = cic_bodies(work.flows, work.encode or contestant.encode)
            has_context = work.template and contestant is FLOWSIEVE
            if has_context:
                url += f"?site={work.name.split()[0]}"
            server.signal(signal.SIGCONT)
            server.post(sent[0], "?context=off" if has_context else "").raise_for_status()
            outcome = drive(url, sent, work.content_type, work.connections, seconds)
            # Let it finish what wrk left behind.
            server.post(sent[0], "?context=off" if has_context else "")
            server.wait_until_idle()
            server.signal(signal.SIGSTOP)
            if has_context:
                used = outcome.requests + work.connections + 2
                assert used <= len(sent), "flows were sent twice; raise _MOST_FLOWS_A_SECOND"
                traffic[work].take(used * work.flows)
            size = np.mean([len(body) for body in sent])
            outcomes[work, contestant.name, server.batching].append((outcome, size))
    return [_summarise(*key, runs) for key, runs in outcomes.items()]


def _summarise(work, server, batching, runs):
    rates = [outcome.requests_per_s for outcome, _ in runs]
    size = runs[0][1]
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
        check_agreement(servers, works)
        results = race(servers, works, args.rounds, args.seconds)
        print_tables(results)
        print(f"\nflowsieve's memory: {idle:.0f} MB idle, {servers[0].memory_mb():.0f} MB after")
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    if args.plot:
        draw(results, args.plot)


if __name__ == "__main__":
    main()
