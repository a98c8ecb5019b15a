"""Merge the small requests of one turn of the event loop into one batch. Nothing ever waits."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

from flowsieve.detection.detector import Detector
from flowsieve.errors import FlowsieveError
from flowsieve.flows.formats.json_records import Together
from flowsieve.http.access import Access
from flowsieve.http.classify import LOOP_PATIENCE_SECONDS, SMALL_BODY
from flowsieve.http.replies import small_replies
from flowsieve.http.request import Options, options_of
from flowsieve.http.settings import ServeSettings
from flowsieve.runtime import metrics
from flowsieve.runtime.served import ServedPipeline

# Takes the reply's body, or None if the request must go alone, where every error is worded.
Answer = Callable[[bytes | None], None]


class _Request(NamedTuple):
    body: bytes
    answer: Answer
    since: float


class Batcher:
    def __init__(self, settings: ServeSettings, pipeline: ServedPipeline) -> None:
        self._max_records = settings.max_records
        self._access = Access(settings)
        self._pipeline = pipeline
        self._waiting: defaultdict[Options, list[_Request]] = defaultdict(list)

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
        if not self._waiting:
            self._loop.call_soon(self._flush)
        self._waiting[options].append(_Request(body, answer, perf_counter()))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Asking costs a system call."""
        return asyncio.get_running_loop()

    def _flush(self) -> None:
        groups, self._waiting = self._waiting, defaultdict(list)
        for options, requests in groups.items():
            unanswered = dict(enumerate(requests))
            # An error will happen again alone, and to the request that caused it.
            with suppress(Exception):
                self._answer_together(options, unanswered)
            for request in unanswered.values():
                request.answer(None)

    def _answer_together(self, options: Options, unanswered: dict[int, _Request]) -> None:
        pipeline, started = self._pipeline, perf_counter()
        if pipeline.models.failure or pipeline.is_behind:
            return
        detector, bodies = pipeline.detector, [request.body for request in unanswered.values()]
        batches = detector.reader(options.model).read_together(bodies)
        parse_seconds = perf_counter() - started
        for together in batches:
            if max(together.counts) <= self._max_records:
                self._answer(detector, options, together, unanswered)
                metrics.observe_stage("parse", parse_seconds / len(batches))

    def _answer(
        self,
        detector: Detector,
        options: Options,
        together: Together,
        unanswered: dict[int, _Request],
    ) -> None:
        pipeline = self._pipeline
        batch = pipeline.observe(
            together.flows,
            options.site,
            context=options.context,
            detector=detector,
            patience=LOOP_PATIENCE_SECONDS,
        )
        verdicts = pipeline.judge(batch)
        try:
            started = perf_counter()
            replies = small_replies(verdicts, together.counts)
            reply_seconds = perf_counter() - started
            requests = list(map(unanswered.pop, together.bodies))
            for request, reply in zip(requests, replies, strict=True):
                request.answer(reply)
        finally:
            # Counting comes last, so that no reply waits for it.
            pipeline.count_later(batch, verdicts)
        now = perf_counter()
        metrics.count_answers([now - request.since for request in requests])
        metrics.observe_stage("reply", reply_seconds)
