"""What a Parquet file will take once decoded, from its page headers: the footer's sizes may lie.

pyarrow does not show pages, and its view of a damaged column's metadata aborts the process.
The numbers are those of parquet.thrift in the Parquet format.
"""

import struct
from collections.abc import Mapping

import pyarrow as pa

from flowsieve.compiled import Loop
from flowsieve.errors import InputTooLargeError
from flowsieve.flows.formats.expansion import NUMBER_BYTES, Allowance, Limit
from flowsieve.flows.formats.thrift import I32, I64, LIST, STRUCT, Struct, ThriftReader
from flowsieve.flows.limits import MEGABYTE

# A footer can take a few hundred times its size once parsed.
MAX_FOOTER_BYTES = MEGABYTE
# A large file has many row groups.
_MAX_FILE_FOOTER_BYTES = 32 * MEGABYTE

_ROW_GROUPS, _CHUNKS, _CHUNK_METADATA = (4, LIST), (1, LIST), (3, STRUCT)
_CODEC, _CHUNK_VALUES, _DATA_OFFSET, _DICTIONARY_OFFSET = (4, I32), (5, I64), (9, I64), (11, I64)
_PAGE_TYPE, _DECODED_SIZE, _STORED_SIZE, _PAGE_VALUES = (1, I32), (2, I32), (3, I32), (1, I32)
_DICTIONARY_PAGE = 2
# By page type: the field that holds its own header, and where in that its encoding is.
_OWN_HEADERS = {
    0: ((5, STRUCT), (2, I32)),
    _DICTIONARY_PAGE: ((7, STRUCT), (2, I32)),
    3: ((8, STRUCT), (4, I32)),
}
_SHARED_PREFIXES = 7  # DELTA_BYTE_ARRAY
_CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}

_SECONDS_AN_ENTRY = 3e-7
# What a page, and an entry of its dictionary, cost to handle however little they hold.
_PAGE_BYTES, _ENTRY_BYTES = 1024, 24


def read_footer(body: pa.Buffer, limit: Limit) -> Struct:
    size, magic = struct.unpack("<I4s", body[-8:])
    if magic != b"PAR1" or size > body.size - 8:
        raise ValueError("it does not end in a footer")
    most = MAX_FOOTER_BYTES
    if limit.total > limit.at_once:
        most = min(most + body.size // 2, _MAX_FILE_FOOTER_BYTES)
    if size > most:
        problem = f"the Parquet footer is over {most:,} bytes; write fewer row groups"
        raise InputTooLargeError(problem)
    return ThriftReader(memoryview(body[-8 - size : -8]).cast("B")).struct()


def widest_row(
    body: pa.Buffer, footer: Struct, widths: Mapping[int, int | None], allowance: Allowance
) -> int:
    """Spend what some columns' pages decompress to, and give the most that a row adds to that.

    `widths` has the size of each column's values, or None for text.
    """
    longest = {index: max(NUMBER_BYTES, width or 0) for index, width in widths.items()}
    for group in footer[_ROW_GROUPS]:
        with allowance.for_a_while():
            for index, width in widths.items():
                chunk = group[_CHUNKS][index][_CHUNK_METADATA]
                found = _longest_repeated(body, chunk, width is None, allowance)
                longest[index] = max(longest[index], found)
    return sum(longest.values())


def _longest_repeated(body: pa.Buffer, chunk: Struct, is_text: bool, allowance: Allowance) -> int:
    position = chunk[_DATA_OFFSET]
    if 0 < chunk.get(_DICTIONARY_OFFSET, 0) < position:
        position = chunk[_DICTIONARY_OFFSET]
    pages = ThriftReader(memoryview(body).cast("B"), position)
    values = longest = largest_page = 0
    while values < chunk[_CHUNK_VALUES]:
        header = pages.struct()
        page = body.slice(pages.position, header[_STORED_SIZE])
        pages.position += page.size
        size = max(header[_DECODED_SIZE], page.size)
        own_header, encoding = _OWN_HEADERS[header[_PAGE_TYPE]]
        count = max(header[own_header][_PAGE_VALUES], 0)
        # A reader holds a column's dictionary, and one of its other pages at a time.
        is_dictionary = header[_PAGE_TYPE] == _DICTIONARY_PAGE
        held = size + count if is_dictionary else max(size - largest_page, 0)
        allowance.spend(held)
        allowance.spend(_PAGE_BYTES + size + count - held, held=False)
        if not is_dictionary:
            largest_page = max(largest_page, size)
            values += count
            if header[own_header][encoding] == _SHARED_PREFIXES:
                longest = max(longest, size)
        elif is_text:
            allowance.spend(count * _ENTRY_BYTES)
            if codec := _CODECS.get(chunk[_CODEC]):
                page = pa.decompress(page, header[_DECODED_SIZE], codec)
            is_plain = codec or not chunk[_CODEC]
            longest = max(longest, _longest_entry(page, count) if is_plain else size)
    return longest


def _longest_entry(dictionary: pa.Buffer, count: int) -> int:
    return WALK_ENTRIES.choose(count * _SECONDS_AN_ENTRY)(dictionary.to_pybytes(), count)


def _walk_entries(page: bytes, count: int) -> int:
    """Each entry is its length, in four bytes, and its text."""
    at = longest = 0
    while count and at + 4 <= len(page):
        length = page[at] | page[at + 1] << 8 | page[at + 2] << 16 | page[at + 3] << 24
        at, count, longest = at + 4 + length, count - 1, max(longest, length)
    return min(longest, len(page))


WALK_ENTRIES = Loop(_walk_entries, lambda: (b"", 0))
