"""A JSON decoder made for the keys that one sender uses, which builds no dictionaries."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from flowsieve.flows.feed import locate
from flowsieve.flows.formats.json_text import MALFORMED, Block
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.plan import Plan

# Key by key, what the records held: a nested Shape, or the type of a plain value.
Shape = dict[str, Any]


def shape_of(record: Mapping[str, Any], depth: int) -> Shape:
    return {
        key: shape_of(value, depth - 1) if isinstance(value, dict) and depth else type(value)
        for key, value in record.items()
    }


def merge_shapes(known: Shape, seen: Shape) -> Shape:
    merged = dict(known)
    for key, value in seen.items():
        if isinstance(value, dict):
            earlier = merged.get(key)
            merged[key] = merge_shapes(earlier, value) if isinstance(earlier, dict) else value
        else:
            merged.setdefault(key, value)
    return merged


def tuple_getter(make: Callable[..., Any], keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`attrgetter` or `itemgetter`, giving a tuple however few the keys."""
    if len(keys) > 1:
        return make(*keys)  # type: ignore[no-any-return]
    getters = [make(key) for key in keys]
    return lambda record: tuple(get(record) for get in getters)


class Layout:
    """Decodes records whose keys are all in `shape`, and declines any other.

    An unknown key might name a field or another feed, so it is never passed over.
    """

    def __init__(self, plan: Plan, shape: Shape) -> None:
        self.plan = plan
        self.shape = shape
        self._numbers = {plan.header[plan.columns[name]] for name in plan.slots}
        self._wanted = {plan.header[index] for index in plan.columns.values()}
        # Only the general path can tell a blank from a missing key, or look for another spelling.
        named = [name for name in plan.named if name in plan.columns and name not in plan.required]
        doubled = locate(plan.fields, [name for name in plan.header if name not in self._wanted])
        self._required = {plan.header[plan.columns[name]] for name in (*doubled, *named)}
        self._attributes: dict[str, str] = {}
        record: Any = self._record_type(shape, "", "")
        envelope = msgspec.defstruct(
            "Envelope", [("flows", list[record])], forbid_unknown_fields=True
        )
        # Not strict, since some shippers send every number as a string.
        self._lines = msgspec.json.Decoder(record, strict=False)
        self._body = msgspec.json.Decoder(record | list[record], strict=False)
        self._envelope = msgspec.json.Decoder(envelope, strict=False)
        path = {name: self._attributes[plan.header[i]] for name, i in plan.columns.items()}
        self._numbers_of = tuple_getter(attrgetter, [path[name] for name in plan.slots])
        self._text_of = {name: attrgetter(path[name]) for name in path if name not in plan.slots}

    def _record_type(self, shape: Shape, prefix: str, path: str) -> type[msgspec.Struct]:
        fields: list[Any] = []
        for index, (key, held) in enumerate(shape.items()):
            name, attribute = prefix + key, f"f{index}"
            if isinstance(held, dict) and any(w.startswith(name + ".") for w in self._wanted):
                nested = self._record_type(held, name + ".", f"{path}{attribute}.")
                fields.append((attribute, nested, nested()))
                continue
            if self._attributes.setdefault(name, path + attribute) != path + attribute:
                raise KeyError(f"{name} comes both dotted and nested")
            if name in self._required:
                fields.append((attribute, float | None if name in self._numbers else Any))
            elif name in self._numbers:
                fields.append((attribute, float | None, math.nan))
            elif name not in self._wanted and (isinstance(held, dict) or held is list):
                fields.append((attribute, msgspec.Raw, None))
            else:
                fields.append((attribute, Any, None))
        names = {f"f{index}": key for index, key in enumerate(shape)}
        return msgspec.defstruct(
            "Record",
            fields,
            rename=names,
            forbid_unknown_fields=True,
            frozen=True,
            kw_only=True,
            gc=False,
        )

    def decode_body(self, body: bytes) -> list[Any] | None:
        """Decode one record, an array or an envelope."""
        try:
            if body.startswith(b'{"flows"'):
                return self._envelope.decode(body).flows  # type: ignore[no-any-return,attr-defined]
            decoded = self._body.decode(body)
        except MALFORMED:
            return None
        return decoded if type(decoded) is list else [decoded]

    def decode_block(self, block: Block) -> list[Any] | None:
        try:
            return self._decode(block)
        except msgspec.ValidationError:
            return None
        except MALFORMED:
            with suppress(*MALFORMED):
                return self._decode(block.with_quoted_constants())
        return None

    def _decode(self, block: Block) -> list[Any]:
        decode = self._body.decode if block.is_array else self._lines.decode_lines
        return decode(block.text)

    def gather(self, records: list[Any]) -> TableBuilder:
        builder = TableBuilder(self.plan)
        builder.add_floats(list(map(self._numbers_of, records)))
        for name, text_of in self._text_of.items():
            builder.texts[name] += map(text_of, records)
        return builder
