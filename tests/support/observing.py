"""Look at a running server from outside: its metrics, its processes and their memory."""

import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
from prometheus_client.parser import text_string_to_metric_families


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result


def wait_until_compiled(server):
    """Until then, small requests are not merged and everything is slower."""
    wait_until(lambda: "the compiled loops are loaded" in server.log_path.read_text(), 300)


def metric(server, name, **labels):
    """The sum of the series of `flowsieve_<name>` that have these labels."""
    text = server.client.get("/metrics").raise_for_status().text
    values = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"flowsieve_{name}" and labels.items() <= sample.labels.items()
    ]
    assert values, f"there is no flowsieve_{name}{labels}"
    return sum(values)


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    found = []
    for child in children:
        with suppress(psutil.Error):
            found += [child] if "--multiprocessing-fork" in child.cmdline() else []
    return found


def memory_mb(server):
    processes = [psutil.Process(server.process.pid), *workers_of(server)]
    return sum(process.memory_info().rss for process in processes) / 2**20


def connect(server):
    """A bare socket, for what an HTTP client would not send."""
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30)


def request_head(length, *headers):
    lines = ["POST /classify HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()
