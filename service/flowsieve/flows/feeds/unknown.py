"""What to tell a user whose records match no feed."""

from collections.abc import Sequence

from flowsieve.flows.feed import locate, name_key
from flowsieve.flows.feeds import known_feeds

_FEED_FILE = "name its fields in a short TOML file and give that with --feed (see docs/feeds.md)"
_COMMON_WORDS = ("proto", "protocol", "duration", "packets", "bytes", "start", "end")
# Exporters that are not read as they are, by what their field names start with.
_NOT_READ = {
    ("jsonpayloadconnection", "connectionsrcip"): (
        "these are Google Cloud VPC flow logs, which are sampled at the source and count only "
        "payload, so they cannot be scored. Send a Packet Mirroring feed to Zeek, Suricata or "
        "`flowsieve serve --interface` instead"
    ),
    ("flowrecordsflows", "flowlogversion", "propertiesflows", "flowtuples", "records"): (
        "these seem to be Azure flow logs, which pack each flow into a `flowTuples` string with no "
        "duration. Pair each flow's begin and end tuples, and write them in the plain schema "
        "(see docs/feeds.md)"
    ),
    ("sentbyte", "rcvdbyte", "devname"): (
        "these are FortiGate logs. Turn their key=value lines into JSON, as any log shipper can, "
        "and give --feed the file that docs/feeds.md shows for FortiGate"
    ),
}


def describe_unknown(header: Sequence[str]) -> str:
    keys = list(map(name_key, header))
    for marks, message in _NOT_READ.items():
        # `records` alone is Azure's envelope, but among other names it could be anyone's.
        starts = tuple(mark for mark in marks if mark != "records" or keys == ["records"])
        if any(key.startswith(starts) for key in keys):
            return message
    seen = ", ".join(repr(name.strip()[:40]) for name in header[:8]) or "none"
    return (
        f"the fields ({seen}{', ...' if len(header) > 8 else ''}) match no known feed "
        f"({', '.join(sorted(feed.name for feed in known_feeds()))}){_near_miss(header)}. "
        f"If these are another exporter's flows, {_FEED_FILE}"
    )


def _near_miss(header: Sequence[str]) -> str:
    """Name a feed only if the header has half of what marks it, and not all in common words."""
    best, best_share = "", 0.0
    for feed in known_feeds():
        marks = {name: feed.fields[name] for name in feed.signature}
        found = locate(marks, header)
        share = len(found) / len(marks)
        is_telling = any(name_key(header[at]) not in _COMMON_WORDS for at in found.values())
        if is_telling and len(found) > 1 and 0.5 <= share < 1 and share > best_share:
            missing = ", ".join(marks[name].spellings[0] for name in marks if name not in found)
            best, best_share = f"; {feed.name} records would also have: {missing}", share
    return best
