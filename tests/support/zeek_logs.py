"""Zeek's logs as text, with a number in each record's uid to tell it by."""

import gzip
import json
from dataclasses import replace

from tests.feeds.records import DOWNLOAD, zeek


def conn(number, seconds=None):
    start = DOWNLOAD.start + (number if seconds is None else seconds)
    return zeek(replace(DOWNLOAD, start=start)) | {"uid": f"C{number}"}


def ssl(number, seconds):
    record = conn(number, seconds)
    kept = {key: value for key, value in record.items() if key == "ts" or key.startswith("id.")}
    return kept | {
        "uid": f"S{number}",
        "version": "TLSv13",
        "cipher": "TLS_AES_128_GCM_SHA256",
        "server_name": "example.org",
        "resumed": "F",
        "established": "T",
    }


def header(record, path="conn"):
    names = "\t".join(record)
    return f"#separator \\x09\n#path\t{path}\n#fields\t{names}\n".encode()


def rows(records):
    return "".join("\t".join(map(str, each.values())) + "\n" for each in records).encode()


def tsv(records, path="conn"):
    return header(records[0], path) + rows(records)


def json_rows(records):
    return "".join(json.dumps(each) + "\n" for each in records).encode()


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def append(path, text):
    with path.open("ab") as log:
        log.write(text)


def uids(batches):
    return [uid for batch in batches if batch.flows for uid in batch.flows.table.ids]


def named(numbers):
    return [f"C{number}" for number in numbers]
