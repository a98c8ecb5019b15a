"""Group evidence into incidents and leads, in bounded memory.

Only the flows' own times are used, so a replay gives the same incidents as a live feed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from flowsieve.context.addresses import parse_addresses
from flowsieve.context.keys import distinct, mix
from flowsieve.context.name_events import SensorAlert
from flowsieve.context.networks import home_ranges
from flowsieve.context.records import DNS_PORT
from flowsieve.incidents import grouping
from flowsieve.incidents.active import ActiveIncidents
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.changes import Changes, Record
from flowsieve.incidents.kinds import CONTROL_FAMILIES, KINDS, SURE_SCORE
from flowsieve.incidents.leads import Leads
from flowsieve.incidents.pending import PendingGroups
from flowsieve.incidents.reasons import BACKGROUND_RULE
from flowsieve.incidents.selection import Evidence
from flowsieve.incidents.sensor_alerts import SensorAlerts
from flowsieve.incidents.suspects import ATTACK_TYPE, BEHAVIOUR, FACT, Suspects
from flowsieve.incidents.tracked import Incident
from flowsieve.schema import FAMILIES, Family

_MOST_WAITING = 50_000

BySubject = dict[tuple[Family, int], list[Suspects]]


class Tracker:
    """Synchronous, and not thread-safe. It touches no file, sink or metric."""

    def __init__(self) -> None:
        self.allow: Sequence[Entry] = ()
        self.silenced: Counter[str] = Counter()
        """Flows that the allow-list kept out of incidents, by family."""
        self.uncounted: Counter[str] = Counter()
        """Flows that were `resent`, or `forgotten` for want of room outside any incident."""
        self._waiting: defaultdict[str, list[Evidence]] = defaultdict(list)
        self._waiting_rows = 0
        self._pending = PendingGroups()
        self._active = ActiveIncidents()
        self._alerts = SensorAlerts()
        self._leads = Leads()

    def add(self, evidence: Evidence) -> None:
        self.uncounted += Counter(resent=evidence.resent)
        if len(evidence):
            self._waiting[evidence.site].append(evidence)
            self._waiting_rows += len(evidence) + 16
            if self._waiting_rows > _MOST_WAITING:
                self._count_waiting()

    def take_changes(self) -> Changes:
        self._count_waiting()
        changed, retired = list(self._active.changed.values()), self._active.retired
        self._active.changed, self._active.retired = {}, []
        changed.sort(key=lambda incident: (incident.summary.first, incident.id))
        states: dict[tuple[str, str], bytes | None]
        states = {(each.site, each.id): msgspec.msgpack.encode(each) for each in changed}
        states |= {(each.site, each.id): None for each in retired}
        return Changes([each.record() for each in changed], *self._leads.take_changes(), states)

    def restore(self, states: Iterable[bytes]) -> None:
        for state in states:
            self._active.register(msgspec.msgpack.decode(state, type=Incident))

    def adopt(self, record: Record) -> None:
        """Let further flows join an incident of which only the record is known."""
        evidence, stand_in = record["evidence"], Suspects.blank(1).rows
        for end in ("source", "destination"):
            address = parse_addresses([next(iter(evidence[f"top_{end}s"]), None)])
            stand_in[end], stand_in[f"{end}_high"] = address
        is_private = home_ranges(()).kinds_of(stand_in["source"], stand_in["source_high"]) != 0
        stand_in["family"] = FAMILIES.index(record["family"])
        stand_in["is_probe"] = BACKGROUND_RULE in evidence["rules"]
        stand_in["source_is_home"] = is_private & ~stand_in["is_probe"]
        subject = int(grouping.subject_keys(stand_in)[0])
        self._active.register(Incident.from_record(record, subject))

    def _count_waiting(self) -> None:
        waiting, self._waiting, self._waiting_rows = self._waiting, defaultdict(list), 0
        for site, parts in waiting.items():
            for part in parts:
                self._pending.unaddressed.update(part.unaddressed)
            self._note_alerts(site, [alert for part in parts for alert in part.alerts])
            if len(suspects := Suspects.join([part.suspects for part in parts])):
                self._count(site, self._not_allowed(site, suspects.in_time_order()))
            if self._alerts:
                self._lift_leads(site)
            if len(software := np.concatenate([part.software for part in parts])):
                self._active.withdraw_software(site, software)
                self._leads.drop_software(site, software)
            self._leads.trim()
        self.uncounted += Counter(forgotten=self._pending.trim())

    def _not_allowed(self, site: str, suspects: Suspects) -> Suspects:
        if not self.allow:
            return suspects
        silenced = grouping.allowed(self.allow, site, suspects)
        counted = suspects.rows[silenced & (suspects.rows["score"] >= SURE_SCORE)]
        self.silenced.update(FAMILIES[place] for place in counted["family"].tolist())
        return suspects[~silenced]

    def _count(self, site: str, suspects: Suspects) -> None:
        rows = suspects.rows
        by_model = rows["basis"] == BEHAVIOUR
        control = grouping.of_family(rows, *CONTROL_FAMILIES)
        # One way, what passes between two outsiders is a reply to the site's NAT address.
        one_way = np.isnan(rows["packets_back"])
        strangers = ~rows["source_is_home"] & one_way & (rows["home_hosts"] > 0)
        outsiders = control & by_model & (grouping.is_inbound(rows) | strangers)
        leading = control & (by_model | (rows["basis"] == FACT)) & ~outsiders
        # A resolver passes on its clients' queries, and is not to blame for them.
        forwarded = control & (rows["port"] == DNS_PORT) & (rows["source_is_resolver"] > 0)
        self._leads.add(site, suspects[leading & (rows["by_conversation"] | ~rows["is_attack"])])
        attacks = suspects[rows["is_attack"] & ~outsiders & ~forwarded]
        self._open_or_extend(site, self._enough(site, attacks))

    def _enough(self, site: str, attacks: Suspects) -> BySubject:
        """The flows of groups that are enough for an incident. The others wait for more."""
        rows = attacks.rows
        subjects = grouping.subject_keys(rows)
        conversations = grouping.conversation_keys(rows) * rows["by_conversation"]
        rows["group"] = keys = mix(subjects, rows["family"], rows["basis"], conversations)
        accepted: BySubject = defaultdict(list)
        for group, places in grouping.groups(keys):
            family, subject = FAMILIES[rows["family"][places[0]]], int(subjects[places[0]])
            for episode in grouping.episodes(attacks[places], KINDS[family].gap):
                incident = self._active.near(site, family, subject, episode.rows)
                if incident and group in incident.groups:
                    accepted[family, subject].append(episode)
                elif enough := self._pending.add(site, group, episode, KINDS[family].gap):
                    accepted[family, subject].append(enough)
        return accepted

    def _open_or_extend(self, site: str, accepted: BySubject) -> None:
        """Each incident is added to once, since that costs far more than a flow does."""
        joining: dict[str, tuple[Incident, list[Suspects]]] = {}
        for (family, subject), parts in accepted.items():
            for flows in grouping.episodes(Suspects.join(parts).in_time_order(), KINDS[family].gap):
                incident = self._active.find_or_open(site, family, subject, flows.rows)
                joining.setdefault(incident.id, (incident, []))[1].append(flows)
        for incident, parts in joining.values():
            flows = Suspects.join(parts).in_time_order()
            incident.add(flows)
            self._alerts.show_in(incident)
            self._active.changed[incident.id] = incident
            if incident.family in CONTROL_FAMILIES:
                keys = distinct(grouping.conversation_keys(flows.rows)).tolist()
                self._leads.set_incident(site, keys, incident.id)
        for incident, _ in joining.values():
            for absorbed, kept in self._active.join_neighbours(incident):
                self._leads.move(absorbed.id, kept.id)
        if any(family in ("dos", "scan") for family, _ in accepted):
            self._active.withdraw_parts_of_floods(site)

    def _note_alerts(self, site: str, alerts: list[SensorAlert]) -> None:
        self._alerts.add(site, alerts)
        hosts = {host for alert in alerts for host in (alert.source, alert.destination)}
        for incident in self._active.of_site(site) if hosts else ():
            if not hosts.isdisjoint(incident.hosts):
                self._alerts.show_in(incident)
                self._active.changed[incident.id] = incident

    def _lift_leads(self, site: str) -> None:
        for lead in list(self._leads.by_key.values()):
            if lead.site == site and not lead.incident and self._alerts.lifts(lead):
                flows = lead.recent[np.arange(len(lead.recent))]
                flows.texts[:, ATTACK_TYPE] = flows.texts[-1, ATTACK_TYPE] or "beacon"
                flows.rows["by_conversation"], flows.rows["is_attack"] = False, True
                self._open_or_extend(site, {("botnet", int(flows.rows["source"][-1])): [flows]})
