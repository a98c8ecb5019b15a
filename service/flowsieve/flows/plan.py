"""Choose the bundle for a header, and the columns to read for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import LARGEST_VALUE, Feed, Field, Presence, Reading, locate
from flowsieve.flows.feeds import FEEDS, own_table, recognise
from flowsieve.flows.feeds.unknown import describe_unknown
from flowsieve.flows.limits import check_width
from flowsieve.flows.portable import portable_features
from flowsieve.schema import Input, View

ID = "record id"
_ID_FIELD = Field(
    ("uid", "flow_id", "id", "zeek.session_id", "log.id.uid"), text=True, presence=Presence.OPTIONAL
)
# A table's own columns are kept apart from a feed's fields of the same name.
_OWN_COLUMN = "column "
# A name is repeated in the error of each faulty record.
_LONGEST_SPELLING = 80
NO_EXPORTER = own_table.FEED


@dataclass(frozen=True)
class Target:
    """What a bundle needs from a record."""

    name: str
    view: View
    inputs: tuple[Input, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """How records with one header become the inputs of one bundle."""

    feed: Feed
    target: Target
    header: tuple[str, ...]
    fields: Mapping[str, Field]
    """Every field worth reading, the scored ones first."""
    scored: tuple[str, ...]
    """The fields that the score depends on. A fault in any other is no reason to refuse."""
    columns: Mapping[str, int]

    @cached_property
    def slots(self) -> dict[str, int]:
        numbers = [name for name in self.columns if not self.fields[name].text]
        return {name: slot for slot, name in enumerate(numbers)}

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if self.fields[name].text and name != ID)

    @cached_property
    def scored_numbers(self) -> tuple[str, ...]:
        return tuple(name for name in self.slots if name in self.scored)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats, Mask]:
        """For each scored number: its lowest value, its highest, and whether it may be blank."""
        fields = [self.fields[name] for name in self.scored_numbers]
        return (
            np.array([field.lowest for field in fields], np.float64),
            np.array([field.highest for field in fields], np.float64),
            np.array([field.presence is not Presence.REQUIRED for field in fields], np.bool_),
        )

    @cached_property
    def has_blanks(self) -> bool:
        return bool(self.bounds[2].any())

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The fields that must have a value."""
        return self._scored_with(Presence.REQUIRED)

    @cached_property
    def named(self) -> tuple[str, ...]:
        """The keys that a record must have. Only live exporters leave their blanks out."""
        return self.required if self.target.view == "portable" else self.scored

    @cached_property
    def absent(self) -> tuple[str, ...]:
        """The keys that every record lacks."""
        return tuple(name for name in self.named if name not in self.columns)

    def lacking(self, *, sparse: bool) -> tuple[str, ...]:
        if sparse:
            return self.absent
        needed = self._scored_with(Presence.REQUIRED, Presence.MAY_BE_BLANK)
        return tuple(name for name in needed if name not in self.columns)

    def _scored_with(self, *kinds: Presence) -> tuple[str, ...]:
        return tuple(name for name in self.scored if self.fields[name].presence in kinds)

    def spelling(self, name: str) -> str:
        """The field's name as the user wrote it."""
        index = self.columns.get(name)
        if index is None:
            return next(iter(self.fields[name].spellings), name)
        return self.header[index].strip()[:_LONGEST_SPELLING]


@dataclass(frozen=True)
class Planner:
    """Makes plans for the bundles on offer. `extra` names further columns to read as text."""

    targets: tuple[Target, ...]
    extra: tuple[str, ...] = ()

    @cached_property
    def for_header(self) -> Callable[[tuple[str, ...]], Plan]:
        """Plan for a table. Clients choose the header, so the cache is bounded."""

        @lru_cache(maxsize=32)
        def plan_table(header: tuple[str, ...]) -> Plan:
            check_width(header)
            return self.choose(recognise(header) or NO_EXPORTER, header)

        return plan_table

    def choose(self, feed: Feed, header: Sequence[str], *, sparse: bool = False) -> Plan:
        """Pick the bundle that uses most fields. `sparse` records leave their blanks out."""
        plans = [self.plan(feed, target, header) for target in self._candidates(feed)]
        fitting = [plan for plan in plans if not plan.lacking(sparse=sparse)]
        if not fitting and _may_hold_no_flows(feed, header, sparse=sparse):
            fitting = [plan for plan in plans if plan.target.view != "table"]
        if fitting:
            return max(fitting, key=lambda plan: len(plan.scored))
        nearest = max(plans, key=_share_present, default=None)
        if nearest is None or (feed is NO_EXPORTER and not _share_present(nearest)):
            raise NoFittingBundleError(self._describe_mismatch(feed, header))
        missing = ", ".join(nearest.spelling(name) for name in nearest.lacking(sparse=sparse))
        raise NoFittingBundleError(
            f"these {nearest.feed.name} records lack fields that the "
            f"'{nearest.target.name}' bundle needs: {missing}"
            + (f"; {feed.advice}" if feed.advice else "")
        )

    def plan(self, feed: Feed, target: Target, header: Sequence[str]) -> Plan:
        scored = _scored_fields(feed, target)
        fields = dict(scored)
        readings: list[Reading[Any] | None] = [feed.counters, feed.endpoints, feed.details]
        readings += [feed.skipped, feed.name_events]
        for reading in filter(None, readings):
            fields |= {name: feed.fields[name] for name in reading.fields if name not in scored}
        if target.view == "table" and feed is not NO_EXPORTER:
            # A user's table may resemble a feed, and yet have its own names for the hosts.
            for name, usual in own_table.ENDS.items():
                fields[name] = replace(usual, spellings=fields[name].spellings + usual.spellings)
        fields |= {name: Field((name,), text=True) for name in self.extra if name not in fields}
        fields[ID] = _ID_FIELD
        return Plan(feed, target, tuple(header), fields, tuple(scored), locate(fields, header))

    def _candidates(self, feed: Feed) -> list[Target]:
        views = {"table"}
        if any(target.view == feed.own_view for target in self.targets):
            # A record short of a field is refused, not handed quietly to a coarser model.
            views.add(str(feed.own_view))
        elif feed.counters:
            views.add("portable")
        return [target for target in self.targets if target.view in views]

    def _describe_mismatch(self, feed: Feed, header: Sequence[str]) -> str:
        if feed is not NO_EXPORTER:
            loaded = ", ".join(f"'{target.name}'" for target in self.targets)
            return f"these are {feed.name} records, which no bundle in use ({loaded}) can read"
        return describe_unknown(header)


def unknown_inputs(view: View, inputs: Sequence[Input]) -> list[str]:
    """The inputs that no feed can give, as in a bundle made by a later version."""
    if view == "table":
        return []
    if view == "portable":
        known = set(portable_features(Counters(*[np.empty(0)] * len(Counters.__slots__))))
    else:
        known = {name for feed in FEEDS if feed.own_view == view for name in feed.fields}
    return [entry.name for entry in inputs if entry.name not in known]


def _may_hold_no_flows(feed: Feed, header: Sequence[str], *, sparse: bool) -> bool:
    """Where a feed mixes in other events, a batch of them lacks a flow's fields and is no fault."""
    if feed.has_other_fields(header):
        return True
    if not sparse or feed.skipped is None:
        return False
    events = feed.name_events
    return events is None or bool(
        locate({name: feed.fields[name] for name in events.fields}, header)
    )


def _share_present(plan: Plan) -> float:
    return sum(name in plan.columns for name in plan.scored) / len(plan.scored)


def _scored_fields(feed: Feed, target: Target) -> dict[str, Field]:
    if target.view == "table":
        return {_OWN_COLUMN + entry.name: _own_column(entry) for entry in target.inputs}
    if target.view == "portable":
        assert feed.counters is not None
        return {name: feed.fields[name] for name in feed.counters.fields}
    fields = {}
    for entry in target.inputs:
        field = feed.fields[entry.name]
        fields[entry.name] = field if entry.may_be_blank else _required(field)
    return fields


def _required(field: Field) -> Field:
    return replace(field, presence=Presence.REQUIRED)


def _own_column(entry: Input) -> Field:
    text = entry.vocabulary is not None
    blank = entry.may_be_blank or "" in (entry.vocabulary or ())
    presence = Presence.MAY_BE_BLANK if blank else Presence.REQUIRED
    return Field((entry.name,), text, presence, lowest=-LARGEST_VALUE)
