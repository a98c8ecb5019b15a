"""Feeds that a TOML file of field names and units describes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from flowsieve.arrays import Floats, Mask
from flowsieve.errors import UnreadableInputError
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Origin, Reading, locate
from flowsieve.flows.feeds import common, details, direction
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.feeds.quantities import scaled_counts
from flowsieve.flows.table import Table
from flowsieve.flows.times import Clock

_UNITS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DETAILS = ("state", "tcp_flags", "sampling", "name")

Spellings = str | Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class FieldNames(msgspec.Struct, forbid_unknown_fields=True):
    """The exporter's name for each field of the plain schema, and for a flow's end."""

    protocol: Spellings
    packets_out: Spellings
    bytes_out: Spellings
    packets_back: Spellings | None = None
    bytes_back: Spellings | None = None
    duration: Spellings | None = None
    start: Spellings | None = None
    end: Spellings | None = None
    source: Spellings | None = None
    destination: Spellings | None = None
    source_port: Spellings | None = None
    destination_port: Spellings | None = None
    state: Spellings | None = None
    tcp_flags: Spellings | None = None
    sampling: Spellings | None = None
    name: Spellings | None = None

    def __post_init__(self) -> None:
        if not self.duration and not (self.start and self.end):
            raise ValueError("name a `duration`, or a `start` and an `end`")
        if bool(self.packets_back) != bool(self.bytes_back):
            raise ValueError("name both `packets_back` and `bytes_back`, or neither")


class FeedFile(msgspec.Struct, forbid_unknown_fields=True):
    # It becomes a metric's label and a word in messages.
    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,39}\Z")]
    fields: FieldNames
    bytes: Literal["ip", "frame"] = "ip"
    duration_unit: Literal["s", "ms", "us", "ns"] = "s"
    day_first: bool = False
    initiator_first: bool = True
    recognised_by: tuple[str, ...] = ()


def load_feed(path: Path) -> Feed:
    try:
        return _feed(msgspec.toml.decode(path.read_text("utf-8-sig"), type=FeedFile))
    except OSError as error:
        raise UnreadableInputError(f"the feed file {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableInputError(f"the feed file {path}: {error}") from error


def _fields(file: FeedFile) -> tuple[dict[str, Field], list[str]]:
    """Every field that the common parts read, and which of them the file names."""

    def scaled(*spellings: str) -> Field:
        return replace(count(*spellings), parse=scaled_counts)

    def elapsed(*spellings: str) -> Field:
        return span(*spellings, units_a_second=_UNITS_A_SECOND[file.duration_unit])

    def optional_text(*spellings: str) -> Field:
        return optional(text(*spellings))

    kinds: dict[str, Callable[..., Field]] = {
        "protocol": text,
        "duration": elapsed,
        **dict.fromkeys((*OUT, *BACK), scaled),
        **dict.fromkeys(("start", "end"), optional_text if file.fields.duration else text),
        **dict.fromkeys(("source", "destination"), address),
        **dict.fromkeys(("source_port", "destination_port"), port),
        **dict.fromkeys(("state", "name"), optional_text),
        "tcp_flags": details.flag_bits,
        "sampling": lambda *spellings: optional(count(*spellings)),
    }
    fields, named = {}, []
    for name, kind in kinds.items():
        given = getattr(file.fields, name) or ()
        fields[name] = kind(*([given] if isinstance(given, str) else given))
        named += [name] if given else []
    return fields, named


def _feed(file: FeedFile) -> Feed:
    fields, named = _fields(file)
    marks = {f"mark {name}": optional(text(name)) for name in file.recognised_by}
    units_a_second = _UNITS_A_SECOND[file.duration_unit]
    clock = Clock(day_first=file.day_first)
    times = ("duration",) if "duration" in named else ("start", "end")
    scored = [name for name in ("protocol", *times, *OUT, *BACK) if name in named]
    needed = {name: fields[name] for name in scored} | marks

    def duration(table: Table) -> Floats:
        if "duration" in named:
            return table.number("duration") / units_a_second
        return clock.duration(table)

    def start(table: Table) -> Floats:
        if "start" in named:
            return clock.start(table)
        return clock.field(table, "end") - duration(table)

    def counters(table: Table) -> Counters:
        stated = common.ip_counters(table, common.named_protocol(table), duration(table))
        return common.without_frames(stated) if file.bytes == "frame" else stated

    def has_needed(header: Sequence[str]) -> bool:
        return len(locate(needed, header)) == len(needed)

    def backwards(table: Table) -> Mask:
        return direction.listed_backwards(table, details.stated_flags(table))

    endpoints = common.endpoints(start)
    if "start" not in named:
        # So that a warning about the times names the field that they came from.
        fields["start"] = fields["end"]
        endpoints = replace(endpoints, fields=(*endpoints.fields, "end"))
    return Feed(
        name=file.name,
        fields=fields | marks,
        signature=(*needed, *(name for name in ("source", "destination") if name in named)),
        claims=has_needed,
        counters=Reading(tuple(scored), counters),
        checks=(
            common.KNOWN_PROTOCOL,
            common.SIZE_OUT,
            common.SIZE_BACK,
            common.SOME_PACKETS_IF_ONE_WAY,
            common.possible_span(times[-1], duration),
        ),
        sampled=details.sampled(),
        backwards=None if file.initiator_first else backwards,
        units_may_vary=True,
        origins=common.origins(
            Origin(times[::-1], scale=units_a_second if "duration" in named else 1),
            common.ETHERNET_HEADER if file.bytes == "frame" else 0,
        ),
        endpoints=endpoints,
        details=details.reading(*_DETAILS),
    )
