"""Write `state/` and `expected.json` from invented traffic.

Run it in a checkout of commit 58b342e, with that checkout's root and `service/` on PYTHONPATH.
Two servers share the folder, and both of their sinks are down.
"""

import json
from pathlib import Path

from flowsieve.alerts.evidence import evidence_of
from flowsieve.alerts.service import Alerting
from flowsieve.alerts.settings import AlertSettings
from tests.alerts import traffic
from tests.alerts.receivers import eventually, webhook

here = Path(__file__).parent
feeds = {
    "serve-8000": [traffic.judged(traffic.MIXED)],
    "serve-8001": [
        traffic.judged(traffic.spoofed_flood(1200)),
        traffic.judged(traffic.cic_records(1), family="exploit"),
    ],
}
with webhook(503) as hook:
    sinks = [hook.url, "eve+file:/no/such/folder/eve.json"]
    settings = AlertSettings(alerts=sinks, state_dir=here / "state")
    servers = [Alerting(settings, name) for name in feeds]
    for server, batches in zip(servers, feeds.values(), strict=True):
        server.start()
        server.submit(evidence_of(batches))
    incidents = [each for server in servers for each in eventually(server.incidents)]
    for server in servers:
        server.close(30)
(here / "expected.json").write_text(json.dumps({"sinks": sinks, "incidents": incidents}) + "\n")
