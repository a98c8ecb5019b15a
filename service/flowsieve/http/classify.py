"""`POST /classify`, as a bare ASGI handler."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from flowsieve.detection.detector import Detector
from flowsieve.errors import DeviceError, InputTooLargeError
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.compression import is_compressed
from flowsieve.flows.limits import MEGABYTE
from flowsieve.http.access import Headers
from flowsieve.http.admission import Bodies, Lane, overloaded
from flowsieve.http.replies import FullReply, SummaryReply
from flowsieve.http.request import Options, options_of
from flowsieve.http.settings import ServeSettings
from flowsieve.runtime import metrics
from flowsieve.runtime.served import ServedPipeline
from flowsieve.runtime.state import BusyError
from flowsieve.runtime.verdict_buffer import bytes_held

# Up to this size, handing a request to a thread costs more than the event loop loses.
SMALL_BODY = 32_768
LARGE_BODY = MEGABYTE
# How long the event loop waits for the context before it leaves the waiting to a thread.
LOOP_PATIENCE_SECONDS = 0.02
# A quarter of a request's work holds the GIL, so more threads would only take memory.
_MOST_THREADS = 4
_MOST_KEPT_BYTES = 64 * MEGABYTE

_JSON = (b"content-type", b"application/json")


class Classify:
    def __init__(self, settings: ServeSettings, pipeline: ServedPipeline) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._bodies = Bodies(settings)
        threads = min(max((os.process_cpu_count() or 1) // settings.workers, 1), _MOST_THREADS)
        self._medium, self._large = Lane("medium", threads), Lane("large", threads)

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        started = perf_counter()
        options = options_of(scope, headers)
        if failure := self._pipeline.models.failure:
            raise DeviceError(failure)
        if self._pipeline.is_behind:
            raise overloaded()
        declared = int(headers.get(b"content-length", 0))
        if declared > SMALL_BODY:
            self._bodies.admit(declared)
        try:
            reply = await self._answer(await receive(), receive, options)
        except ClientDisconnect:
            return
        length = (b"content-length", b"%d" % len(reply))
        await send({"type": "http.response.start", "status": 200, "headers": (_JSON, length)})
        await send({"type": "http.response.body", "body": reply})
        metrics.count_answers([perf_counter() - started])

    async def _answer(self, message: Message, receive: Receive, options: Options) -> bytes:
        body = await self._bodies.read(message, receive)
        try:
            detector, size = self._pipeline.detector, _work_in(body)
            if size <= SMALL_BODY:
                with suppress(BusyError):
                    return self._classify(detector, body, options, on_loop=True)
            work = partial(self._classify, detector, body, options, on_loop=False)
            return await (self._medium if size <= LARGE_BODY else self._large).run(work)
        finally:
            self._bodies.release(body)

    def _classify(
        self, detector: Detector, body: bytes, options: Options, *, on_loop: bool
    ) -> bytes:
        pipeline, site, context = self._pipeline, options.site, options.context
        reply = SummaryReply() if options.summary else FullReply()
        count = pipeline.count_later if on_loop else pipeline.count
        patience = LOOP_PATIENCE_SECONDS if on_loop else -1
        for flows in self._read_whole(detector, body, options):
            batch = pipeline.observe(
                flows, site, context=context, detector=detector, patience=patience
            )
            patience = -1  # Once a part has been seen, the request cannot start again.
            verdicts = pipeline.judge(batch, explain=options.explain)
            count(batch, verdicts)
            started = perf_counter()
            reply.add(verdicts)
            metrics.observe_stage("reply", perf_counter() - started)
        return reply.body()

    def _read_whole(self, detector: Detector, body: bytes, options: Options) -> Iterable[Flows]:
        """Read to the end before anything is judged, so that a refused body leaves no trace."""
        kept, size = [], 0
        for flows in self._read(detector, body, options):
            size += bytes_held(flows)
            if size <= _MOST_KEPT_BYTES:
                kept.append(flows)
        return kept if size <= _MOST_KEPT_BYTES else self._read(detector, body, options)

    def _read(self, detector: Detector, body: bytes, options: Options) -> Iterator[Flows]:
        settings, reader = self._settings, detector.reader(options.model)
        max_bytes = settings.max_expanded_mb * MEGABYTE
        records, started = 0, perf_counter()
        for flows in reader.read_bytes(body, max_bytes, says_json=options.says_json):
            records += len(flows)
            if records > settings.max_records:
                raise InputTooLargeError(f"a request may hold {settings.max_records:,} records")
            metrics.observe_stage("parse", perf_counter() - started)
            yield flows
            started = perf_counter()


def _work_in(body: bytes) -> int:
    """About how many bytes of text a body stands for."""
    if body.startswith(b"\x1f\x8b"):
        # gzip's trailer states the expanded size. A false one only picks the wrong lane.
        return max(SMALL_BODY + 1, len(body), int.from_bytes(body[-4:], "little"))
    if is_compressed(body):
        return max(SMALL_BODY + 1, 20 * len(body))
    # Parquet and Arrow may expand far beyond their size; text has no NUL.
    return max(len(body), SMALL_BODY + 1 if b"\0" in body[:64] else 0)
