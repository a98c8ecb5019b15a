"""The exporters that flowsieve knows, and how a header is matched to one."""

from collections.abc import Sequence

from flowsieve.flows.feed import Feed, locate
from flowsieve.flows.feeds import (
    aws,
    cic,
    goflow2,
    nfdump,
    nfstream,
    nprobe,
    plain,
    python_cic,
    suricata,
    zeek,
)

# On equal evidence the earlier feed wins.
FEEDS: tuple[Feed, ...] = (
    cic.FEED,
    python_cic.FEED,
    zeek.FEED,
    nfstream.FEED,
    nprobe.FEED,
    goflow2.FEED,
    nfdump.FEED,
    aws.FEED,
    plain.FEED,
    suricata.FEED,
)


def recognise(header: Sequence[str]) -> Feed | None:
    """Name the exporter that writes these fields."""
    best, best_share = None, 0.5
    for feed in FEEDS:
        found = locate({name: feed.fields[name] for name in feed.signature}, header)
        share = len(found) / len(feed.signature)
        if share > best_share and (feed.claims is None or feed.claims(header)):
            best, best_share = feed, share
    return best
