"""A bundle trained on a table's own columns, behind a real server."""

from tests.support.labelled_table import LABEL_OPTIONS, labelled_records, write_csv
from tests.support.server import running_server

from flowsieve.cli.main import main


def test_text_fields_work_through_classify(tmp_path):
    table, bundle = write_csv(tmp_path / "flows.csv", labelled_records()), tmp_path / "own"
    options = ["--set", 'data.columns=["service", "noise"]', "--set", "steps.4.enabled=false"]
    arguments = ["naive-bayes", "--data", str(table), "--out", str(bundle), *LABEL_OPTIONS]
    assert main(["train", *arguments, *options]) == 0
    records = [{"service": word, "noise": 0} for word in ("other", "OTHER", "ssh", "never-seen")]
    with running_server("--models", str(bundle)) as server:
        reply = server.client.post("/classify", json=[*records, {"noise": 0}])
    sweep, shouted, ordinary, unseen, lacking = reply.json()["results"]
    assert sweep["attack_type"] == "sweep"
    assert shouted == sweep
    assert ordinary["score"] < sweep["score"]
    assert 0 <= unseen["score"] <= 1
    assert lacking == {"verdict": "unscored", "error": "service: missing"}
