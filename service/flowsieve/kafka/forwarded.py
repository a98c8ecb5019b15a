"""The messages of the repartition topic, and the event times by which they are merged."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowsieve.arrays import Floats
from flowsieve.flows.reader import Reader
from flowsieve.incidents.notices import StoredIncident
from flowsieve.kafka.messages import Batch, InputMessage, read_messages

_SAMPLED_MESSAGES = 16
# The context takes records this far out of order in its stride.
_SHORT_SPAN_SECONDS = 10


class Forwarded(msgspec.Struct, omit_defaults=True):
    """What one partition of the repartition topic gets of a stretch of one input partition."""

    partition: int
    start: int
    end: int
    latest: float | None = None
    """The stretch's last event time: 0 if its records have none, and None if it is empty."""
    is_rewound: bool = False
    """Somebody has reset the input's offsets, so these messages are no duplicates."""
    messages: list[InputMessage] = []
    migrated: list[StoredIncident] = []


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Forwarded).decode


def set_event_times(messages: Sequence[InputMessage], reader: Reader) -> None:
    """Give each message the latest time so far, as Kafka Streams does, ignoring wild times."""
    step = max(len(messages) // _SAMPLED_MESSAGES, 1)
    times = _first_starts([*messages[::step], messages[-1]] if step > 1 else messages, reader)
    if step > 1:
        known = times[~np.isnan(times)]
        if not len(known) or (2 * len(known) > len(times) and np.ptp(known) < _SHORT_SPAN_SECONDS):
            times = np.full(len(messages), np.median(known) if len(known) else np.nan)
        else:
            times = _first_starts(messages, reader)
    (timed,) = np.nonzero(~np.isnan(times))
    if len(timed):
        # Twice, for a wild time at an end counts double in its neighbours' windows.
        times[timed] = _running_median(_running_median(times[timed]))
        times[: timed[0]] = times[timed[0]]
        for message, time in zip(messages, np.fmax.accumulate(times).tolist(), strict=True):
            message.time = time


def _running_median(times: Floats) -> Floats:
    windows = sliding_window_view(np.pad(times, 2, mode="reflect"), 5)
    return np.sort(windows, axis=1)[:, 2]


def _first_starts(messages: Sequence[InputMessage], reader: Reader) -> Floats:
    found: dict[int, float] = {}
    for batch in read_messages(messages, reader):
        if isinstance(batch, Batch) and not batch.start and (ends := batch.flows.endpoints):
            starts = ends.start
            if batch.start == 0:
                starts = np.sort(starts[np.isfinite(starts)][:5])
                starts = starts[len(starts) // 2 :]
            found.update(
                zip((each.offset for each in batch.messages), starts.tolist(), strict=False)
            )
    times = np.array([found.get(message.offset, np.nan) for message in messages])
    return np.where(np.isfinite(times) & (times > 0), times, np.nan)
