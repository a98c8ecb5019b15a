"""The exporters that flowsieve knows, and how a header is matched to one."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from flowsieve.flows.feed import Feed, name_key
from flowsieve.flows.feeds import (
    argus,
    aws,
    cic,
    ecs,
    goflow2,
    nfdump,
    nfstream,
    nprobe,
    plain,
    pmacct,
    python_cic,
    suricata,
    zeek,
)
from flowsieve.flows.feeds.feed_files import load_feed

_VARIABLE = "FLOWSIEVE_FEED"

# On equal evidence the earlier feed wins.
FEEDS: tuple[Feed, ...] = (
    *map(load_feed, sorted(Path(__file__).parent.glob("*.toml"))),
    cic.FEED,
    python_cic.FEED,
    zeek.FEED,
    nfstream.FEED,
    nprobe.FEED,
    goflow2.FEED,
    argus.FEED,
    pmacct.FEED,
    nfdump.FEED,
    aws.FEED,
    plain.FEED,
    suricata.FEED,
    ecs.FEED,
)


def use_feed_files(paths: Iterable[str | Path] = ()) -> None:
    """Recognise these feeds too, in this process and those it starts. Call it before reading.

    The files, and those that FLOWSIEVE_FEED already names, are checked now.
    """
    files = [str(Path(path).absolute()) for path in (*_named_files(), *paths)]
    for path in files:
        _load_once(path)
    if files:
        os.environ[_VARIABLE] = ",".join(dict.fromkeys(files))


def known_feeds() -> tuple[Feed, ...]:
    """The user's own come first."""
    return (*map(_load_once, _named_files()), *FEEDS)


def _named_files() -> list[str]:
    return [path.strip() for path in os.environ.get(_VARIABLE, "").split(",") if path.strip()]


@cache
def _load_once(path: str) -> Feed:
    return load_feed(Path(path))


def recognise(header: Sequence[str]) -> Feed | None:
    """Name the exporter that writes these fields."""
    keys, feeds = frozenset(map(name_key, header)), known_feeds()
    best, best_share = None, 0.5
    for feed in feeds:
        share = sum(not keys.isdisjoint(mark) for mark in feed.marks) / len(feed.marks)
        if share > best_share and (feed.claims is None or feed.claims(header)):
            best, best_share = feed, share
    others = (feed for feed in feeds if feed.is_other_log and feed.is_other_log(keys))
    return best or next(others, None)
