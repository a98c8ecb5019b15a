"""Real receivers of alerts, on loopback."""

import json
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from flowsieve.incidents.store import Store
from flowsieve.sinks.dispatch import Delivery
from flowsieve.sinks.routes import parse_routes


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            pytest.fail("it never happened")
        time.sleep(0.02)
    return result


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts += 1
        self.server.answering.wait()
        status = self.server.status_for(body)
        self.server.requests.append((self.command, self.path, self.headers))
        if status < 300:
            self.server.received.append(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"ok" if status < 300 else b"not\nlike this")

    def do_PUT(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(status=200):
    """Set `status_for` to change its answer, or clear `answering` to make it hang."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=secret"
        server.status_for, server.received, server.attempts = lambda _: status, [], 0
        server.requests = []
        server.answering = threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


@contextmanager
def delivering(sinks, root, instance="serve-1", patience=20, console_url=None, **options):
    with closing(Store(root, instance, **options)) as store:
        delivery = Delivery(store, parse_routes(sinks.split(), "json"), console_url)
        delivery.start()
        try:
            yield store
        finally:
            delivery.close(patience)
