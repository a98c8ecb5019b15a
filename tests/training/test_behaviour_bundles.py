"""Training and evaluating a model that reads the context."""

import json

import pytest
from tests.support.small_office import write_log
from tests.support.traffic import DOWNLOAD, POLL, SYN, flows, host, port_scan

from flowsieve import Detector
from flowsieve.cli.main import main

HOME = "192.0.2.0/24"


def labelled(label, records):
    return [each | {"label": label} for each in records]


def beacon(number):
    return flows(80, POLL, 60, host(number, "192.0.2.1"), host(number, "203.0.113.1"), 4444)


def network(path):
    """A bot that is found, one too brief to be, and an alert of each other kind."""
    return write_log(
        path,
        labelled("benign", flows(300, DOWNLOAD, 17, "192.0.2.99", host, 443)),
        labelled("beacon", beacon(0)),
        labelled("botnet", beacon(1)[:1]),
        labelled("benign", beacon(2)),
        labelled("unknown", beacon(3)),
        labelled("scan", port_scan(source="192.0.2.50", destination="192.0.2.9")),
        labelled("benign", flows(1, SYN | {"packets_out": -1}, 1)),
    )


def figures(capsys, *options):
    assert main(["evaluate", "portable", "--json", *map(str, options)]) == 0
    return json.loads(capsys.readouterr().out)


def test_evaluate_counts_every_labelled_flow_and_judges_the_alerts(tmp_path, capsys):
    log, report = network(tmp_path / "flows.csv"), tmp_path / "report.html"
    found = figures(capsys, "--data", log, "--home", HOME, "--report", report)
    assert (found["binary"]["attacks"], found["binary"]["benign"]) == (181, 380)
    assert found["left_out"] == {"unscored": 1, "unlabelled": 80}
    assert found["end_to_end"]["classes"]["botnet"]["recall"] > 0.5
    (alerts,) = found["networks"].values()
    (reason,) = alerts.pop("false_alert_reasons")
    assert reason.startswith("192.0.2.3 ")
    assert list(alerts.items()) == [
        *(("infected_hosts", 2), ("hosts_named", 1)),
        *(("alerts", 4), ("unsure_alerts", 1), ("false_alerts", 1)),
    ]
    assert "Hosts named" in report.read_text()
    assert main(["evaluate", "portable", "--data", str(log), "--home", HOME]) == 0
    assert "Hosts named" in capsys.readouterr().out


def test_a_catalogue_gives_each_file_its_own_context_and_home(tmp_path, capsys):
    homes = {"one": [HOME], "two": [HOME], "elsewhere": ["10.0.0.0/8"]}
    for name in homes:
        network(tmp_path / f"{name}.csv")
    (tmp_path / "one").mkdir()
    (tmp_path / "one/conn.log").write_text("the sensor's own files are not read")
    entries = [{"name": name, "home": home} for name, home in homes.items()]
    (tmp_path / "catalogue.json").write_text(json.dumps(entries))
    found = figures(capsys, "--data", tmp_path)["networks"]
    assert found["one"] == found["two"]
    assert (found["one"]["infected_hosts"], found["elsewhere"]["infected_hosts"]) == (2, 0)


@pytest.mark.parametrize(
    ("options", "message"), [(["--test-part"], "is simulated"), (["--label", "kind"], "in kind")]
)
def test_what_cannot_be_evaluated_is_named(tmp_path, capsys, options, message):
    log = network(tmp_path / "flows.csv")
    assert main(["evaluate", "portable", "--data", str(log), *options]) == 1
    assert message in capsys.readouterr().err


def test_the_portable_recipe_trains_on_ones_own_flows(tmp_path, capsys):
    log, out = network(tmp_path / "flows.csv"), tmp_path / "own"
    small = ["data.simulated_sites=10", "data.plantings=1", "both.model.epoch_rows=40000"]
    small += ["both.model.batch_size=256", f'data.home=["{HOME}"]', "replay_rows=20"]
    command = ["train", "portable", "--data", str(log), "--epochs", "3", "--out", str(out)]
    assert main([*command, *(f"--set={each}" for each in small)]) == 0
    verdicts = Detector.load(out, "cpu").classify(port_scan())
    assert verdicts.manifest.reads_context
    assert verdicts.is_attack.mean() > 0.5
    assert main(["evaluate", str(out), "--data", str(log), "--home", HOME]) == 0
    assert "was built from" in capsys.readouterr().err
