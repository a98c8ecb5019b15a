import json
import shutil
import socket
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from threading import Event

import pytest
from tests.support.decoded import pick, reader, rows_of
from tests.support.netflow import flow, free_udp_port, netflow_5, send
from tests.support.observing import wait_until
from tests.support.packets import ACK, FIN, RST, SYN, ethernet, pcap, tcp, udp

from flowsieve.errors import FlowsieveError
from flowsieve.flows.sources.collector import Collector

LOOPBACK = "127.0.0.1"


def collect(collector, datagrams):
    """The flows, once this many datagrams were accepted."""

    class Stop(Event):
        deadline = time.monotonic() + 60

        def is_set(self):
            return collector.counts["datagrams"] >= datagrams or time.monotonic() > self.deadline

    return rows_of(collector.read(reader, Stop()))


def test_only_listed_exporters_are_heard(caplog):
    with closing(Collector(LOOPBACK, 0, ["127.0.0.2"])) as collector:
        send([netflow_5([flow(port=1)])], collector.port)
        send([b"", b"hello", netflow_5([flow(port=2)])], collector.port, "127.0.0.2")

        rows = collect(collector, 3)

    assert pick(rows, "destination_port") == [(2,)]
    assert +collector.counts == {
        **{"datagrams": 3, "malformed_datagrams": 2, "refused_datagrams": 1, "records": 1}
    }
    assert "refused NetFlow from 127.0.0.1" in caplog.text


def test_off_loopback_it_needs_exporters_and_a_taken_port_is_named():
    with pytest.raises(FlowsieveError, match="--netflow-exporter"):
        Collector("0.0.0.0", 0)
    with closing(Collector(LOOPBACK, 0)) as first, pytest.raises(FlowsieveError, match=first.name):
        Collector(LOOPBACK, first.port)


def conversations():
    for turn in range(40):
        client, server = ("10.0.0.9", "10.0.0.1") if turn % 4 else ("2001:db8::9", "2001:db8::1")
        out, back = (client, server, 40000 + turn, 80), (server, client, 80, 40000 + turn)
        packets = [
            [tcp(*out, SYN), tcp(*back, RST | ACK)],
            [udp(*out, bytes(turn)), udp(*back, bytes(200)), udp(*out, b"")],
            [tcp(*out, SYN), tcp(*back, SYN | ACK), tcp(*out, FIN | ACK, bytes(turn))],
        ][turn % 3]
        yield from ((turn + step / 4, ethernet(packet)) for step, packet in enumerate(packets))


def from_softflowd(folder, options):
    (folder / "capture").write_bytes(pcap(conversations()))
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((LOOPBACK, 0))
        listener.settimeout(0.05)
        target = f"{LOOPBACK}:{listener.getsockname()[1]}"
        command = ["softflowd", "-d", "-c", "none", "-p", "pid", "-r", "capture", "-n", target]
        subprocess.run(
            [*command, *options.split()], cwd=folder, check=True, capture_output=True, timeout=60
        )
        datagrams = []
        while True:
            try:
                datagrams.append(listener.recv(65535))
            except TimeoutError:
                return datagrams


def through_nfcapd(folder, datagrams):
    """It has read a datagram once it has repeated the next."""
    with socket.socket(type=socket.SOCK_DGRAM) as echo:
        echo.bind((LOOPBACK, 0))
        echo.settimeout(60)
        port = free_udp_port()
        (folder / "flows").mkdir()
        repeat = f"{LOOPBACK}/{echo.getsockname()[1]}"
        command = ["nfcapd", "-w", folder / "flows", "-b", LOOPBACK, "-p", str(port), "-R", repeat]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as nfcapd:
            try:
                wait_until(lambda: any((folder / "flows").iterdir()))
                send([*datagrams, netflow_5([])], port)
                for _ in range(len(datagrams) + 1):
                    echo.recv(65535)
            finally:
                nfcapd.terminate()
    command = ["nfdump", "-R", folder / "flows", "-o", "json"]
    return json.loads(
        subprocess.check_output(command, env={"TZ": "UTC", "PATH": "/usr/bin:/usr/local/bin"})
    )


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.skipif(not all(map(shutil.which, ["softflowd", "nfcapd"])), reason="needs both")
@pytest.mark.parametrize("options", ["-a -v 5", "-a -v 9", "-a -v 10", "-v 10 -b -A milli"])
def test_softflowd_is_read_as_nfcapd_reads_it(tmp_path, options):
    datagrams = from_softflowd(tmp_path, options)
    with closing(Collector(LOOPBACK, 0)) as collector:
        send(datagrams, collector.port)
        rows = collect(collector, len(datagrams))

    expected = through_nfcapd(tmp_path, datagrams)

    assert len(rows) == len(expected) >= 40
    assert not any(row["error"] for row in rows)
    assert collector.counts["lost_datagrams"] == 0
    for row, other in zip(rows, expected, strict=True):
        sides = [
            (
                other.get("src4_addr") or other["src6_addr"],
                other["src_port"],
                other["in_packets"],
                other["in_bytes"],
            ),
            (
                other.get("dst4_addr") or other["dst6_addr"],
                other["dst_port"],
                other.get("out_packets"),
                other.get("out_bytes"),
            ),
        ]
        # softflowd's two-way records list the lower address first, which here is the server's.
        assert sides[:: -1 if "-b" in options else 1] == [
            *pick([row], "source", "source_port", "packets_out", "bytes_out"),
            *pick([row], "destination", "destination_port", "packets_back", "bytes_back"),
        ]
        assert row["protocol"] == other["proto"]
        # nfcapd 1.7.1 exchanges the two when IPFIX gives them as uptimes.
        assert [row["start"], row["start"] + row["duration"]] == pytest.approx(
            sorted([seconds(other["first"]), seconds(other["last"])]), abs=0.002
        )
