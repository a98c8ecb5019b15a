"""Input partitions come out in time order, however unevenly they arrive."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.exporters import to_json, zeek_flow
from tests.support.traffic import detector

from flowsieve.kafka import merge as merging
from flowsieve.kafka.forwarded import Forwarded, decode, encode, set_event_times
from flowsieve.kafka.merge import Merge, Progress
from flowsieve.kafka.messages import InputMessage


def stretch(partition, start, times, **more):
    messages = [InputMessage(partition, start + n, None, b"", t) for n, t in enumerate(times)]
    return Forwarded(partition, start, start + len(times), times[-1], messages=messages, **more)


class Topic:
    """A partition of the repartition topic, and a merge that reads it."""

    def __init__(self, ends):
        self.ends, self.log = ends, []
        self.restart(Progress(0))

    def restart(self, progress):
        self.merge = Merge(progress, 0, self.ends.copy, self.read)
        for entry in self.read(progress.resume_offset):
            self.merge.add(*entry)

    def read(self, offset):
        return [(at, len(each), decode(each)) for at, each in enumerate(self.log) if at >= offset]

    def add(self, forwarded):
        """Gives the times of what is then released."""
        self.log.append(encode(forwarded))
        self.merge.add(*self.read(len(self.log) - 1)[0])
        return [message.time for run in self.merge.release() for _, message in run]


@given(st.integers(0, 10**6), st.sampled_from([0, 500, 10**9]))
def test_each_message_comes_out_once_and_in_order(seed, memory):
    """With readers that race and repeat themselves, restarts, and too little memory."""
    chance, times = random.Random(seed), [[] for _ in range(5)]
    for time in range(1, 200):
        chance.choice(times[:4]).append(float(time))
    topic, read, released = Topic(dict(enumerate(map(len, times)))), [0] * 5, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "MOST_HELD_BYTES", memory)
        while unread := [n for n in range(5) if read[n] < len(times[n])]:
            number = chance.choice([unread[0], chance.choice(unread)])
            start = max(read[number] - chance.choice([0, 0, 0, 0, 0, 7]), 0)
            part = times[number][start : start + chance.randint(1, 12)]
            read[number] = start + len(part)
            released += topic.add(stretch(number, start, part))
            if chance.random() < 0.1:
                topic.restart(topic.merge.progress())
    assert released == list(range(1, 200))
    assert topic.merge.resume_offset == len(topic.log)


def test_messages_for_other_sites_and_records_without_times_hold_nothing_up():
    topic = Topic({0: 2, 1: 50, 2: 50})
    assert topic.add(stretch(0, 0, [10.0, 30.0])) == []
    assert topic.add(stretch(1, 0, [0.0])) == []
    assert topic.add(Forwarded(2, 20, 20, latest=20.0)) == [0, 10]
    assert topic.add(Forwarded(2, 50, 50, latest=21.0)) == [30]


def test_a_partition_that_nobody_reads_is_not_awaited_for_ever(monkeypatch, caplog):
    topic = Topic({0: 2, 1: 50})
    assert topic.add(stretch(0, 0, [10.0])) == []
    monkeypatch.setattr(merging, "SILENCE_SECONDS", 0)
    assert topic.add(stretch(0, 1, [20.0])) == [10, 20]
    assert "going on without a silent input partition" in caplog.text


@pytest.mark.parametrize("wild", [0, 1, 7, 18, 19])
@pytest.mark.parametrize("time", [1000.0, 4e9, None])
def test_a_wild_time_moves_no_message_far(wild, time):
    true = [zeek_flow(0)["ts"] + 60 * number for number in range(20)]
    records = [zeek_flow(n) | {"ts": time if n == wild else true[n]} for n in range(20)]
    messages = [InputMessage(0, n, None, to_json(each)) for n, each in enumerate(records)]
    set_event_times(messages, detector().reader())
    assert max(abs(each.time - true[each.offset]) for each in messages) <= 180
