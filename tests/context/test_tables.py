"""The hash table, against a dictionary."""

import random

import numpy as np
import pytest

from flowsieve.context.tables import (
    BLANK,
    FIRST_ROW,
    FORGOTTEN,
    USED,
    fill_table,
    find,
    new_table,
    row_for,
    row_type,
    was_seen,
)

KIND, CAPACITY = row_type("count"), 64
ROOM = CAPACITY - FIRST_ROW
# The top half of a key chooses its slot, so these collide, and wrap round the end of the index.
TOP_HALVES = {"scattered": range(2**32), "crowded": range(2 * CAPACITY - 4, 2 * CAPACITY + 2)}


def keys_of(chance, count, tops=TOP_HALVES["scattered"]):
    return [np.uint64(chance.choice(tops) << 32 | 2 * number + 1) for number in range(count)]


def counts_in(table, keys):
    numbers = {key: find(table, key) for key in keys}
    return {key: table.rows[at]["count"] for key, at in numbers.items() if at != BLANK}


@pytest.mark.parametrize("tops", TOP_HALVES)
@pytest.mark.parametrize("seed", range(3))
def test_it_holds_what_a_dictionary_holds_less_the_rows_it_evicts(seed, tops):
    chance, table, expected, early = random.Random(seed), new_table(KIND, CAPACITY), {}, 0
    keys = keys_of(chance, 150, TOP_HALVES[tops])
    for now in range(600):
        key, before = chance.choice(keys), table.rows.copy()
        row = row_for(table, key, now, True)
        previous = before[find(table, key)]
        if previous["key"] not in (0, key):
            assert len(expected) == ROOM
            del expected[previous["key"]]
            early += previous["expiry"] > now
        row["count"] += 1
        row["expiry"] = now + chance.randrange(400)
        expected[key] = expected.get(key, 0) + 1
        if now % 50 == 49:
            assert counts_in(table, keys) == expected
    assert np.count_nonzero(table.slots) == len(expected) == ROOM
    assert table.counts[FORGOTTEN] == early

    copy = new_table(KIND, CAPACITY)
    fill_table(copy, table.rows[FIRST_ROW : table.counts[USED]])
    assert counts_in(copy, keys) == expected


def test_a_row_that_is_not_kept_leaves_no_trace():
    table, key = new_table(KIND, CAPACITY), np.uint64(7)
    for _ in range(2):
        row = row_for(table, key, 5.0, False)
        row["count"] += 1
        assert row["count"] == 1
    assert (find(table, key), table.counts[USED]) == (BLANK, FIRST_ROW)
    assert not any(table.rows[BLANK].tolist())


def test_expired_rows_go_before_live_ones_and_are_not_counted_as_forgotten():
    table, keys = new_table(KIND, CAPACITY), keys_of(random.Random(0), 1000)
    for key in keys[:8]:
        row_for(table, key, 0.0, True)["expiry"] = 1000
    for key in keys[8:]:
        row_for(table, key, 1.0, True)
    assert (len(counts_in(table, keys[:8])), table.counts[FORGOTTEN]) == (8, 0)


def test_saved_rows_that_do_not_fit_or_repeat_are_left_out():
    rows, table = np.zeros(200, KIND), new_table(KIND, CAPACITY)
    rows["key"] = np.repeat(keys_of(random.Random(0), 100), 2)
    fill_table(table, rows)
    assert len(counts_in(table, rows["key"])) == np.count_nonzero(table.slots) == ROOM


def test_the_set_of_recent_keys_drops_the_oldest_and_invents_none():
    recent, keys = np.zeros(64, np.uint64), keys_of(random.Random(0), 1000)
    assert not any(was_seen(recent, key) for key in keys)
    assert all(was_seen(recent, key) for key in keys[-8:])
    assert not was_seen(recent, keys[0])
