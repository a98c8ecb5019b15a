"""Records as dictionaries, each of which may have other keys than the last."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from flowsieve.errors import InputTooLargeError, NoFittingBundleError, UnreadableInputError
from flowsieve.flows.feed import Feed, locate
from flowsieve.flows.feeds import recognise
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.json_text import Unreadable
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.limits import MAX_FIELDS, MAX_NESTING, is_too_wide
from flowsieve.flows.plan import NO_EXPORTER, Plan, Planner

Keys = tuple[str, ...]

_MAX_KEY_SETS = 2_000
_LONGEST_PREFIX = 256


@lru_cache(maxsize=64)
def _feed_of(keys: Keys) -> Feed:
    return recognise(keys) or NO_EXPORTER


@dataclass(slots=True, eq=False)
class KeySet:
    """The records of a batch that have the same keys."""

    keys: Keys
    feed: Feed
    example: Mapping[str, Any] | None
    """None if only the compiled decoder met them."""
    count: int = 0


@dataclass(slots=True)
class Records:
    """Each record's values with its key set, or else what is wrong with it."""

    key_sets: dict[Keys, KeySet] = field(default_factory=dict)

    def take(self, records: Iterable[Any]) -> list[tuple[KeySet | str, tuple[Any, ...]]]:
        return list(map(self._take, records))

    def _take(self, record: Any) -> tuple[KeySet | str, tuple[Any, ...]]:
        if not isinstance(record, dict | Mapping):
            problem = f"expected a record with named fields, got {type(record).__name__}"
            return record.problem if isinstance(record, Unreadable) else problem, ()
        flat = dict(flattened(record)) if dict in map(type, record.values()) else record
        keys = tuple(flat)
        key_set = self.key_sets.get(keys)
        if key_set is None:
            names = tuple(map(str, keys))
            if is_too_wide(names):
                return f"more than {MAX_FIELDS:,} fields, or names far too long", ()
            if len(self.key_sets) == _MAX_KEY_SETS:
                raise InputTooLargeError(f"a batch has over {_MAX_KEY_SETS:,} different key sets")
            key_set = self.key_sets[keys] = KeySet(names, _feed_of(names), record)
        if key_set.example is None:
            key_set.example = record
        key_set.count += 1
        return key_set, (*flat.values(), None)

    def count(self, keys: Keys, feed: Feed, count: int) -> None:
        """Let records that were decoded elsewhere vote too."""
        self.key_sets.setdefault(keys, KeySet(keys, feed, None)).count += count

    def of_feed(self, feed: Feed) -> list[KeySet]:
        ours = [key_set for key_set in self.key_sets.values() if key_set.feed is feed]
        return sorted(ours, key=lambda key_set: -key_set.count)

    def header(self, feed: Feed) -> Keys:
        return tuple(dict.fromkeys(chain.from_iterable(each.keys for each in self.of_feed(feed))))

    def vote(self, choose: Callable[[Feed, Keys], Plan]) -> Plan:
        """Plan for the feed that most records match."""
        votes: Counter[Feed] = Counter()
        for key_set in self.key_sets.values():
            votes[key_set.feed] += key_set.count
        ranked = [feed for feed, _ in votes.most_common(2)]
        try:
            return choose(ranked[0], self.header(ranked[0]))
        except NoFittingBundleError:
            if ranked[0] is not NO_EXPORTER or len(ranked) == 1:
                raise
        return choose(ranked[1], self.header(ranked[1]))


def may_open(name: str, depth: int) -> bool:
    """Whether an object's members become fields. Its name is repeated in each of theirs."""
    return depth < MAX_NESTING and len(name) <= _LONGEST_PREFIX


def flattened(
    record: Mapping[str, Any], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and may_open(name, depth):
            yield from flattened(value, name + ".", depth + 1)
        else:
            yield name, value


def unnamed_field(plan: Plan, found: Mapping[str, int]) -> str | None:
    """A key that a record lacks and must have: where a blank is allowed, it would pass for one."""
    lacking = (name for name in plan.named if name not in found and name not in plan.required)
    return next(lacking, None)


class _Picker:
    """Finds a plan's fields among a record's values, however its keys are spelt."""

    def __init__(self, plan: Plan, keys: Keys) -> None:
        found = locate(plan.fields, keys)
        # The last value is always None, and stands for a key that the record lacks.
        slots = [found.get(name, -1) for name in plan.slots]
        self.numbers_of: Callable[[Any], Sequence[Any]] = (
            itemgetter(*slots) if len(slots) > 1 else lambda row: [row[slot] for slot in slots]
        )
        texts = [name for name in plan.columns if name not in plan.slots]
        self.text_of = {name: itemgetter(found.get(name, -1)) for name in texts}
        unnamed = unnamed_field(plan, found)
        self.problem = unnamed and f"{plan.spelling(unnamed)}: missing"


_picker = lru_cache(maxsize=64)(_Picker)


def add_records(rows: Sequence[tuple[KeySet | str, Any]], builder: TableBuilder) -> None:
    plan = builder.plan
    for key_set, group in groupby(rows, itemgetter(0)):
        values = [row for _, row in group]
        if isinstance(key_set, KeySet) and key_set.feed not in (NO_EXPORTER, plan.feed):
            key_set = f"a {key_set.feed.name} record in a batch of {plan.feed.name} records"
        if isinstance(key_set, str):
            for _ in values:
                builder.add_broken(key_set)
            continue
        picker, first = _picker(plan, key_set.keys), len(builder)
        builder.add_anything(list(map(picker.numbers_of, values)))
        for name, get in picker.text_of.items():
            builder.texts[name] += map(get, values)
        if picker.problem:
            builder.broken |= dict.fromkeys(range(first, len(builder)), picker.problem)


def no_records_error(rows: Sequence[tuple[KeySet | str, Any]]) -> UnreadableInputError:
    return UnreadableInputError(f"record 1: {rows[0][0]}")


def read_records(records: Sequence[Any], planner: Planner) -> Flows:
    batch = Records()
    rows = batch.take(records)
    if not batch.key_sets:
        raise no_records_error(rows)
    builder = TableBuilder(batch.vote(partial(planner.choose, sparse=True)))
    add_records(rows, builder)
    return Flows(builder.plan, builder.build())
