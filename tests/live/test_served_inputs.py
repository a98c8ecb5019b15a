import socket
import subprocess

import psutil
import pytest
from tests.support.namespace import run_in_namespace
from tests.support.netflow import NOW, REVERSE, data, free_udp_port, message, send, template
from tests.support.observing import metric, wait_until
from tests.support.packets import ACK, RST, SYN, ethernet, send_frames, tcp
from tests.support.server import FLOWSIEVE, environment, running_server

SCANNER, TARGET, PORTS = "10.0.0.66", "10.0.0.7", range(1, 401)


def incidents(server):
    found = wait_until(lambda: server.client.get("/incidents").json()["incidents"])
    return [(each["site"], each["family"], each["source"], each["destination"]) for each in found]


def stop_and_check_that_nothing_is_left(server):
    children = psutil.Process(server.process.pid).children(recursive=True)
    helpers = [child for child in children if "sources" in " ".join(child.cmdline())]
    server.process.terminate()

    assert server.process.wait(60) == 0
    assert len(helpers) == 1
    assert not helpers[0].is_running()


def test_a_scan_in_two_way_ipfix_is_an_incident_of_its_site():
    fields = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (152, 8), (153, 8), (2, 4), (1, 4), (6, 1)]
    fields += [(2, 4, REVERSE), (1, 4, REVERSE), (6, 1, REVERSE)]
    times = {port: [NOW * 1000 + 7 * port + 1] * 2 for port in PORTS}
    records = [
        [TARGET, SCANNER, port, 40000, 6, *times[port], 1, 40, RST | ACK, 1, 44, SYN]
        for port in PORTS
    ]
    datagrams = [
        message(10, data(256, fields, *records[at : at + 20]), sequence=at)
        for at in range(0, 400, 20)
    ]
    datagrams.insert(2, message(10, template(10, 256, fields), sequence=40))
    del datagrams[10]
    port = free_udp_port()
    name = f"127.0.0.1:{port}"

    with running_server("--netflow", f"branch={name}") as server:
        send(datagrams, port)

        assert incidents(server) == [("branch", "scan", SCANNER, TARGET)]
        wait_until(
            lambda: f'event="records",input="{name}"}} 380' in server.client.get("/metrics").text
        )
        assert metric(server, "input_events_total", event="lost_datagrams") == 1
        wait_until(lambda: metric(server, "flows_total") == 380)
        stop_and_check_that_nothing_is_left(server)


def test_a_port_that_is_taken_stops_the_start(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [FLOWSIEVE, "serve", "--port", "0", "--netflow", name]

        done = subprocess.run(
            command,
            env=environment(tmp_path),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    assert done.returncode
    assert f"cannot receive NetFlow on {name}" in done.stderr
    assert "Traceback" not in done.stderr


def scan_on_the_cable():
    frames = []
    for port in PORTS:
        frames += [
            tcp(SCANNER, TARGET, 40000, port, SYN),
            tcp(TARGET, SCANNER, port, 40000, RST | ACK),
        ]

    with running_server("--interface", "sensor") as server:
        send_frames("switch", map(ethernet, frames))

        assert incidents(server) == [(None, "scan", SCANNER, TARGET)]
        wait_until(lambda: metric(server, "flows_total") == len(PORTS))
        packets = {"input": "sensor", "event": "packets"}
        wait_until(lambda: metric(server, "input_events_total", **packets) == len(frames))
        stop_and_check_that_nothing_is_left(server)


def test_a_scan_on_an_interface_is_an_incident():
    pytest.importorskip("nfstream")

    run_in_namespace(scan_on_the_cable)
