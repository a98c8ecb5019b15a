"""`flowsieve classify` as a real process, on input that is still being written."""

import csv
import gzip
import json
import select
import signal
import subprocess
from contextlib import contextmanager

from tests.cli.test_classify import COMMAND, EXAMPLES, SCAN
from tests.feeds.records import DOWNLOAD, zeek
from tests.support.exporters import to_csv, to_ndjson
from tests.support.zeek_logs import append

PATIENCE_SECONDS = 60


@contextmanager
def running(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def next_line(process):
    assert select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
    return json.loads(process.stdout.readline())


def record(uid):
    return zeek(DOWNLOAD) | {"uid": uid}


def test_a_log_is_followed_through_both_kinds_of_rotation(tmp_path):
    log, old = tmp_path / "conn.csv", tmp_path / "conn.csv.1"
    log.write_bytes(to_csv([record("first")]))

    def row(uid):
        return to_csv([record(uid)]).splitlines(keepends=True)[1]

    with running("--follow", log) as process:
        assert next_line(process)["id"] == "first"
        append(log, row("whole") + row("in two")[:30])
        assert next_line(process)["id"] == "whole"
        append(log, row("in two")[30:])
        assert next_line(process)["id"] == "in two"

        log.rename(old)
        append(old, row("late"))
        log.write_bytes(to_csv([dict(reversed(record("other columns").items()))]))
        assert [next_line(process)["id"] for _ in range(2)] == ["late", "other columns"]

        log.write_bytes(to_csv([record("truncated"), record("and longer")]))
        assert [next_line(process)["id"] for _ in range(2)] == ["truncated", "and longer"]

        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"", 0)


def test_several_logs_are_followed_at_once_for_incidents(tmp_path):
    quiet, busy, output = tmp_path / "quiet.log", tmp_path / "busy.log", tmp_path / "out.ndjson"
    quiet.touch()
    busy.write_bytes(to_ndjson(SCAN))
    output.write_bytes(b'{"verdict":"benign"}\n{"verdict":"ben')

    with running("--follow", "--incidents", "--output", output, quiet, busy) as process:
        assert next_line(process)["family"] == "scan"
        process.terminate()
        assert process.wait() == 0

    assert len(output.read_bytes().splitlines()) == 1 + len(SCAN)


def test_a_compressed_output_is_whole_after_a_kill_and_is_continued(tmp_path):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv.gz"
    log.write_bytes(to_ndjson(SCAN))
    # The columns of an earlier release, and a write that was cut short.
    earlier = gzip.compress(b"verdict,id,model,file,record\nbenign,old,portable,a,1\nbeni")
    output.write_bytes(earlier[:-8])

    with running("--follow", "--incidents", "--output", output, log) as process:
        next_line(process)

    header, *rows = csv.reader(gzip.decompress(output.read_bytes()).decode().splitlines())
    assert [row[-1] for row in rows] == ["1", *map(str, range(1, len(SCAN) + 1))]
    assert {len(row) for row in rows} == {len(header)}


def test_following_resumes_from_a_state_folder(tmp_path):
    log = tmp_path / "conn.log"

    for uid in ("first", "second"):
        append(log, to_ndjson([record(uid)]) + b"\n")
        with running("--follow", log, "--state-dir", tmp_path / "state") as process:
            assert next_line(process)["id"] == uid
            process.terminate()
            assert (process.stdout.read(), process.wait()) == (b"", 0)


def test_a_slow_pipe_gets_each_verdict_as_it_comes():
    lines = (EXAMPLES / "zeek-conn.log").read_bytes().splitlines(keepends=True)

    with running("-") as process:
        process.stdin.write(b"".join(lines[:9]))
        assert next_line(process)["id"] == "Cexample1"
        process.stdin.write(lines[9])
        assert next_line(process)["id"] == "Cexample2"
        process.stdin.close()
        assert process.wait() == 0
