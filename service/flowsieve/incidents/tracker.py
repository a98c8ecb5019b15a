"""Group evidence into incidents and leads, in bounded memory.

Only the flows' own times are used, so a replay gives the same incidents as a live feed.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from flowsieve.context.addresses import parse_addresses
from flowsieve.context.keys import Keys, distinct, mix
from flowsieve.context.name_events import SensorAlert
from flowsieve.context.records import DNS_PORT, Records
from flowsieve.incidents import grouping
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.changes import Changes, Record
from flowsieve.incidents.kinds import CONTROL_FAMILIES, KINDS, SURE_SCORE
from flowsieve.incidents.leads import Leads
from flowsieve.incidents.reasons import BACKGROUND_RULE, VERDICT_RULE
from flowsieve.incidents.selection import Evidence
from flowsieve.incidents.summary import merged
from flowsieve.incidents.suspects import ATTACK_TYPE, BEHAVIOUR, FACT, VERDICT, Suspects
from flowsieve.incidents.tracked import Incident
from flowsieve.schema import FAMILIES, Family

MOST_ACTIVE = 2000
"""For each family. Past it, further subjects share one incident and displace none."""
_SHARED_SUBJECT = 1
# Past this many hosts with one controller, the rest share an incident.
_MOST_FOR_A_SERVICE = 10
_MOST_WAITING, _MOST_HELD, _MOST_HELD_IN_A_GROUP = 50_000, 200_000, 20_000
_MOST_GROUPS, _MOST_SERVICES, _MOST_ALERTED_HOSTS, _MOST_HOURS = 256, 16, 20_000, 10_000
# A sensor alert of this severity or graver lifts a lead of this suspicion between its hosts.
_LIFTING_SEVERITY, _LIFTED_SUSPICION = 2, 0.1

Key = tuple[str, int]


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
        self._incidents: dict[tuple[str, Family, int], list[Incident]] = {}
        self._active: Counter[Family] = Counter()
        self._hosts_by_service: Counter[Key] = Counter()
        self._held: OrderedDict[Key, Suspects] = OrderedDict()
        """Groups of flows that are not yet enough, the least recent first."""
        self._held_rows = 0
        self._unaddressed: Counter[int] = Counter()
        self._alerts: OrderedDict[Key, dict[str, int]] = OrderedDict()
        self._alerted_pairs: OrderedDict[tuple[str, int, int], None] = OrderedDict()
        self._leads = Leads()
        self._changed: dict[str, Incident] = {}
        self._retired: list[Incident] = []

    def add(self, evidence: Evidence) -> None:
        self.uncounted += Counter(resent=evidence.resent)
        if len(evidence):
            self._waiting[evidence.site].append(evidence)
            self._waiting_rows += len(evidence) + 16
            if self._waiting_rows > _MOST_WAITING:
                self._count_waiting()

    def take_changes(self) -> Changes:
        self._count_waiting()
        changed, retired = list(self._changed.values()), self._retired
        self._changed, self._retired = {}, []
        changed.sort(key=lambda incident: (incident.summary.first, incident.id))
        states: dict[tuple[str, str], bytes | None]
        states = {(each.site, each.id): msgspec.msgpack.encode(each) for each in changed}
        states |= {(each.site, each.id): None for each in retired}
        return Changes([each.record() for each in changed], *self._leads.take_changes(), states)

    def restore(self, states: Iterable[bytes]) -> None:
        for state in states:
            self._register(msgspec.msgpack.decode(state, type=Incident))

    def adopt(self, record: Record) -> None:
        """Let further flows join an incident of which only the record is known."""
        evidence, stand_in = record["evidence"], Suspects.blank(1).rows
        for end in ("source", "destination"):
            commonest = next(iter(evidence[f"top_{end}s"]), None)
            stand_in[end], stand_in[f"{end}_high"] = parse_addresses([commonest])
        stand_in["family"] = FAMILIES.index(record["family"])
        stand_in["is_probe"] = BACKGROUND_RULE in evidence["rules"]
        stand_in["source_is_home"] = record["source"] is not None and not stand_in["is_probe"]
        incident = Incident.from_record(record, int(grouping.subject_keys(stand_in)[0]))
        known = self._incidents.get((incident.site, incident.family, incident.subject), [])
        if all(each.id != incident.id for each in known):
            self._register(incident)

    def _count_waiting(self) -> None:
        waiting, self._waiting, self._waiting_rows = self._waiting, defaultdict(list), 0
        for site, parts in waiting.items():
            for part in parts:
                self._unaddressed.update(part.unaddressed)
            alerts = [alert for part in parts for alert in part.alerts]
            self._note_alerts(site, alerts)
            self._count(site, Suspects.join([part.suspects for part in parts]).in_time_order())
            if self._alerted_pairs:
                self._lift_leads(site)
            self._withdraw_software(site, np.concatenate([part.software for part in parts]))
            self._leads.trim()
        for hour in list(self._unaddressed)[:-_MOST_HOURS]:
            del self._unaddressed[hour]

    def _count(self, site: str, suspects: Suspects) -> None:
        if self.allow:
            silenced = grouping.allowed(self.allow, site, suspects)
            counted = suspects.rows[silenced & (suspects.rows["score"] >= SURE_SCORE)]
            self.silenced.update(FAMILIES[place] for place in counted["family"].tolist())
            suspects = suspects[~silenced]
        rows = suspects.rows
        by_model = rows["basis"] == BEHAVIOUR
        control = grouping.of_family(rows, *CONTROL_FAMILIES)
        # One way, what passes between two outsiders is a reply to the site's NAT address.
        strangers = (
            ~rows["source_is_home"] & np.isnan(rows["packets_back"]) & (rows["home_hosts"] > 0)
        )
        outsiders = control & by_model & (grouping.is_inbound(rows) | strangers)
        leading = control & (by_model | (rows["basis"] == FACT)) & ~outsiders
        # A resolver passes on its clients' queries, and is not to blame for them.
        forwarded = control & (rows["port"] == DNS_PORT) & (rows["source_is_resolver"] > 0)
        self._leads.add(site, suspects[leading & (rows["by_conversation"] | ~rows["is_attack"])])
        attacks = suspects[rows["is_attack"] & ~outsiders & ~forwarded]
        rows = attacks.rows
        subjects = grouping.subject_keys(rows)
        conversations = grouping.conversation_keys(rows) * rows["by_conversation"]
        keys = mix(subjects, rows["family"], rows["basis"], conversations)
        attacks.rows["group"] = keys
        accepted: defaultdict[tuple[Family, int], list[Suspects]] = defaultdict(list)
        for group, places in grouping.groups(keys):
            family, subject = FAMILIES[rows["family"][places[0]]], int(subjects[places[0]])
            for episode in grouping.episodes(attacks[places], KINDS[family].gap):
                incident = self._near(site, family, subject, episode)
                if incident and group in incident.groups:
                    accepted[family, subject].append(episode)
                elif enough := self._hold((site, group), episode, KINDS[family].gap):
                    accepted[family, subject].append(enough)
        self._open_or_extend(site, accepted)
        while self._held_rows > _MOST_HELD:
            _, forgotten = self._held.popitem(last=False)
            self._held_rows -= len(forgotten) + 4
            self.uncounted["forgotten"] += len(forgotten)

    def _open_or_extend(
        self, site: str, accepted: dict[tuple[Family, int], list[Suspects]]
    ) -> None:
        """Each incident is added to once, since that costs far more than a flow does."""
        joining: dict[str, tuple[Incident, list[Suspects]]] = {}
        for (family, subject), parts in accepted.items():
            for flows in grouping.episodes(Suspects.join(parts).in_time_order(), KINDS[family].gap):
                incident = self._near(site, family, subject, flows)
                incident = incident or self._incident_for(site, family, subject, flows)
                self._note_services(incident, flows.rows)
                joining.setdefault(incident.id, (incident, []))[1].append(flows)
        for incident, parts in joining.values():
            self._add_to(incident, Suspects.join(parts).in_time_order())
        if any(family in ("dos", "scan") for family, _ in accepted):
            self._withdraw_parts_of_floods(site)

    def _hold(self, key: Key, flows: Suspects, gap: float) -> Suspects | None:
        """Give the group's flows once they are enough, and keep them until then."""
        start = flows.rows["start"][0]
        if (earlier := self._held.pop(key, None)) is not None:
            self._held_rows -= len(earlier) + 4
            flows = Suspects.join([earlier, flows]).in_time_order()
        for episode in grouping.episodes(flows, gap):
            times = episode.rows["start"]
            if times[0] <= start <= times[-1] and grouping.are_enough(
                episode.rows, self._unaddressed
            ):
                return episode
        # A copy, since a slice would keep its whole batch in memory.
        recent = np.flatnonzero(flows.rows["start"] >= min(start, flows.rows["start"][-1]) - gap)
        self._held[key] = held = flows[recent[-_MOST_HELD_IN_A_GROUP:]]
        self._held_rows += len(held) + 4
        return None

    def _near(self, site: str, family: Family, subject: int, flows: Suspects) -> Incident | None:
        first, last = flows.rows["start"][[0, -1]].tolist()
        known = self._incidents.get((site, family, subject), [])
        return next((each for each in known if each.is_near(first, last)), None)

    def _incident_for(self, site: str, family: Family, subject: int, flows: Suspects) -> Incident:
        service = int(grouping.service_keys(flows.rows[:1])[0])
        first = float(flows.rows["start"][0])
        if (
            family in CONTROL_FAMILIES
            and self._hosts_by_service[site, service] >= _MOST_FOR_A_SERVICE
        ):
            subject = service
        elif self._active[family] >= MOST_ACTIVE and not self._retire_ended(site, family, first):
            subject = _SHARED_SUBJECT
        incident = self._near(site, family, subject, flows)
        if incident is None:
            incident = Incident.opened(site, family, subject, first)
            self._register(incident)
        return incident

    def _note_services(self, incident: Incident, rows: Records) -> None:
        """What rests on more than a conversation's behaviour is never taken for software."""
        services = grouping.service_keys(rows) * grouping.could_be_software(rows)
        for service in distinct(services)[:_MOST_SERVICES].tolist():
            if service not in incident.services and len(incident.services) < _MOST_SERVICES:
                incident.services.append(service)
                self._hosts_by_service[incident.site, service] += 1

    def _add_to(self, incident: Incident, flows: Suspects) -> None:
        rows, site = flows.rows, incident.site
        by_verdict = (rows["basis"] == VERDICT) | (rows["source"] == 0)
        background = grouping.is_background(rows)
        for rule, marked in (
            (VERDICT_RULE, by_verdict),
            (BACKGROUND_RULE, background),
            (None, ~by_verdict & ~background),
        ):
            if marked.any():
                incident.summary.add(flows if marked.all() else flows[marked], rule)
        incident.is_withdrawn = False
        groups = [*incident.groups, *distinct(rows["group"]).tolist()]
        incident.groups = list(dict.fromkeys(groups))[-_MOST_GROUPS:]
        if not incident.hosts:
            ends = ("source", "destination") if rows["destination_is_home"][0] else ("source",)
            incident.hosts = [int(rows[end][0]) for end in ends]
        self._show_alerts(incident)
        if incident.family in CONTROL_FAMILIES:
            keys = distinct(grouping.conversation_keys(rows)).tolist()
            self._leads.set_incident(site, keys, incident.id)
        self._changed[incident.id] = incident

    def _register(self, incident: Incident) -> None:
        known = self._incidents.setdefault((incident.site, incident.family, incident.subject), [])
        known.append(incident)
        self._active[incident.family] += 1
        self._hosts_by_service.update((incident.site, each) for each in incident.services)
        if len(known) > 3:
            self._retire(known[0])

    def _retire_ended(self, site: str, family: Family, now: float) -> bool:
        """Make room by letting go of incidents that no flow of this time could join."""
        ended = [
            each
            for each in self._of_site(site)
            if each.family == family and not each.is_near(now, now)
        ]
        for incident in ended:
            self._retire(incident)
        return bool(ended)

    def _retire(self, incident: Incident) -> None:
        key = incident.site, incident.family, incident.subject
        self._incidents[key] = [each for each in self._incidents[key] if each is not incident]
        if not self._incidents[key]:
            del self._incidents[key]
        self._active[incident.family] -= 1
        self._hosts_by_service -= Counter((incident.site, each) for each in incident.services)
        self._retired.append(incident)

    def _of_site(self, site: str) -> list[Incident]:
        return [each for key, known in self._incidents.items() if key[0] == site for each in known]

    def _withdraw_software(self, site: str, software: Keys) -> None:
        """The first hosts to get a new program look like bots until the others follow."""
        if not len(software):
            return
        common = set(software.tolist())
        for incident in self._of_site(site):
            if (
                incident.services
                and common.issuperset(incident.services)
                and not incident.is_withdrawn
            ):
                self._withdraw(incident)
        leads = {key: lead for key, lead in self._leads.by_key.items() if key[0] == site}
        latest = Suspects.join([lead.recent[-1:] for lead in leads.values()]).rows
        gone = np.isin(grouping.service_keys(latest), software) & grouping.could_be_software(latest)
        for key, is_gone in zip(leads, gone.tolist(), strict=True):
            if is_gone:
                self._leads.drop(key)

    def _withdraw_parts_of_floods(self, site: str) -> None:
        """A flood's first flows look like probes, and one to random ports looks like a scan."""
        incidents = [each for each in self._of_site(site) if not each.is_withdrawn]
        floods = {each.busiest("destinations"): each for each in incidents if each.family == "dos"}
        for incident in incidents if floods else ():
            flood = floods.get(incident.busiest("destinations"))
            if flood and incident.family == "scan" and incident.is_part_of(flood):
                self._withdraw(incident)

    def _withdraw(self, incident: Incident) -> None:
        incident.is_withdrawn, incident.groups = True, []
        self._changed[incident.id] = incident

    def _note_alerts(self, site: str, alerts: list[SensorAlert]) -> None:
        for alert, count in Counter(alerts).items():
            for host in (alert.source, alert.destination):
                earlier = self._alerts.pop((site, host), {})
                self._alerts[site, host] = merged(earlier, {alert.signature: count})
            if alert.severity <= _LIFTING_SEVERITY:
                self._alerted_pairs[site, *sorted((alert.source, alert.destination))] = None  # type: ignore[index]
        for recent in (self._alerts, self._alerted_pairs):
            while len(recent) > _MOST_ALERTED_HOSTS:
                recent.popitem(last=False)
        if alerts:
            hosts = {host for alert in alerts for host in (alert.source, alert.destination)}
            for incident in self._of_site(site):
                if not hosts.isdisjoint(incident.hosts):
                    self._show_alerts(incident)
                    self._changed[incident.id] = incident

    def _show_alerts(self, incident: Incident) -> None:
        for host in incident.hosts:
            for signature, count in self._alerts.get((incident.site, host), {}).items():
                incident.sensor_alerts[signature] = max(
                    incident.sensor_alerts.get(signature, 0), count
                )
        incident.sensor_alerts = merged(incident.sensor_alerts)

    def _lift_leads(self, site: str) -> None:
        for lead in list(self._leads.by_key.values()):
            if lead.site != site or lead.incident or lead.suspicion < _LIFTED_SUSPICION:
                continue
            row = lead.recent.rows[-1]
            pair = site, *sorted((int(row["source"]), int(row["destination"])))
            if pair in self._alerted_pairs:
                flows = lead.recent[np.arange(len(lead.recent))]
                flows.texts[:, ATTACK_TYPE] = flows.texts[-1, ATTACK_TYPE] or "beacon"
                flows.rows["by_conversation"] = False
                flows.rows["is_attack"] = True
                self._open_or_extend(site, {("botnet", int(row["source"])): [flows]})
