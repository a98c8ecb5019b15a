"""Files and folders, merged by time."""

import os

import psutil
import pytest
from tests.feeds.captures import REFUSED_AND_UNANSWERED, to_pcap
from tests.feeds.records import portable
from tests.support.exporters import to_parquet
from tests.support.zeek_logs import conn, json_rows, named, save, ssl, tsv, uids

from flowsieve.errors import FlowsieveError
from flowsieve.flows.sources.files import Progress, read_paths
from flowsieve.flows.sources.merging import FLOWS_AHEAD_SECONDS

HOUR = 3600


def read(*paths, **options):
    return list(read_paths(paths, portable().reader(), **options))


def hourly(numbers):
    return [conn(number, number * HOUR) for number in numbers]


def test_a_zeek_folder_is_read_once_in_time_order_without_its_junk(tmp_path):
    logs = tmp_path / "logs"
    save(logs / "2026-01-01/conn.09:00:00-10:00:00.log.gz", tsv(hourly([2, 3])))
    save(logs / "2026-01-01/conn.23:00:00-00:00:00.log.gz", tsv(hourly([0, 1])))
    save(logs / "2026-01-02/conn.00:00:00-01:00:00.log", json_rows(hourly([4])))
    save(logs / "2026-01-02/conn.00:00:00-01:00:00.log.gz", json_rows(hourly([4])))
    save(logs / "2026-01-02/conn_long.00:00:00-01:00:00.log", tsv(hourly([4])))
    save(logs / "2026-01-02/conn-summary.00:00:00-01:00:00.log.gz", b">== Total ===\n")
    save(logs / "a.parquet", to_parquet(hourly([5])))
    save(logs / "spool/conn.log", tsv(hourly([6])))
    save(logs / "spool/extract_files/download", tsv(hourly([7])))
    save(logs / "spool/.status", b"RUNNING\n")
    save(logs / "spool/ssl.log", b"")
    save(logs / "notes.txt", b"Ask about the switch.\n")
    save(logs / "trace.pcap", to_pcap(REFUSED_AND_UNANSWERED))
    (logs / "current").symlink_to("spool")
    (logs / "spool/loop").symlink_to(logs)
    (logs / "broken").symlink_to("nowhere")
    os.mkfifo(logs / "command.pipe")
    progress = Progress()

    assert uids(read(logs, progress=progress)) == named(range(7))
    assert progress.files_left_out == [str(logs / "notes.txt"), str(logs / "trace.pcap")]
    assert progress.bytes_read == progress.size > 0


def test_overlapping_files_are_interleaved_and_each_keeps_its_order(tmp_path):
    even = [conn(number, number * 30) for number in range(0, 400, 2)]
    odd = [conn(number, number * 30) for number in range(1, 400, 2)]
    odd[50], odd[51] = odd[51], odd[50]
    paths = save(tmp_path / "odd.log", tsv(odd)), save(tmp_path / "even.log", json_rows(even))

    batches = read(*paths)

    order = [int(uid[1:]) for uid in uids(batches)]
    assert max(abs(n - place) for place, n in enumerate(order)) * 30 <= FLOWS_AHEAD_SECONDS + 60
    for path, records in zip(paths, (odd, even), strict=True):
        own = [batch for batch in batches if batch.file == str(path)]
        assert uids(own) == [record["uid"] for record in records]
        assert all(uids([b])[0] == records[b.first_record - 1]["uid"] for b in own)


def test_names_come_shortly_before_the_flows_that_they_name(tmp_path):
    save(tmp_path / "conn.log", tsv(hourly(range(5))))
    save(tmp_path / "ssl.log", tsv([ssl(n, n * HOUR + 0.1) for n in range(5)], "ssl"))

    batches = read(tmp_path)

    assert uids(batches) == [f"{kind}{number}" for number in range(5) for kind in "SC"]
    assert [batch.names_only for batch in batches] == [True, False] * 5
    assert batches[2].flows.name_events.name.to_pylist() == ["example.org"]


@pytest.mark.parametrize("wild", [2e9, -1.7e9])
def test_a_wild_time_holds_up_no_other_record(tmp_path, wild):
    first = [conn(number, number * 10) for number in range(200)]
    first[7] = conn(7, wild)
    later = save(tmp_path / "b.log", tsv([conn(200, 5 * HOUR)]))

    assert uids(read(later, save(tmp_path / "a.log", tsv(first)))) == named(range(201))


def test_few_of_many_files_are_open_at_once(tmp_path):
    paths = [save(tmp_path / f"{n}.log", tsv(hourly([n]))) for n in range(30)]
    seen, most_open = [], 0

    for batch in read_paths(paths[::-1], portable().reader()):
        seen += uids([batch])
        files = psutil.Process().open_files()
        most_open = max(most_open, sum(str(tmp_path) in file.path for file in files))

    assert (seen, most_open) == (named(range(30)), 1)


@pytest.mark.parametrize("damaged", ["conn.log.gz", "office-2.tsv.gz"])
def test_a_damaged_log_is_a_failure_and_not_junk(tmp_path, damaged):
    whole = save(tmp_path / "office-1.tsv.gz", tsv(hourly([1])))
    (tmp_path / damaged).write_bytes(whole.read_bytes()[:30])
    failures = []

    assert uids(read(tmp_path, on_failure=failures.append)) == ["C1"]
    assert [f"{damaged}: not a whole gzip" in str(each) for each in failures] == [True]


def test_a_folder_with_no_log_is_an_error(tmp_path):
    save(tmp_path / "notes.txt", b"a,b\n1,2\n")

    with pytest.raises(FlowsieveError, match="no flow log or capture is in it"):
        read(tmp_path)
