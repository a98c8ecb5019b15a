"""A notice as one line of JSON: our own, Suricata EVE, or Elastic Common Schema."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from flowsieve.incidents.changes import Record

Format = Literal["json", "eve", "ecs"]

ECS_VERSION = "8.17.0"

# In the range that rule writers keep for local use. Receivers filter on these: never renumber.
_SIGNATURES = {
    "scan": (1_900_001, "Detection of a Network Scan"),
    "dos": (1_900_002, "Detection of a Denial of Service Attack"),
    "brute-force": (1_900_003, "Attempted User Privilege Gain"),
    "web-attack": (1_900_004, "Web Application Attack"),
    "botnet": (1_900_005, "Malware Command and Control Activity Detected"),
    "infiltration": (1_900_006, "A Network Trojan was detected"),
    "exploit": (1_900_007, "Attempted Administrator Privilege Gain"),
    "unknown": (1_900_008, "Potentially Bad Traffic"),
    "exfiltration": (1_900_009, "Large Scale Information Leak"),
    "lateral-movement": (1_900_010, "Misc Attack"),
}
_EVE_SEVERITY = {"critical": 1, "high": 1, "medium": 2, "low": 3}
_ECS_RISK = {"critical": 99, "high": 73, "medium": 47, "low": 21}
# Alerts that version 0.1 left waiting lack these.
_OPTIONAL = ("site", "attack_type", "name", "triage", "note", "allowed_by")
_ECS_LISTS = ("rules", "attack_types", "models", "top_names", "sensor_alerts")
_EVE_PROTOCOLS = {"ipv6-icmp": "IPv6-ICMP"}


def render(notice: Record, form: Format) -> bytes:
    return as_line(FORMATS[form](notice))


def as_line(value: object) -> bytes:
    """ASCII only, so that no text of a flow can break a line or steer a terminal."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _eve(notice: Record) -> Record:
    signature, category = _SIGNATURES[notice["family"]]
    technique, samples = notice["technique"] or {}, notice["samples"]
    protocol = _only_protocol(notice)
    metadata = {
        **{key: [notice[key]] for key in ("event", "status", "family", "flows", "reason")},
        **{key: [notice.get(key) or None] for key in _OPTIONAL},
        "incident_id": [notice["id"]],
        "first_seen": [_eve_time(notice["first_seen"])],
        "score": [notice["evidence"]["highest_score"]],
        "model": list(notice["evidence"]["models"]),
        "mitre_technique_id": [technique.get("id")],
        "mitre_technique_name": [technique.get("name")],
        "sample_flow_ids": [sample["id"] for sample in samples],
        "sample_community_ids": [sample["community_id"] for sample in samples],
    }
    return _without_blanks(
        {
            "timestamp": _eve_time(notice["last_seen"]),
            "event_type": "alert",
            "src_ip": notice["source"],
            "dest_ip": notice["destination"],
            "dest_port": notice["port"],
            "proto": protocol and _EVE_PROTOCOLS.get(protocol, protocol.upper()),
            "community_id": _community_id(notice),
            "alert": {
                "action": "allowed",
                "gid": 1,
                "signature_id": signature,
                "rev": 1,
                "signature": f"FLOWSIEVE {notice['family']} incident",
                "category": category,
                "severity": _EVE_SEVERITY[notice["severity"]],
                "metadata": {
                    key: [str(value) for value in values if value is not None]
                    for key, values in metadata.items()
                },
            },
        }
    )


def _ecs(notice: Record) -> Record:
    first, last = (datetime.fromisoformat(notice[key]) for key in ("first_seen", "last_seen"))
    evidence, technique = notice["evidence"], notice["technique"]
    risk = _ECS_RISK[notice["severity"]]
    return _without_blanks(
        {
            "@timestamp": notice["last_seen"],
            "ecs": {"version": ECS_VERSION},
            "message": notice["reason"],
            "event": {
                "id": notice["id"],
                "kind": "alert",
                "category": ["intrusion_detection", "network"],
                "type": ["info"],
                "action": f"incident-{notice['event']}",
                "module": "flowsieve",
                "dataset": "flowsieve.incident",
                "created": notice["time"],
                "start": notice["first_seen"],
                "end": notice["last_seen"],
                "duration": (last - first) // datetime.resolution * 1000,
                "severity": risk,
                "risk_score_norm": risk,
                "reason": notice["reason"],
            },
            "observer": {"product": "flowsieve", "type": "ids"},
            "rule": {"id": str(_SIGNATURES[notice["family"]][0]), "name": notice["family"]},
            "source": {
                "ip": notice["source"],
                "packets": evidence["packets"],
                "bytes": evidence["bytes"],
            },
            "destination": {"ip": notice["destination"], "port": notice["port"]},
            "network": {
                "transport": _only_protocol(notice),
                "community_id": _community_id(notice),
            },
            "related": {"ip": sorted({*evidence["top_sources"], *evidence["top_destinations"]})},
            "threat": technique
            and {
                "framework": "MITRE ATT&CK",
                "technique": {"id": [technique["id"]], "name": [technique["name"]]},
            },
            # Elasticsearch makes a field of every key and fixes its type at first sight, so
            # neither addresses nor the mixed values of explanations go in as objects.
            "flowsieve": {
                **{key: notice[key] for key in ("status", "family", "flows")},
                **{key: notice.get(key) or None for key in _OPTIONAL},
                **{key: value for key, value in evidence.items() if isinstance(value, int | float)},
                **{key: list(evidence.get(key, ())) for key in _ECS_LISTS},
                "samples": [
                    {**sample, "explanation": list(map(json.dumps, sample["explanation"] or ()))}
                    for sample in notice["samples"]
                ],
            },
        }
    )


def _community_id(notice: Record) -> str | None:
    return next((sample["community_id"] for sample in notice["samples"]), None)


def _only_protocol(notice: Record) -> str | None:
    protocols: list[str] = list(notice["evidence"]["protocols"])
    return protocols[0] if len(protocols) == 1 else None


def _eve_time(iso: str) -> str:
    return iso.replace("Z", "+0000")


def _without_blanks(record: dict[str, Any]) -> Record:
    pruned = {
        key: _without_blanks(value) if isinstance(value, dict) else value
        for key, value in record.items()
    }
    return {key: value for key, value in pruned.items() if value not in (None, [], {})}


FORMATS: dict[Format, Callable[[Record], Record]] = {"json": dict, "eve": _eve, "ecs": _ecs}
