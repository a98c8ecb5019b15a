"""A day in the invented office, with two outages. The benchmark has larger and busier ones."""

import pytest
from tests.support.office import Office
from tests.support.office_attacks import quick_attacks, slow_attacks
from tests.support.office_records import table_of
from tests.support.office_runs import alerts_of

FEEDS = {
    "two-way": {},
    "by end time": {"feed": "zeek"},
    "one-way": {"feed": "one-way"},
    "one side": {"feed": "one-side"},
    "replies to NAT": {"feed": "nat"},
    "late": {"late": 600},
    "one-way and late": {"feed": "one-way", "late": 600, "by_end": True},
}


class Day:
    def __init__(self, hosts, activity, **feed):
        office = Office(hosts, activity=activity)
        self.slow, self.quick = slow_attacks(office), quick_attacks(office)
        self.attacks = [*self.slow.values(), *self.quick.values()]
        rows = office.with_outages(office.ordinary_day(), *(each.rows for each in self.attacks))
        self.alerts = alerts_of(table_of(rows, **feed))

    def missed(self, attacks):
        return [
            name for name, each in attacks.items() if not any(map(each.is_found_by, self.alerts))
        ]

    def false_alerts(self):
        return [
            alert["reason"]
            for alert in self.alerts
            if alert["severity"] != "low"
            and not any(each.is_found_by(alert) for each in self.attacks)
        ]


@pytest.fixture(scope="module", params=FEEDS)
def day(request):
    return Day(200, 0.5, **FEEDS[request.param])


def test_slow_scans_and_beacons_are_incidents_within_a_day(day):
    assert day.missed(day.slow) == []


def test_quick_attacks_are_incidents(day):
    assert day.missed(day.quick) == []


def test_false_alerts_are_few(day):
    assert day.false_alerts()[3:] == [], day.false_alerts()


@pytest.mark.parametrize("feed", ["two-way", "one-way"])
def test_detection_does_not_fade_among_20_000_hosts(feed):
    day = Day(20_000, 0.02, feed=feed)
    assert day.missed(day.slow) == []
    assert day.false_alerts()[3:] == [], day.false_alerts()
