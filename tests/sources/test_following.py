"""Following logs: each record comes once, whatever happens to the files or to the follower."""

import gzip
import os
import random
import shutil
import time
from itertools import islice

import pytest
from tests.feeds.records import portable
from tests.support.exporters import to_csv
from tests.support.zeek_logs import (
    append,
    conn,
    header,
    json_rows,
    named,
    rows,
    save,
    ssl,
    tsv,
    uids,
)

from flowsieve.flows.sources import following, tailing
from flowsieve.flows.sources.following import Follower


class Server:
    """Saves positions with the records that they belong to, as the store does."""

    def __init__(self, *paths):
        self.paths, self.saved, self.failures, self.follower = paths, {}, [], None
        self.restart()

    def restart(self):
        if self.follower:
            self.follower.close()
        self.follower = Follower(self.paths, portable().reader, self.saved, self.failures.append)

    def read(self, most_batches=None):
        source = self.follower.catch_up()
        self.batches = list(islice(source, most_batches))
        source.close()
        for batch in self.batches:
            self.saved = {k: v for k, v in (self.saved | batch.positions).items() if v is not None}
        return uids(self.batches)

    def read_all(self):
        return [uid for _ in range(3) for uid in self.read()]


@pytest.fixture
def serve():
    servers = []
    yield lambda *paths: servers.append(Server(*paths)) or servers[-1]
    for server in servers:
        server.follower.close()


def conns(*numbers):
    return [conn(number) for number in numbers]


def without_header(records):
    line = "{ts} {uid} 10.0.0.1 5 10.0.0.2 80 tcp - 1 9 9 SF - - 0 S 3 200 3 200 -\n"
    return "".join(map(line.format_map, records)).replace(" ", "\t").encode()


def age(path, seconds=100):
    os.utime(path, (time.time() - seconds,) * 2)


def compress(path, target):
    save(target, path.read_bytes())
    path.unlink()


def test_a_line_is_read_once_it_is_whole(serve, tmp_path):
    log = tmp_path / "conn.log"
    server = serve(log)
    text = tsv(conns(1, 2))
    seen = server.read()
    assert "does not exist yet" in str(server.failures.pop())

    for at in range(0, len(text), 37):
        append(log, text[at : at + 37])
        seen += server.read()

    assert (seen, server.failures) == (named([1, 2]), [])
    assert server.batches[0].first_record == 2


@pytest.mark.parametrize("write", [tsv, json_rows, to_csv, without_header])
@pytest.mark.parametrize("restart", [False, True])
def test_two_rotations_and_a_compression_lose_nothing(serve, tmp_path, write, restart):
    log = save(tmp_path / "conn.log", write(conns(1)))
    age(save(tmp_path / "conn.log.9.gz", write(conns(0))))
    server = serve(log)
    assert server.read() == ["C1"]

    append(log, write(conns(1, 2))[log.stat().st_size :])
    compress(log, tmp_path / "conn.log.2.gz")
    save(tmp_path / "conn.log.1", write(conns(3, 4)))
    save(log, write(conns(5)))
    (tmp_path / "conn.log.9.gz").rename(tmp_path / "conn.log.11.gz")
    if restart:
        server.restart()

    assert (server.read_all(), server.failures) == (named([2, 3, 4, 5]), [])


@pytest.mark.parametrize("followed", ["", "current", "current/conn.log"])
def test_zeek_archives_a_log_while_the_server_is_down(serve, tmp_path, followed):
    logs, log = tmp_path / "logs", save(tmp_path / "spool/conn.log", tsv(conns(1)))
    age(save(logs / "2026-01-01/conn.08:00:00-09:00:00.log.gz", tsv(conns(0))))
    (logs / "current").symlink_to(log.parent)
    server = serve(logs / followed)
    assert server.read() == named([1] if followed else [0, 1])

    append(log, rows(conns(2)) + b"#close\t2026-01-01-10-00-00\n")
    compress(log, logs / "2026-01-01/conn.09:00:00-10:00:00.log.gz")
    save(logs / "2026-01-02/conn.10:00:00-11:00:00.log.gz", tsv(conns(3)))
    save(log, tsv(conns(4)))
    server.restart()

    assert (server.read_all(), server.failures) == (named([2, 3, 4]), [])


@pytest.mark.parametrize("hole", [0, 100_000])
def test_a_copy_and_a_truncation(serve, tmp_path, hole):
    log = save(tmp_path / "eve.json", json_rows(conns(1, 2)))
    server = serve(log)
    server.read()

    append(log, json_rows(conns(3)))
    shutil.copy(log, tmp_path / "eve.json.1")
    log.write_bytes(b"\0" * hole + json_rows(conns(4, 5, 6, 7)))

    assert server.read_all() == named([3, 4, 5, 6, 7])


@pytest.mark.parametrize("again", [[1, 5], [1, 5, 6, 7]])
def test_a_log_written_again_with_the_same_first_record_is_new(serve, tmp_path, again):
    log = save(tmp_path / "conn.log", json_rows(conns(1, 2, 3)))
    server = serve(log)
    server.read()

    save(log, json_rows(conns(*again)))

    assert server.read_all() == named(again)


def test_unfinished_copies_repeat_nothing_and_hold_up_nothing(serve, tmp_path):
    text = tsv(conns(*range(50)))
    log = save(tmp_path / "conn.log", text)
    age(save(tmp_path / "copy.log", text[:-500]))
    (tmp_path / "conn.1.log.gz").write_bytes(gzip.compress(text)[:-40])
    server = serve(tmp_path)

    assert server.read_all() == named(range(50))
    append(log, rows(conns(50)))
    save(tmp_path / "conn.1.log.gz", text)
    assert (server.read_all(), server.failures) == (["C50"], [])


def test_the_last_lines_of_a_deleted_log_are_read_even_without_a_line_end(serve, tmp_path):
    log = save(tmp_path / "conn.log", json_rows(conns(1)))
    server = serve(log)
    server.read()

    append(log, json_rows(conns(2, 3)).rstrip())
    age(log)
    assert server.read_all() == ["C2"]
    log.unlink()
    assert server.read_all() == ["C3"]


def test_a_new_header_in_a_log_holds_after_a_restart(serve, tmp_path):
    def turned(number):
        return dict(reversed(conn(number).items()))

    log = save(tmp_path / "conn.log", tsv(conns(1)) + header(turned(2)) + rows([turned(2)]))
    server = serve(log)
    assert server.read() == named([1, 2])

    append(log, rows([turned(3)]))
    server.restart()

    assert server.read() == ["C3"]


def test_bad_lines_cost_no_good_ones(serve, tmp_path):
    log = save(tmp_path / "conn.log", json_rows(conns(1)))
    server = serve(log)
    server.read()

    append(log, b"disk full\n")
    assert server.read() == [None]
    assert "not JSON" in server.batches[0].flows.errors[0]
    append(log, json_rows(conns(2)) + b'{"a": "%b"}\n' % (b"x" * 3_000_000) + json_rows(conns(3)))
    assert [uid for uid in server.read() if uid] == named([2, 3])


def test_only_a_file_that_should_be_a_log_is_complained_of(serve, tmp_path):
    save(tmp_path / "suricata.log", b"[1] Notice: engine started\n")
    log = save(tmp_path / "conn.log", b"a,b\n1,2\n")
    server = serve(tmp_path)
    server.read()
    append(log, b"3,4\n")

    assert server.read() == []
    assert [str(each).startswith(f"{log}: ") for each in server.failures] == [True]


def test_the_position_of_a_log_that_is_gone_is_deleted_in_time(serve, tmp_path, monkeypatch):
    save(tmp_path / "conn.log", tsv(conns(2)) + b"17672")
    old = save(tmp_path / "conn.1.log.gz", tsv(conns(1)))
    server = serve(tmp_path)
    server.read()
    rows_before = len(server.saved)

    old.unlink()
    monkeypatch.setattr(following, "FORGET_SECONDS", 0)
    server.read()
    server.restart()

    assert (len(server.saved), server.read()) == (rows_before - 1, [])


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_writes_rotations_and_kills_gives_each_record_once(
    serve, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(tailing, "BATCH_BYTES", 700)
    chance, server, seen, written = random.Random(seed), serve(tmp_path), [], []
    for turn in range(25):
        for name, record in (("conn", conn), ("ssl", ssl)):
            log = tmp_path / f"{name}.log"
            numbers = range(turn * 10, turn * 10 + chance.randint(1, 10))
            records = [record(number, number * 200) for number in numbers]
            append(log, rows(records) if log.exists() else tsv(records, name))
            written += [each["uid"] for each in records]
            if chance.random() < 0.2:
                log.rename(tmp_path / f"{name}.{turn}.log")
        for rotated in sorted(tmp_path.glob("*.*.log")):
            if chance.random() < 0.5:
                compress(rotated, rotated.with_suffix(".log.gz"))
        if chance.random() < 0.5:
            seen += server.read(most_batches=chance.randint(1, 4))
            server.restart()
        elif chance.random() < 0.5:
            seen += server.read()

    assert (sorted(seen + server.read_all()), server.failures) == (sorted(written), [])
