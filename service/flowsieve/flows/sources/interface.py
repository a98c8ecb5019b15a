"""Live traffic on a network interface, as flows in the plain schema."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from threading import Event, Thread

from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources.metering.process import MeterProcess, as_flows, require_nfstream
from flowsieve.flows.sources.metering.ring import open_socket


class Interface:
    """Captures from the moment that it is made."""

    def __init__(self, name: str) -> None:
        require_nfstream()
        self.name = name
        with open_socket(name) as listener:
            descriptor = listener.fileno()
            self._meter = MeterProcess(name, ["interface", name, str(descriptor)], [descriptor])

    @property
    def counts(self) -> Counter[str]:
        """Running totals: the packets seen, and those left out for each reason."""
        counts = Counter(packets=self._meter.packets, dropped_packets=0)
        for reason, count in self._meter.left_out.items():
            counts[re.sub(r"\W", "_", reason.lower()) + "_packets"] = count
        return counts

    def read(self, reader: Callable[[], Reader], stop: Event) -> Iterator[Flows]:
        """Once `stop` is set, the flows that are still open are the last."""

        def finish_when_stopped() -> None:
            stop.wait()
            self._meter.finish()

        Thread(target=finish_when_stopped, daemon=True).start()
        for records in self._meter.read():
            if records.num_rows:
                yield as_flows(records, reader())

    def close(self) -> None:
        self._meter.close()
