"""JSON and NDJSON: by the compiled decoder where the keys have been seen before, else generally."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

from flowsieve.flows.feed import Feed
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.decoders.json_loop import BODIES, DECODE, ELEMENTS, LINES
from flowsieve.flows.formats.decoders.key_trie import Decoded, KeyTrie
from flowsieve.flows.formats.json_text import Block, decode_blocks
from flowsieve.flows.formats.records import Keys, Records, add_records, no_records_error
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.limits import BATCH_BYTES, BATCH_RECORDS, is_too_wide
from flowsieve.flows.plan import NO_EXPORTER, Plan, Planner, Target
from flowsieve.flows.table import Table, concatenate

_GENERAL_SECONDS_A_BYTE = 2e-8
_MAX_TRIES = 8
_NEW_KEY_SETS_A_BATCH = 64
# A chunk's whole records come to a little less than the chunk, and should still make a batch.
_ENOUGH_BYTES = BATCH_BYTES * 3 // 4
_FLOWS = re.compile(rb'\{"flows":\s*(\[.*\])\s*\}\s*', re.DOTALL)


class Together(NamedTuple):
    """The flows of several small bodies: which bodies, and how many records each has."""

    flows: Flows
    bodies: list[int]
    counts: list[int]


@dataclass(frozen=True, slots=True)
class _Part:
    text: bytes | memoryview
    is_array: bool
    records: Decoded | list[Any]

    def __len__(self) -> int:
        return len(self.records.key_sets if isinstance(self.records, Decoded) else self.records)

    def dictionaries(self) -> list[Any]:
        if isinstance(self.records, list):
            return self.records
        text = bytes(self.text)
        return Block(
            b"[%b]" % text.rstrip(b",") if self.is_array else text, self.is_array
        ).decode_any()


class JsonReader:
    """Remembers the keys it has met. That changes how fast a batch is read, never what is read."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        # The last one used comes first. Replaced whole and never edited, since threads share it.
        self._tries: tuple[KeyTrie, ...] = ()
        self._remembered_plan = lru_cache(maxsize=32)(self._make_plan)

    def read_together(self, bodies: Sequence[bytes]) -> list[Together]:
        texts = {index: _without_envelope(body) for index, body in enumerate(bodies)}
        decode = DECODE.ready(sum(map(len, bodies)) * _GENERAL_SECONDS_A_BYTE)
        batches = []
        for trie in self._tries if decode else ():
            if texts and (batch := _read_bodies(decode, trie, texts)):
                batches.append(batch)
        if batches and not self._tries[0].serves(batches[0].flows.plan):
            self._trie_for(batches[0].flows.plan)
        return batches

    def read(self, head: bytes, chunks: Iterable[bytes]) -> Iterator[Flows]:
        """The first batch decides the feed and the bundle."""
        plan: Plan | None = None
        parts: list[_Part] = []
        size = count = 0

        def take_known(text: bytes, start: int, is_array: bool) -> tuple[_Part, int] | None:
            return self._take_known(text, start, is_array, plan)

        for part in decode_blocks(
            head, chunks, _decode_generally, first_block=1024, take_known=take_known
        ):
            if part:
                parts.append(part)
                size, count = size + len(part.text), count + len(part)
            if parts and (part is None or size >= _ENOUGH_BYTES or count >= BATCH_RECORDS):
                flows = self._read_batch(parts, plan)
                plan, parts, size, count = flows.plan, [], 0, 0
                yield flows
        if parts:
            yield self._read_batch(parts, plan)

    def _take_known(
        self, text: bytes, start: int, is_array: bool, earlier: Plan | None
    ) -> tuple[_Part, int] | None:
        decode = DECODE.ready(0)
        if decode is None or text.find(b"{", start) < 0:
            return None
        for trie in self._tries:
            if earlier is None or trie.serves(earlier):
                form = ELEMENTS if is_array else LINES
                if found := trie.decode(decode, text, start, form, [len(text)]):
                    decoded, stop, _ = found
                    return _Part(memoryview(text)[start:stop], is_array, decoded), stop
        return None

    def _read_batch(self, parts: list[_Part], earlier: Plan | None) -> Flows:
        batch = Records()
        rows: list[list[Any]] = []
        for part in parts:
            if isinstance(part.records, Decoded):
                rows.append([])
                for counted in part.records.count_key_sets():
                    batch.count(*counted)
            else:
                rows.append(batch.take(part.records))
        if earlier:
            plan = self._plan(earlier.feed, batch.header(earlier.feed), earlier.target)
        elif batch.key_sets:
            plan = batch.vote(self._plan)
        else:
            raise no_records_error(rows[0])
        tables: list[Table | TableBuilder] = []
        for part, taken in zip(parts, rows, strict=True):
            if isinstance(part.records, Decoded) and part.records.trie.serves(plan):
                tables.append(part.records.table(plan))
                continue
            if not tables or isinstance(tables[-1], Table):
                tables.append(builder := TableBuilder(plan))
            add_records(taken or batch.take(part.dictionaries()), builder)
        self._learn(plan, batch)
        built = [each if isinstance(each, Table) else each.build() for each in tables]
        return Flows(plan, concatenate(built))

    def _plan(self, feed: Feed, header: Keys, target: Target | None = None) -> Plan:
        """Clients choose the keys, so only so much is remembered."""
        make = self._make_plan if is_too_wide(header) else self._remembered_plan
        return make(feed, header, target.name if target else None)

    def _make_plan(self, feed: Feed, header: Keys, bundle: str | None) -> Plan:
        for target in self._planner.targets:
            if target.name == bundle:
                return self._planner.plan(feed, target, header)
        return self._planner.choose(feed, header, sparse=True)

    def _learn(self, plan: Plan, batch: Records) -> None:
        trie = self._trie_for(plan)
        key_sets = (each for feed in {plan.feed: 0, NO_EXPORTER: 0} for each in batch.of_feed(feed))
        learnt = (each for each in key_sets if not trie.is_full and trie.learn(each))
        list(islice(learnt, _NEW_KEY_SETS_A_BATCH))

    def _trie_for(self, plan: Plan) -> KeyTrie:
        tries = self._tries
        trie = next((each for each in tries if each.serves(plan) and not each.is_full), None)
        trie = trie or KeyTrie(self._planner, plan)
        self._tries = (trie, *(each for each in tries if not each.serves(plan)))[:_MAX_TRIES]
        return trie


def _decode_generally(block: Block) -> _Part:
    # This is the time that the compiled decoder would have saved.
    DECODE.ready(len(block.text) * _GENERAL_SECONDS_A_BYTE)
    return _Part(block.text, block.is_array, block.decode_any())


def _without_envelope(body: bytes) -> bytes:
    envelope = body.startswith(b'{"flows"') and _FLOWS.fullmatch(body)
    return envelope[1] if envelope else body


def _read_bodies(decode: Any, trie: KeyTrie, texts: dict[int, bytes]) -> Together | None:
    """Take out of `texts` the bodies that the trie knows. One with a faulty record is dropped."""
    ends = list(accumulate([len(text) + 1 for text in texts.values()], initial=-1))[1:]
    found = trie.decode(decode, b"\0".join(texts.values()), 0, BODIES, ends)
    if found is None:
        return None
    decoded, _, counts = found
    read = {
        index: texts.pop(index) for index, count in zip(list(texts), counts, strict=True) if count
    }
    counts = list(filter(None, counts))
    plan = trie.plan_for(frozenset(decoded.key_sets))
    flows = Flows(plan, decoded.table(plan))
    if not flows.errors:
        return Together(flows, list(read), counts)
    owners = [index for index, count in zip(read, counts, strict=True) for _ in range(count)]
    for row in flows.errors:
        read.pop(owners[row], None)
    return _read_bodies(decode, trie, read) if read else None


def first_keys(head: bytes) -> tuple[str, ...]:
    """Every key that the first block of records has."""
    batch = Records()
    records = next(decode_blocks(head, (), Block.decode_any))
    batch.take(records or ())
    return tuple({key: None for key_set in batch.key_sets.values() for key in key_set.keys})
