import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.incident_records import incident

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.allow import Entry

MANY = [f"10.0.0.{n}" for n in range(100)]


@pytest.mark.parametrize(
    ("record", "entry"),
    [
        (incident(), "source=10.0.0.66+destination=10.0.0.9+port=22+family=brute-force"),
        (incident(destinations=MANY, family="scan"), "source=10.0.0.66+port=22+family=scan"),
        (
            incident(
                0, MANY, ["2001:db8::1", "2001:db8::2"], [80, 443], family="dos", site="a+b c"
            ),
            "destination=2001:db8::/126+port=80-443+family=dos+site=a%2Bb%20c",
        ),
        (
            incident(0, destinations=MANY, ports=range(99), name="CDN.example", family="botnet"),
            "source=10.0.0.66+name=cdn.example+family=botnet",
        ),
        (incident(0, MANY, MANY), "None"),
    ],
)
def test_the_narrowest_entry(record, entry):
    assert str(Entry.narrowest(record)) == entry


def test_a_name_that_some_flows_lack_is_left_out():
    record = incident(name="cdn.example")
    record["evidence"]["top_names"] = {"cdn.example": 60}
    assert Entry.narrowest(record).name is None
    assert not Entry.parse("name=cdn.example").covers(record)


HOSTS = st.lists(st.ip_addresses().map(str), max_size=7, unique=True)


@settings(derandomize=True, deadline=None)
@given(HOSTS, HOSTS, st.lists(st.integers(0, 65535), max_size=7, unique=True), st.text())
def test_the_narrowest_entry_covers_its_incident_and_can_be_read(sources, targets, ports, site):
    record = incident(0, sources, targets, ports, site=site)
    if entry := Entry.narrowest(record):
        assert entry.covers(record, surely=True)
        assert Entry.parse(str(entry)) == entry
    else:
        assert 1 not in (len(sources), len(targets))


@pytest.mark.parametrize(
    ("entry", "covered"),
    [
        ("10.0.0.0/24", True),
        ("10.0.0.0/28", False),
        ("10.0.0.1", False),
        ("::/0", False),
        ("port=20-30+site=lab", True),
        ("port=23", False),
        ("site=office", False),
        ("family=scan", False),
        ("name=*.Example.com", True),
        ("name=ample.com", False),
    ],
)
def test_what_an_entry_covers(entry, covered):
    assert Entry.parse(entry).covers(incident(0, MANY, site="lab", name="a.example.com")) == covered


@pytest.mark.parametrize("text", ["", "10.0.0.1/8", "port=9-1", "name=a b", "colour=red"])
def test_a_faulty_entry_is_refused(text):
    with pytest.raises(FlowsieveError, match="allow-list entry"):
        Entry.parse(text)
