"""Compact columns read as their plain form does, and are refused when they stand for too much."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tests.support.exporters import to_arrow, to_parquet, zeek_flow

from flowsieve import Detector
from flowsieve.errors import InputTooLargeError, UnreadableInputError

LIMIT = 8 << 20
TABLE = pa.Table.from_pylist([zeek_flow(number) for number in range(20_000)])
TEXTS = ["uid", "id.orig_h", "id.resp_h", "proto"]


@pytest.fixture(scope="module")
def reader():
    return Detector.load("portable", "cpu").reader()


def recoded(change, names=TABLE.column_names):
    columns = {name: TABLE[name].combine_chunks() for name in TABLE.column_names}
    return pa.table(columns | {name: change(columns[name]) for name in names})


def read(reader, body, limit=LIMIT):
    parts = list(reader.read_bytes(body, limit))
    assert not any(flows.errors for flows in parts)
    return (
        np.concatenate([flows.features for flows in parts]).tolist(),
        [name for flows in parts for name in flows.table.ids],
        [name for flows in parts for name in flows.endpoints.source.to_pylist()],
    )


HONEST = {
    **{
        f"parquet {codec}": lambda codec=codec: to_parquet(TABLE, compression=codec)
        for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4")
    },
    "parquet version 2 pages": lambda: to_parquet(
        TABLE, data_page_version="2.0", row_group_size=3000, write_page_checksum=True
    ),
    "parquet shared prefixes": lambda: to_parquet(
        TABLE,
        use_dictionary=False,
        data_page_size=4096,
        column_encoding=dict.fromkeys(TEXTS, "DELTA_BYTE_ARRAY"),
    ),
    "parquet categories": lambda: to_parquet(recoded(pc.dictionary_encode, TEXTS)),
    "parquet with an unread list": lambda: to_parquet(
        TABLE.add_column(0, "tunnel_parents", pa.array([["a", "b"]] * len(TABLE)))
    ),
    "arrow zstd": lambda: to_arrow(TABLE, compression="zstd"),
    "arrow file lz4": lambda: to_arrow(TABLE, pa.ipc.new_file, "lz4"),
    "arrow dictionaries": lambda: to_arrow(recoded(pc.dictionary_encode), pa.ipc.new_file, "zstd"),
    "arrow runs": lambda: to_arrow(recoded(pc.run_end_encode)),
    "arrow views": lambda: to_arrow(recoded(lambda each: each.cast(pa.string_view()), TEXTS)),
}


@pytest.mark.parametrize("name", HONEST)
def test_every_encoding_reads_as_the_plain_one(reader, name):
    body, expected = HONEST[name](), read(reader, to_arrow(TABLE), None)
    assert read(reader, body) == read(reader, body, None) == expected


@pytest.mark.parametrize("name", HONEST)
def test_every_encoding_is_held_to_the_limit(reader, name):
    with pytest.raises(InputTooLargeError, match="expand to more than 500,000 bytes"):
        read(reader, HONEST[name](), 500_000)


@pytest.mark.parametrize("container", [to_arrow, to_parquet])
def test_a_list_where_a_number_belongs_is_named(reader, container):
    lists = recoded(lambda each: pa.array([[1]] * len(each)), ["orig_pkts"])
    with pytest.raises(UnreadableInputError, match="orig_pkts: cannot read a column of list"):
        read(reader, container(lists))


def test_a_footer_of_too_many_row_groups_is_refused(reader):
    with pytest.raises(InputTooLargeError, match="write fewer row groups"):
        read(reader, to_parquet(TABLE[:1000], row_group_size=1))
