import json
import os
import re
import socket
import sqlite3
import tempfile
from contextlib import contextmanager

import pytest
from prometheus_client import REGISTRY
from tests.support.receivers import eventually, webhook

from flowsieve.errors import FlowsieveError
from flowsieve.sinks.delivery import Delivery
from flowsieve.sinks.folders import Folder, remove_abandoned, state_root
from flowsieve.sinks.senders import SINKS, parse_routes
from flowsieve.sinks.spool import Spool

NOTICES = [{"id": f"{n:04}"} for n in range(20)]
SYSLOG = rb"<132>1 \d{4}-\S+\+00:00 \S+ flowsieve \d+ incident - (\{.*\})"


@contextmanager
def delivering(sink, root, limit=2**20, patience=10):
    delivery = Delivery(parse_routes([sink], "json"), root, "test", limit)
    delivery.start()
    try:
        yield delivery
    finally:
        delivery.close(patience)


def dropped(reason):
    labels = {"sink": "webhook", "reason": reason}
    return REGISTRY.get_sample_value("flowsieve_sink_dropped_alerts_total", labels) or 0


@pytest.mark.parametrize("scheme", sorted(set(SINKS) - {"https"}))
def test_every_sink_delivers(scheme, tmp_path, capfd):
    def deliver(sink):
        with delivering(sink, tmp_path) as delivery:
            delivery.send(NOTICES[:1])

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
                line = re.fullmatch(SYSLOG + b"\n" * tcp, link.recv(4096))[1]
    assert json.loads(line) == NOTICES[0]


def test_syslog_to_a_local_socket():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon,
    ):
        daemon.bind(f"{folder}/log")
        with delivering(f"syslog:{folder}/log", None) as delivery:
            delivery.send(NOTICES[:1])
        assert daemon.recv(4096) == b'<132>flowsieve: {"id":"0000"}'


def test_udp_syslog_waits_while_nothing_listens(tmp_path, caplog):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    with delivering(f"syslog://127.0.0.1:{address[1]}", tmp_path) as delivery:
        delivery.send(NOTICES[:1])
        eventually(lambda: "cannot deliver" in caplog.text)
        with socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind(address)
            listener.settimeout(10)
            assert listener.recv(4096).endswith(b'{"id":"0000"}')


def test_a_failing_webhook_gets_everything_in_order_once_it_recovers(tmp_path, caplog):
    with webhook(503) as hook, delivering(hook.url, tmp_path) as delivery:
        delivery.send(NOTICES)
        eventually(lambda: hook.attempts >= 2)
        hook.status_for = lambda _: 200
        eventually(lambda: len(hook.received) == len(NOTICES))
    assert hook.received == NOTICES
    logged = str([vars(record) for record in caplog.records if "flowsieve" in record.name])
    assert "HTTP 503" in logged
    assert "secret" not in logged + str(list(tmp_path.rglob("*")))


def test_a_full_spool_keeps_the_newest_through_a_restart(tmp_path, caplog):
    before, room = dropped("full"), 5 * len('{"id":"0000"}')
    with webhook(503) as hook:
        with delivering(hook.url, tmp_path, room) as delivery:
            delivery.send(NOTICES)
        assert dropped("full") - before == 15
        assert "dropped alerts" in caplog.text
        hook.status_for = lambda _: 200
        with delivering(hook.url, tmp_path):
            pass
    assert hook.received == NOTICES[-5:]


def test_a_hanging_sink_holds_up_neither_sending_nor_closing(tmp_path):
    with webhook() as hook:
        hook.answering.clear()
        with delivering(hook.url, tmp_path, patience=0.1) as delivery:
            delivery.send(NOTICES[:1])
            eventually(lambda: hook.attempts)
            delivery.send(NOTICES[1:])
        assert hook.received == []
    (path,) = tmp_path.rglob("*.sqlite3")
    assert len(Spool(path, 2**20)) == len(NOTICES)


def test_a_rejected_alert_is_counted_and_blocks_no_other(tmp_path):
    before = dropped("rejected")
    with webhook() as hook, delivering(hook.url, tmp_path) as delivery:
        hook.status_for = lambda body: 400 if body == NOTICES[0] else 200
        delivery.send(NOTICES)
    assert hook.received == NOTICES[1:]
    assert dropped("rejected") - before == 1


def test_a_damaged_spool_is_set_aside(tmp_path):
    with webhook() as hook:
        with delivering(hook.url, tmp_path):
            pass
        (path,) = tmp_path.rglob("*.sqlite3")
        path.write_bytes(b"not a database" * 100)
        with delivering(hook.url, tmp_path) as delivery:
            delivery.send(NOTICES)
    assert hook.received == NOTICES
    assert path.with_suffix(".damaged").exists()


def test_alerts_still_go_out_when_the_disk_is_full(tmp_path, monkeypatch, caplog):
    class Cramped(sqlite3.Connection):
        def executescript(self, script):
            return super().executescript(f"{script}; PRAGMA max_page_count = 1")

    def connect(path, real=sqlite3.connect, **options):
        return real(path, **options, **({} if path == ":memory:" else {"factory": Cramped}))

    monkeypatch.setattr(sqlite3, "connect", connect)
    large = [{"id": "x" * 20_000}]
    with webhook() as hook, delivering(hook.url, tmp_path) as delivery:
        delivery.send(large)
    assert hook.received == large
    assert "cannot write to the spool" in caplog.text


def test_a_file_cut_off_mid_line_gets_a_fresh_line(tmp_path):
    path = tmp_path / "alerts.json"
    path.write_text('{"id":')
    with delivering(str(path), None) as delivery:
        delivery.send(NOTICES[:1])
    assert path.read_text() == '{"id":\n{"id":"0000"}\n'


def test_routes_take_a_format_and_drop_repeats():
    routes = parse_routes(
        ["eve+syslog+tcp://127.0.0.1", "-", "stdout", "none", "json+a.log"], "ecs"
    )
    assert [(each.sink.kind, each.form) for each in routes] == [
        ("syslog", "eve"),
        ("stdout", "ecs"),
        ("file", "json"),
    ]


@pytest.mark.parametrize("sink", ["stdot", "", "ftp://secret", "http://", "file:.", "syslog://a:b"])
def test_a_faulty_sink_is_refused_by_number(sink):
    with pytest.raises(FlowsieveError, match="sink 2") as refusal:
        parse_routes(["stdout", sink], "json")
    assert "secret" not in str(refusal.value)


def test_two_servers_never_share_a_folder(tmp_path):
    first, second = Folder(tmp_path, "../a"), Folder(tmp_path, "../a")
    assert first.path != second.path
    assert first.path.parent == tmp_path
    first.release()
    assert Folder(tmp_path, "../a").path == first.path


def test_only_old_folders_that_nobody_holds_are_removed(tmp_path):
    held, old, recent = (Folder(tmp_path, name) for name in ("held", "old", "recent"))
    for folder in (held, old):
        os.utime(folder.path, (0, 0))
    old.release()
    recent.release()
    remove_abandoned(tmp_path)
    assert set(tmp_path.iterdir()) == {held.path, recent.path}


def test_state_goes_wherever_it_safely_can(tmp_path, monkeypatch):
    blocked = tmp_path / "a file"
    blocked.touch()
    with pytest.raises(FlowsieveError, match="--state-dir"):
        state_root(blocked / "state")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert state_root(None) == tmp_path / "home/flowsieve"
    monkeypatch.setenv("XDG_STATE_HOME", str(blocked))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    temporary = state_root(None)
    assert temporary.parent == tmp_path
    temporary.chmod(0o777)
    assert state_root(None) is None
