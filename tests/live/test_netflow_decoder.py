import random

import pytest
from tests.support.decoded import pick, reader, rows_of
from tests.support.netflow import (
    BASIC,
    NOW,
    REVERSE,
    UPTIME_MS,
    VARIABLE,
    data,
    flow,
    message,
    netflow_5,
    template,
)

from flowsieve.flows.formats.netflow import decoder as limits
from flowsieve.flows.formats.netflow.decoder import Decoder
from flowsieve.flows.formats.netflow.sequence import Sequence
from flowsieve.flows.sources.collector import NETFLOW
from flowsieve.flows.sources.decoded import decoded_flows

ROUTER = "192.0.2.1"
ENDS = BASIC[:5]
COUNTS = ("packets_out", "bytes_out", "packets_back", "bytes_back")
NTP_NOW = (NOW + 2_208_988_800) << 32
BOOT = [(149, 4), (160, 8)]
BOOTED = template(10, 300, BOOT, options=True) + data(300, BOOT, [0, NOW * 1000 - UPTIME_MS])
both_versions = pytest.mark.parametrize("version", [9, 10])


def decode(*datagrams, decoder=None, now=0):
    """A datagram may be given with its sender's address and port."""
    decoder = decoder or Decoder()
    for datagram in datagrams:
        decoder.add(*(datagram if isinstance(datagram, tuple) else (datagram, ROUTER, 9)), now)
    records = decoder.take(now)
    return rows_of([decoded_flows(records, reader(), NETFLOW)]) if records else []


def described(version, fields, *records, **header):
    return message(version, template(version, 256, fields), data(256, fields, *records), **header)


@pytest.mark.parametrize(
    "datagrams",
    [
        [netflow_5([flow()])],
        [described(9, BASIC, flow())],
        [message(10, BOOTED), described(10, BASIC, flow())],
    ],
)
def test_each_version_gives_the_same_flow(datagrams):
    assert decode(*datagrams) == [
        {
            **{"source": "10.0.0.5", "destination": "192.0.2.80", "protocol": 6, "tcp_flags": 2},
            **{"source_port": 40000, "destination_port": 443, "start": NOW - 10, "duration": 1.5},
            **{"packets_out": 3, "bytes_out": 180, "packets_back": None, "bytes_back": None},
            "error": None,
        }
    ]


@pytest.mark.parametrize(
    ("fields", "values", "expected"),
    [
        ([(150, 4), (151, 4)], [NOW - 9, NOW - 2], (NOW - 9, 7)),
        ([(152, 8), (153, 8)], [NOW * 1000 - 1250, NOW * 1000], (NOW - 1.25, 1.25)),
        ([(154, 8), (155, 8)], [NTP_NOW, NTP_NOW + (1 << 31)], (NOW, 0.5)),
        ([(156, 8), (162, 4)], [NTP_NOW, 250], (NOW, 0.00025)),
        ([(158, 4), (159, 4)], [3_000_000, 1_000_000], (NOW - 3, 2)),
        ([(152, 8), (323, 8)], [NOW * 1000 - 4000, NOW * 1000], (NOW - 4, 4)),
        (
            [(22, 4), (21, 4), (160, 8)],
            [2**32 - 500, 1500, NOW * 1000 - 2**32 - 2500],
            (NOW - 3, 2),
        ),
        ([(22, 4), (21, 4)], [1000, 3000], (NOW - 2, 2)),
        ([(152, 8), (153, 8)], [0, 0], (NOW, None)),
    ],
    ids=["s", "ms", "us", "ns", "age", "event", "uptime wraps", "boot unknown", "none"],
)
def test_every_way_to_give_times(fields, values, expected):
    rows = decode(described(10, BASIC[:7] + fields, flow()[:7] + values))

    assert pick(rows, "start", "duration", "error") == [(*expected, None)]


@both_versions
def test_templates_are_kept_by_address_port_and_domain(version):
    senders = [(ROUTER, 9, 0), (ROUTER, 9, 1), (ROUTER, 10, 0), ("192.0.2.2", 9, 0)]
    templates, records = [], []
    for turn, (address, port, domain) in enumerate(senders):
        fields, values = BASIC[turn:] + BASIC[:turn], flow(port=turn)
        record = data(256, fields, values[turn:] + values[:turn])
        templates.append(
            (message(version, template(version, 256, fields), domain=domain), address, port)
        )
        records.append((message(version, record, domain=domain), address, port))

    rows = decode(*templates, *records, records[0])

    assert pick(rows, "destination_port", "bytes_out") == [(port, 180) for port in (0, 1, 2, 3, 0)]


@both_versions
def test_records_wait_for_their_template_and_a_new_one_replaces_it(version):
    decoder = Decoder()
    assert decode(message(version, data(256, BASIC, flow(port=1))), decoder=decoder) == []

    rows = decode(
        described(version, BASIC, flow(port=2)),
        described(version, BASIC[::-1], flow(port=3)[::-1]),
        decoder=decoder,
        now=1500,
    )

    assert pick(rows, "destination_port") == [(1,), (2,), (3,)]


def test_templates_may_come_from_another_port():
    decoder = Decoder()
    records = message(9, data(256, BASIC, flow())), ROUTER, 10
    assert decode(message(9, template(9, 256, BASIC)), records, decoder=decoder) == []

    assert len(decode(decoder=decoder, now=5)) == 1
    assert len(decode(records, decoder=decoder, now=5)) == 1


def test_what_waits_is_bounded_in_size_and_time_and_counted(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_BYTES", 1000)
    decoder = Decoder()
    early = [message(9, data(256, BASIC, flow(port=port))) for port in range(5)]

    rows = decode(*early, message(9, template(9, 256, BASIC)), decoder=decoder)
    decode(message(9, data(257, BASIC, flow())), decoder=decoder)
    decode(decoder=decoder, now=2000)

    assert pick(rows, "destination_port") == [(3,), (4,)]
    assert decoder.counts["sets_without_template"] == 4


def test_the_oldest_templates_are_forgotten(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEMPLATES", 2)
    numbers = range(256, 260)

    rows = decode(
        message(9, *(template(9, number, BASIC) for number in numbers)),
        message(9, *(data(number, BASIC, flow(port=number)) for number in numbers)),
    )

    assert pick(rows, "destination_port") == [(258,), (259,)]


@both_versions
@pytest.mark.parametrize(
    ("fields", "values", "is_sampled"),
    [
        ([(34, 4)], [100], True),
        ([(34, 4)], [1], False),
        ([(34, 4)], [0], False),
        ([(305, 4), (306, 4)], [1, 99], True),
        ([(305, 4), (306, 4)], [5, 0], False),
        ([(309, 4), (310, 4)], [1, 100], True),
        ([(311, 8)], [0.01], True),
    ],
)
def test_sampling_options_leave_records_unscored(version, fields, values, is_sampled):
    fields = [(1, 4), *fields]
    options = template(version, 300, fields, options=True) + data(300, fields, [0, *values])

    sampled, whole = decode(
        message(version, options),
        described(version, BASIC, flow()),
        (described(version, BASIC, flow()), "192.0.2.2", 9),
    )

    assert ("sampl" in (sampled["error"] or "")) == is_sampled
    assert whole["error"] is None


def test_each_record_has_its_own_samplers_rate():
    fields = [(1, 4), (48, 1), (50, 4)]
    options = template(9, 300, fields, options=True) + data(300, fields, [0, 1, 1], [0, 2, 512])
    records = [[*flow(), sampler] for sampler in (0, 1, 2)]

    rows = decode(
        message(9, options, domain=7),
        described(9, [*BASIC, (48, 2)], *records),
        netflow_5([flow()], sampling=0x4000),
        netflow_5([flow()], sampling=0x4000 | 100, sequence=1).replace(b"\0\0\x40", b"\0\1\x40", 1),
    )

    assert [bool(row["error"]) for row in rows] == [False, False, True, False, True]


def test_variable_lengths_enterprise_fields_odd_sizes_and_both_kinds_of_address():
    fields = [
        (82, VARIABLE),
        (1, 4, 9),
        *ENDS,
        (27, 16),
        (28, 16),
        (9, VARIABLE, 35632),
        (2, 3),
        (1, 8),
    ]
    ipv4 = [b"", 7, *flow()[:5], "::", "::", b"x" * 300, 70_000, 2**32 + 5]
    ipv6 = [b"eth0", 7, *flow("0.0.0.0", "0.0.0.0")[:5], "2001:db8::1", "::2", b"y", 1, 60]

    rows = decode(described(10, fields, ipv4, ipv6))

    assert pick(rows, "source", "destination", "packets_out", "bytes_out") == [
        ("10.0.0.5", "192.0.2.80", 70_000, 2**32 + 5),
        ("2001:db8::1", "::2", 1, 60),
    ]


def test_two_way_records_start_with_the_side_that_opened_them():
    fields = [
        *ENDS,
        (2, 4),
        (1, 4),
        (6, 2),
        (2, 4, REVERSE),
        (1, 4, REVERSE),
        (6, 2, REVERSE),
        (239, 1),
    ]
    server, client = "10.0.0.1", "10.0.0.2"
    records = [
        [server, client, 443, 50000, 6, 5, 900, 0x1B, 4, 300, 0x1B, 0],  # by ports
        [server, client, 50001, 80, 6, 1, 44, 0x12, 2, 84, 0x06, 0],  # by flags
        [server, client, 50002, 9, 17, 0, 0, 0, 1, 28, 0, 0],  # by counts
        [server, client, 50003, 9, 17, 1, 50, 0, 1, 28, 0, 2],  # as stated
        [client, server, 700, 2049, 17, 1, 28, 0, 1, 50, 0, 1],
        [client, server, 50004, 23, 6, 1, 44, 2, 0, 0, 0, 0],
    ]

    rows = decode(described(10, fields, *records))

    assert pick(rows, "source", "error") == [(client, None)] * 6
    assert pick(rows, "bytes_out", "bytes_back") == [
        *((300, 900), (84, 44), (28, 0), (28, 50), (28, 50), (44, 0))
    ]


@pytest.mark.parametrize(
    ("elements", "values", "expected"),
    [
        ((2, 1, 24, 23), (3, 180, 2, 100), [(3, 180, 2, 100)]),
        ((2, 1, 24, 23), (3, 180, 3, 180), [(3, 180, None, None)]),
        ((24, 23), (3, 180), [(3, 180, None, None)]),
        ((86, 85), (3, 180), [(3, 180, None, None)]),
        ((298, 231, 299, 232), (3, 60, 2, 0), [(3, 180, 2, 80)]),
        ((233,), (1,), []),
    ],
    ids=["nProbe", "repeated", "egress", "totals", "firewall", "firewall event"],
)
def test_vendors_counters(elements, values, expected):
    fields = ENDS + [(element, 4) for element in elements]

    assert pick(decode(described(9, fields, [*flow()[:5], *values])), *COUNTS) == expected


def test_lost_datagrams_are_counted_in_each_version():
    decoder, pair = Decoder(), [flow(), flow()]

    for turn in (0, 1, 4, 5):
        decode(
            netflow_5(pair, sequence=2 * turn),
            described(9, BASIC, *pair, sequence=turn),
            described(10, BASIC, *pair, sequence=2 * turn),
            decoder=decoder,
        )

    assert decoder.counts["lost_datagrams"] == 6


@pytest.mark.parametrize(
    ("seen", "lost"),
    [
        ([(0, 1), (2, 1), (1, 1), (3, 1)], 0),
        ([(2**32 - 1, 1), (1, 1)], 1),
        ([(3 * 10**9, 1), (0, 1), (1, 1), (5000, None), (0, 1), (1, 1), (1, 1)], 0),
        ([(24, 24), (56, 32), (60, 4), (124, 32)], 1),
        ([(0, 1), (2, 30)], 1),
    ],
    ids=["reordered", "wraps", "restarts", "softflowd", "small"],
)
def test_gaps(seen, lost):
    sequence = Sequence()

    for number, size in seen:
        sequence.see(number, size)

    assert sequence.take_lost() == lost


def damaged_datagrams(count, seed=0):
    fields = [*BASIC, (82, VARIABLE), (2, 4, REVERSE), (1, 4, REVERSE), (311, 8), (48, 1)]
    sound = [
        netflow_5([flow()] * 2),
        described(9, BASIC, flow(), flow()),
        described(10, fields, *[[*flow(), b"eth0", 1, 40, 1.0, 1]] * 2),
        message(10, BOOTED, data(256, BASIC, flow())),
        message(9, template(9, 256, [(1, 4), (48, 1), (50, 4)], options=True)),
    ]
    chance = random.Random(seed)
    for _ in range(count):
        datagram = bytearray(chance.choice(sound))
        for _ in range(chance.randrange(5)):
            datagram[chance.randrange(len(datagram))] = chance.choice(
                [0, 255, chance.randrange(256)]
            )
        yield bytes(datagram[: chance.randrange(8 * len(datagram))])


@pytest.mark.filterwarnings("error")
def test_damaged_datagrams_cost_no_other_exporter_its_flows():
    decoder = Decoder()
    sound = described(9, BASIC, flow("10.9.9.9")), "192.0.2.2", 9

    rows = decode(sound, *damaged_datagrams(1500), sound, decoder=decoder)

    assert pick([rows[0], rows[-1]], "source", "error") == [("10.9.9.9", None)] * 2
    assert decoder.counts["malformed_datagrams"] > 100
