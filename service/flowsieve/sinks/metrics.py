"""Prometheus metrics of incidents and their delivery."""

from collections import Counter as Tallies
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES
from flowsieve.schema import FAMILIES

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
    "flowsieve_sink_waiting_alerts", "Alerts that wait.", ["sink"], multiprocess_mode="livesum"
)

for _family in FAMILIES:
    OPENED.labels(_family)
    SILENCED.labels(_family)
    for _severity in SEVERITIES:
        OPEN.labels(_family, _severity)
for _reason in ("resent", "forgotten", "overload", "failure"):
    UNCOUNTED.labels(_reason)


def count(
    notices: Iterable[Record],
    open_now: Tallies[tuple[str, str]],
    silenced: Tallies[str],
    uncounted: Tallies[str],
) -> None:
    """Export the result of a commit, and clear the tracker's two counters."""
    for notice in notices:
        if notice["event"] == "opened":
            OPENED.labels(notice["family"]).inc()
    for counter, counts in ((SILENCED, silenced), (UNCOUNTED, uncounted)):
        for label, flows in counts.items():
            counter.labels(label).inc(flows)
        counts.clear()
    for family in FAMILIES:
        for severity in SEVERITIES:
            OPEN.labels(family, severity).set(open_now[family, severity])
