"""Merge the small requests of one turn of the event loop into one batch. Nothing ever waits."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate, chain
from time import perf_counter
from typing import Any

from flowsieve import metrics
from flowsieve.api.models import Models
from flowsieve.api.replies import encode, opening
from flowsieve.detection.detector import Detector
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.containers.layout import Layout
from flowsieve.flows.flows import Flows

Reply = asyncio.Future[bytes | None]
Waiting = list[tuple[list[Any], Reply]]


class Batcher:
    def __init__(self, models: Models, deliver: Callable[[Verdicts], None]) -> None:
        self._models = models
        self._deliver = deliver
        self._waiting: defaultdict[tuple[Detector, Layout], Waiting] = defaultdict(list)

    def submit(self, detector: Detector, layout: Layout, records: list[Any]) -> Reply:
        """Gives the reply's body, or None if a record is faulty and the request must go alone."""
        if not self._waiting:
            # Asked once a turn, since asking costs a system call.
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._flush)
        reply: Reply = self._loop.create_future()
        self._waiting[detector, layout].append((records, reply))
        return reply

    def _flush(self) -> None:
        groups, self._waiting = self._waiting, defaultdict(list)
        for (detector, layout), waiting in groups.items():
            try:
                self._answer(detector, layout, [each for each in waiting if not each[1].done()])
            except Exception as error:
                for _, reply in waiting:
                    if not reply.done():
                        reply.set_exception(error)

    def _answer(self, detector: Detector, layout: Layout, waiting: Waiting) -> None:
        if not waiting:
            return
        started = perf_counter()
        builder = layout.gather(list(chain.from_iterable([records for records, _ in waiting])))
        flows = Flows(layout.plan, builder.build())
        ends = list(accumulate([len(records) for records, _ in waiting]))
        if flows.errors:
            for (records, reply), end in zip(waiting, ends, strict=True):
                if not flows.errors.keys().isdisjoint(range(end - len(records), end)):
                    reply.set_result(None)
            self._answer(detector, layout, [each for each in waiting if not each[1].done()])
            return
        metrics.observe_stage("parse", perf_counter() - started)
        verdicts = self._models.judge(detector, flows)
        started = perf_counter()
        results, head, start = verdicts.results, opening(verdicts.manifest), 0
        for (_, reply), end in zip(waiting, ends, strict=True):
            reply.set_result(head + encode(results[start:end]) + b"}")
            start = end
        metrics.observe_stage("reply", perf_counter() - started)
        self._deliver(verdicts)
