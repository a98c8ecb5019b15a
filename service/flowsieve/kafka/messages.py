"""Kafka messages to flows. Messages of one JSON record each are read thousands at a time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

import msgspec
import numpy as np

from flowsieve.errors import FlowsieveError
from flowsieve.flows.feed import Feed
from flowsieve.flows.feeds import recognise
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.json_records import first_keys
from flowsieve.flows.limits import MEGABYTE
from flowsieve.flows.plan import NO_EXPORTER
from flowsieve.flows.reader import Reader
from flowsieve.runtime.sites import is_site

MAX_EXPANDED_BYTES = 64 * MEGABYTE
# Exporters differ in their first key, which parts most mixed feeds at almost no cost.
_OPENING_BYTES = 8
# One byte is found many times faster than a word.
_NEWLINE, _BRACKET = b"\n["
_LINES_A_CHUNK = 256
# Reading a kind at a time reorders messages, by at most this much event time.
_REORDERED_SECONDS = 60
_OUTER_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])

log = logging.getLogger(__name__)

_recognise = lru_cache(maxsize=64)(recognise)


class InputMessage(msgspec.Struct, array_like=True, gc=False):
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    time: float = 0.0
    """The event time by which it is merged, or 0 if it has none."""


Line = tuple[InputMessage, bytes]


class Batch(NamedTuple):
    """Flows from one message each or, if `start` is set, from one message's records from there."""

    flows: Flows
    messages: Sequence[InputMessage]
    start: int | None = None

    def origin(self, row: int) -> tuple[InputMessage, int]:
        """A row's message, and its place among that message's records."""
        if self.start is None:
            return self.messages[row], 0
        return self.messages[0], self.start + row


class Rejected(NamedTuple):
    """A message that could not be read from record `start` on."""

    message: InputMessage
    start: int
    error: str


@lru_cache(maxsize=4096)
def site_of(key: bytes | None) -> str:
    """A key that is no readable name, such as a hash, names the default site."""
    name = (key or b"").decode(errors="surrogateescape")
    return name if is_site(name) else ""


def read_messages(messages: Sequence[InputMessage], reader: Reader) -> Iterator[Batch | Rejected]:
    """A record gets the verdict it would get alone, whatever shares its batch."""
    kinds = [_by_kind(messages)]
    if len(kinds[0]) > 1:
        minutes = groupby(messages, lambda message: message.time // _REORDERED_SECONDS)
        kinds = [_by_kind(part) for _, part in minutes]
    for opening, lines in chain.from_iterable(each.items() for each in kinds):
        if opening:
            yield from _read_together(lines, reader) or _read_by_feed(lines, reader)
        else:
            yield from chain.from_iterable(_read_alone(*line, reader) for line in lines)


def _by_kind(messages: Iterable[InputMessage]) -> dict[bytes, list[Line]]:
    """Messages of one JSON record go by their opening, and all others under no opening."""
    by_opening: defaultdict[bytes, list[Line]] = defaultdict(list)
    for message in messages:
        line = message.value.rstrip()
        is_object = line[:1] == b"{" and line[-1:] == b"}" and _NEWLINE not in line
        if is_object and not (_BRACKET in line and b'"flows"' in line):
            by_opening[line[:_OPENING_BYTES]].append((message, line))
        else:
            by_opening[b""].append((message, message.value))
    return by_opening


def _read_by_feed(lines: list[Line], reader: Reader) -> Iterator[Batch | Rejected]:
    by_feed: defaultdict[Feed, list[Line]] = defaultdict(list)
    for line in lines:
        by_feed[_feed_of(line[1])].append(line)
    for feed, group in by_feed.items():
        if feed is NO_EXPORTER and not _reads_tables(reader):
            # No half of these would do better.
            yield from chain.from_iterable(_read_alone(*line, reader) for line in group)
        else:
            yield from _read_by_halves(group, reader)


def _reads_tables(reader: Reader) -> bool:
    return any(target.view == "table" for target in reader.planner.targets)


def _read_by_halves(lines: list[Line], reader: Reader) -> Iterator[Batch | Rejected]:
    """Close in on the message that spoils a batch, so that the rest are still read in bulk."""
    if len(lines) == 1:
        yield from _read_alone(*lines[0], reader)
    elif batches := _read_together(lines, reader):
        yield from batches
    else:
        yield from _read_by_halves(lines[: len(lines) // 2], reader)
        yield from _read_by_halves(lines[len(lines) // 2 :], reader)


def _read_together(lines: list[Line], reader: Reader) -> list[Batch] | None:
    """Gives None unless each line made one row, and none was left out for its neighbours' feed."""
    messages, values = zip(*lines, strict=True)
    starts = range(0, len(values), _LINES_A_CHUNK)
    chunks = (b"\n".join((*values[start : start + _LINES_A_CHUNK], b"")) for start in starts)
    try:
        parts = list(reader.read_chunks(chunks))
    except Exception:  # Read alone, the message at fault gets the blame.
        return None
    # A line makes at least one row, so equal counts mean that rows and lines are in step.
    if sum(map(len, parts)) != len(lines):
        return None
    batches, start = [], 0
    for flows in parts:
        strays = {_feed_of(values[start + row]) for row in flows.errors} - {flows.plan.feed}
        if strays and (strays != {NO_EXPORTER} or _reads_tables(reader)):
            return None
        skipped = () if flows.skipped is None else np.flatnonzero(flows.skipped).tolist()
        if not all(_is_of(flows.plan.feed, values[start + row]) for row in skipped):
            return None
        batches.append(Batch(flows, messages[start : start + len(flows)]))
        start += len(flows)
    return batches


def _read_alone(message: InputMessage, value: bytes, reader: Reader) -> Iterator[Batch | Rejected]:
    start = 0
    try:
        for flows in reader.read_bytes(value, MAX_EXPANDED_BYTES):
            yield Batch(flows, [message], start)
            start += len(flows)
    except FlowsieveError as error:
        yield Rejected(message, start, str(error))
    except Exception:
        # Stopping would stop every worker in turn at this same message.
        log.exception("failed on a message", extra={"offset": message.offset})
        yield Rejected(message, start, "flowsieve failed on this message; its log says why")


def _is_of(feed: Feed, line: bytes) -> bool:
    """The outer keys usually tell, at a fraction of the cost of reading the record."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        if _recognise(tuple(_OUTER_FIELDS.decode(line))) is feed:
            return True
    return _feed_of(line) is feed


def _feed_of(line: bytes) -> Feed:
    try:
        return _recognise(first_keys(line)) or NO_EXPORTER
    except FlowsieveError:
        return NO_EXPORTER
