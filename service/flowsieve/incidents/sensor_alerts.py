"""A sensor's own recent alerts, such as Suricata's, as evidence for incidents and leads."""

from collections import Counter, OrderedDict

from flowsieve.context.name_events import SensorAlert
from flowsieve.incidents.leads import Lead
from flowsieve.incidents.summary import merged
from flowsieve.incidents.tracked import Incident

_MOST_KEPT = 20_000
# An alert of this severity or graver lifts a lead of this suspicion between its hosts.
_LIFTING_SEVERITY, _LIFTED_SUSPICION = 2, 0.1


class SensorAlerts:
    def __init__(self) -> None:
        self._by_host: OrderedDict[tuple[str, int], dict[str, int]] = OrderedDict()
        self._grave_pairs: OrderedDict[tuple[str, frozenset[int]], None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._by_host)

    def add(self, site: str, alerts: list[SensorAlert]) -> None:
        for alert, count in Counter(alerts).items():
            hosts = frozenset((alert.source, alert.destination))
            for host in hosts:
                earlier = self._by_host.pop((site, host), {})
                self._by_host[site, host] = merged(earlier, {alert.signature: count})
            if alert.severity <= _LIFTING_SEVERITY:
                self._grave_pairs[site, hosts] = None
        for recent in (self._by_host, self._grave_pairs):
            while len(recent) > _MOST_KEPT:
                recent.popitem(last=False)

    def show_in(self, incident: Incident) -> None:
        shown = incident.sensor_alerts
        for host in incident.hosts:
            for signature, count in self._by_host.get((incident.site, host), {}).items():
                shown[signature] = max(shown.get(signature, 0), count)
        incident.sensor_alerts = merged(shown)

    def lifts(self, lead: Lead) -> bool:
        row = lead.recent.rows[-1]
        hosts = frozenset((int(row["source"]), int(row["destination"])))
        return (lead.site, hosts) in self._grave_pairs and lead.suspicion >= _LIFTED_SUSPICION
