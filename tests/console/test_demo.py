"""`flowsieve demo`."""

from tests.support.server import running_server

from flowsieve.invented_day import GATEWAY, INFECTED, PORTAL, SCANNER, TUNNELLER


def test_it_finds_the_invented_attacks_alone_and_leaves_a_real_servers_things_be(tmp_path):
    real = {
        "FLOWSIEVE_STATE_DIR": str(tmp_path / "state"),
        "FLOWSIEVE_ALERTS": f"file:{tmp_path / 'alerts'}",
        "FLOWSIEVE_ALLOW": INFECTED,
    }
    with running_server(command="demo", env=real) as demo:
        incidents = demo.client.get("/incidents").json()["incidents"]
        leads = demo.client.get("/leads").json()["leads"]
        assert demo.client.get(f"/hosts/{INFECTED}").json()["peers"]
    assert sorted((each["family"], each["host"]) for each in incidents) == [
        *(("botnet", INFECTED), ("botnet", TUNNELLER), ("brute-force", GATEWAY)),
        *(("dos", PORTAL), ("scan", INFECTED), ("scan", SCANNER)),
    ]
    # An incident takes flows that score 0.9. A lead's score is half that of its best flows.
    assert min(each["evidence"]["highest_score"] for each in incidents) > 0.95
    assert all(each["incident"] or each["score"] < 0.4 for each in leads)
    assert list(tmp_path.iterdir()) == []
