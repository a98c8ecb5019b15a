"""The compiled readers of text columns give what the general path gives, whatever a cell holds."""

import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from tests.flows.test_decoders import ROUNDS

from flowsieve.context import addresses
from flowsieve.flows.text_loops import (
    NUMBER_TEXTS,
    READ_DECIMALS,
    READ_ISO_TIMES,
    distinct_texts,
    read_cells,
)
from flowsieve.flows.times import CALENDAR

SPLINTERS = [*"0123456789.:-+TZ e", "", "00", "9" * 12, "é", "\0"]


@pytest.fixture(scope="module", autouse=True)
def compiled():
    for loop in (NUMBER_TEXTS, READ_DECIMALS, READ_ISO_TIMES, addresses._ipv4):
        loop.compile()


def iso_time(generator):
    moment = datetime.fromtimestamp(generator.randrange(4 * 10**7, 4 * 10**9), UTC)
    fraction = f".{generator.getrandbits(40):013}"[: generator.choice([0, 2, 4, 7, 10])]
    zone = generator.choice(["", "Z", "+0000", "-0530", "+12:45"])
    return f"{moment:%Y-%m-%d}{generator.choice('T ')}{moment:%H:%M:%S}{fraction}{zone}"


def epoch_time(generator):
    return f"{generator.uniform(10**8, 4 * 10**9):.{generator.randrange(8)}f}"


def ipv4(generator):
    return ".".join(str(generator.randrange(2 ** generator.randint(1, 8))) for _ in range(4))


def damaged(cell, generator):
    at = generator.randrange(len(cell) + 1)
    return cell[:at] + generator.choice(SPLINTERS) + cell[at + generator.randrange(3) :]


def columns(make_cell):
    """Slices, so that text lies before and after them; some end where their buffer does."""
    generator = random.Random(0)
    for _ in range(10 * ROUNDS):
        cells = [make_cell(generator) for _ in range(generator.randint(2, 4))]
        at = generator.randrange(len(cells))
        cells[at] = damaged(cells[at], generator)
        yield pa.array(cells)[generator.randrange(2) : len(cells) - generator.randrange(2)]


@pytest.mark.parametrize(
    ("loop", "make_cell"), [(READ_ISO_TIMES, iso_time), (READ_DECIMALS, epoch_time)]
)
def test_times_are_those_of_the_general_path(loop, make_cell, monkeypatch):
    taken = [each for each in columns(make_cell) if read_cells(loop, each) is not None]
    found = list(map(CALENDAR.read, taken))
    monkeypatch.setattr("flowsieve.flows.times.read_cells", lambda *_: None)
    for column, seconds in zip(taken, found, strict=True):
        np.testing.assert_array_equal(seconds, CALENDAR.read(column), str(column.to_pylist()))
    assert len(taken) > 2 * ROUNDS


def test_addresses_are_those_of_the_general_path():
    for column in columns(ipv4):
        expected = addresses.parse_addresses(column.to_pylist())
        assert addresses.read_addresses(column).texts() == expected.texts(), column.to_pylist()


def test_distinct_texts_give_their_column_back():
    generator, taken = random.Random(0), 0
    for _ in range(2 * ROUNDS):
        kinds = [damaged("a" * generator.randrange(17), generator) for _ in range(4)]
        column = pa.array(generator.choices([*kinds, None], k=30), pa.string())[3:]
        if found := distinct_texts(column):
            texts, places = found
            assert [texts[place] for place in places] == column.to_pylist()
            assert len(set(texts)) == len(texts)
            taken += 1
    assert taken > ROUNDS
    assert distinct_texts(pa.array(map(str, range(1000)))) is None
