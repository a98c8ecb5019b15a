"""Reduce a batch's verdicts to the evidence that incidents and leads are made of."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.connections import by_name, counters_of
from flowsieve.context.context import Seen
from flowsieve.context.keys import Keys, mix
from flowsieve.context.name_events import SensorAlert
from flowsieve.context.records import DNS_PORT, HOUR, ICMP, ICMP6, UDP, Records, fill_endpoints
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.detector import Detector, score_rows, select_inputs
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts
from flowsieve.incidents import suspects as columns
from flowsieve.incidents.grouping import could_be_software, service_keys
from flowsieve.incidents.kinds import (
    BEHAVIOURS,
    DNS_TUNNEL,
    LISTED,
    OTHER_SURE_FLOWS,
    PROBE,
    SURE_SCORE,
    Behaviour,
)
from flowsieve.incidents.persistence import may_stand_out, promote_persistent_leads, standing_out
from flowsieve.incidents.sampling import ExplanationSampler, last_of_each
from flowsieve.incidents.suspects import ALONE, BEHAVIOUR, FACT, VERDICT, Suspects
from flowsieve.schema import FAMILIES

SOFTWARE_CLIENTS = 50
"""A service that answers this many of the site's hosts is taken for software."""
_LOWEST_LEAD_SCORE = 0.02
_LEAD_CALLS, _LEAD_SECONDS = 3, 600
_LONGEST_ID = 128
_BOTNET = FAMILIES.index("botnet")
_COUNTED_WHEN_SAMPLED = (FAMILIES.index("scan"), FAMILIES.index("dos"))

_Explain = Callable[[Suspects, Indexes], None]


@dataclass(slots=True)
class Evidence:
    site: str
    suspects: Suspects
    software: Keys
    """Services that have just reached `SOFTWARE_CLIENTS`."""
    alerts: list[SensorAlert]
    unaddressed: Counter[int]
    """How many flows had no addresses, by the hour since the epoch."""
    resent: int = 0

    def __len__(self) -> int:
        """A measure of the memory held, in rows."""
        return len(self.suspects) + len(self.software) + len(self.alerts) + len(self.unaddressed)


def has_evidence(verdicts: Verdicts, seen: Seen | None) -> bool:
    """A quick test for small batches. If it is false, `evidence_of` would find nothing."""
    if seen is None or not verdicts.manifest.reads_context:
        return True
    inputs = by_name(seen.inputs)
    # An unscored flow has NaN, which fails the comparison too.
    ordinary = (verdicts.score < _LOWEST_LEAD_SCORE) & (inputs["has_context"] > 0)
    ordinary &= inputs["service_answered_clients"] != SOFTWARE_CLIENTS
    notable = seen.is_listed | seen.flows["is_resent"] | may_stand_out(inputs)
    return bool(seen.alerts or len(seen.tunnel_queries) or (notable | ~ordinary).any())


def evidence_of(
    detector: Detector,
    verdicts: Verdicts,
    seen: Seen | None,
    site: str = "",
    sampler: ExplanationSampler | None = None,
) -> Evidence:
    """`site` is for records without addresses, which the context has not seen."""
    explain = partial((sampler or ExplanationSampler()).explain, site, verdicts)
    if seen is None:
        return _without_addresses(verdicts, site, explain)
    flows, inputs = seen.flows, by_name(seen.inputs)
    fresh = ~flows["is_resent"]
    behaviour = _behaviour(detector, verdicts, seen)
    found = [_contacts_with_listed(seen, fresh), _tunnel_queries(seen)]
    if verdicts.manifest.reads_context:
        found.append(
            _by_behaviour(behaviour, seen, fresh, explain if behaviour is verdicts else None)
        )
    else:
        own = _own_attacks(verdicts, behaviour, flows) & fresh
        found.append(_by_verdict(verdicts, flows, own.nonzero()[0], seen, explain))
        found.append(_by_behaviour(behaviour, seen, fresh & ~own, None))
    suspects = Suspects.join(found)
    now = time.time()
    suspects.rows["start"][np.isnan(suspects.rows["start"])] = now
    unaddressed = verdicts.flows.scorable & ((flows["source"] == 0) | (flows["destination"] == 0))
    return Evidence(
        seen.site,
        suspects,
        service_keys(flows[inputs["service_answered_clients"] == SOFTWARE_CLIENTS]),
        seen.alerts,
        _by_hour(flows["start"][unaddressed], now),
        len(fresh) - int(np.count_nonzero(fresh)),
    )


def _without_addresses(verdicts: Verdicts, site: str, explain: _Explain) -> Evidence:
    flows, now, rows = verdicts.flows, time.time(), verdicts.attack_rows
    suspects, hours = Suspects.blank(0), Counter({int(now // HOUR): 0})
    hours[int(now // HOUR)] = int(np.count_nonzero(flows.scorable))
    timed = "start" in flows.plan.columns
    if len(rows) or timed:
        records = counters_of(flows)
        if flows.endpoints:
            fill_endpoints(records, flows.endpoints)
        suspects = _by_verdict(verdicts, records, rows, None, explain)
        suspects.rows["start"][np.isnan(suspects.rows["start"])] = now
        hours = _by_hour(records["start"][flows.scorable], now) if timed else hours
    return Evidence(site, suspects, np.zeros(0, np.uint64), [], hours)


def _by_hour(starts: Any, now: float) -> Counter[int]:
    if not len(starts):
        return Counter()
    hours, counts = np.unique(np.where(np.isnan(starts), now, starts) // HOUR, return_counts=True)
    return Counter(dict(zip(map(int, hours), counts.tolist(), strict=True)))


def _behaviour(detector: Detector, verdicts: Verdicts, seen: Seen) -> Verdicts:
    """What the behaviour model says, also of sampled flows and of another bundle's."""
    if verdicts.manifest.reads_context and verdicts.flows.sampled is None:
        return verdicts
    bundle = verdicts.bundle if verdicts.manifest.reads_context else detector.behaviour_bundle
    features = select_inputs(bundle, seen.inputs)
    wanted = verdicts.flows.scorable if verdicts.manifest.reads_context else False
    scores = score_rows(bundle, features, wanted | (by_name(seen.inputs)["has_context"] > 0))
    return Verdicts(verdicts.flows, bundle, scores, features)


def _own_attacks(verdicts: Verdicts, behaviour: Verdicts, flows: Records) -> Mask:
    """A flow counts once. Its own verdict yields to sure behaviour, unless it surely disagrees."""
    if verdicts.manifest.view == "portable":
        # Between known hosts, six counters are wrong too often to raise anything.
        return verdicts.is_attack & ~(behaviour.score >= 0)
    disagrees = _families(verdicts) != _families(behaviour)
    yields = (behaviour.score >= SURE_SCORE) & ~((verdicts.score >= SURE_SCORE) & disagrees)
    own: Mask = verdicts.is_attack & ~yields
    return own


def _families(verdicts: Verdicts) -> Indexes:
    families: Indexes = _class_table(verdicts.bundle)["family"][verdicts.attack_class]
    return families


def _by_verdict(
    verdicts: Verdicts, flows: Records, rows: Indexes, seen: Seen | None, explain: _Explain
) -> Suspects:
    suspects = _judged(verdicts, flows, rows, seen)
    suspects.rows["basis"] = ALONE if verdicts.manifest.view == "portable" else VERDICT
    suspects.rows["by_conversation"] = suspects.rows["is_probe"] = False
    explain(suspects, rows)
    return suspects


def _by_behaviour(
    behaviour: Verdicts, seen: Seen, free: Mask, explain: _Explain | None
) -> Suspects:
    adapted = bool(behaviour.manifest.provenance.adapted_from)
    noted = behaviour.score >= _LOWEST_LEAD_SCORE
    if not adapted:
        persistent = standing_out(by_name(seen.inputs))
        noted[persistent] = ~np.isnan(behaviour.score[persistent])
    (rows,) = (noted & free).nonzero()
    inputs = by_name(seen.inputs[rows])
    lasting = (inputs["calls"] >= _LEAD_CALLS) | (inputs["duration"] >= _LEAD_SECONDS)
    # Only the first calls and then a few are needed to rank a conversation.
    lasting &= (inputs["calls"] <= 32) | (inputs["calls"] % 8 == 0)
    may_lead = lasting & (inputs["destination_is_home"] <= inputs["source_is_home"])
    kept = behaviour.is_attack[rows] | may_lead
    rows, inputs = rows[kept], inputs[kept]
    suspects = _judged(behaviour, seen.flows, rows, seen)
    found = suspects.rows
    found["basis"] = np.where(inputs["has_context"] > 0, BEHAVIOUR, ALONE)
    found["family"][~found["is_attack"]] = _BOTNET
    if explain:
        explain(suspects, rows)
    promote_persistent_leads(suspects, inputs, adapted=adapted)
    counted = (found["sampling_rate"] == 0) | np.isin(found["family"], _COUNTED_WHEN_SAMPLED)
    # Stage 2 must name something, even for a flow that is none of its kinds.
    can_tunnel = (
        (found["port"] == DNS_PORT) | (found["protocol"] == ICMP) | (found["protocol"] == ICMP6)
    )
    counted &= ~found["is_tunnel"] | can_tunnel
    # A home resolver's or server's many clients would crowd real leads out.
    inside = found["destination_is_home"] & (found["port_is_proxy"] == 0)
    counted &= ~(inside & found["is_upload"])  # a backup
    counted &= ~inside | (found["score"] >= SURE_SCORE) | (found["is_attack"] & ~found["is_tunnel"])
    software = could_be_software(found) & (found["service_answered_clients"] >= SOFTWARE_CLIENTS)
    return suspects[counted & ~software]


def _judged(verdicts: Verdicts, flows: Records, rows: Indexes, seen: Seen | None) -> Suspects:
    suspects = _of_flows(flows, rows, seen)
    if not len(rows):
        return suspects
    found, manifest = suspects.rows, verdicts.manifest
    found["score"], found["confidence"] = verdicts.score[rows], verdicts.confidence[rows]
    found["is_attack"] = is_attack = verdicts.is_attack[rows]
    classes, table = verdicts.attack_class[rows], _class_table(verdicts.bundle)
    for field, values in table.items():
        found[field] = values[classes]
    names = np.array([*(each.name for each in manifest.classes), UNKNOWN], object)
    suspects.texts[is_attack, columns.ATTACK_TYPE] = names[classes[is_attack]]
    suspects.texts[:, columns.MODEL] = f"{manifest.name} {manifest.version}"
    # Any flow may become a sample, but in a large batch a spread of them is enough.
    if ids := verdicts.flows.table.ids:
        for at in _spread(found).tolist():
            given = ids[int(rows[at])]
            if given is not None:
                text = str(given).encode(errors="replace")[:_LONGEST_ID].decode(errors="ignore")
                suspects.texts[at, columns.RECORD_ID] = text
    return suspects


def _spread(found: Records) -> Indexes:
    if len(found) <= 256:
        return np.arange(len(found))
    rare = [
        last_of_each(mix(found[end], found["family"]))[:512] for end in ("source", "destination")
    ]
    return np.unique(np.concatenate([*rare, np.arange(0, len(found), len(found) // 128)]))


def _class_table(bundle: Bundle) -> dict[str, Any]:
    """Each field's value by class. The last is for the unknown class."""
    classes = [*((each.name, each.family) for each in bundle.manifest.classes), (UNKNOWN, UNKNOWN)]
    known = [BEHAVIOURS.get(name, Behaviour("unknown", OTHER_SURE_FLOWS)) for name, _ in classes]
    return {
        "family": np.array([FAMILIES.index(family) for _, family in classes]),
        "sure_flows": np.array([each.sure_flows for each in known]),
        "by_conversation": np.array([each.by_conversation for each in known]),
        "is_probe": np.array([name == PROBE for name, _ in classes]),
        "is_spraying": np.array([name == "password-spraying" for name, _ in classes]),
        "is_upload": np.array([name == "bulk-upload" for name, _ in classes]),
        "is_tunnel": np.array([name.endswith("-tunnel") for name, _ in classes]),
    }


def _of_flows(flows: Records, rows: Indexes, seen: Seen | None) -> Suspects:
    suspects = Suspects.blank(len(rows))
    if not len(rows):
        return suspects
    chosen = flows.take(rows)
    for field in columns.FLOW_FIELDS:
        suspects.rows[field] = chosen[field]
    if seen is not None:
        inputs = by_name(seen.inputs[rows])
        for field in columns.CONTEXT_FIELDS:
            suspects.rows[field] = inputs[field]
        if seen.names:
            suspects.texts[:, columns.NAME] = list(map(seen.names.get, chosen["name"].tolist()))
    return suspects


def _contacts_with_listed(seen: Seen, fresh: Mask) -> Suspects:
    """An answered contact between a home host and a listed peer. The home host is the subject."""
    (rows,) = (seen.is_listed & fresh).nonzero()
    inputs = by_name(seen.inputs[rows])
    answered = (inputs["has_failed"] == 0) & (inputs["packets_back"] + inputs["was_answered"] > 0)
    answered &= seen.flows["source_is_home"][rows] | seen.flows["destination_is_home"][rows]
    suspects = _of_flows(seen.flows, rows[answered & (inputs["is_reply"] == 0)], seen)
    found = suspects.rows
    inbound = found["destination_is_home"] & ~found["source_is_home"]
    _as_facts(suspects, LISTED)
    found["family"][inbound] = FAMILIES.index("unknown")
    return suspects


def _tunnel_queries(seen: Seen) -> Suspects:
    queries = seen.tunnel_queries
    suspects = Suspects.blank(len(queries))
    if len(queries):
        found = suspects.rows
        for field in set(columns.FLOW_FIELDS) & set(queries.dtype.names or ()):
            found[field] = queries[field]
        found["name"], found["calls"] = queries["domain"], queries["tunnel_queries"]
        found["protocol"], found["source_is_home"], found["packets_out"] = UDP, True, 1
        found["packets_back"], found["bytes_out"] = np.nan, queries["subdomain_length"]
        suspects.texts[:, columns.NAME] = list(map(seen.names.get, queries["domain"].tolist()))
        _as_facts(suspects, DNS_TUNNEL)
    return suspects


def _as_facts(suspects: Suspects, attack_type: str) -> None:
    found = suspects.rows
    found["basis"], found["family"] = FACT, _BOTNET
    for field in ("score", "confidence", "is_attack", "sure_flows", "by_conversation"):
        found[field] = 1
    suspects.texts[:, columns.ATTACK_TYPE] = attack_type
