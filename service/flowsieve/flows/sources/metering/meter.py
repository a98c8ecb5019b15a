"""The meter's program: `file PATH`, or `interface NAME SOCKET` until standard input is readable.

One thread feeds packets through a pipe to NFStream, in the other, which prints the records.
"""

import heapq
import json
import math
import os
import select
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from operator import attrgetter
from pathlib import Path
from threading import Lock, Thread
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from nfstream import meter as nfstream
from nfstream.utils import NFEvent, NFMode

from flowsieve.errors import FlowsieveError
from flowsieve.flows.limits import BATCH_RECORDS
from flowsieve.flows.sources.metering.feeder import ACTIVE_MS, IDLE_MS, TICK_ADDRESS, Feeder
from flowsieve.flows.sources.metering.joining import PIECE_IDLE_MS, OpenConnections
from flowsieve.flows.sources.metering.pcap import read_frames
from flowsieve.flows.sources.metering.records import SCHEMA, Record
from flowsieve.flows.sources.metering.ring import BLOCK_TIMEOUT_MS, Ring
from flowsieve.flows.sources.metering.tunnels import MALFORMED, TCP

_IP_LAYER = 1
_PACKETS_DISSECTED = 20
_TICK_SECONDS = 0.2
_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr")  # from the lowest bit up
_flag_counts = attrgetter(*(f"bidirectional_{flag}_packets" for flag in _FLAGS))
_endpoints = attrgetter("src_ip", "dst_ip", "src_port", "dst_port")
_counts = attrgetter("src2dst_packets", "dst2src_packets", "src2dst_bytes", "dst2src_bytes")


class Meter:
    """Stands in for the queue that NFStream puts its flows on."""

    def __init__(self, feeder: Feeder, *, live: bool) -> None:
        self._feeder = feeder
        self._connections = OpenConnections() if live else None
        self._waiting: list[Record] = []  # a heap
        self._ready: list[Record] = []
        self._dropped, self._read, self._unread = (SimpleNamespace(value=0) for _ in range(3))
        self._file = os.fdopen(os.dup(1), "wb")
        self._output = pa.ipc.new_stream(self._file, SCHEMA)
        os.dup2(2, 1)  # NFStream prints its warnings.

    def run(self) -> None:
        # NFStreamer would fork, pickle every flow, and take nothing but a file or an interface.
        nfstream.set_affinity = lambda core: None
        started = Lock()
        started.acquire()
        nfstream.meter_workflow(
            source="-", mode=NFMode.SINGLE_FILE, channel=self, lock=started,
            tracker=(self._dropped, self._read, self._unread),
            idle_timeout=PIECE_IDLE_MS if self._connections else IDLE_MS, active_timeout=ACTIVE_MS,
            accounting_mode=_IP_LAYER, n_dissections=_PACKETS_DISSECTED, statistics=True,
            decode_tunnels=True, n_roots=1, root_idx=0, snaplen=0, bpf_filter=None, promisc=False,
            udps=(), splt=0, group_id=0, system_visibility_mode=0, socket_buffer_size=0,
        )  # fmt: skip
        if self._connections:
            self._ready += self._connections.expire(math.inf)
        self._release(math.inf)
        self._print()
        self._output.close()
        self._file.close()

    def put(self, flow: Any) -> None:
        if flow is None or flow.id == NFEvent.ALL_AFFINITY_SET:
            return
        if flow.id == NFEvent.ERROR:
            raise FlowsieveError(flow.message)
        record = _record(flow)
        is_tick = (
            record.source == record.destination == TICK_ADDRESS and not record.destination_port
        )
        if not self._connections:
            if not is_tick:
                heapq.heappush(self._waiting, record)
            # No flow that is still open started earlier.
            self._release(record.end - IDLE_MS - ACTIVE_MS)
        elif is_tick:
            self._ready += self._connections.expire(record.end)
            self._release(math.inf)
            self._print()
        elif whole := self._connections.add(record):
            self._ready.append(whole)
        if len(self._ready) >= BATCH_RECORDS:
            self._print()

    def _release(self, before: float) -> None:
        while self._feeder.queries:
            heapq.heappush(self._waiting, self._feeder.queries.popleft())
        while self._waiting and self._waiting[0].time < before:
            self._ready.append(heapq.heappop(self._waiting))
            if len(self._ready) >= BATCH_RECORDS:
                self._print()

    def _print(self) -> None:
        records, self._ready = sorted(self._ready), []
        columns = [[record[index] for record in records] for index in range(len(Record._fields))]
        starts = [self._feeder.clock.epoch_seconds(record.time) for record in records]
        left_out = Counter(dict(self._feeder.left_out)) + Counter({MALFORMED: self._unread.value})
        totals = {"packets": str(self._feeder.packets), "left_out": json.dumps(left_out)}
        self._output.write_batch(pa.record_batch([*columns, starts], SCHEMA), totals)
        self._file.flush()


def _record(flow: Any) -> Record:
    flags = sum(1 << bit for bit, count in enumerate(_flag_counts(flow)) if count)
    return Record._make(
        (
            flow.bidirectional_first_seen_ms, False, *_endpoints(flow),
            _name(flow), (), flow.protocol, flow.bidirectional_last_seen_ms,
            *_counts(flow), flags,
        )
    )  # fmt: skip


def _name(flow: Any) -> str:
    """NFStream also names the sender, for DHCP, NetBIOS and the like."""
    name: str = flow.requested_server_name or ""
    names_server = flow.protocol == TCP or flow.application_name.startswith(("DNS", "QUIC", "DTLS"))
    return name if names_server and "." in name else ""


def _feed_file(path: str, feeder: Feeder) -> None:
    with Path(path).open("rb") as file:
        feeder.feed_file(read_frames(file))


def _feed_live(ring: Ring, stop: int, feeder: Feeder) -> None:
    next_tick, end = 0.0, math.inf
    while (now := time.monotonic()) < end:
        frames = ring.next_block()
        feeder.feed(frames or ())
        if now >= next_tick:
            next_tick = now + _TICK_SECONDS
            ring.check()
            feeder.left_out["dropped"] += ring.take_dropped()
            # Packets in the block being filled may be this much older than the wall clock.
            quiet_since = time.time_ns() // 1_000_000 - 5 * BLOCK_TIMEOUT_MS
            feeder.tick(feeder.clock.advance(frames[-1][0] // 1000 if frames else quiet_since))
        watched = [ring.socket.fileno()] + [stop] * (end == math.inf)
        if stop in select.select(watched, [], [], _TICK_SECONDS)[0]:
            end = time.monotonic() + 3 * BLOCK_TIMEOUT_MS / 1000


def main(kind: str, source: str, descriptor: str = "") -> None:
    stop = os.dup(0)
    readable, writable = os.pipe()
    os.dup2(readable, 0)  # libpcap reads the file "-" from there.
    feeder = Feeder(os.fdopen(writable, "wb", 1 << 16))
    live = kind == "interface"
    feed: Callable[[Feeder], None] = (
        partial(_feed_live, Ring(int(descriptor), source), stop)
        if live
        else partial(_feed_file, source)
    )
    fed: Future[None] = Future()

    def feed_and_close() -> None:
        try:
            feed(feeder)
            fed.set_result(None)
        except Exception as error:
            fed.set_exception(error)
        feeder.close()

    Thread(target=feed_and_close, daemon=True).start()
    Meter(feeder, live=live).run()
    fed.result()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except FlowsieveError as error:
        sys.exit(str(error))
