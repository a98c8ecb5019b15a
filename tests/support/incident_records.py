"""Invented records of incidents and leads, as the tracker hands them to the store."""

from flowsieve.incidents.changes import Changes
from flowsieve.times import iso_time

START = 1_767_225_600


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


def incident(number=0, sources=("10.0.0.66",), destinations=("10.0.0.9",), ports=(22,), **more):
    flows, at = more.get("flows", 100), more.pop("at", START + number)

    def only(values):
        return values[0] if len(values) == 1 else None

    def commonest(values):
        return {str(value): flows // len(values) for value in values[:5]}

    sample = {
        "id": f"F{number}",
        "start": iso_time(at),
        "source": next(iter(sources), None),
        "source_port": 40_000,
        "destination": next(iter(destinations), None),
        "destination_port": next(iter(ports), None),
        "protocol": "tcp",
        "verdict": "attack",
        "score": 0.99,
        "attack_type": "brute-force",
        "explanation": [{"field": "bytes_out", "value": 44, "typical": 76, "usual": [57, 3430]}],
        "community_id": "1:TuDVQe0MU3Y2+Y3L8s0z/xmHDDM=",
    }
    return {
        "id": f"{number:016x}",
        "status": "open",
        "site": None,
        "family": "brute-force",
        "attack_type": "brute-force",
        "technique": {"id": "T1110", "name": "Brute Force"},
        "severity": "high",
        "source": only(sources),
        "destination": only(destinations),
        "port": only(ports),
        "name": None,
        "first_seen": iso_time(at),
        "last_seen": iso_time(at + 60),
        "flows": flows,
        "reason": f"{only(sources)} guessed passwords: {flows} flows.",
        "evidence": {
            "rules": {"password-guessing": flows},
            "sources": len(sources),
            "destinations": len(destinations),
            "ports": len(ports),
            "top_sources": commonest(sources),
            "top_destinations": commonest(destinations),
            "top_ports": commonest(ports),
            "top_names": {more["name"]: flows} if more.get("name") else {},
            "protocols": {"tcp": flows},
            "packets": 14 * flows,
            "bytes": 2300 * flows,
            "unanswered_flows": 0,
            "attack_flows": flows,
            "attack_types": {"brute-force": flows},
            "models": {"portable 1": flows},
            "highest_score": 0.99,
            "timeline": {"step": 2, "counts": [[at + 2 * n, 3] for n in range(30)]},
            "gaps": [0.6] * 32,
            "sizes": [2300] * 32,
            "sensor_alerts": {},
        },
        "samples": [sample] * 3,
        **more,
    }


def lead(number=0, source="10.0.0.66", score=0.5, **more):
    return {
        "id": f"{number:016x}",
        "site": None,
        "source": source,
        "destination": "203.0.113.7",
        "port": 443,
        "protocol": "tcp",
        "name": "updates.example.net",
        "score": score,
        "family": "botnet",
        "attack_type": "beacon",
        "reason": f"{source} calls 203.0.113.7 at steady intervals.",
        "factors": ["steady intervals"],
        "flows": 12,
        "first_seen": iso_time(START),
        "last_seen": iso_time(START + 660),
        "incident": None,
        "timeline": {"step": 60, "counts": [[START, 1]]},
        "gaps": [60.0],
        "sizes": [480],
        **more,
    }


def commit(store, *incidents, **options):
    """Gives the events that were announced."""
    return [notice["event"] for notice in store.commit(Changes(list(incidents)), **options)]
