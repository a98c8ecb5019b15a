"""Datagrams in, columns out. What is remembered of exporters is bounded."""

import logging
import math
import struct
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from flowsieve.flows.formats.netflow.records import Records
from flowsieve.flows.formats.netflow.sequence import Sequence
from flowsieve.flows.formats.netflow.templates import (
    FIRST_DATA_SET,
    NETFLOW_5,
    Element,
    Template,
    read_templates,
)

MAX_SESSIONS = 4_096
MAX_TEMPLATES = 16_384
MAX_SAMPLERS = 16_384
MAX_WAITING_BYTES = 32 << 20
MAX_WAITING_SECONDS = 1_800
OTHER_PORT_SECONDS = 3
EVENTS = (
    *("datagrams", "lost_datagrams", "malformed_datagrams", "records", "empty_records"),
    "sets_without_template",
)

_HEADER_5 = struct.Struct("!2xHIIIIHH")
_HEADER_9, _HEADER_IPFIX = struct.Struct("!4xIIII"), struct.Struct("!2xHIII")
_SET = struct.Struct("!HH")
_IPFIX = 10
_TEMPLATE_SETS = {9: (0, 1), _IPFIX: (2, 3)}  # for flows, and for options
_SET_OVERHEAD = 400
_FAULTS = (ValueError, IndexError, struct.error)

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class _Domain:
    """An observation domain: the scope of template ids and options."""

    address: str
    has_templates: bool = False
    rate: float = math.nan
    boot_ms: float = math.nan


@dataclass(eq=False, slots=True)
class _Session:
    """One domain's datagrams from one port."""

    exporter: tuple[str, int, int]  # address, version, domain id
    domain: _Domain
    sequence: Sequence = field(default_factory=Sequence)


@dataclass(slots=True)
class _Set:
    session: _Session
    export_ms: float
    uptime_ms: float  # NaN in IPFIX, which gives the time of boot as an option
    body: bytes
    arrival: int = 0


class Decoder:
    """`add` datagrams, and `take` their flows. `counts` has a running total for each of EVENTS."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(EVENTS, 0))
        self._sessions: OrderedDict[tuple[str, int, int, int], _Session] = OrderedDict()
        self._templates: OrderedDict[tuple[_Domain, int], Template] = OrderedDict()
        self._domains: OrderedDict[tuple[str, int, int], _Domain] = OrderedDict()
        # By address, as some routers describe their samplers in a domain of its own.
        self._samplers: OrderedDict[tuple[str, float], float] = OrderedDict()
        self._waiting: dict[tuple[_Session, int], deque[tuple[float, _Set]]] = {}
        self._waiting_bytes = 0
        self._ready: defaultdict[Template, list[_Set]] = defaultdict(list)
        self._sets = 0
        self._heard: set[_Session] = set()
        self._warned: set[str] = set()

    def add(self, datagram: bytes, address: str, port: int, now: float) -> None:
        """`now` is in seconds, on any steady clock. The sets before a fault are kept."""
        self.counts["datagrams"] += 1
        try:
            version = datagram[0] << 8 | datagram[1]
            if version == 5:
                self._add_netflow_5(datagram, address, port)
            elif version in _TEMPLATE_SETS:
                self._add_sets(datagram, address, port, version, now)
            else:
                raise ValueError("it is not NetFlow 5 or 9 or IPFIX")
        except _FAULTS as error:
            self.counts["malformed_datagrams"] += 1
            reason = error if isinstance(error, ValueError) else "it is cut short"
            self._warn_once(f"could not read a datagram from {address}: {reason}")

    def take(self, now: float) -> pa.RecordBatch | None:
        """The flows since the last call, in order of arrival."""
        self._review_waiting(now)
        heard, self._heard = self._heard, set()
        self.counts["lost_datagrams"] += sum(session.sequence.take_lost() for session in heard)
        ready, self._ready = self._ready, defaultdict(list)
        if not ready:
            return None
        with np.errstate(all="ignore"):
            parts = [self._columns(template, sets) for template, sets in ready.items()]
        flows = parts[0] if len(parts) == 1 else pa.concat_batches(parts).sort_by("arrival")
        # Firewalls also report that a connection began, or that an address was translated.
        has_packets = np.fmax(flows["packets_out"], flows["packets_back"]) > 0
        if not has_packets.all():
            self.counts["empty_records"] += int(np.count_nonzero(~has_packets))
            flows = flows.filter(has_packets)
        self.counts["records"] += flows.num_rows
        return flows.drop_columns("arrival") if flows.num_rows else None

    def _session(self, address: str, port: int, version: int, domain: int) -> _Session:
        key = (address, port, version, domain)
        session = self._sessions.get(key) or _Session((address, version, domain), _Domain(address))
        if session not in self._heard:
            _remember(self._sessions, key, session, MAX_SESSIONS)
            self._heard.add(session)
        return session

    def _add_netflow_5(self, datagram: bytes, address: str, port: int) -> None:
        count, uptime, seconds, nanoseconds, number, engine, rate = _HEADER_5.unpack_from(datagram)
        if len(datagram) < _HEADER_5.size + count * NETFLOW_5.size:
            raise IndexError
        session = self._session(address, port, 5, engine)
        session.sequence.see(number, count)
        session.domain.rate = rate & 0x3FFF or 1  # The top bits are the method.
        body = datagram[_HEADER_5.size : _HEADER_5.size + count * NETFLOW_5.size]
        self._accept(NETFLOW_5, _Set(session, seconds * 1000 + nanoseconds // 10**6, uptime, body))

    def _add_sets(self, datagram: bytes, address: str, port: int, version: int, now: float) -> None:
        if version == _IPFIX:
            end, seconds, number, domain = _HEADER_IPFIX.unpack_from(datagram)
            at, uptime = _HEADER_IPFIX.size, math.nan
        else:
            uptime, seconds, number, domain = _HEADER_9.unpack_from(datagram)
            at, end = _HEADER_9.size, len(datagram)
        session = self._session(address, port, version, domain)
        records, is_counted = [0, 0], False  # of flows and of options
        try:
            all_known = True
            for kind, body in _sets(datagram, at, end):
                if kind in _TEMPLATE_SETS[version]:
                    templates = read_templates(body, ipfix=version == _IPFIX, options=kind % 2 == 1)
                    for template_id, learned in templates:
                        self._learn(session, template_id, learned)
                elif kind >= FIRST_DATA_SET:
                    data = _Set(session, seconds * 1000, uptime, body)
                    if template := self._templates.get((session.domain, kind)):
                        records[template.is_options] += self._accept(template, data)
                    else:
                        self._hold(kind, data, now)
                        all_known = False
            is_counted = all_known
        finally:
            if version == _IPFIX:
                session.sequence.see(number, records[0] if is_counted else None, records[1])
            else:
                session.sequence.see(number, 1)

    def _learn(self, session: _Session, template_id: int, template: Template) -> None:
        session.domain.has_templates = True
        _remember(self._domains, session.exporter, session.domain, MAX_SESSIONS)
        _remember(self._templates, (session.domain, template_id), template, MAX_TEMPLATES)
        self._release(session, template_id, template)

    def _accept(self, template: Template, data: _Set) -> int:
        """Gives the number of records."""
        body = template.records(data.body)
        if not body:
            return 0
        if template.is_options:
            self._read_options(Records(template, body), data.session.domain)
        else:
            self._sets += 1
            data.body, data.arrival = body, self._sets
            self._ready[template].append(data)
        return len(body) // template.size

    def _read_options(self, records: Records, domain: _Domain) -> None:
        if records.has(Element.BOOT_MS):
            domain.boot_ms = records.number(Element.BOOT_MS)[-1]
        with np.errstate(all="ignore"):
            rates = records.sampling_rates()
        stated = ~np.isnan(rates)
        if stated.any():
            domain.rate = rates[stated].max()
        named = stated & ~np.isnan(samplers := records.samplers())
        for sampler, rate in zip(samplers[named].tolist(), rates[named].tolist(), strict=True):
            _remember(self._samplers, (domain.address, sampler), rate, MAX_SAMPLERS)

    def _hold(self, template_id: int, data: _Set, now: float) -> None:
        self._waiting.setdefault((data.session, template_id), deque()).append((now, data))
        self._waiting_bytes += len(data.body) + _SET_OVERHEAD
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._drop_oldest(next(iter(self._waiting)))

    def _drop_oldest(self, key: tuple[_Session, int]) -> None:
        _, data = self._waiting[key].popleft()
        self._waiting_bytes -= len(data.body) + _SET_OVERHEAD
        self.counts["sets_without_template"] += 1
        self._warn_once(f"dropped records from {key[0].domain.address}: their template never came")
        if not self._waiting[key]:
            del self._waiting[key]

    def _release(self, session: _Session, template_id: int, template: Template) -> None:
        for _, data in self._waiting.pop((session, template_id), ()):
            self._waiting_bytes -= len(data.body) + _SET_OVERHEAD
            try:
                self._accept(template, data)
            except _FAULTS:
                self.counts["malformed_datagrams"] += 1

    def _review_waiting(self, now: float) -> None:
        for key, held in list(self._waiting.items()):
            session, template_id = key
            # Some exporters send templates from one port and records from another.
            if not session.domain.has_templates and now - held[0][0] >= OTHER_PORT_SECONDS:
                session.domain = self._domains.get(session.exporter, session.domain)
            if template := self._templates.get((session.domain, template_id)):
                self._release(session, template_id, template)
            while key in self._waiting and now - held[0][0] > MAX_WAITING_SECONDS:
                self._drop_oldest(key)

    def _columns(self, template: Template, sets: list[_Set]) -> pa.RecordBatch:
        bodies = [data.body for data in sets]
        records = Records(template, b"".join(bodies))
        sizes = np.fromiter(map(len, bodies), np.intp) // template.size
        domains = [data.session.domain for data in sets]
        export_ms = np.array([data.export_ms for data in sets], np.float64)
        uptime_ms = np.array([data.uptime_ms for data in sets], np.float64)
        since_boot = export_ms - [domain.boot_ms for domain in domains]
        uptime_ms = np.where(np.isnan(uptime_ms), since_boot, uptime_ms)
        rates = np.repeat(np.array([domain.rate for domain in domains], np.float64), sizes)
        if self._samplers and records.has(Element.SAMPLER, Element.SELECTOR):
            owners = np.repeat(np.array([domain.address for domain in domains], object), sizes)
            keys = zip(owners, records.samplers().tolist(), strict=True)
            # Sampler 0 is none, unless the exporter has described one of that number.
            named = np.array([self._samplers.get(key, math.nan if key[1] else 1) for key in keys])
            rates = np.where(np.isnan(named), rates, named)
        own_rates = records.sampling_rates()
        numbers = {
            **records.counts(),
            **records.times(export_ms.repeat(sizes), uptime_ms.repeat(sizes)),
            "sampling": np.fmax(np.where(np.isnan(own_rates), rates, own_rates), 1),
            "arrival": np.repeat([data.arrival for data in sets], sizes),
        }
        whole = {name: np.broadcast_to(values, len(rates)) for name, values in numbers.items()}
        return pa.record_batch(records.addresses() | whole)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < 100:
            self._warned.add(message)
            log.warning("%s", message)


def _sets(datagram: bytes, at: int, end: int) -> Iterator[tuple[int, bytes]]:
    while at + _SET.size <= end:
        kind, length = _SET.unpack_from(datagram, at)
        if not length and not any(datagram[at:end]):  # padding
            return
        if length < _SET.size or at + length > min(end, len(datagram)):
            raise ValueError("a set's length does not fit it")
        yield kind, datagram[at + _SET.size : at + length]
        at += length


def _remember[Key, Value](
    table: OrderedDict[Key, Value], key: Key, value: Value, most: int
) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > most:
        table.popitem(last=False)
