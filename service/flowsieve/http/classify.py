"""`POST /classify`, as a bare ASGI handler."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from flowsieve.detection.detector import Detector
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import DeviceError, InputTooLargeError
from flowsieve.flows.limits import MEGABYTE
from flowsieve.flows.reader import GZIP_MAGIC
from flowsieve.http.access import Headers
from flowsieve.http.admission import Bodies, Lane
from flowsieve.http.replies import FullReply, SummaryReply
from flowsieve.http.request import Options, options_of
from flowsieve.http.settings import ServeSettings
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models

# Up to this size, handing a request to a thread costs more than the event loop loses.
SMALL_BODY = 32_768
LARGE_BODY = MEGABYTE

_JSON = (b"content-type", b"application/json")


class Classify:
    def __init__(
        self, settings: ServeSettings, models: Models, deliver: Callable[[Verdicts], None]
    ) -> None:
        self._settings = settings
        self._models = models
        self._deliver = deliver
        self._bodies = Bodies(settings)
        self._medium, self._large = Lane("medium"), Lane("large")

    async def __call__(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        started = perf_counter()
        options = options_of(scope, headers)
        if self._models.failure:
            raise DeviceError(self._models.failure)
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
            work = partial(self._classify, self._models.detector, body, options)
            if body.startswith(GZIP_MAGIC):
                # The trailer states the expanded size. A false one only picks the wrong lane.
                size = max(SMALL_BODY + 1, len(body), int.from_bytes(body[-4:], "little"))
            else:
                # Parquet and Arrow may expand far beyond their size; text has no NUL.
                size = max(len(body), SMALL_BODY + 1 if b"\0" in body[:64] else 0)
            if size <= SMALL_BODY:
                return work()
            return await (self._medium if size <= LARGE_BODY else self._large).run(work)
        finally:
            self._bodies.release(body)

    def _classify(self, detector: Detector, body: bytes, options: Options) -> bytes:
        settings = self._settings
        reply = SummaryReply() if options.summary else FullReply()
        reader = detector.reader(options.model)
        max_bytes = settings.max_expanded_mb * MEGABYTE
        records, started = 0, perf_counter()
        for flows in reader.read_bytes(body, max_bytes, says_json=options.says_json):
            records += len(flows)
            if records > settings.max_records:
                raise InputTooLargeError(f"a request may hold {settings.max_records:,} records")
            metrics.observe_stage("parse", perf_counter() - started)
            verdicts = self._models.judge(detector, flows, explain=options.explain)
            started = perf_counter()
            reply.add(verdicts)
            metrics.observe_stage("reply", perf_counter() - started)
            self._deliver(verdicts)
            started = perf_counter()
        return reply.body()
