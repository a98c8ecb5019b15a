"""Packet captures, as flows in the plain schema."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from flowsieve.errors import UnreadableInputError
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources.metering.process import MeterProcess, as_flows, require_nfstream


def read_capture(path: Path | str, reader: Reader) -> Iterator[Flows]:
    """Read a pcap or pcapng file, in order of start. `Detector.reader()` gives the reader.

    The last batch's warnings count the packets that are in no flow.
    """
    require_nfstream()
    return _read(path, reader)


def _read(path: Path | str, reader: Reader) -> Iterator[Flows]:
    last, failure = None, None
    with closing(MeterProcess("the capture", ["file", str(path)])) as meter:
        try:
            for records in meter.read():
                if last is not None:
                    yield last
                last = as_flows(records, reader)
        except UnreadableInputError as error:
            failure = error
    if last is not None:
        if meter.left_out:
            last.notes = [_describe(meter.left_out, meter.packets)]
        yield last
    if failure:
        raise failure


def _describe(left_out: Counter[str], packets: int) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.most_common())
    return f"packets left out: {left_out.total():,} of {packets:,} ({reasons})"
