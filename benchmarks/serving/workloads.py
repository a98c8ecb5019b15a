"""Real flows, in every body that the benchmarks send."""

import csv
import gzip
import io
import json
import math
import random
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa

from flowsieve import Detector

SHARED = Path(__file__).parents[3] / "shared"
ATTACK_SHARE = 0.2


def _number(text):
    try:
        return int(text)
    except ValueError:
        return float(text)


def _cic_records(name):
    """Records with every field that the meter writes, less the label."""
    with gzip.open(SHARED / "data/cicids2017" / name, "rt", errors="replace") as stream:
        header, *rows = csv.reader(stream)
    names = [name.strip() for name in header[:-1]]
    records = (dict(zip(names, map(_number, row[:-1]), strict=True)) for row in rows)
    # Not every peer takes Infinity or NaN.
    return [record for record in records if all(map(math.isfinite, record.values()))]


@cache
def _cic_mixture():
    benign = _cic_records("benign-week.csv.gz")
    attacks = _cic_records("attacks.csv.gz")
    generator = random.Random(0)
    share = ATTACK_SHARE / (1 - ATTACK_SHARE)
    mixture = benign + generator.sample(attacks, int(len(benign) * share))
    generator.shuffle(mixture)
    return mixture


def repeated(items, count, skip=0):
    return list(islice(cycle(items), skip, skip + count))


def cic_flows(count, skip=0):
    """CICIDS2017 flows, a fifth of them attacks."""
    return repeated(_cic_mixture(), count, skip)


@cache
def scored_fields():
    """The names, in these records, of the `cic` bundle's inputs."""
    plan = Detector.load("cic", "cpu").classify(cic_flows(1)).flows.plan
    return [plan.spelling(name) for name in plan.scored]


def as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def as_tensor(records):
    """The Open Inference Protocol's body. The client has picked and ordered the inputs."""
    fields = scored_fields()
    values = [record[name] for record in records for name in fields]
    shape = [len(records), len(fields)]
    tensor = {"name": "features", "datatype": "FP32", "shape": shape, "data": values}
    return as_json({"inputs": [tensor]})


def as_csv(records, fields=None):
    text = io.StringIO()
    writer = csv.DictWriter(text, fields or list(records[0]), extrasaction="ignore")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def as_arrow(records, fields=None, kind=None):
    names = fields or list(records[0])
    table = pa.table({name: pa.array([float(r[name]) for r in records], kind) for name in names})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
