"""What holds for every entry of the table of feeds."""

from dataclasses import replace

import numpy as np
import pytest
from tests.feeds.records import DOWNLOAD, FLOWS, WRITERS, counters_of, java_cic, portable, read
from tests.support.exporters import CONTAINERS, to_csv

from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.feeds import FEEDS

every_writer = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)


def test_every_feed_with_counters_has_a_writer_here():
    assert {feed.name for feed in FEEDS if feed.counters} == {name for name, _ in WRITERS.values()}


@every_writer
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_same_flows_give_the_same_counters_and_endpoints(write, container):
    name, one_way = WRITERS[write]

    flows = read(CONTAINERS[container](list(map(write, FLOWS))))

    assert (flows.plan.feed.name, flows.errors) == (name, {})
    np.testing.assert_allclose(flows.features, counters_of(FLOWS, one_way=one_way))
    ends = flows.endpoints
    assert ends.source.to_pylist() == [flow.source for flow in FLOWS]
    assert ends.destination.to_pylist() == [flow.destination for flow in FLOWS]
    for field in ("source_port", "destination_port", "start"):
        assert getattr(ends, field).tolist() == [getattr(flow, field) for flow in FLOWS]


@every_writer
def test_without_context_a_record_scores_the_same_alone_or_in_a_batch(write):
    records = list(map(write, FLOWS))

    together = portable().classify(records, context=False)
    alone = [portable().classify(record, context=False)[0] for record in records]

    assert np.isfinite(together.score).all()
    assert [result["score"] for result in alone] == pytest.approx(together.score, abs=1e-5)


@every_writer
def test_addresses_ports_and_times_do_not_reach_the_model(write):
    moved = replace(DOWNLOAD, source="2001:db8::1", destination="2001:db8::2", start=1e9)
    moved = replace(moved, source_port=1, destination_port=23)

    features = read([write(DOWNLOAD), write(moved)]).features

    np.testing.assert_array_equal(*features)


@every_writer
@pytest.mark.parametrize(
    "fault",
    [{"packets_out": 0}, {"bytes_out": 12}, {"bytes_out": 10**16}, {"duration": -30}],
    ids=str,
)
def test_an_impossible_flow_is_unscored_with_its_field_named(write, fault):
    records = [write(DOWNLOAD), write(replace(DOWNLOAD, **fault)), write(DOWNLOAD)]

    errors = read(records).errors

    assert list(errors) == [1]
    assert errors[1].partition(":")[0] in records[1]


@every_writer
@pytest.mark.parametrize("cell", [None, "lots", "Infinity", -1e9])
def test_no_spoilt_cell_changes_a_score_unnoticed(write, cell):
    sound = write(DOWNLOAD)
    spoilt = [sound | {name: cell} for name in sound]
    if write is java_cic:
        # These are only clues to the size of the headers, and the meter itself overflows them.
        spoilt = [each for name, each in zip(sound, spoilt, strict=True) if "Header" not in name]

    for body in ([sound, *spoilt], to_csv([sound, *spoilt])):
        flows = read(body)
        for features in flows.features[flows.scorable]:
            np.testing.assert_array_equal(features, flows.features[0])
        assert flows.errors


@every_writer
def test_no_missing_column_changes_a_score_unnoticed(write):
    sound = write(DOWNLOAD)
    expected, noticed = read([sound]).features, 0

    for lost in sound:
        try:
            flows = read(to_csv([{name: sound[name] for name in sound if name != lost}]))
        except NoFittingBundleError:
            noticed += 1
            continue
        if flows.errors:
            noticed += 1
        else:
            np.testing.assert_array_equal(flows.features, expected, err_msg=lost)

    assert noticed >= 3


@every_writer
def test_letter_case_and_the_order_of_columns_do_not_matter(write):
    records = list(map(write, FLOWS))
    resaved = [{name.upper(): record[name] for name in sorted(record)} for record in records]

    np.testing.assert_array_equal(read(to_csv(resaved)).features, read(records).features)
