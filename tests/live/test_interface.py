import socket
import subprocess
import time
from contextlib import closing
from threading import Event

import pytest
from tests.support.decoded import pick, reader, rows_of
from tests.support.namespace import run_in_namespace
from tests.support.packets import ACK, SYN, dns, ethernet, send_frames, tcp, udp

from flowsieve.errors import FlowsieveError, MissingExtraError
from flowsieve.flows.sources.interface import Interface
from flowsieve.flows.sources.metering import process

pytest.importorskip("nfstream")


def probe_and_open_connection():
    probe = ethernet(tcp("203.0.113.9", "192.0.2.4", 40000, 23, SYN))
    frames = [
        ethernet(udp("10.9.0.1", "10.9.0.2", 50000, 4789, b"\x08\0\0\0\0\0\1\0" + probe)),
        ethernet(tcp("10.0.0.5", "192.0.2.4", 40001, 22, SYN), [0x88A8, 0x8100]),
        ethernet(tcp("192.0.2.4", "10.0.0.5", 22, 40001, SYN | ACK)),
        ethernet(udp("10.0.0.53", "10.0.0.5", 53, 5000, dns([b"example"], answers=["192.0.2.4"]))),
        bytes(12) + b"\x08\x06" + bytes(46),
    ]
    stop, batches, before_stop = Event(), [], []
    with closing(Interface("sensor")) as interface:
        sent = time.time()
        send_frames("switch", frames)
        for flows in interface.read(reader, stop):
            batches.append(flows)
            if not stop.is_set() and len(before_stop := rows_of(batches)) == 2:
                stop.set()

    assert sorted(pick(before_stop, "destination_port", "bytes_out")) == [(23, 40), (5000, 87)]
    assert pick(rows_of(batches)[2:], "destination_port", "packets_back") == [(22, 1)]
    assert sent - 0.002 <= before_stop[0]["start"] <= time.time()
    assert batches[0].name_events.answers.to_pylist() == [["192.0.2.4"]]
    assert +interface.counts == {"packets": 5, "not_ip_packets": 1}


def test_a_probe_comes_on_a_silent_link_and_open_connections_at_the_stop():
    run_in_namespace(probe_and_open_connection)


def loopback_on_any_and_a_removed_interface():
    stop = Event()
    with closing(Interface("any")) as interface, socket.socket(type=socket.SOCK_DGRAM) as talker:
        talker.bind(("127.0.0.1", 9000))
        talker.sendto(b"hello", talker.getsockname())
        stop.set()
        rows = rows_of(interface.read(reader, stop))
    assert pick(rows, "source_port", "packets_out", "packets_back") == [(9000, 1, 0)]

    with closing(Interface("sensor")) as interface:
        subprocess.run(["ip", "link", "delete", "sensor"], check=True)
        with pytest.raises(FlowsieveError, match=r"sensor .* was removed"):
            list(interface.read(reader, Event()))


def test_loopback_is_counted_once_and_a_removed_interface_is_an_error():
    run_in_namespace(loopback_on_any_and_a_removed_interface)


def refusals():
    with pytest.raises(FlowsieveError, match=r"cannot capture on sensor.*CAP_NET_RAW"):
        Interface("sensor")
    with pytest.raises(FlowsieveError, match=r"no interface 'eht0'; this machine has .*sensor"):
        Interface("eht0")


def test_a_missing_privilege_or_interface_is_named():
    run_in_namespace(refusals, ["setpriv", "--bounding-set=-net_raw", "--inh-caps=-all"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(process, "find_spec", lambda name: None)

    with pytest.raises(MissingExtraError, match=r"\[pcap\]"):
        Interface("sensor")
