"""Training rows from invented networks, and from attacks planted in real ones."""

from collections.abc import Sequence

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.context.networks import MAPPED, PRIVATE, home_ranges
from flowsieve.context.records import HOUR, Records
from flowsieve_training.behaviour.examples import Examples, choose_examples, observe
from flowsieve_training.behaviour.labelling import LABELS, LEFT_OUT
from flowsieve_training.simulation.exporters import Exported, Exporter, export, name_events
from flowsieve_training.simulation.scenarios import add_attacks, add_ordinary_traffic, random_site
from flowsieve_training.simulation.sessions import Chance
from flowsieve_training.simulation.site import BENIGN, Site

_ROWS_AN_ACTIVITY = 40
_SHOWN_ALONE = 7
# A site with public addresses, whose owner has not said so.
_WRONG_HOME = ("192.168.0.0/16",)


def simulated_examples(seed: list[int]) -> Examples:
    chance = Chance(seed)
    site, exporter = random_site(chance), Exporter.random(chance)
    site.shows_names = exporter.sides == "together" and chance.happens(0.33)
    add_attacks(site, add_ordinary_traffic(site))
    exported = export(site, exporter)
    home = _WRONG_HOME if chance.happens(0.06) else PRIVATE
    activities = exported.connections["activity"]
    # A laboratory's capture, or a filtered one, shows one activity and nothing else.
    is_benign = np.array(site.labels) == BENIGN
    alone = [
        Exported._make(each[activities == activity] for each in exported)
        for kind in (is_benign, ~is_benign)
        for activity in chance.some(np.intersect1d(np.flatnonzero(kind), activities), _SHOWN_ALONE)
    ]
    parts = [_examples(site, each, home) for each in (*alone, exported)]
    return Examples._make(map(np.concatenate, zip(*parts, strict=True)))


def _examples(site: Site, exported: Exported, home: Sequence[str]) -> Examples:
    seen = observe(exported.flows, home, name_events(exported) if site.shows_names else None)
    labels, activities = labels_of(site, exported), exported.connections["activity"]
    return choose_examples(seen, labels, activities, _ROWS_AN_ACTIVITY, site.chance.numbers)


def planted_examples(clean: Records, home: Sequence[str], seed: list[int]) -> Examples | None:
    """Let the busiest hosts of a clean capture attack, among their own real traffic."""
    at_home = home_ranges(home).kinds_of(clean["source"], clean["source_high"]) != 0
    hosts, counts = np.unique(
        clean["source"][at_home & (clean["source_high"] == 0)], return_counts=True
    )
    begin = np.nanmin(clean["start"])
    hours = (np.nanmax(clean["start"]) - begin) / HOUR
    if not len(hosts) or not 0.25 < hours < 1000:
        return None
    chance = Chance(seed)
    site = Site(chance, 1, hours)
    site.hosts = (hosts[counts >= counts.max() / 10] & ~np.uint64(MAPPED)).astype(np.int64)
    site.begin, site.network, site.proxy = begin, int(site.hosts[0]) >> 16 << 16, None
    site.servers, site.has_real_addresses = site.inside(-np.arange(1, 3)), True
    add_attacks(site, int(site.servers[0]))
    if not site.parts:
        return None
    exported = export(site, Exporter(has_states=bool(clean["state"].any())))
    flows = np.concatenate([clean, exported.flows])
    order = np.argsort(flows["start"], kind="stable")
    own = f"{site.network >> 24}.{site.network >> 16 & 255}.0.0/16"
    labels = np.concatenate([np.full(len(clean), LEFT_OUT), labels_of(site, exported)])
    activities = np.concatenate([np.zeros(len(clean), int), exported.connections["activity"]])
    seen = observe(flows[order], [*(home or PRIVATE), own])
    return choose_examples(
        seen, labels[order], activities[order], _ROWS_AN_ACTIVITY, chance.numbers
    )


def labels_of(site: Site, exported: Exported) -> Indexes:
    """A victim's replies are benign."""
    made = exported.connections
    labels: Indexes = np.array([LABELS.index(name) for name in site.labels])[made["activity"]]
    labels[exported.is_reply] = 0
    return labels
