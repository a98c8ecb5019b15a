"""The key sequences that senders have used for one feed and bundle, as the JSON loop needs them."""

import json
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.feed import Feed, locate
from flowsieve.flows.formats.decoders import json_loop as loop
from flowsieve.flows.formats.decoders.texts import table_of, text_columns
from flowsieve.flows.formats.records import Keys, KeySet, may_open, unnamed_field
from flowsieve.flows.limits import BATCH_RECORDS
from flowsieve.flows.plan import ID, Plan, Planner
from flowsieve.flows.scanning import SHORTEST_INPUT, Bytes, Integers
from flowsieve.flows.table import Table

# Clients choose the keys. Past these, the reader starts a new trie.
_MAX_EDGES, _MAX_WORDS, _MAX_KEYS = 20_000, 100_000, 50_000
_OPEN, _NEXT, _CLOSE = b"{,}"
_PATTERN_BYTES = 8 * loop.PATTERN_WORDS
# No text equals this under a mask of zeros.
_NO_PATTERN = b"\1".ljust(8 * loop.PATTERN_WIDTH, b"\0")


class _Step(NamedTuple):
    """An edge, before it has a place in the trie."""

    mark: int
    key: bytes
    action: int
    number: int = 0
    text: int = 0


class _Arrays(NamedTuple):
    """What the loop is given. Threads share it, so it is replaced and never changed."""

    edges: Integers
    words: loop.Words
    patterns: tuple[loop.Words, ...]
    """Without spaces, and with those that Python writes."""
    numbers: int
    texts: int
    shortest_record: int


class Decoded(NamedTuple):
    """Records that the loop has read, with a column for each field of any known key sequence."""

    trie: KeyTrie
    data: Bytes
    numbers: Floats
    spans: Integers
    integer_ids: Mask
    key_sets: list[int]

    def count_key_sets(self) -> Iterator[tuple[Keys, Feed, int]]:
        for index, count in Counter(self.key_sets).items():
            yield *self.trie.key_sets[index], count

    def table(self, plan: Plan) -> Table:
        slots, texts = self.trie.columns_of(plan, self.numbers.shape[1], self.spans.shape[1] // 2)
        numbers = self.numbers.take(slots, axis=1)
        table = table_of(plan, numbers, self.data, self.spans, texts, self.integer_ids)
        assert table is not None  # The loop takes no text but printable ASCII.
        return table


class KeyTrie:
    def __init__(self, planner: Planner, plan: Plan) -> None:
        self._planner, self._plan = planner, plan
        self.key_sets: list[tuple[Keys, Feed]] = []
        self._key_count = 0
        # A column is shared by the fields that one key gives.
        self._number_columns: dict[tuple[str, ...], int] = {(): 0}
        self._text_columns: dict[tuple[str, ...], int] = {(): 0}
        self._edges, self._words = array("i", [0] * loop.EDGE_WIDTH), array("Q")
        self._patterns = bytearray(_NO_PATTERN), bytearray(_NO_PATTERN)
        self._children: dict[tuple[int, _Step], int] = {}
        self._offered: set[int] = set()
        self._arrays: _Arrays | None = None
        self._learning = threading.Lock()
        self.columns_of = lru_cache(maxsize=16)(self._columns_of)
        self.plan_for = lru_cache(maxsize=16)(self._plan_for)

    def serves(self, plan: Plan) -> bool:
        return plan.feed is self._plan.feed and plan.target is self._plan.target

    @property
    def is_full(self) -> bool:
        keys = self._key_count + len(self._offered)
        return len(self._children) > _MAX_EDGES or len(self._words) > _MAX_WORDS or keys > _MAX_KEYS

    def decode(
        self, decode: Any, text: bytes, start: int, form: int, ends: Sequence[int]
    ) -> tuple[Decoded, int, list[int]] | None:
        """The records read, where the loop stopped, and the number of records in each body."""
        arrays = self._arrays
        if arrays is None or len(text) < SHORTEST_INPUT:
            return None
        room = min((len(text) - start) // arrays.shortest_record + 1, BATCH_RECORDS)
        data, per_body = np.frombuffer(text, np.uint8), np.array(ends, np.int32)
        numbers = np.empty((room, arrays.numbers))
        spans = np.empty((room, 2 * arrays.texts), np.int32)
        integer_ids, key_sets = np.empty(room, np.bool_), np.empty(room, np.int32)
        cells = numbers, spans, integer_ids, key_sets
        patterns = arrays.patterns[text.find(b'": ', start, start + 64) >= 0]
        stop = decode(data, start, form, per_body, arrays.edges, arrays.words, patterns, *cells)
        counts = per_body.tolist()
        if not (rows := sum(counts)):
            return None
        numbers, spans, integer_ids = numbers[:rows], spans[:rows], integer_ids[:rows]
        if room > 4 * rows + 16:  # Many short runs must not each hold on to all that room.
            numbers, spans, integer_ids = numbers.copy(), spans.copy(), integer_ids.copy()
        decoded = Decoded(self, data, numbers, spans, integer_ids, key_sets[:rows].tolist())
        return decoded, stop, counts

    def _plan_for(self, key_sets: frozenset[int]) -> Plan:
        header = {key: None for index in sorted(key_sets) for key in self.key_sets[index][0]}
        return self._planner.plan(self._plan.feed, self._plan.target, tuple(header))

    def _columns_of(self, plan: Plan, numbers: int, texts: int) -> tuple[Indexes, Integers]:
        """Where the plan's numbers and texts are, among so many decoded columns."""
        of_numbers = _by_field(self._number_columns, numbers)
        slots = np.array([of_numbers[name] for name in plan.slots], np.intp)
        return slots, text_columns(plan, _by_field(self._text_columns, texts), tidies_ids=False)

    def learn(self, key_set: KeySet) -> bool:
        """Add the example's keys, unless the loop could misread them. False if offered before."""
        if key_set.example is None:
            return False
        outline = tuple(_outline(key_set.example, "", 0))
        with self._learning:
            if hash(outline) in self._offered:
                return False
            self._offered.add(hash(outline))
            if steps := self._steps(key_set, outline):
                self.key_sets.append((key_set.keys, key_set.feed))
                self._key_count += len(key_set.keys)
                self._insert(steps)
                # pandas and PHP put a backslash before each slash.
                self._insert([each._replace(key=each.key.replace(b"/", b"\\/")) for each in steps])
                self._publish(sum(len(step.key) + 1 for step in steps))
        return True

    def _steps(self, key_set: KeySet, outline: Sequence[_Token]) -> list[_Step] | None:
        names = tuple(token.name for token in outline if token.name is not None)
        found = locate(self._plan.fields, key_set.keys)
        # The names differ if a field comes both dotted and nested.
        if names != key_set.keys or unnamed_field(self._plan, found):
            return None
        fields: defaultdict[str | None, list[str]] = defaultdict(list)
        for field, index in found.items():
            fields[names[index]].append(field)
        steps = []
        for mark, key, name in outline[:-1]:
            texts = tuple(each for each in fields[name] if self._plan.fields[each].text)
            numbers = tuple(each for each in fields[name] if each not in texts)
            number = _column(self._number_columns, numbers)
            text = _column(self._text_columns, texts)
            if number is None or text is None:
                return None
            action = loop.NO_VALUE if name is None else self._action(numbers, texts)
            steps.append(_Step(mark, key, action, number, text))
        end = loop.END_ALONE if self._stands_alone(key_set) else loop.END
        return [*steps, _Step(_CLOSE, b"", end, number=len(self.key_sets))]

    def _action(self, numbers: Sequence[str], texts: Sequence[str]) -> int:
        if ID in texts:
            return loop.READ_ID
        if texts and all(self._plan.fields[name].listed for name in texts):
            return loop.READ_LIST
        return loop.READ_TEXT if texts else loop.READ_NUMBER if numbers else loop.SKIP

    def _stands_alone(self, key_set: KeySet) -> bool:
        """Whether a body of only such records goes to this trie's bundle."""
        try:
            return self.serves(self._planner.choose(key_set.feed, key_set.keys, sparse=True))
        except NoFittingBundleError:
            return False

    def _insert(self, steps: Sequence[_Step]) -> None:
        edges, parent = self._edges, 0
        for step in steps:
            edge = self._children.get((parent, step))
            if edge is None:
                edge = self._children[parent, step] = len(edges) // loop.EDGE_WIDTH
                edges.extend((step.mark, len(self._words), len(step.key), *step[2:], 0, 0))
                self._words.frombytes(step.key.ljust(-(-len(step.key) // 8) * 8 or 8, b"\0"))
                for space, patterns in zip((b"", b" "), self._patterns, strict=True):
                    patterns += _pattern(step, space)
                # The commonest keys are learnt first, and no key at all would match any.
                link = parent * loop.EDGE_WIDTH + loop.CHILD
                while edges[link] and edges[edges[link] * loop.EDGE_WIDTH + loop.KEY_LENGTH]:
                    link = edges[link] * loop.EDGE_WIDTH + loop.SIBLING
                edges[edge * loop.EDGE_WIDTH + loop.SIBLING], edges[link] = edges[link], edge
            parent = edge

    def _publish(self, record_length: int) -> None:
        shortest = self._arrays.shortest_record if self._arrays else record_length
        self._arrays = _Arrays(
            np.array(self._edges, np.int32),
            np.array(self._words, np.uint64),
            tuple(np.frombuffer(each.copy(), np.uint64) for each in self._patterns),
            len(self._number_columns),
            len(self._text_columns),
            min(shortest, record_length),
        )


class _Token(NamedTuple):
    mark: int
    key: bytes
    name: str | None
    """The dotted name, if a value follows that is no object."""


def _outline(record: Mapping[str, Any], prefix: str, depth: int) -> Iterator[_Token]:
    """A record's text without its values."""
    if not record:
        yield _Token(_OPEN, b"", None)
    for index, (key, value) in enumerate(record.items()):
        written = json.dumps(key, ensure_ascii=False).encode(errors="backslashreplace")
        is_object = isinstance(value, dict) and may_open(prefix + key, depth)
        yield _Token(_NEXT if index else _OPEN, written, None if is_object else prefix + key)
        if is_object:
            yield from _outline(value, f"{prefix}{key}.", depth + 1)
    yield _Token(_CLOSE, b"", None)


def _pattern(step: _Step, space: bytes) -> bytes:
    before = space if step.mark == _NEXT else b""
    text = b"%c%b%b%b" % (step.mark, before, step.key, step.key and b":" + space)
    if len(text) > _PATTERN_BYTES or text == b"{":
        return _NO_PATTERN
    words, masks = (each.ljust(_PATTERN_BYTES, b"\0") for each in (text, b"\xff" * len(text)))
    return words + masks + len(text).to_bytes(8, "little")


def _column(columns: dict[tuple[str, ...], int], fields: tuple[str, ...]) -> int | None:
    """None if one of the fields has its column with other company."""
    if fields not in columns and any(name in known for known in columns for name in fields):
        return None
    return columns.setdefault(fields, len(columns))


def _by_field(columns: dict[tuple[str, ...], int], count: int) -> Mapping[str, int]:
    known = list(columns.items())[:count]
    return defaultdict(int, {name: column for fields, column in known for name in fields})
