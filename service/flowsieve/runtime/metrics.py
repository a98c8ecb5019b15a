"""The service's Prometheus metrics. No label ever holds a client's text."""

import os
from collections.abc import Iterable
from functools import cache

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)

from flowsieve.context.state import KINDS
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import VERDICTS, Verdicts
from flowsieve.runtime.state import Commit

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)

FLOWS = Counter("flowsieve_flows", "Records received, by verdict.", ["model", "verdict"])
ATTACKS = Counter("flowsieve_alerts", "Flows called attacks.", ["model", "attack_type"])
REQUESTS = Counter("flowsieve_requests", "Requests to /classify, by HTTP status.", ["status"])
REQUEST_SECONDS = Histogram(
    "flowsieve_request_duration_seconds", "Time to answer /classify.", buckets=_SECONDS
)
STAGE_SECONDS = Histogram(
    "flowsieve_stage_duration_seconds", "Time a batch spent in a step.", ["stage"], buckets=_SECONDS
)
BATCH_FLOWS = Histogram(
    "flowsieve_batch_flows", "Records in a batch.", buckets=(1, 4, 16, 64, 256, 1024, 4096, 16384)
)
LAST_FLOW = Gauge(
    "flowsieve_last_flow_timestamp_seconds", "When a flow was last scored.", multiprocess_mode="max"
)
MODEL_INFO = Gauge(
    "flowsieve_model_info",
    "1 for each loaded bundle, with the execution provider it really runs on.",
    ["model", "version", "provider"],
    multiprocess_mode="livemax",
)
READY = Gauge("flowsieve_ready", "1 while flows can be scored.", multiprocess_mode="livemostrecent")
RELOADS = Counter("flowsieve_reloads", "Attempts to swap the bundles.", ["outcome"])
FORGOTTEN = Counter("flowsieve_forgotten", "Summaries that the context evicted early.", ["kind"])
CONTEXT_CHECKPOINTS = Counter(
    "flowsieve_context_checkpoints", "Attempts to save the context.", ["outcome"]
)
INPUT_EVENTS = Counter(
    "flowsieve_input_events", "What the server's own inputs met.", ["input", "event"]
)

_STAGES = {name: STAGE_SECONDS.labels(name) for name in ("parse", "binary", "multiclass", "reply")}

# `labels` takes longer than the rest of counting does.
_flows = cache(FLOWS.labels)
_attacks = cache(ATTACKS.labels)
requests = cache(REQUESTS.labels)

for _status in (200, 400, 401, 403, 413, 415, 422, 429, 503):
    requests(_status)
for _outcome in ("loaded", "refused"):
    RELOADS.labels(_outcome)
for _outcome in ("saved", "failed"):
    CONTEXT_CHECKPOINTS.labels(_outcome)
for _kind in KINDS:
    FORGOTTEN.labels(_kind)


def observe_stage(name: str, seconds: float) -> None:
    _STAGES[name].observe(seconds)


def count_answers(seconds: list[float]) -> None:
    """Count requests that were answered 200, given how long each took."""
    requests(200).inc(len(seconds))
    for each in seconds:
        REQUEST_SECONDS.observe(each)


def count(verdicts: Verdicts) -> None:
    model = verdicts.manifest.name
    counts = verdicts.counts()
    for verdict, flows in counts.items():
        if flows:
            _flows(model, verdict).inc(flows)
    for attack_type, flows in verdicts.attack_counts().items():
        _attacks(model, attack_type).inc(flows)
    BATCH_FLOWS.observe(len(verdicts))
    # Alerts, other logs and unreadable records come from a blind sensor too.
    if counts["benign"] or counts["attack"]:
        LAST_FLOW.set_to_current_time()


def count_commit(commit: Commit) -> None:
    for metric, counts in (
        (FORGOTTEN, commit.forgotten),
        (CONTEXT_CHECKPOINTS, commit.checkpoints),
    ):
        for label, amount in counts.items():
            metric.labels(label).inc(amount)


def announce(loaded: Iterable[Bundle], retired: Iterable[Bundle] = ()) -> None:
    """Show which bundles serve, and start their counters at zero."""
    for value, bundles in enumerate((retired, loaded)):
        for bundle in bundles:
            manifest = bundle.manifest
            MODEL_INFO.labels(manifest.name, manifest.version, bundle.provider).set(value)
            for verdict in VERDICTS:
                _flows(manifest.name, verdict)
            for attack_type in (*(entry.name for entry in manifest.classes), UNKNOWN):
                _attacks(manifest.name, attack_type)


def exposition() -> bytes:
    """The text of a scrape, summed over all workers."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
