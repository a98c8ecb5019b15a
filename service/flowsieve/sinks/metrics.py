"""Prometheus metrics of incidents and their delivery."""

from collections import Counter as Tallies
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from flowsieve.incidents.aggregator import Aggregator
from flowsieve.incidents.incident import SEVERITIES, Record
from flowsieve.incidents.rows import FAMILIES

OPENED = Counter("flowsieve_incidents", "Incidents opened.", ["family"])
OPEN = Gauge(
    "flowsieve_open_incidents",
    "Incidents that are open now.",
    ["family", "severity"],
    multiprocess_mode="livesum",
)
SILENCED = Counter(
    "flowsieve_allowed_flows", "Flows that the allow-list kept out of incidents.", ["family"]
)
UNCOUNTED = Counter(
    "flowsieve_uncounted_flows", "Notable flows that count towards no incident.", ["reason"]
)
DELIVERED = Counter("flowsieve_sink_delivered_alerts", "Alerts that a sink took.", ["sink"])
FAILURES = Counter("flowsieve_sink_failures", "Attempts to deliver that failed.", ["sink"])
DROPPED = Counter("flowsieve_sink_dropped_alerts", "Alerts given up.", ["sink", "reason"])
WAITING = Gauge(
    "flowsieve_sink_waiting_alerts", "Alerts in the spool.", ["sink"], multiprocess_mode="livesum"
)

for _family in FAMILIES:
    OPENED.labels(_family)
    SILENCED.labels(_family)
for _reason in ("resent", "forgotten", "overload", "failure"):
    UNCOUNTED.labels(_reason)


def record(notices: Iterable[Record]) -> None:
    for notice in notices:
        if notice["event"] == "opened":
            OPENED.labels(notice["family"]).inc()


def show(aggregators: Iterable[Aggregator]) -> None:
    """Export what these aggregators have counted since the last call, and what is open."""
    open_now: Tallies[tuple[str, str]] = Tallies()
    for aggregator in aggregators:
        open_now += aggregator.open_counts()
        for counter, counts in ((SILENCED, aggregator.silenced), (UNCOUNTED, aggregator.uncounted)):
            for label, count in counts.items():
                counter.labels(label).inc(count)
            counts.clear()
    for labels in SEVERITIES:
        OPEN.labels(*labels).set(open_now[labels])
