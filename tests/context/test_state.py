"""The context's memory: batches, compiled loops, saved files and eviction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from tests.support.office import WEB, Office
from tests.support.office_attacks import flood, quick_attacks, slow_attacks
from tests.support.office_records import HOUR, Inventor, address, as_table, join, table_of
from tests.support.office_runs import SMALL, observe, pieces
from tests.support.traffic import POLL, flows, host

from flowsieve.compiled import Loop
from flowsieve.context.connections import by_name
from flowsieve.context.context import Context
from flowsieve.context.inputs import NAMES
from flowsieve.context.tables import FIRST_ROW
from flowsieve.errors import FlowsieveError


def mixed(feed):
    """A little of everything, with names."""
    office = Office(200, activity=0.1)
    attacks = [each.rows[:60] for each in (slow_attacks(office) | quick_attacks(office)).values()]
    table = table_of(office.ordinary_day()[::40], *attacks, feed=feed, late=60)
    names = [None, "www.google.com", None, "a.rare-example.net", None]
    return table.append_column("name", pa.array(np.resize(names, len(table))))


def inputs_in_parts(table, step, context=None):
    context = context or Context(scale=SMALL)
    return np.concatenate([observe(part, context).inputs for part in pieces(table, step)])


@pytest.fixture(scope="module", params=["zeek", "one-way"])
def table(request):
    return mixed(request.param)


def test_inputs_are_finite_and_the_same_at_any_batch_size(table):
    whole = inputs_in_parts(table, len(table))
    assert np.isfinite(whole).all()
    assert whole.min() >= 0
    np.testing.assert_allclose(inputs_in_parts(table, 13), whole, rtol=1e-4, atol=1e-4)


def test_compiled_and_uncompiled_loops_agree(table, monkeypatch):
    monkeypatch.setattr(Loop, "choose", lambda loop, _: loop.compile())
    compiled = by_name(observe(table).inputs)
    monkeypatch.setattr(Loop, "choose", lambda loop, _: loop.uncompiled)
    uncompiled = by_name(observe(table).inputs)
    for name in NAMES:
        np.testing.assert_allclose(uncompiled[name], compiled[name], 1e-4, 1e-4, err_msg=name)


def test_a_saved_context_carries_on_as_if_it_had_never_stopped(table, tmp_path):
    middle, first, second = len(table) // 2, Context(scale=SMALL), Context(scale=SMALL)
    observe(table[:middle], first)
    first.save(tmp_path / "context")
    second.load(tmp_path / "context")
    kept, restored = (observe(table[middle - 50 :], each) for each in (first, second))
    np.testing.assert_array_equal(restored.inputs, kept.inputs)
    assert restored.flows["is_resent"][:50].all()
    assert restored.names == kept.names != {}


def test_it_can_be_saved_while_another_thread_observes(tmp_path):
    context, batches = (
        Context(scale=2**-3),
        pieces(as_table(flood(Inventor(), WEB, 200_000).rows), 20_000),
    )
    with ThreadPoolExecutor(1) as pool:
        observing = pool.submit(lambda: [len(observe(batch, context).flows) for batch in batches])
        while not observing.done():
            context.save(tmp_path / "context")
        assert sum(observing.result()) == 200_000
    context.save(tmp_path / "context")
    restored = Context(scale=2**-3)
    restored.load(tmp_path / "context")
    assert observe(batches[-1], restored).flows["is_resent"].all()


def test_a_damaged_file_is_refused_and_changes_nothing(tmp_path):
    context, path = Context(scale=SMALL), tmp_path / "context"
    observe(flows(20, POLL, 60), context)
    context.save(path)
    whole, peers = path.read_bytes(), context.peers("10.0.0.66")
    middle = len(whole) // 2
    for damaged in (b"", b"text", whole[:middle], whole[:300] + b"junk" + whole[304:]):
        path.write_bytes(damaged)
        with pytest.raises(FlowsieveError, match="cannot be read"):
            context.load(path)
    assert context.peers("10.0.0.66") == peers != []


@pytest.mark.parametrize("victims", ["one", "scattered"])
def test_spoofed_sources_evict_no_slow_attack(victims):
    """Ten times as many sources as there is room for."""
    office = Office(200)
    slow = join([each.rows for each in slow_attacks(office).values()])
    spoofed = flood(office, WEB, 80_000, first=12.5 * HOUR, seconds=4).rows
    if victims == "scattered":
        spoofed["destination"] = address("10.8.0.0") + np.arange(len(spoofed)) % 60_000
    before, after = slow[slow["start"] < 12.5 * HOUR], slow[slow["start"] >= 12.5 * HOUR]
    calm, flooded = Context(scale=SMALL), Context(scale=SMALL)
    for context in (calm, flooded):
        observe(as_table(before), context)
    observe(as_table(spoofed), flooded)
    expected, found = (by_name(observe(as_table(after), each).inputs) for each in (calm, flooded))
    for name in ("calls", "interval_jitter", "conversation_age", "failed_ports_a_day"):
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def test_a_full_table_counts_what_it_forgets():
    context = Context(scale=2**-20)
    observe(flows(40, POLL, 1, destination=host), context)
    assert context.forgotten == {}
    observe(flows(260, POLL, 1, destination=lambda n: host(40 + n), at=40), context)
    assert context.forgotten["conversations"] == 300 - len(
        context._state.conversations.rows[FIRST_ROW:]
    )


def test_summaries_that_have_had_their_time_go_without_a_word():
    context, make = Context(scale=2**-20), Inventor()
    times = np.arange(200) * 6.0 * HOUR
    observe(
        as_table(make.sessions(times, address("10.0.0.5"), make.outsiders(200), 443, 900, 900, 1)),
        context,
    )
    assert context.forgotten == {}
