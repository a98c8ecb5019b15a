import json
import logging
import re
import socket
import subprocess
import sys
import tempfile

import pytest
from prometheus_client import REGISTRY
from tests.support.incident_records import commit, incident
from tests.support.receivers import delivering, eventually, webhook

from flowsieve.errors import FlowsieveError
from flowsieve.sinks.routes import SCHEMES, parse_routes

INCIDENTS = [incident(n) for n in range(20)]
IDS = [each["id"] for each in INCIDENTS]
SYSLOG = rb"<132>1 \d{4}-\S+\+00:00 \S+ flowsieve \d+ incident - (\{.*\})"


def ids(notices):
    return [notice["id"] for notice in notices]


def dropped(reason):
    labels = {"sink": "webhook", "reason": reason}
    return REGISTRY.get_sample_value("flowsieve_sink_dropped_alerts_total", labels) or 0


def restart(sinks, root, **options):
    with delivering(sinks, root, **options):
        pass


@pytest.mark.parametrize("scheme", sorted(set(SCHEMES) - {"https"}))
def test_every_sink_delivers(scheme, tmp_path, capfd):
    def deliver(sink):
        with delivering(sink, tmp_path) as store:
            commit(store, INCIDENTS[0])

    if scheme == "stdout":
        deliver("stdout")
        line = capfd.readouterr().out
    elif scheme == "file":
        deliver(f"file:{tmp_path}/alerts.json")
        line = (tmp_path / "alerts.json").read_text()
    elif scheme == "http":
        with webhook() as hook:
            deliver(hook.url)
        line = json.dumps(*hook.received)
    else:
        tcp = scheme == "syslog+tcp"
        with socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as listener:
            listener.bind(("127.0.0.1", 0))
            listener.settimeout(10)
            if tcp:
                listener.listen()
            deliver(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")
            with listener.accept()[0] if tcp else listener as link:
                line = re.fullmatch(SYSLOG + b"\n" * tcp, link.recv(65536))[1]
    assert ids([json.loads(line)]) == IDS[:1]


def test_syslog_to_a_local_socket():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon,
    ):
        daemon.bind(f"{folder}/log")
        with delivering(f"syslog:{folder}/log", None) as store:
            commit(store, INCIDENTS[0])
        assert daemon.recv(65536).startswith(b'<132>flowsieve: {"event":"opened"')


def test_udp_syslog_waits_while_nothing_listens(tmp_path, caplog):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    with delivering(f"syslog://127.0.0.1:{address[1]}", tmp_path) as store:
        commit(store, INCIDENTS[0])
        eventually(lambda: "cannot deliver" in caplog.text)
        with socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind(address)
            listener.settimeout(10)
            assert IDS[0].encode() in listener.recv(65536)


def test_a_failing_webhook_gets_everything_in_order_once_it_recovers(tmp_path, caplog):
    with webhook(503) as hook, delivering(hook.url, tmp_path) as store:
        commit(store, *INCIDENTS)
        eventually(lambda: hook.attempts >= 2)
        hook.status_for = lambda _: 200
        eventually(lambda: len(hook.received) == len(IDS))
    assert ids(hook.received) == IDS
    logged = str([vars(record) for record in caplog.records if "flowsieve" in record.name])
    assert "HTTP 503" in logged
    assert "secret" not in logged
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_full_spool_keeps_the_newest_through_a_restart(tmp_path, caplog):
    before = dropped("full")
    with webhook(503) as hook:
        with delivering(hook.url, tmp_path, spool_limit=16_000) as store:
            commit(store, *INCIDENTS)
        hook.status_for = lambda _: 200
        restart(hook.url, tmp_path)
    kept = len(hook.received)
    assert 16_000 - 3000 < len(json.dumps(hook.received, separators=",:")) <= 16_000 + kept + 1
    assert ids(hook.received) == IDS[-kept:]
    assert dropped("full") - before == len(IDS) - kept
    assert "dropped alerts" in caplog.text


def test_a_hanging_sink_holds_up_neither_commits_nor_closing_nor_other_sinks(tmp_path):
    with webhook() as hook, webhook() as other:
        hook.answering.clear()
        with delivering(f"{hook.url} {other.url}", tmp_path, patience=0.1) as store:
            commit(store, INCIDENTS[0])
            eventually(lambda: hook.attempts)
            commit(store, *INCIDENTS[1:])
            eventually(lambda: ids(other.received) == IDS)
        assert hook.received == []
        hook.answering.set()
        restart(hook.url, tmp_path)
        assert sorted(set(ids(hook.received))) == IDS


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("http://me:wrong@{}/hook", "http://me:right@{}/hook"),
        ("http://{}/hook?token=wrong", "http://{}/hook?token=right"),
        ("http://{}/hook/wrong", "http://{}/hook/right"),
        ("http://{}/hook#header=Key:wrong", "http://{}/hook#header=Key:right"),
    ],
)
def test_a_corrected_sink_gets_the_waiting_alerts_and_no_other_does(wrong, right, tmp_path):
    with webhook(401) as hook, webhook() as healthy:
        place = f"127.0.0.1:{hook.server_port}"
        with delivering(f"{healthy.url} {wrong.format(place)}", tmp_path) as store:
            commit(store, *INCIDENTS[:3])
        hook.status_for = lambda _: 200
        restart(f"{right.format(place)} {healthy.url}", tmp_path, instance="serve-2")
    assert ids(hook.received) == ids(healthy.received) == IDS[:3]


def test_alerts_of_a_removed_sink_are_kept_and_reported(tmp_path, caplog):
    with webhook(503) as hook, webhook() as healthy:
        with delivering(f"{hook.url} {healthy.url}", tmp_path) as store:
            commit(store, *INCIDENTS[:3])
        restart(healthy.url, tmp_path)
        (said,) = [each for each in caplog.records if "no longer configured" in each.message]
        assert (said.alerts, said.levelno) == (3, logging.WARNING)
        assert REGISTRY.get_sample_value("flowsieve_sink_waiting_alerts", {"sink": "removed"}) == 3
        hook.status_for = lambda _: 200
        restart(f"{hook.url} {healthy.url}", tmp_path)
    assert ids(hook.received) == ids(healthy.received) == IDS[:3]


def test_one_of_two_servers_comes_back_and_sends_for_both(tmp_path):
    with webhook(503) as hook:
        with (
            delivering(hook.url, tmp_path, "serve-1") as first,
            delivering(hook.url, tmp_path, "serve-2") as second,
        ):
            commit(first, INCIDENTS[0])
            commit(second, INCIDENTS[1])
        hook.status_for = lambda _: 200
        restart(hook.url, tmp_path, instance="serve-2")
    assert ids(hook.received) == IDS[:2]


def test_running_servers_each_send_their_own_alerts_once(tmp_path):
    with webhook(503) as hook, webhook() as other:
        with delivering(hook.url, tmp_path) as first:
            commit(first, INCIDENTS[0])
            with delivering(other.url, tmp_path) as second:
                commit(second, *INCIDENTS[:2])
            hook.status_for = lambda _: 200
        restart(other.url, tmp_path)
    assert (ids(hook.received), ids(other.received)) == (IDS[:1], IDS[:2])


def test_a_rejected_alert_is_kept_and_blocks_no_other(tmp_path):
    before = dropped("rejected")
    with webhook() as hook, delivering(hook.url, tmp_path) as store:
        hook.status_for = lambda body: 400 if body["id"] == IDS[0] else 200
        commit(store, *INCIDENTS)
        eventually(lambda: len(hook.received) == len(IDS) - 1)
        assert "HTTP 400 not like this" in store.database.column("SELECT rejection FROM alerts")
    assert ids(hook.received) == IDS[1:]
    assert dropped("rejected") - before == 1


def test_an_alert_that_cannot_be_formatted_blocks_no_other():
    with webhook() as hook, delivering(f"eve+{hook.url}", None) as store:
        commit(store, incident(0, family="worm"), incident(1))
    assert [each["alert"]["metadata"]["incident_id"] for each in hook.received] == [[IDS[1]]]


FULL_DISK = """
import resource, signal, sys
from pathlib import Path
from tests.sinks.test_delivery import *

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
root, unlimited = Path(sys.argv[1]), resource.getrlimit(resource.RLIMIT_FSIZE)
with (
    webhook(503) as hook,
    webhook(503) as down,
    delivering(f"{hook.url} {down.url}", root) as store,
):
    commit(store, *INCIDENTS[:2])
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, unlimited[1]))
    hook.status_for = lambda _: 200
    for each in INCIDENTS[2:10]:
        assert commit(store, each) == ["opened"]
        assert commit(store, each) == []
    assert "cannot be written" in store.trouble
    eventually(lambda: len(hook.received) >= 10)
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    commit(store, *INCIDENTS[10:])
    assert store.trouble is None
    assert ids(store.incidents()) == IDS
    down.status_for = lambda _: 200
    eventually(lambda: len(hook.received) + len(down.received) >= 2 * len(IDS))
assert ids(hook.received) == ids(down.received) == IDS
"""


def test_a_full_disk_repeats_and_drops_nothing(tmp_path, pytestconfig):
    command = [sys.executable, "-c", FULL_DISK, tmp_path]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "cannot write to the store" in result.stderr


def test_a_file_cut_off_mid_line_gets_a_fresh_line(tmp_path):
    path = tmp_path / "alerts.json"
    path.write_text('{"id":')
    with delivering(str(path), None) as store:
        commit(store, INCIDENTS[0])
    cut, whole = path.read_text().splitlines()
    assert (cut, json.loads(whole)["id"]) == ('{"id":', IDS[0])


def test_a_sink_hears_of_an_incident_from_when_it_is_severe_enough_to_its_end(tmp_path):
    with webhook() as hook, delivering(f"{hook.url}#severity=high", None) as store:
        commit(store, incident(0, severity="medium"), incident(1, severity="medium"))
        commit(store, incident(0, severity="high"))
        commit(store, incident(0, severity="low", status="withdrawn"))
    told = [(each["id"], each["event"]) for each in hook.received]
    assert told == [(IDS[0], "updated"), (IDS[0], "withdrawn")]


def test_headers_are_sent():
    options = "#header=Authorization:Bearer%20a+b==&header=X-Team:blue"
    with webhook() as hook, delivering(hook.url + options, None) as store:
        commit(store, INCIDENTS[0])
    ((_, path, headers),) = hook.requests
    assert path == "/hook?key=secret"
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer a+b==", "blue")


def test_routes_take_a_format_and_drop_repeats():
    routes = parse_routes(
        ["eve+syslog+tcp://127.0.0.1", "-", "stdout", "none", "json+a.log"], "ecs"
    )
    assert [(each.sink.kind, each.form) for each in routes] == [
        ("syslog", "eve"),
        ("stdout", "ecs"),
        ("file", "json"),
    ]


@pytest.mark.parametrize(
    "sink",
    [
        "stdot",
        "",
        "ftp://secret",
        "http://",
        "file:.",
        "syslog://a:b",
        "splunk+secret",
        "http://a:secret",
        "-#severity=secret",
        "-#header=A:secret",
        "http://a#sevrity=low",
        "http://a#header=A:secret%0AB:c",
        "eve+elasticsearch+http://a",
        "apprise+slack://secret",
    ],
)
def test_a_faulty_sink_is_refused_by_number(sink):
    with pytest.raises(FlowsieveError, match="sink 2") as refusal:
        parse_routes(["stdout", sink], "json")
    assert "secret" not in str(refusal.value)
