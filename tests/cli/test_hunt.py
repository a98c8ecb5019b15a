"""`flowsieve hunt`."""

import json
import random
from dataclasses import replace

import pytest
from tests.cli.test_classify import at_a_terminal
from tests.feeds.records import DOWNLOAD, zeek
from tests.support.zeek_logs import save, tsv

from flowsieve.cli.classifying.summary import Summary
from flowsieve.cli.classifying.terminal import print_leads
from flowsieve.cli.main import main

INFECTED, CONTROLLER, PORT = "10.0.0.66", "203.0.113.9", 8443


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A day of a beacon among browsing, in files whose names are not in time order."""
    chance, folder = random.Random(1), tmp_path_factory.mktemp("logs")
    call = replace(DOWNLOAD, source=INFECTED, destination=CONTROLLER, destination_port=PORT)
    call = replace(call, duration=0.2, packets_out=6, packets_back=5, bytes_out=700, bytes_back=560)
    flows = [replace(call, start=call.start + n * 300 + chance.uniform(-9, 9)) for n in range(288)]
    for _ in range(600):
        ends = f"10.0.0.{chance.randint(60, 70)}", f"198.51.100.{chance.randint(1, 90)}"
        visit = replace(DOWNLOAD, source=ends[0], destination=ends[1])
        start = visit.start + chance.uniform(0, 86_400)
        flows.append(replace(visit, start=start, bytes_back=chance.randint(2000, 20_000)))
    flows.sort(key=lambda flow: flow.start)
    records = [zeek(replace(flow, source_port=30_000 + n)) for n, flow in enumerate(flows)]
    for name, first in zip("cab", range(0, len(records), 300), strict=True):
        save(folder / f"conn.{name}.log.gz", tsv(records[first : first + 300]))
    return folder


@pytest.fixture
def hunt(capfd):
    def run(*arguments):
        status = main(["hunt", *map(str, arguments)])
        out, err = capfd.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_a_beacon_is_the_first_lead(hunt, logs):
    status, leads, _ = hunt(logs)

    first, scores = leads[0], [lead["score"] for lead in leads]
    assert (first["source"], first["destination"], first["port"]) == (INFECTED, CONTROLLER, PORT)
    assert (status, first["family"], scores) == (0, "botnet", sorted(scores, reverse=True))
    assert CONTROLLER in first["reason"]
    assert hunt(logs, "--top", 1)[1] == [first]


def test_an_allowed_conversation_is_no_lead(hunt, logs):
    _, leads, _ = hunt(logs, "--allow", f"destination={CONTROLLER}")

    assert CONTROLLER not in {lead["destination"] for lead in leads}


def test_flows_without_addresses_are_not_an_empty_result(hunt, tmp_path):
    log = save(tmp_path / "flows.csv", b"protocol,duration,packets_out,bytes_out\n6,1,3,200\n")

    status, leads, err = hunt(log)

    assert (status, leads) == (1, [])
    assert "no addresses" in err


def test_the_table_has_the_best_leads_even_if_their_type_is_not_known(capsys):
    lead = {"score": 0.25, "attack_type": None, "incident": None}
    leads = [lead | {"reason": f"call {number} to [red]\x9b.example"} for number in range(3)]

    print_leads(leads, 2, Summary(detailed=False, explained=False), [])

    text = capsys.readouterr().out
    assert [f"call {n} to [red]\\x9b.example" in text for n in range(3)] == [True, True, False]
    assert text.count("unclear") == 2


def test_a_terminal_gets_a_table(logs):
    text = at_a_terminal("hunt", logs)

    assert CONTROLLER in text
    assert "Leads in 888 flows" in text
    assert '"score"' not in text
