"""nfdump's `line`, `long` and `extended` text, rewritten as CSV."""

import re

_TITLE = re.compile(rb"\s*(?:Date first seen|Date flow start|Event time) +\w.* Src IP Addr:Port ")
_TITLES = re.compile(
    rb"Date (?:first seen|flow start|last seen)|Event time|(?:Src|Dst) IP Addr:Port"
    rb"|(?:In|Out) (?:Pkt|Byte)|(?:X-)?\w+(?: IP Addr:Port)?"
)
_WITH_PORT = {
    b"Src IP Addr:Port": b"Src IP Addr,Src Pt",
    b"Dst IP Addr:Port": b"Dst IP Addr,Dst Pt",
}
_CLOSING_LINE = re.compile(
    rb"^(?:Summary:|Time window:|Total (?:flows|records) processed:|Sys:|No match\w+ flows).*\n",
    re.MULTILINE,
)
# The port follows a colon, or for IPv6 a dot. ICMP's type and code stand there as `8.0`.
_ENDPOINT = rb"([\d.]{7,15}(?=:)|\S{2,45}?(?=\.))[:.](\d{1,5}(?:\.\d{1,3})?)"
_ENDPOINTS = re.compile(rb"(?<= )" + _ENDPOINT + rb" +<?-> +" + _ENDPOINT + rb"(?= )")
# Not the space in a date and time, in `2.4 M` or in `1d 02:00:00`.
_GAP = re.compile(rb"(?<!-\d\d)(?<!\dd)(?<! ) ++(?![KMGT]\s)")


def is_text(head: bytes) -> bool:
    return _TITLE.match(head) is not None


def as_csv(lines: bytes) -> bytes:
    """Rewrite whole lines. The titles become the header, and the closing summary is left out."""
    return b"".join(map(_row, _CLOSING_LINE.sub(b"", lines).splitlines()))


def _row(line: bytes) -> bytes:
    if is_text(line):
        return b",".join(_WITH_PORT.get(title, title) for title in _TITLES.findall(line)) + b"\n"
    return _GAP.sub(b",", _ENDPOINTS.sub(rb"\1 \2 \3 \4", line.strip(), 1) + b"\n")
