"""Merge the small requests of one turn of the event loop into one batch. Nothing ever waits."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, KeysView
from functools import cached_property
from itertools import accumulate, chain, pairwise
from time import perf_counter
from typing import Any

from flowsieve.detection.detector import Detector
from flowsieve.errors import FlowsieveError, NoFittingBundleError
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.layout import Layout
from flowsieve.http.access import Access
from flowsieve.http.classify import SMALL_BODY
from flowsieve.http.replies import encode, opening
from flowsieve.http.request import Options, options_of
from flowsieve.http.settings import ServeSettings
from flowsieve.http.watchers import Watchers
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models

# Takes the reply's body, or None if the request must go alone, where every error is worded.
Answer = Callable[[bytes | None], None]
Request = tuple[list[Any], Answer, float]
Waiting = list[Request]


class Batcher:
    def __init__(self, settings: ServeSettings, models: Models, watchers: Watchers) -> None:
        self._max_records = settings.max_records
        self._access = Access(settings)
        self._models = models
        self._watchers = watchers
        self._body_bytes = 0
        self._waiting: defaultdict[tuple[Detector, Layout], Waiting] = defaultdict(list)

    def accepts(self, scope: Any) -> Options | None:
        """The options of a request that is small, permitted and wants the plain reply."""
        if scope["path"] != "/classify" or scope["method"] != "POST":
            return None
        headers = dict(scope["headers"])
        if not 0 < int(headers.get(b"content-length", 0)) <= SMALL_BODY:
            return None
        try:
            self._access.check("/classify", headers)
            options = options_of(scope, headers)
        except FlowsieveError:
            return None
        return None if options.explain or options.summary else options

    def submit(self, options: Options, body: bytes, answer: Answer) -> None:
        started, detector = perf_counter(), self._models.detector
        try:
            known = detector.reader(options.model).json.decode_known(body)
        except NoFittingBundleError:
            known = None
        if known and len(known[1]) <= self._max_records and not self._models.failure:
            self._body_bytes += len(body)
            self._queue(detector, known[0], (known[1], answer, started))
        else:
            answer(None)

    def _queue(self, detector: Detector, layout: Layout, request: Request) -> None:
        if not self._waiting:
            self._loop.call_soon(self._flush)
        self._waiting[detector, layout].append(request)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Asking costs a system call."""
        return asyncio.get_running_loop()

    def _flush(self) -> None:
        groups, self._waiting = self._waiting, defaultdict(list)
        for (detector, layout), waiting in groups.items():
            self._answer(detector, layout, waiting)

    def _answer(self, detector: Detector, layout: Layout, waiting: Waiting) -> None:
        seconds: dict[str, float] = {}
        try:
            started = perf_counter()
            rows = layout.gather(list(chain.from_iterable([each[0] for each in waiting])))
            flows = Flows(layout.plan, rows.build())
            if flows.errors:
                return self._set_aside(detector, layout, waiting, flows.errors.keys())
            seconds["parse"] = perf_counter() - started
            verdicts = self._models.judge(detector, flows, observe=seconds.__setitem__)
            started = perf_counter()
            results, head = verdicts.to_results(), opening(verdicts.manifest)
            replies = [head + encode(results[start:end]) + b"}" for start, end in _spans(waiting)]
            seconds["reply"] = perf_counter() - started
        except Exception:  # It will happen again alone, and to the request that caused it.
            return _send_alone(waiting)
        # Counting comes last, so that no reply waits for it.
        for (_, answer, _), reply in zip(waiting, replies, strict=True):
            answer(reply)
        now = perf_counter()
        metrics.count_answers([now - since for _, _, since in waiting])
        for stage in seconds.items():
            metrics.observe_stage(*stage)
        body_bytes, self._body_bytes = self._body_bytes, 0
        return self._watchers.add_small(verdicts, rows, body_bytes)

    def _set_aside(
        self, detector: Detector, layout: Layout, waiting: Waiting, faulty: KeysView[int]
    ) -> None:
        """Requests with a faulty row go alone, and the others join the next batch."""
        for request, span in zip(waiting, _spans(waiting), strict=True):
            if faulty.isdisjoint(range(*span)):
                self._queue(detector, layout, request)
            else:
                _send_alone([request])


def _spans(waiting: Waiting) -> Iterator[tuple[int, int]]:
    return pairwise(accumulate([len(records) for records, _, _ in waiting], initial=0))


def _send_alone(waiting: Waiting) -> None:
    for _, answer, _ in waiting:
        answer(None)
