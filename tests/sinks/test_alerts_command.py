import pytest
from tests.support.incident_records import commit, incident
from tests.support.receivers import delivering, eventually, webhook

from flowsieve.cli.main import main


@pytest.fixture
def alerts(tmp_path, capfd):
    def run(*arguments):
        status = main(["alerts", *arguments, "--state-dir", str(tmp_path)])
        return status, "".join(capfd.readouterr()).splitlines()

    return run


def test_a_trial_goes_to_each_sink_and_every_answer_is_printed(alerts, tmp_path, monkeypatch):
    with webhook() as good, webhook(401) as locked, webhook(400) as fussy:
        place = f"127.0.0.1:{good.server_port}"
        sinks = [locked.url, f"eve+{fussy.url}", f"ecs+{tmp_path}/a.json", f"json://{place}"]
        sinks += [f"{name}+http://{place}" for name in ("alertmanager", "splunk", "elasticsearch")]
        monkeypatch.setenv("FLOWSIEVE_ALERTS", ",".join(sinks))
        assert alerts("test") == (
            1,
            [
                "webhook: failed: HTTP 401 Unauthorized",
                "webhook-2: failed: HTTP 400 not like this",
                "file: sent",
                "apprise: sent",
                "alertmanager: sent (HTTP 200)",
                "splunk: sent (HTTP 200)",
                "elasticsearch: sent (HTTP 200)",
            ],
        )
        assert alerts("test", "--alerts", good.url) == (0, ["webhook: sent (HTTP 200)"])
    assert all("This is a test" in str(body) for body in good.received)


def test_a_running_server_sends_rejected_alerts_again(alerts, tmp_path):
    with webhook(400) as hook, delivering(hook.url, tmp_path) as store:
        commit(store, incident(0), incident(1))
        eventually(lambda: "0 waiting, 2 rejected (HTTP 400 not like" in alerts("list")[1][0])
        hook.status_for = lambda _: 200
        assert "2 queued again" in alerts("resend")[1][0]
        eventually(lambda: len(hook.received) == 2)


def test_kept_alerts_can_be_sent_with_no_server_and_to_another_sink(alerts, tmp_path):
    with webhook(400) as hook, webhook() as other:
        with delivering(hook.url, tmp_path) as store:
            commit(store, incident(0), incident(1))
        hook.status_for = lambda body: 200 if body["id"].endswith("1") else 400
        assert alerts("resend", "--alerts", hook.url) == (
            1,
            ["webhook: 1 sent, 1 still kept: HTTP 400 not like this"],
        )
        name = alerts("list")[1][0].partition(":")[0]
        assert alerts("resend", "--from", name)[0] == 1
        assert alerts("resend", "--from", name, "--alerts", f"alertmanager+{other.url}")[0] == 0
    assert other.received[0][0]["labels"]["incident"] == incident(0)["id"]
    assert alerts("list") == (0, ["No alert is waiting."])
