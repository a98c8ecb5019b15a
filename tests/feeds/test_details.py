"""States, flags, sampling, and which side opened a flow."""

from dataclasses import replace

import numpy as np
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, FLOWS, LOOKUP, PROBE, counters_of, read
from tests.support.exporters import to_csv

from flowsieve.flows.connections import STATES

SYN, RST, ACK = 2, 4, 16
REFUSED = replace(PROBE, destination_port=60000, packets_back=1, bytes_back=40)


@pytest.mark.parametrize(
    ("write", "fields"),
    [
        (vars, {"tcp_flags": 18}),
        (vars, {"tcp_flags": "0x12"}),
        (vars, {"tcp_flags": "SA"}),
        (records.suricata, {"tcp.tcp_flags": "12"}),
        (records.nfdump_json, {"tcp_flags": "...A..S."}),
        (records.cidds, {"Flags": ".A..S."}),
        (records.goflow2, {"tcp_flags": 18}),
        (records.goflow1, {"TCPFlags": 18}),
        (records.pmacct, {"tcp_flags": "18"}),
        (records.nprobe, {"TCP_FLAGS": 18}),
        (records.argus, {"State": "S_SA"}),
        (records.nfstream, {"bidirectional_syn_packets": 2, "bidirectional_ack_packets": 9}),
        (records.aws, {"tcp-flags": 2}),  # its data implies the ACK
    ],
)
def test_flags_are_tcps_bits_however_they_are_written(write, fields):
    for body in ([write(DOWNLOAD) | fields], to_csv([write(DOWNLOAD) | fields])):
        assert read(body).details.tcp_flags.tolist() == [SYN | ACK]


@pytest.mark.parametrize("flags", [0, "junk", -1, None])
def test_flags_that_say_nothing_are_unknown_and_no_reason_to_refuse(flags):
    flows = read([vars(DOWNLOAD) | {"tcp_flags": flags}])

    assert np.isnan(flows.details.tcp_flags).all()
    assert flows.all_scorable


@pytest.mark.parametrize(
    ("write", "field", "state"),
    [
        (vars, "state", "REJ"),
        (records.zeek, "conn_state", "RSTO"),
        (records.suricata, "flow.state", "closed"),
        (records.elastic, "zeek.connection.state", "S1"),
        (records.security_onion, "connection.state", "SF"),
        (records.ton_iot, "conn_state", "OTH"),
    ],
)
def test_states(write, field, state):
    flows = read([write(DOWNLOAD) | {field: each} for each in (state, "other")])

    np.testing.assert_array_equal(flows.details.state, [STATES.index(state), np.nan])


@pytest.mark.parametrize(("yes", "no"), [(True, False), ("T", "F")])
def test_zeek_says_which_hosts_are_local(yes, no):
    details = read([records.zeek(PROBE) | {"local_orig": yes, "local_resp": no}]).details

    assert (details.source_is_local[0], details.destination_is_local[0]) == (1, 0)


@pytest.mark.parametrize(
    ("write", "field"),
    [
        (vars, "sampling"),
        (records.goflow2, "sampling_rate"),
        (records.goflow1, "SamplingRate"),
        (records.pmacct, "sampling_rate"),
        (records.nprobe, "SAMPLING_INTERVAL"),
    ],
)
def test_a_stated_rate_above_one_leaves_a_record_unscored_but_readable(write, field):
    broken = write(replace(PROBE, bytes_out=3)) | {field: 1000}

    flows = read([*(write(PROBE) | {field: rate} for rate in (0, 1, 1000)), broken])

    assert flows.scorable.tolist() == [True, True, False, False]
    assert flows.sampled.tolist() == [False, False, True, False]
    assert "sampled" in flows.errors[2]
    assert flows.details.sampling.tolist() == [1, 1, 1000, 1000]
    assert flows.counters.bytes_out[2] == PROBE.bytes_out


def multiplied(flow, rate):
    return replace(flow, packets_out=flow.packets_out * rate, bytes_out=flow.bytes_out * rate)


def test_nfdumps_rate_is_the_factor_that_an_exporters_counts_share():
    flood = replace(PROBE, packets_out=5000, bytes_out=5000 * 44, duration=2)
    whole = [records.nfdump_old_csv(flow) | {"exid": 1} for flow in (*FLOWS, flood)]
    sampled = [records.nfdump_old_csv(multiplied(flow, 64)) | {"exid": 2} for flow in FLOWS]

    flows = read(to_csv(whole + sampled))

    assert flows.details.sampling.tolist() == [1] * 4 + [64] * 3
    assert flows.scorable.tolist() == [True] * 4 + [False] * 3
    assert read(to_csv(whole[3:] * 9)).all_scorable


def test_one_sampled_nfdump_record_is_known_alone():
    one_packet = records.nfdump_new_csv(multiplied(PROBE, 1000))
    flagged = records.nfdump_json(multiplied(LOOKUP, 250)) | {"sampled": 1}

    assert read(to_csv([one_packet])).details.sampling.tolist() == [1000]
    assert read([flagged]).details.sampling.tolist() == [250]


@pytest.mark.parametrize("rate", [100, 512, 1000])
def test_a_sampled_nfdump_record_is_unscored_in_a_batch_of_any_size(rate):
    for flow in (PROBE, replace(DOWNLOAD, packets_out=3, bytes_out=1604)):
        assert not read(to_csv([records.nfdump_new_csv(multiplied(flow, rate))])).scorable.any()


def test_nfdumps_flag_alone_does_not_make_a_record_sampled():
    pings = replace(PROBE, packets_out=137, bytes_out=137 * 84, duration=136)
    for flow in (*FLOWS, pings):
        assert read([records.nfdump_json(flow) | {"sampled": 1}]).all_scorable


def two_way(flow, flags, *, backwards):
    sides = [
        (flow.source, flow.source_port, flow.packets_out, flow.bytes_out),
        (flow.destination, flow.destination_port, flow.packets_back, flow.bytes_back),
    ][:: -1 if backwards else 1]
    names = ("sa", "sp", "ipkt", "ibyt", "da", "dp", "opkt", "obyt")
    listed = dict(zip(names, (*sides[0], *sides[1]), strict=True))
    return records.nfdump_old_csv(flow) | listed | {"flg": flags}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("flow", "flags"),
    [
        (DOWNLOAD, "...AP.SF"),
        (LOOKUP, "........"),
        (replace(DOWNLOAD, destination_port=8443), "...AP.SF"),
        (REFUSED, "......S."),
        (REFUSED, "...A.R.."),
        (replace(REFUSED, source_port=53), "...A.RS."),
    ],
)
def test_the_side_that_opened_a_two_way_record_comes_first(flow, flags, backwards):
    flows = read(to_csv([two_way(flow, flags, backwards=backwards)]))

    np.testing.assert_allclose(flows.features, counters_of([flow]))
    assert flows.endpoints.source.to_pylist() == [flow.source]
    assert flows.endpoints.destination_port.tolist() == [flow.destination_port]


def test_a_two_way_record_whose_times_nfcapd_exchanged_keeps_its_duration():
    flow = replace(DOWNLOAD, duration=12)
    row, listed = two_way(flow, "SA", backwards=False), records.nfdump_json(flow)
    row |= {"ts": row["te"], "te": row["ts"], "td": "18446744073709540.000"}
    listed |= {"first": listed["last"], "last": listed["first"]}
    listed |= {"out_packets": flow.packets_back, "out_bytes": flow.bytes_back}

    for flows in (read(to_csv([row])), read([listed])):
        assert flows.all_scorable
        assert flows.counters.duration.tolist() == [12]


def test_a_probe_listed_second_is_unanswered_and_a_one_way_reply_is_left_alone():
    reply = replace(PROBE, source_port=443, destination_port=50123)

    flows = read(
        to_csv([two_way(PROBE, "S", backwards=True), two_way(reply, "SA", backwards=False)])
    )

    np.testing.assert_array_equal(flows.counters.packets_back, [0, np.nan])
    assert flows.endpoints.destination_port.tolist() == [443, 50123]
