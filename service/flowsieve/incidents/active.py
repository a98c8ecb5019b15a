"""The incidents that flows may still join, and which of them have changed."""

from collections import Counter

from flowsieve.context.keys import Keys, distinct
from flowsieve.context.records import Records
from flowsieve.incidents import grouping
from flowsieve.incidents.kinds import CONTROL_FAMILIES
from flowsieve.incidents.tracked import Incident
from flowsieve.schema import Family

MOST_ACTIVE = 2000
"""For each family. Past it, further subjects share one incident and displace none."""
_SHARED_SUBJECT = 1
# Past this many hosts with one controller, the rest share an incident.
_MOST_FOR_A_SERVICE = 10
_MOST_FOR_A_SUBJECT, _MOST_SERVICES = 3, 16


class ActiveIncidents:
    def __init__(self) -> None:
        self.changed: dict[str, Incident] = {}
        self.retired: list[Incident] = []
        self._by_subject: dict[tuple[str, Family, int], list[Incident]] = {}
        self._by_family: Counter[Family] = Counter()
        self._by_service: Counter[tuple[str, int]] = Counter()

    def of_site(self, site: str) -> list[Incident]:
        return [each for key, known in self._by_subject.items() if key[0] == site for each in known]

    def near(self, site: str, family: Family, subject: int, rows: Records) -> Incident | None:
        """The incident that these flows, which are in time order, would join."""
        first, last = float(rows["start"][0]), float(rows["start"][-1])
        known = self._by_subject.get((site, family, subject), [])
        return next((each for each in known if each.is_near(first, last)), None)

    def find_or_open(self, site: str, family: Family, subject: int, rows: Records) -> Incident:
        first, incident = float(rows["start"][0]), self.near(site, family, subject, rows)
        if incident is None:
            service = int(grouping.service_keys(rows[:1])[0])
            is_common = self._by_service[site, service] >= _MOST_FOR_A_SERVICE
            if family in CONTROL_FAMILIES and is_common:
                subject = service
            elif self._by_family[family] >= MOST_ACTIVE and not self._make_room(
                site, family, first
            ):
                subject = _SHARED_SUBJECT
            incident = self.near(site, family, subject, rows)
        if incident is None:
            incident = Incident.opened(site, family, subject, first)
            self.register(incident)
        # What rests on more than a conversation's behaviour is never taken for software: 0.
        services = grouping.service_keys(rows) * grouping.could_be_software(rows)
        self._add_services(incident, distinct(services)[:_MOST_SERVICES].tolist())
        return incident

    def register(self, incident: Incident) -> None:
        known = self._by_subject.setdefault(incident.key, [])
        if any(each.id == incident.id for each in known):
            return
        known.append(incident)
        self._by_family[incident.family] += 1
        self._by_service.update((incident.site, each) for each in incident.services)
        if len(known) > _MOST_FOR_A_SUBJECT:
            self._retire(known[0])

    def join_neighbours(self, incident: Incident) -> list[tuple[Incident, Incident]]:
        """Late flows can fill the silence between two incidents. The earlier takes the later in.

        Gives each one that was taken in, with the one that took it.
        """
        known = [each for each in self._by_subject.get(incident.key, []) if not each.is_withdrawn]
        known.sort(key=lambda each: each.summary.first)
        joined, kept = [], None
        for later in known:
            if kept is None or not kept.is_near(later.summary.first, later.summary.last):
                kept = later
                continue
            kept.absorb(later)
            self._add_services(kept, later.services)
            self.changed[kept.id] = kept
            self.withdraw(later)
            self._retire(later)
            joined.append((later, kept))
        return joined

    def withdraw(self, incident: Incident) -> None:
        incident.is_withdrawn, incident.groups = True, []
        self.changed[incident.id] = incident

    def withdraw_software(self, site: str, services: Keys) -> None:
        """The first hosts to get a new program look like bots until the others follow."""
        common = set(services.tolist())
        for incident in self.of_site(site):
            explained = incident.services and common.issuperset(incident.services)
            if explained and not incident.is_withdrawn:
                self.withdraw(incident)

    def withdraw_parts_of_floods(self, site: str) -> None:
        """A flood's first flows look like probes, and one to random ports looks like a scan."""
        incidents = [each for each in self.of_site(site) if not each.is_withdrawn]
        floods = {each.busiest("destinations"): each for each in incidents if each.family == "dos"}
        for incident in incidents if floods else ():
            flood = floods.get(incident.busiest("destinations"))
            if flood and incident.family == "scan" and incident.is_part_of(flood):
                self.withdraw(incident)

    def _add_services(self, incident: Incident, services: list[int]) -> None:
        for service in services:
            if service not in incident.services and len(incident.services) < _MOST_SERVICES:
                incident.services.append(service)
                self._by_service[incident.site, service] += 1

    def _make_room(self, site: str, family: Family, now: float) -> bool:
        """Let go of incidents that no flow of this time could join."""
        alike = (each for each in self.of_site(site) if each.family == family)
        ended = [each for each in alike if not each.is_near(now, now)]
        for incident in ended:
            self._retire(incident)
        return bool(ended)

    def _retire(self, incident: Incident) -> None:
        if others := [each for each in self._by_subject.pop(incident.key) if each is not incident]:
            self._by_subject[incident.key] = others
        self._by_family[incident.family] -= 1
        self._by_service -= Counter((incident.site, each) for each in incident.services)
        self.retired.append(incident)
