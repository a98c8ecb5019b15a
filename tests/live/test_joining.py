import math

import pytest
from tests.support.packets import ACK, FIN, RST, SYN

from flowsieve.flows.sources.metering.joining import OpenConnections
from flowsieve.flows.sources.metering.records import Record

CLIENT, SERVER = ("10.0.0.5", 40000), ("192.0.2.80", 443)


def piece(second, flags, sender=CLIENT, receiver=SERVER, protocol=6, back=1):
    time = second * 1000
    ends = sender[0], receiver[0], sender[1], receiver[1]
    return Record(time, False, *ends, "", (), protocol, time + 10, 2, back, 200, 50 * back, flags)


def test_keepalives_stay_one_connection():
    connections = OpenConnections()

    assert connections.add(piece(0, SYN | ACK)) is None
    assert connections.add(piece(60, ACK, SERVER, CLIENT)) is None
    assert list(connections.expire(170_000)) == []
    whole = connections.add(piece(175, FIN | ACK))

    assert whole == piece(0, SYN | ACK | FIN)._replace(
        end=175_010, packets_out=5, packets_back=4, bytes_out=450, bytes_back=300
    )
    assert list(connections.expire(math.inf)) == []


@pytest.mark.parametrize(
    "finished",
    [
        piece(0, SYN, back=0),
        piece(0, SYN | RST | ACK),
        piece(0, 0, protocol=17, back=0),
        piece(0, 0, receiver=("10.0.0.53", 53), protocol=17),
        piece(0, SYN | ACK)._replace(end=1_800_000),
    ],
)
def test_probes_lookups_and_long_flows_do_not_wait(finished):
    assert OpenConnections().add(finished) == finished


def test_an_open_connection_ends_after_two_silent_minutes():
    connections = OpenConnections()
    connections.add(piece(0, SYN | ACK))

    assert list(connections.expire(121_000)) == [piece(0, SYN | ACK)]
