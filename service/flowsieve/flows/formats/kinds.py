"""Tell from its first bytes what an input is, and what to do with one that is not read."""

import re

from flowsieve.errors import UnreadableInputError, UnsupportedFormatError

PCAP_MAGICS = (
    b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n",
)  # fmt: skip
_WHAT_IS_READ = "give flow records as JSON, CSV, a Zeek log, Parquet or Arrow"
_UNPACK = "unpack it, and give the files or their folder"
_OTHER_KINDS = {
    b"|".join(map(re.escape, PCAP_MAGICS)): (
        "a packet capture; give it to `flowsieve classify` as a file"
    ),
    rb"\x0c\xa5|\xa5\x0c": (
        "an nfcapd file; run `nfdump -r FILE -o json | flowsieve classify -`"
    ),
    rb"\x00\x0a.{14}\x00[\x02\x03]|\x00\x09.{18}\x00[\x00\x01]|\x00\x05\x00[\x01-\x1e]": (
        "raw NetFlow or IPFIX; send it to `flowsieve serve --netflow`, or convert it with nfdump"
    ),
    rb"\x83.\x00\x20\xe5\x71\x2d\xcb": (
        "a binary Argus file; write it as CSV with `ra -r FILE -n -c , -s +dur +spkts +sbytes`"
    ),
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\x00){8}": "UTF-16 text; save it as UTF-8",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook or an Office document; save it as CSV",
    rb"SQLite format 3\x00": "an SQLite database; export its flows as CSV",
    rb".{257}ustar[\x00 ]": f"a tar archive; {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": f"a 7z or RAR archive; {_UNPACK}",
    rb"\x04\x22\x4d\x18|\xff\x06\x00\x00sNaPpY|\x1f\x9d": (
        "compressed with LZ4, Snappy or compress; use gzip, zstd, bzip2, xz or zip"
    ),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\x00|MM\x00\*|BM.{4}\x00{4}": (
        f"a picture; {_WHAT_IS_READ}"
    ),
    rb"%PDF-": f"a PDF document; {_WHAT_IS_READ}",
    rb"\x7fELF|MZ\x90\x00": f"a program; {_WHAT_IS_READ}",
    rb"ElfFile\x00": f"a Windows event log; {_WHAT_IS_READ}",
    rb"\s*<(?i:!doctype html|html)": f"a web page, as a failed download leaves; {_WHAT_IS_READ}",
    rb"\s*<\?xml": f"XML; {_WHAT_IS_READ}",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}  # fmt: skip
_OTHER_KIND = re.compile(b"|".join(b"(%b)" % magic for magic in _OTHER_KINDS), re.DOTALL)
_SAMPLE_BYTES = 512
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\x1b"))


def is_text(head: bytes) -> bool:
    """A log may hold a stray control character. One in eight of random bytes is one."""
    sample = head[:_SAMPLE_BYTES]
    return len(sample) - len(sample.translate(None, _CONTROLS)) <= len(sample) / 25


def refuse_other_kinds(head: bytes) -> None:
    if match := _OTHER_KIND.match(head, 0, _SAMPLE_BYTES):
        assert match.lastindex is not None
        description = list(_OTHER_KINDS.values())[match.lastindex - 1]
        raise UnsupportedFormatError(f"the input seems to be {description}")
    if not is_text(head):
        raise UnreadableInputError(f"the input is binary data of an unknown kind; {_WHAT_IS_READ}")
