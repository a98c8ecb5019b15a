"""False alerts and attacks found in a day of an invented office, with two outages.

The office is written apart from the simulator that trains the model. Its labels are true by
construction, but it is no real network. Every attack host also does its ordinary work, and suffers
the outages. An alert that matches no attack counts as false, even if it is of low severity or is
withdrawn later.
"""

import argparse
import resource
import time
from collections import Counter

import numpy as np
from tests.support.office import WEB, Office
from tests.support.office_attacks import flood, quick_attacks, slow_attacks, slow_variants
from tests.support.office_records import DAY, FEEDS, HOUR, as_table, exported, join

from flowsieve import Detector, Pipeline

BATCH = 20_000
# Larger offices are less busy for each host, which keeps 20,000 hosts near 3 million flows.
FULLY_BUSY_HOSTS = 3500
SPOOFING_AT = 12.5 * HOUR


def batches(office, rows, feed, spoofed):
    """Spoofed sources arrive in the middle of the day, at 20,000 a second."""
    middle = int(np.argmax(rows["start"] > SPOOFING_AT)) // BATCH * BATCH
    for first in range(0, len(rows), BATCH):
        if first == middle:
            now = rows["start"][max(first - 100, 0) : first + 1].max()
            for second in range(spoofed // BATCH):
                yield as_table(flood(office, WEB, BATCH, now + second, 1).rows, feed)
        yield as_table(rows[first : first + BATCH], feed)


def report(attacks, alerts, leads, shown):
    missed = [name for name, attack in attacks.items() if not any(map(attack.is_found_by, alerts))]
    print(f"  found {len(attacks) - len(missed)} of {len(attacks)} attacks")
    for name in missed:
        attack = attacks[name]
        instead = [each["attack_type"] for each in alerts if attack.is_about(each)]
        ranks = [rank for rank, lead in enumerate(leads, 1) if lead["source"] == attack.host]
        print(f"    MISSED {name} ({attack.host}): incidents {instead}, leads at {ranks[:3]}")
    false = [each for each in alerts if not any(a.is_found_by(each) for a in attacks.values())]
    print(f"  {len(false)} false alerts {dict(Counter(each['attack_type'] for each in false))}")
    printed = Counter()
    for each in false:
        printed[each["attack_type"]] += 1
        if printed[each["attack_type"]] <= shown:
            when, withdrawn = each["first_seen"][5:16], each["status"] == "withdrawn"
            print(f"    {when} {each['attack_type']}{' (withdrawn)' * withdrawn}: {each['reason']}")


def run(detector, hosts, feed, options):
    office = Office(hosts, options.seed, options.activity or min(1, FULLY_BUSY_HOSTS / hosts))
    attacks = slow_attacks(office) | quick_attacks(office)
    attacks |= slow_variants(office) if options.variants else {}
    parts = [office.ordinary_day(), *(attack.rows for attack in attacks.values())]
    day = join(parts) if options.no_outages else office.with_outages(*parts)
    earlier = [office.ordinary_day() for _ in range(options.days_before)]
    for number, ordinary in enumerate(earlier, 1):
        ordinary["start"] -= number * DAY
    rows = exported(join([*earlier, day]), feed, options.late, options.by_end)
    pipeline, alerts, flagged, began = Pipeline(detector), {}, 0, time.process_time()
    lost = Counter()
    pipeline.state.on_commit = lambda commit: lost.update(commit.forgotten + commit.uncounted)
    for table in batches(office, rows, feed, options.spoofed):
        flagged += len(pipeline.classify(table).attack_rows)
        alerts |= {each["id"]: each for each in pipeline.commit()}
    alerts |= {each["id"]: each for each in pipeline.incidents()}
    print(
        f"{hosts:,} hosts, {feed}: {len(rows) + options.spoofed:,} records, {flagged:,} called "
        f"attacks, {time.process_time() - began:.0f} CPU seconds"
    )
    report(attacks, list(alerts.values()), pipeline.leads(), options.show)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  peak memory {peak:,.0f} MB, with the generator; not counted: {dict(lost)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[2000], help="at least 200")
    parser.add_argument("--feed", nargs="+", choices=FEEDS, default=["two-way"])
    parser.add_argument("--late", type=float, default=0, help="the longest delay, in seconds")
    parser.add_argument("--by-end", action="store_true", help="write each record when it ends")
    parser.add_argument("--spoofed", type=int, default=0, help="sources of a flood at midday")
    parser.add_argument("--days-before", type=int, default=0, help="ordinary days to start with")
    parser.add_argument("--variants", action="store_true", help="more kinds of slow attack")
    parser.add_argument("--no-outages", action="store_true")
    parser.add_argument("--activity", type=float, help="the share of a full day's traffic")
    parser.add_argument("--model", help="a bundle's folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=3, help="false alerts to print of each type")
    options = parser.parse_args()
    detector = Detector.load(options.model, "cpu")
    for hosts in options.hosts:
        for feed in options.feed:
            run(detector, hosts, feed, options)


if __name__ == "__main__":
    main()
