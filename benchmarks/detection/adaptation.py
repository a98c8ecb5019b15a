"""What `flowsieve adapt` gains and costs on a network that the bundle was not trained on.

    python -m benchmarks.detection.adaptation ../shared/data WORK [PART...]

Bundles trained without each network are kept in WORK, and used again.
"""

import argparse
import gzip
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from tests.support import small_office as office
from tests.support.traffic import START

from flowsieve.detection.bundle import Bundle, find_bundles
from flowsieve.flows.feeds.cic import FEATURES
from flowsieve_training.adaptation.adapt import adapt
from flowsieve_training.adaptation.user_flows import read_user_flows
from flowsieve_training.behaviour.captures import catalogue_entry
from flowsieve_training.datasets.loading import read_rows, read_split
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.datasets.traffic import read_traffic
from flowsieve_training.evaluation.metrics import recall_at
from flowsieve_training.evaluation.tables import Figures, percent
from flowsieve_training.recipe import load_recipe
from flowsieve_training.training import train

NETWORKS = {
    "2017": ("cicids2017", "cicids2017-corrected"),
    "2018": ("cse-cic-ids2018",),
    "DDoS2019": ("cic-ddos2019",),
}
LABELLED_FLOWS = 500
DRAWS = 3
# Each capture, and whether it is given with --trust-log.
CAPTURES = (
    ("m57-office", False),
    ("doh-normal", False),
    ("iot-home-week", False),
    ("iot-home-week", True),
    ("mta-trickbot-week", False),
)


def trained(recipe_name, paths, folder):
    """Give a bundle trained on these paths, and its own test part."""
    recipe = load_recipe(recipe_name)
    split = read_split(recipe.data, recipe.split, paths)
    return Bundle.load(folder) if folder.exists() else train(
        recipe, split, folder
    ).bundle, split.test


def left_out(data, work):
    """Yield each network's name, a bundle without it, that bundle's test part, and its flows."""
    for name, folders in NETWORKS.items():
        home = [data / each for other in NETWORKS if other != name for each in NETWORKS[other]]
        bundle, test = trained("default", home, work / f"without-{name}")
        choice, inputs = load_recipe("default").data, bundle.manifest.inputs
        yield name, bundle, test, read_rows(choice, [data / folders[0]], inputs=inputs)


def write_flows(rows, path):
    columns = {
        FEATURES[given.name].spellings[0]: column
        for given, column in zip(rows.inputs, rows.features.T, strict=True)
    }
    labels = np.array(rows.label_names)[rows.labels]
    pyarrow.csv.write_csv(pa.table(columns | {"Label": labels}), path)
    return path


def rates(bundle, rows):
    """Give recall, the false-positive rate, and recall at 1% false positives."""
    score = bundle.score(rows.features_for(bundle.manifest.inputs)).score
    flagged, attack = score >= bundle.manifest.thresholds.attack, rows.labels > 0
    best = recall_at(0.01, score[~attack], score[attack])
    return np.array([flagged[attack].mean(), flagged[~attack].mean(), best])


def change(before, after):
    return f"{percent(before)} to {percent(after)}"


def labelled(data, work):
    lines = []
    for name, bundle, home, away in left_out(data, work):
        hashes, benign = row_hashes(away.features), away.labels == 0
        for mix, chances in {
            "at random": None,
            "half benign": 1 / np.bincount(benign)[1 * benign],
        }.items():
            results = []
            for seed in range(DRAWS):
                random = np.random.default_rng(seed)
                shares = None if chances is None else chances / chances.sum()
                drawn = random.choice(len(away), LABELLED_FLOWS, replace=False, p=shares)
                flows = read_user_flows(
                    bundle, [], [write_flows(away.take(drawn), work / "own.csv")]
                )
                new = adapt(bundle, flows, seed=seed).write(work / "adapted")
                rest = away.take(~np.isin(hashes, hashes[drawn]))
                results.append(
                    [rates(each, rows) for rows in (rest, home) for each in (bundle, new)]
                )
            was, now, home_was, home_now = np.mean(results, axis=0)
            best = np.array(results)[:, 1, 2]
            lines.append(
                (
                    f"{name}, {mix}",
                    f"{change(was[2], now[2])} ({percent(best.min())} at worst)",
                    *map(change, was[:2], now[:2], strict=True),
                    *map(change, home_was[:2], home_now[:2], strict=True),
                )
            )
    header = ("Left out", "Recall at 1% false positives", "Recall", "False positives")
    return Figures(
        "500 labelled flows", (*header, "Recall at home", "False positives at home"), lines
    )


def logged_line(name, bundle, log, rate, later, home, work):
    adapted = adapt(bundle, read_user_flows(bundle, [log]), max_fpr=rate)
    new, found = adapted.write(work / "adapted"), adapted.findings
    was, now, home_was, home_now = (rates(b, rows) for rows in (later, home) for b in (bundle, new))
    return (
        f"{name}, {found.figures.log_flows:,} flows",
        f"{rate:.1%}",
        f"{found.figures.in_incidents + found.figures.plain_attacks:,}",
        change(was[1], now[1]),
        change(home_was[0], home_now[0]),
        percent(found.figures.recall_cost) + (", refused" if found.objections else ""),
        change(was[0], now[0]),
    )


LOGGED = (
    *("Log", "Budget", "Set aside", "Later false positives"),
    *("Recall at home", "Estimated loss", "Recall there"),
)


def benign(data, work):
    """Two thirds of a network's benign flows are the log. Equal rows stay on one side."""
    lines = []
    for name, bundle, home, away in left_out(data, work):
        logged = (away.labels == 0) & (row_hashes(away.features) % 3 > 0)
        log = write_flows(away.take(logged), work / "log.csv")
        for rate in (0.001, 0.01):
            lines.append(logged_line(name, bundle, log, rate, away.take(~logged), home, work))
    return Figures("Benign CIC flows", LOGGED, lines)


def alerts(bundle, logs, home):
    """Give the source of each incident of medium severity or above, with the flows judged."""
    traffic = read_traffic(bundle, logs, home)
    return [each["source"] for each in traffic.incidents if each["severity"] != "low"], traffic


def next_day_line(name, first, later, planted, work, home=(), *, trust_log=False):
    """`planted` has attacks by their source, which are added to the later flows."""
    old = Bundle.load(find_bundles("portable")[0])
    adapted = adapt(old, read_user_flows(old, [first], home=home), trust_log=trust_log)
    attacks = office.write_log(work / "attacks.csv", *planted.values())
    columns = []
    for bundle in (old, adapted.write(work / "adapted")):
        own, traffic = alerts(bundle, [later], home)
        found = planted.keys() & set(alerts(bundle, [later, attacks], home)[0])
        flagged = percent(np.mean(traffic.score >= bundle.manifest.thresholds.attack))
        columns.append((len(own), flagged, len(found)))
    figures, refused = adapted.findings.figures, ", refused" * bool(adapted.findings.objections)
    line = (
        name + ", trusted" * trust_log,
        *(f"{before} to {after}" for before, after in zip(*columns, strict=True)),
        percent(figures.recall_cost) + refused,
    )
    print(*line, sep=" | ", file=sys.stderr, flush=True)
    return line


def next_day(data, work):
    """An invented office's two days, and real captures cut in two by time."""
    days = [office.write_log(work / f"{day}.csv", office.ordinary_day(day)) for day in (0, 1)]
    lines = [next_day_line("Invented office", *days, office.attacks(1), work)]
    halves = [work / "first.parquet", work / "later.parquet"]
    for name, trust_log in CAPTURES:
        capture = data.parent / "networks" / f"{name}.parquet"
        flows = pyarrow.parquet.read_table(capture).drop_columns("label")
        start = flows["start"].cast(pa.int64()).to_numpy() / 1e6
        middle = np.median(start)
        for half, rows in zip(halves, (start < middle, start >= middle), strict=True):
            pyarrow.parquet.write_table(flows.filter(rows), half)
        planted = {
            source: [each | {"start": each["start"] - START + middle} for each in records]
            for source, records in office.attacks(0).items()
        }
        home = catalogue_entry(capture)["home"]
        lines.append(next_day_line(name, *halves, planted, work, home, trust_log=trust_log))
    header = ("Log", "Later alerts", "Later flows called attacks", "Of 6 planted attacks, found")
    return Figures("The next day", (*header, "Estimated loss"), lines)


def million(data, work):
    """Repeat a file's flows, their durations and times shifted, and run the command on them."""
    random, count = np.random.default_rng(0), 1_000_000
    shipped = Bundle.load(find_bundles("cic")[0])
    choice, inputs = load_recipe("default").data, shipped.manifest.inputs
    rows = read_rows(choice, [data / "cicids2017"], inputs=inputs)
    rows = rows.take(random.integers(len(rows), size=count))
    rows.features[:, [each.name for each in inputs].index("flow_duration")] += random.random(count)
    write_flows(rows, work / "million.csv")

    lines = gzip.decompress((data / "zeek/ctu-010.conn.log.labeled.gz").read_bytes()).splitlines()
    records = [line.partition(b"\t") for line in lines if not line.startswith(b"#")]
    with (work / "million.log").open("wb") as log:
        log.write(b"\n".join(line for line in lines[:8] if line.startswith(b"#")) + b"\n")
        for number in range(count):
            start, _, rest = records[number % len(records)]
            log.write(b"%.6f\t%s\n" % (float(start) + number // len(records), rest))

    results = []
    for bundle, mode, file in (
        ("portable", "--benign", "million.log"),
        ("cic", "--data", "million.csv"),
    ):
        command = ["adapt", bundle, mode, work / file, "--out", work / "adapted", "--force"]
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        flowsieve = Path(sys.executable).with_name("flowsieve")
        subprocess.run([flowsieve, *command], check=True, capture_output=True)
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        results.append(
            (f"{bundle} {mode}", f"{cpu:.0f}", f"{wall:.0f}", f"{after.ru_maxrss >> 10}")
        )
    return Figures("A million flows", ("", "CPU s", "Wall s", "Peak MB so far"), results)


def main():
    parts = {each.__name__: each for each in (next_day, labelled, benign, million)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        print(parts[name](args.data, args.work).markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
