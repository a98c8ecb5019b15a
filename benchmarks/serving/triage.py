"""How long the triage routes take with 100,000 invented incidents stored."""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from fastapi import FastAPI
from tests.support.in_process import client_of
from tests.support.incident_records import START, incident, lead

from flowsieve.http.incident_routes import add_incident_routes
from flowsieve.incidents.changes import Changes
from flowsieve.incidents.notices import SEVERITIES
from flowsieve.incidents.store import Store
from flowsieve.schema import FAMILIES

QUERIES = (
    "/incidents",
    "/incidents?limit=100&order=severity&triage=new",
    "/incidents?limit=100&family=botnet&severity=high,critical&since=2026-03-01",
    "/incidents?limit=100&triage=confirmed",
    "/incidents?limit=100&host=10.0.1.7",
    "/incidents?limit=100&host=10.0.0.0/8",
    "/incidents?limit=10&listed_under=10.0.1.7",
    "/hosts?limit=100",
    "/hosts?limit=100&since=2026-03-30",
    "/hosts?limit=100&host=10.0.0.0/8",
    "/hosts/10.0.1.7",
    "/leads?limit=100",
    f"/incidents/{7:016x}",
)


def fill(store: Store, count: int, hosts: int) -> None:
    """Spread over 90 days, with 10,000 leads."""
    chance = random.Random(0)

    def host() -> str:
        return "10.0.{}.{}".format(*divmod(chance.randrange(hosts), 256))

    def invented(number: int) -> dict[str, object]:
        kind = {"family": chance.choice(FAMILIES), "severity": chance.choice(SEVERITIES)}
        outside = [f"198.18.{chance.randrange(256)}.{chance.randrange(256)}"]
        return incident(number, [host()], outside, at=START + number * 90 * 86400 // count, **kind)

    for first in range(0, count, 1000):
        store.commit(Changes([invented(n) for n in range(first, min(first + 1000, count))]))
    store.commit(Changes(leads=[lead(n, host(), chance.random()) for n in range(10_000)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--hosts", type=int, default=2000)
    parser.add_argument("--state-dir", type=Path, help="keep the store here, and use it again")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as made,
        closing(Store(args.state_dir or Path(made))) as store,
    ):
        if not store.leads():
            fill(store, args.incidents, args.hosts)
        add_incident_routes(app := FastAPI(), store.database, lambda: None, lambda *_: [])
        print("| Request | Median ms | CPU ms |\n|---|---|---|")
        with client_of(app) as client:
            for query in QUERIES:
                times = []
                for _ in range(7):
                    began = time.perf_counter(), time.process_time()
                    client.get(query).raise_for_status()
                    times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
                wall, cpu = (1000 * statistics.median(each) for each in zip(*times, strict=True))
                print(f"| `{query}` | {wall:.0f} | {cpu:.0f} |")


if __name__ == "__main__":
    main()
