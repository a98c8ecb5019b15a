"""JSON and NDJSON: quickly where the keys have been seen before, generally where not."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from flowsieve.flows.feed import locate
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.json_text import Block, decode_blocks
from flowsieve.flows.formats.layout import Layout, Shape, merge_shapes, shape_of
from flowsieve.flows.formats.records import KeySet, Records, add_records, no_records_error
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.limits import BATCH_BYTES, BATCH_RECORDS, MAX_NESTING, is_too_wide
from flowsieve.flows.plan import Plan, Planner

_MAX_LAYOUTS = 8


class _Part(NamedTuple):
    block: Block
    layout: Layout | None
    records: TableBuilder | list[Any]


class Together(NamedTuple):
    """The flows of several small bodies: which bodies, and how many records each has."""

    flows: Flows
    bodies: list[int]
    counts: list[int]


class JsonReader:
    """Remembers a few layouts. They change how fast a batch is read, never what is read."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        # Replaced whole and never edited, since threads share it.
        self._layouts: tuple[Layout, ...] = ()

    def decode_known(self, body: bytes) -> tuple[Layout, list[Any]] | None:
        """Decode a small body, so that it can share a batch with others of its layout."""
        layouts = self._layouts
        for layout in layouts:
            if records := layout.decode_body(body):
                # The next body is likely from the same sender, and each miss costs a decoding.
                if layout is not layouts[0]:
                    self._layouts = (layout, *(each for each in layouts if each is not layout))
                return layout, records
        return None

    def read_together(self, bodies: Sequence[bytes]) -> list[Together]:
        groups: dict[Layout, dict[int, list[Any]]] = {}
        for index, body in enumerate(bodies):
            if known := self.decode_known(body):
                groups.setdefault(known[0], {})[index] = known[1]
        batches = []
        for layout, members in groups.items():
            records = [record for part in members.values() for record in part]
            flows = Flows(layout.plan, layout.gather(records).build())
            if not flows.errors:
                batches.append(Together(flows, list(members), list(map(len, members.values()))))
        return batches

    def read(self, head: bytes, chunks: Iterable[bytes]) -> Iterator[Flows]:
        """The first batch decides the feed and the bundle."""
        plan = None
        parts: list[_Part] = []
        size = count = 0
        for part in decode_blocks(head, chunks, self._decode):
            if part and part.records:
                parts.append(part)
                size, count = size + len(part.block.text), count + len(part.records)
            if parts and (part is None or size >= BATCH_BYTES or count >= BATCH_RECORDS):
                flows = self._read_known(parts, plan) or self._read_afresh(parts, plan)
                plan, parts, size, count = flows.plan, [], 0, 0
                yield flows
        if parts:
            yield self._read_known(parts, plan) or self._read_afresh(parts, plan)

    def _decode(self, block: Block) -> _Part:
        for layout in self._layouts:
            if (records := layout.decode_block(block)) is not None:
                # Packed at once, while the decoded objects are still in the processor's cache.
                return _Part(block, layout, layout.gather(records))
        return _Part(block, None, block.decode_any())

    def _read_known(self, parts: list[_Part], earlier: Plan | None) -> Flows | None:
        """Read with a remembered plan, unless a vote could have come out otherwise."""
        layout = next((part.layout for part in parts if part.layout), None)
        if layout is None or (earlier and not _same_route(earlier, layout.plan)):
            return None
        plan, strays = layout.plan, Records()
        builder = TableBuilder(plan)
        known = 0
        for part in parts:
            if part.layout is layout and isinstance(part.records, TableBuilder):
                builder.extend(part.records)
                known += len(part.records)
            else:
                add_records(strays.take(_as_dictionaries(part)), builder)
        if not set(plan.header).issuperset(strays.header(plan.feed)):
            self._learn(plan, strays)
            if locate(plan.fields, strays.header(plan.feed)).keys() - plan.columns.keys():
                return None
        flows = Flows(plan, builder.build())
        return flows if earlier or known - len(flows.errors) > len(flows) / 2 else None

    def _read_afresh(self, parts: list[_Part], earlier: Plan | None) -> Flows:
        batch = Records()
        rows = [row for part in parts for row in batch.take(_as_dictionaries(part))]
        if earlier:
            plan = self._planner.plan(earlier.feed, earlier.target, batch.header(earlier.feed))
        elif batch.key_sets:
            plan = batch.vote(self._planner)
        else:
            raise no_records_error(rows)
        self._learn(plan, batch)
        builder = TableBuilder(plan)
        add_records(rows, builder)
        return Flows(plan, builder.build())

    def _learn(self, plan: Plan, batch: Records) -> None:
        """Widen the layout that these records could share, or add one for them."""
        key_sets = batch.of_feed(plan.feed)
        if not key_sets:
            return
        kin = (known for known in self._layouts if _same_route(known.plan, plan))
        old = next((known for known in kin if _agrees(known.plan, key_sets[0])), None)
        header = dict.fromkeys(old.plan.header if old else ())
        shape: Shape = old.shape if old else {}
        for key_set in key_sets:
            wider = header | dict.fromkeys(key_set.keys)
            if not is_too_wide(wider) and _agrees(
                self._planner.plan(plan.feed, plan.target, tuple(wider)), key_set
            ):
                header = wider
                shape = merge_shapes(shape, shape_of(key_set.example, MAX_NESTING))
        if not header or (old and shape == old.shape):
            return
        # Some keys make no layout, such as one with a quote. They stay on the general path.
        with suppress(ValueError, KeyError, TypeError):
            layout = Layout(self._planner.plan(plan.feed, plan.target, tuple(header)), shape)
            others = [known for known in self._layouts if known is not old]
            self._layouts = (layout, *others[: _MAX_LAYOUTS - 1])


def first_keys(head: bytes) -> tuple[str, ...]:
    """Every key that the first block of records has."""
    batch = Records()
    records = next(decode_blocks(head, (), Block.decode_any))
    batch.take(records or ())
    return tuple({key: None for key_set in batch.key_sets.values() for key in key_set.keys})


def _as_dictionaries(part: _Part) -> list[Any]:
    return part.records if isinstance(part.records, list) else part.block.decode_any()


def _same_route(one: Plan, other: Plan) -> bool:
    return one.feed is other.feed and one.target is other.target


def _agrees(plan: Plan, key_set: KeySet) -> bool:
    """Whether these records spell each field as the plan does."""
    return all(
        name not in plan.columns or plan.header[plan.columns[name]] == key_set.keys[index]
        for name, index in locate(plan.fields, key_set.keys).items()
    )
