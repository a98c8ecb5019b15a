import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.support.observing import wait_until

from flowsieve.detection.merging import Merger
from flowsieve.errors import DeviceError


def answered_together(run, counts, most_rows):
    """One future for each count. All wait, in this order, before the first is run."""
    lock, futures = threading.Lock(), []
    merger = Merger(run, most_rows, lock)
    with ThreadPoolExecutor(len(counts)) as threads, lock:
        for count in counts:
            futures.append(threads.submit(merger, np.full((count, 1), count), np.copy))
            wait_until(lambda: len(merger._waiting) == len(futures))
    return futures


def test_waiting_rows_share_a_batch_and_each_caller_gets_its_own():
    batches = []

    def double(parts):
        batches.append(list(map(len, parts)))
        return [2 * np.concatenate(parts)]

    counts = (1, 4, 5, 3, 8, 10)
    futures = answered_together(double, counts, 10)
    assert batches == [[1, 4, 5], [3], [8], [10]]
    assert [each.result().tolist() for each in futures] == [[[2 * n]] * n for n in counts]


def test_an_error_reaches_the_callers_of_its_batch_and_no_others():
    def refuse_pairs(parts):
        if len(parts) == 2:
            raise ValueError("a pair")
        return parts

    *pair, alone = answered_together(refuse_pairs, (1, 2, 3), 3)
    for future in pair:
        with pytest.raises(DeviceError, match="a pair"):
            future.result()
    assert len(alone.result()) == 3
