"""Compressed and wrapped records read as the bare ones do. Anything else is told what it is."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from tests.flows.paths import contents
from tests.support.exporters import (
    as_suricata,
    to_arrow,
    to_csv,
    to_json,
    to_ndjson,
    to_parquet,
    to_zeek_log,
    zeek_flow,
)

from flowsieve import Detector
from flowsieve.errors import FlowsieveError, InputTooLargeError, UnreadableInputError
from flowsieve.flows.formats.columnar import read_pandas
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import Reader, read_file, read_header
from flowsieve.schema import Input

READER = Detector.load(device="cpu").reader()
ZEEK = [zeek_flow(number) for number in range(5)]
LINES = {
    "zeek json": to_ndjson(ZEEK).decode().splitlines(),
    "zeek log": to_zeek_log(ZEEK).decode().splitlines(),
    "eve": to_ndjson(map(as_suricata, ZEEK)).decode().splitlines(),
    "vpc": [
        f"2 111122223333 eni-0a1b 2001:db8:: 2001:db8::{n} 4000{n} 443 6 9 900 1767225601 "
        f"176722560{n + 2} ACCEPT OK"
        for n in range(5)
    ],
}


def read(body, limit=None):
    return [contents(flows) for flows in READER.read_bytes(body, limit)]


def zipped(*bodies, **named):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in [*enumerate(bodies), *named.items()]:
            archive.writestr(str(name), body)
    return sink.getvalue()


COMPRESSIONS = {
    "gzip": gzip.compress,
    "zstd": lambda body: pa.compress(body, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lambda body: lzma.compress(body, preset=0),
    "zip": lambda body: zipped(body, **{"README.md": "About", "__MACOSX/._0": b"\0\5"}),
    "gzip twice": lambda body: gzip.compress(gzip.compress(body)),
    "gzip in zip": lambda body: zipped(gzip.compress(body)),
}


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("pack", [to_csv, to_ndjson, to_parquet, to_arrow])
def test_compressed_input_reads_as_the_plain_one(compression, pack, tmp_path):
    body, expected = COMPRESSIONS[compression](pack(ZEEK)), read(pack(ZEEK))
    (path := tmp_path / "flows").write_bytes(body)
    assert read(body) == read(body, 1 << 20) == expected
    assert list(map(contents, read_file(path, READER.planner.targets))) == expected
    assert list(map(contents, READER.read_stream(io.BufferedReader(Pipe(body))))) == expected
    assert read_header(path) == tuple(ZEEK[0])


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_compressed_input_is_held_to_the_limit_and_must_be_whole(compression):
    body = COMPRESSIONS[compression](to_ndjson(ZEEK) * 200)
    with pytest.raises(InputTooLargeError, match="expands to more than 100,000 bytes"):
        read(body, 100_000)
    with pytest.raises(UnreadableInputError, match="not a whole"):
        read(body[:-12])


@pytest.mark.parametrize("compression", ["gzip", "zstd", "bzip2", "xz", "zip"])
def test_compressed_files_joined_end_to_end_are_all_read(compression):
    parts = to_csv(ZEEK[:2]), to_csv(ZEEK[2:])
    joined = b"".join(map(COMPRESSIONS[compression], parts))
    batches = READER.read_bytes(zipped(*parts) if compression == "zip" else joined)
    assert [name for flows in batches for name in flows.table.ids] == [e["uid"] for e in ZEEK]


def as_table(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue().encode()


def each_line(wrap):
    return lambda lines: "".join(wrap(line) + "\n" for line in lines).encode()


def log_events(lines):
    events = [{"id": "1", "timestamp": 1, "message": line} for line in lines]
    return to_json({"messageType": "DATA_MESSAGE", "logGroup": "flows", "logEvents": events})


def search_reply(sources):
    hits = [{"_index": "flows", "_id": "a", "_source": source} for source in sources]
    return json.dumps({"took": 1, "hits": {"total": {"value": 5}, "hits": hits}}, indent=2).encode()


CONTROL = to_json({"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "Checking"}]})
ROUND_TEXT = {
    "splunk": each_line(lambda line: json.dumps({"preview": False, "result": {"_raw": line}})),
    "splunk reply": lambda lines: to_json({"fields": [], "results": [{"_raw": e} for e in lines]}),
    "splunk csv": lambda lines: as_table(["_time", "_raw", "host"], [(1, e, "a") for e in lines]),
    "firehose": each_line(lambda line: json.dumps({"message": line})),
    "subscription": lambda lines: CONTROL + log_events(lines[:2]) + log_events(lines[2:]),
    "aws logs": lambda lines: to_json({"events": [{"message": e} for e in lines], "next": "f/1"}),
    "console csv": lambda lines: as_table(["timestamp", "message"], [(1, e) for e in lines]),
    "console csv, resaved": lambda lines: (
        b"Flows\n\n" + as_table(["Time", " Message"], [(1, f" {e}") for e in lines])
    ),
    "export to s3": each_line("2026-01-01T00:00:00.000Z {}".format),
    "fluent bit": lambda lines: to_json([{"date": 1.5, "log": line + "\n"} for line in lines]),
    "filebeat hits": lambda lines: search_reply({"message": e, "host": {"a": 1}} for e in lines),
    "bsd syslog": each_line("<13>Jan  1 00:00:00 sensor zeek[41]: {}".format),
    "syslog file": each_line(lambda e: "2026-01-01T00:00:00+01:00 s z: " + e.replace("\t", "#011")),
    "rfc 5424": each_line('<13>1 2026-01-01T00:00:00Z sensor zeek 41 - [a@1 b="\\]"] {}'.format),
    "syslog in splunk": each_line(lambda e: json.dumps({"_raw": f"Jan  1 00:00:00 s z: {e}"})),
}
ROUND_OBJECTS = {
    "search reply": search_reply,
    "pages of a scroll": lambda records: search_reply(records[:2]) + search_reply(records[2:]),
    "one hit a line": lambda records: to_ndjson({"_id": 1, "_source": e} for e in records),
    "array of hits": lambda records: to_json([{"_id": 1, "_source": e} for e in records]),
    "splunk fields": lambda records: to_ndjson({"preview": False, "result": e} for e in records),
    "splunk collector": lambda records: to_ndjson({"time": 1, "event": e} for e in records),
    "zeek-kafka": lambda records: to_ndjson({"conn": each} for each in records),
}


@pytest.mark.parametrize("feed", LINES)
@pytest.mark.parametrize("envelope", ROUND_TEXT)
def test_any_feed_s_lines_are_taken_out_of_any_envelope(envelope, feed):
    assert read(ROUND_TEXT[envelope](LINES[feed])) == read(each_line(str)(LINES[feed]))


@pytest.mark.parametrize("feed", ["zeek json", "eve"])
@pytest.mark.parametrize("envelope", ROUND_OBJECTS)
def test_any_feed_s_objects_are_taken_out_of_any_envelope(envelope, feed):
    records = list(map(json.loads, LINES[feed]))
    assert read(ROUND_OBJECTS[envelope](records)) == read(to_ndjson(records))


def test_a_search_reply_may_be_empty_or_larger_than_a_batch():
    assert read(search_reply([])) == []
    body = search_reply([each | {"note": "x" * 5000} for each in ZEEK] * 200)
    assert len(body) > 4 << 20
    assert sum(map(len, READER.read_bytes(body))) == 1000


def test_what_is_not_in_the_envelope_keeps_its_place_and_is_unscored():
    lines = ROUND_TEXT["firehose"](LINES["zeek json"]).splitlines()
    lines[1:3] = b'{"other": 1}', lines[2][:-9]
    (flows,) = READER.read_bytes(b"\n".join(lines))
    assert flows.scorable.tolist() == [True, False, False, True, True]


def test_a_record_with_a_message_of_its_own_is_not_unwrapped():
    records = [each | {"message": LINES["eve"][0]} for each in ZEEK]
    for pack in (to_ndjson, to_csv):
        assert read(pack(records)) == read(pack(ZEEK))


@pytest.mark.parametrize("envelope", ["firehose", "bsd syslog", "console csv"])
def test_a_followed_log_s_envelopes_are_opened_as_they_come(envelope):
    def chunks():
        yield from (ROUND_TEXT[envelope](LINES["zeek json"]), b"")
        raise AssertionError("the reader waited for more")

    assert len(next(READER.read_chunks(chunks()))) == 5


def tarred(body):
    sink, member = io.BytesIO(), tarfile.TarInfo("conn.log")
    member.size = len(body)
    with tarfile.open(fileobj=sink, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(body))
    return sink.getvalue()


NOISE = random.Random(0).randbytes(2000)
OTHER_KINDS = {
    "a picture": b"\x89PNG\r\n\x1a\n" + NOISE,
    "nfdump -r FILE -o json": b"\x0c\xa5\x02\x00" + NOISE,
    "a PDF": b"%PDF-1.7\n" + NOISE,
    "a tar archive": tarred(to_csv(ZEEK)),
    "a workbook": zipped(**{"[Content_Types].xml": "<a/>"}),
    "UTF-16": to_csv(ZEEK).decode().encode("utf-16"),
    "a web page": b"<!DOCTYPE html>\n<title>Not found, sorry</title>",
    "binary data of an unknown kind": NOISE,
    "neither JSON nor a table": b"hello\n",
    "unpack the archive": zipped(to_parquet(ZEEK), to_parquet(ZEEK)),
    "further archives": gzip.compress(gzip.compress(gzip.compress(b"a"))),
}


@pytest.mark.parametrize("words", OTHER_KINDS)
def test_another_kind_of_file_is_named_without_its_bytes(words):
    with pytest.raises(FlowsieveError, match=words) as caught:
        read(OTHER_KINDS[words])
    assert str(caught.value).isascii()
    assert "\\x" not in str(caught.value)


def test_a_table_with_carriage_returns_and_grouped_digits_gives_its_header_and_numbers(tmp_path):
    (path := tmp_path / "own.csv").write_bytes(b'a,bytes,note\r1.5,"1,231","x\ny"\r2.5,17,z\r')
    assert read_header(path) == ("a", "bytes", "note")
    (flows,) = read_file(path, [Target("own", "table", (Input(name="a"),))], extra=["bytes"])
    assert flows.table.text("bytes").to_pylist() == ["1231", "17"]


def test_a_frame_s_durations_and_its_index_of_times_are_read():
    frame = pd.DataFrame(ZEEK).assign(
        ts=lambda frame: pd.to_datetime(frame.ts, unit="s"),
        duration=lambda frame: pd.to_timedelta(frame.duration, unit="s"),
    )
    saved = to_parquet(pa.Table.from_pandas(frame.set_index("ts")))
    for flows in (read_pandas(frame.set_index("ts"), READER.planner), *READER.read_bytes(saved)):
        assert flows.counters.duration == pytest.approx([each["duration"] for each in ZEEK])
        assert flows.endpoints.start == pytest.approx([each["ts"] for each in ZEEK], abs=1e-3)


def test_a_cell_cannot_pass_for_a_zeek_header():
    records = [*ZEEK[:2], ZEEK[2] | {"service": "#fields", "orig_pkts": "x"}, *ZEEK[3:]]
    (flows,) = Reader(READER.planner.targets).read_bytes(to_zeek_log(records))
    assert flows.scorable.tolist() == [True, True, False, True, True]


def test_a_damaged_first_record_is_not_taken_for_a_title():
    first, *others = LINES["vpc"]
    body = each_line(str)(["Flows", first.replace(" ", "_"), *others])
    (flows,) = READER.read_bytes(body)
    assert flows.scorable.tolist() == [False, True, True, True, True]


def test_a_zip_of_too_many_files_is_refused():
    with pytest.raises(InputTooLargeError, match="10,000 files"):
        read(zipped(*[b""] * 10_001), 1 << 20)


@pytest.mark.parametrize("envelope", ROUND_OBJECTS)
@pytest.mark.parametrize("size", [7, 500])
def test_a_pause_may_fall_anywhere_after_the_first_chunk(envelope, size):
    body = ROUND_OBJECTS[envelope](ZEEK)
    pieces = [body[:200], *(body[at : at + size] for at in range(200, len(body), size))]
    batches = READER.read_chunks(chunk for piece in pieces for chunk in (piece, b""))
    assert [name for flows in batches for name in flows.table.ids] == [e["uid"] for e in ZEEK]
