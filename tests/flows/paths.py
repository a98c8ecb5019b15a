"""Read the same bytes with the compiled decoders and without them."""

from contextlib import contextmanager

import numpy as np
import pytest

from flowsieve.errors import FlowsieveError
from flowsieve.flows.formats.decoders import delimited_loop, json_loop, texts

DECODERS = (json_loop.DECODE, delimited_loop.DECODE)


@contextmanager
def general_path():
    with pytest.MonkeyPatch.context() as patch:
        for loop in DECODERS:
            patch.setattr(loop, "ready", lambda seconds: None)
        yield


@contextmanager
def compiled_path():
    """Gives a list of how many rows each table that a loop decoded had."""
    counts, pack = [], texts.table_of

    def table_of(*arguments):
        table = pack(*arguments)
        counts.append(0 if table is None else len(table))
        return table

    with pytest.MonkeyPatch.context() as patch:
        for loop in DECODERS:
            loop.compile()
        for module in ("delimited_loop", "key_trie"):
            patch.setattr(f"flowsieve.flows.formats.decoders.{module}.table_of", table_of)
        yield counts


def _cell(text):
    """A fraction of over 15 digits has several spellings, which give one double."""
    try:
        return float(text) if "." in text else text
    except TypeError, ValueError:
        return text


def contents(flows):
    table = flows.table
    numbers = np.where(np.isnan(table.numbers), None, table.numbers)
    return {
        "route": (flows.plan.feed.name, flows.plan.target.name),
        "numbers": dict(zip(table.slots, numbers.T.tolist(), strict=True)),
        "texts": {name: list(map(_cell, cells.to_pylist())) for name, cells in table.texts.items()},
        "ids": table.ids and list(map(repr, table.ids)),
        "errors": flows.errors,
    }


def outcome(reader, body):
    try:
        return [contents(flows) for flows in reader.read_bytes(body)]
    except FlowsieveError as error:
        return type(error)
