"""The compiled writer of results. It gives the bytes that encoding `Verdicts.to_results` gives."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy import uint64

from flowsieve.arrays import Mask, Matrix
from flowsieve.compiled import Loop, helper
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.scanning import (
    COMMA,
    DOT,
    FAILED,
    QUOTE,
    SHORTEST_INPUT,
    ZERO,
    Bytes,
    Integers,
    as_word,
    example_input,
    first_bytes,
    mark_special,
    store,
    word,
)
from flowsieve.flows.table import Ids

_GENERAL_SECONDS_A_RESULT = 3e-7
# Below this, setting the loop up takes longer than it saves.
_FEWEST_RESULTS = 64
_MILLION = 1_000_000
_encode = msgspec.json.Encoder().encode

# A result starts with one of these pieces. After them come each class's, and then each error's.
_BENIGN, _ATTACK, _SKIPPED, _FIRST_CLASS = range(4)
_OPENINGS = (
    b'{"verdict":"benign","score":',
    b'{"verdict":"attack","score":',
    b'{"verdict":"skipped"',
)
_ID, _MILLIONTHS, _CLOSE = as_word(b',"id":'), as_word(b"e-6"), ord("}")
# Two numbers, the key of the id, its quotes, the closing marks and a word to spare.
_MOST_OTHER_BYTES = 48


@helper
def _copy(out: Bytes, at: int, data: Bytes, start: int, end: int) -> tuple[int, np.uint64]:
    """Give the end of the copy, and marks if some byte would need escaping in a string."""
    special, done = uint64(0), 0
    while done < end - start:
        piece = word(data, start + done)
        special |= first_bytes(mark_special(piece), end - start - done)
        store(out, at + done, piece)
        done += 8
    return at + end - start, special


@helper
def _probability(out: Bytes, at: int, value: float) -> int:
    """Rounded to millionths, in the shortest spelling."""
    millionths = int(np.rint(np.float64(value) * _MILLION))
    if 0 < millionths < 10:
        store(out, at, uint64(ZERO + millionths) | _MILLIONTHS << uint64(8))
        return at + 4
    text, length = uint64(0), 8
    for place in range(7, 1, -1):
        digit, millionths = millionths % 10, millionths // 10
        text = text << uint64(8) | uint64(ZERO + digit)
        length -= digit == 0 and length == place + 1 and place > 2
    store(out, at, text << uint64(16) | uint64(DOT << 8 | ZERO + millionths))
    return at + length


def _write(
    kinds: Integers,
    scores: Matrix,
    confidence: Matrix,
    classes: int,
    pieces: Bytes,
    piece_ends: Integers,
    ids: Bytes,
    id_ends: Integers,
    has_id: Bytes,
    integer_ids: Mask,
    out: Bytes,
) -> int:
    """Each result and a comma. Give their length, or -1 if the general path must write them."""
    at = 0
    for row in range(len(kinds)):
        kind = kinds[row]
        is_attack = _FIRST_CLASS <= kind < _FIRST_CLASS + classes
        id_length = id_ends[row + 1] - id_ends[row] if len(id_ends) else 0
        length = piece_ends[_ATTACK + 1] + piece_ends[kind + 1] - piece_ends[kind] + id_length
        if at + length + _MOST_OTHER_BYTES > len(out):
            return FAILED
        first = _ATTACK if is_attack else kind
        at = _copy(out, at, pieces, piece_ends[first], piece_ends[first + 1])[0]
        if is_attack or kind == _BENIGN:
            if not 0 <= scores[row] <= 1 or (is_attack and not 0 <= confidence[row] <= 1):
                return FAILED
            at = _probability(out, at, scores[row])
        if is_attack:
            at = _copy(out, at, pieces, piece_ends[kind], piece_ends[kind + 1])[0]
            at = _probability(out, at, confidence[row])
        if len(id_ends) and has_id[row]:
            quotes = 0 if integer_ids[row] else 1
            store(out, at, _ID | uint64(QUOTE) << uint64(48))
            at, special = _copy(out, at + 6 + quotes, ids, id_ends[row], id_ends[row + 1])
            if special:
                return FAILED
            out[at] = QUOTE
            at += quotes
        out[at], out[at + 1] = _CLOSE, COMMA
        at += 2
    return at


def _example() -> tuple[Any, ...]:
    integers, floats = np.zeros(1, np.int32), np.zeros(1, np.float32)
    text, out = example_input(), np.zeros(1, np.uint8)
    return (
        integers,
        floats,
        floats,
        0,
        text,
        integers,
        text,
        integers,
        out,
        np.zeros(1, np.bool_),
        out,
    )


WRITE = Loop(_write, _example)


@lru_cache(maxsize=256)
def _class_piece(name: str, family: str) -> bytes:
    return b',"attack_type":%b,"family":%b,"confidence":' % (_encode(name), _encode(family))


def _id_arrays(ids: Ids | None) -> tuple[Bytes, Integers, Bytes, Mask]:
    if ids is None:
        return example_input(), np.empty(0, np.int32), np.empty(0, np.uint8), np.empty(0, np.bool_)
    _, offsets, cells = ids.text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * ids.text.offset)
    text = cells[ends[0] : ends[-1]].to_pybytes() if cells else b""
    has_id = ids.text.is_valid().to_numpy(zero_copy_only=False).astype(np.uint8)
    padded = np.frombuffer(text.ljust(SHORTEST_INPUT), np.uint8)
    return padded, ends - ends[0], has_id, np.array(ids.is_integer)


def write_results(verdicts: Verdicts) -> memoryview | None:
    """The results with commas between them. None leaves them to the general path."""
    flows, ids = verdicts.flows, verdicts.flows.table.ids
    if len(verdicts) < _FEWEST_RESULTS or verdicts.explanations is not None:
        return None
    write = WRITE.ready(len(verdicts) * _GENERAL_SECONDS_A_RESULT)
    if write is None or not (ids is None or isinstance(ids, Ids)):
        return None
    classes: list[tuple[str, str]] = [
        (each.name, each.family) for each in verdicts.manifest.classes
    ]
    classes.append((UNKNOWN, UNKNOWN))
    pieces = [*_OPENINGS, *(_class_piece(*each) for each in classes)]
    kinds = np.zeros(len(verdicts), np.int32)
    kinds[verdicts.attack_rows] = _FIRST_CLASS + verdicts.attack_classes % len(classes)
    if flows.errors:
        kinds[list(flows.errors)] = np.arange(len(flows.errors)) + len(pieces)
        pieces += (b'{"verdict":"unscored","error":' + _encode(e) for e in flows.errors.values())
    if flows.skipped is not None:
        kinds[flows.skipped] = _SKIPPED
    lengths = np.array([0, *map(len, pieces)], np.int32)
    id_text, id_ends, has_id, integers = _id_arrays(ids)
    room = lengths[1:][kinds].sum() + len(id_text)
    out = np.empty(room + (_MOST_OTHER_BYTES + 2 * len(pieces[_ATTACK])) * len(kinds), np.uint8)
    scores = np.require(verdicts.score, np.float32, ["C", "W"]), verdicts.confidence
    text, ends = np.frombuffer(b"".join(pieces), np.uint8), lengths.cumsum(dtype=np.int32)
    size = write(kinds, *scores, len(classes), text, ends, id_text, id_ends, has_id, integers, out)
    return None if size == FAILED else out.data[: size - 1]
