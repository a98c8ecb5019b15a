"""How much input is taken at once, and at most."""

from collections.abc import Collection

from flowsieve.errors import InputTooLargeError

MEGABYTE = 1 << 20

BATCH_BYTES = 4 * MEGABYTE
BATCH_RECORDS = 16_384
MAX_RECORD_BYTES = MEGABYTE
MAX_FIELDS = 2_000
MAX_NAME_CHARACTERS = 100_000
MAX_NESTING = 16
# A file may be of any size, so it is held to what it needs at one time, and to a ratio.
MAX_BYTES_AT_ONCE = 256 * MEGABYTE
MAX_EXPANSION_RATIO = 2_000
# Beyond one for each record. A spreadsheet may save all of its 1,048,576 rows.
MAX_COMMENT_LINES = 100_000
MAX_EMPTY_LINES = 1_100_000


def is_too_wide(header: Collection[str]) -> bool:
    return len(header) > MAX_FIELDS or sum(map(len, header)) > MAX_NAME_CHARACTERS


def check_width(header: Collection[str]) -> None:
    if is_too_wide(header):
        raise InputTooLargeError(
            f"records may have {MAX_FIELDS:,} fields, "
            f"with {MAX_NAME_CHARACTERS:,} characters of names in all"
        )
