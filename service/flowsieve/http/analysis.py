"""`POST /analyse`: files judged by a pipeline of their own, which leaves no trace."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import msgspec
import pyarrow as pa
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from flowsieve.detection.detector import Detector
from flowsieve.errors import FlowsieveError, InputTooLargeError
from flowsieve.flows.limits import MEGABYTE
from flowsieve.flows.sources.files import read_paths
from flowsieve.http import incident_schemas as schemas
from flowsieve.http.admission import Lane, overloaded
from flowsieve.http.openapi import problem_responses
from flowsieve.http.problem_route import ProblemRoute
from flowsieve.http.problems import RefusalError
from flowsieve.http.report import report_page
from flowsieve.http.settings import ServeSettings
from flowsieve.runtime.findings import EXAMPLES, MOST_LISTED, Findings
from flowsieve.runtime.pipeline import Pipeline
from flowsieve.runtime.verdict_table import SCHEMA, as_csv, as_table

MOST_FILES = 200
_MOST_AT_ONCE = 2
_ADVICE = "for more, use `flowsieve classify --report`"
_MEDIA_TYPES = {None: "application/json", "csv": "text/csv", "html": "text/html"}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "properties": {"file": _FILES}, "required": ["file"]}


class AnalysisQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    export: Literal["csv", "html"] | None = Field(
        None, description="`csv` has every verdict, as `classify --output`; `html` is a report."
    )


class AnalysedFile(BaseModel):
    name: str
    verdicts: dict[str, int]
    warnings: list[str]


class Analysis(BaseModel):
    created: str
    files: list[AnalysedFile]
    errors: list[str] = Field(description="A file that failed counts for nothing.")
    attack_types: dict[str, int]
    verdicts: list[dict[str, Any]] = Field(
        description=f"Up to {EXAMPLES} each of benign records, unscored ones and each attack type."
    )
    incidents: list[schemas.Incident] = Field(description=f"The {MOST_LISTED:,} most severe.")
    total_incidents: int
    leads: list[schemas.Lead]
    hosts: list[dict[str, Any]] = Field(description="As in `/hosts`. The first have `peers`.")


def add_analysis_route(
    app: FastAPI, settings: ServeSettings, detector: Callable[[], Detector]
) -> None:
    router, lane, running = APIRouter(route_class=ProblemRoute), Lane("analysis"), 0

    @router.post(
        "/analyse",
        summary="Analyse files apart from the live incidents",
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        response_model=Analysis,
        responses=problem_responses(400, 401, 403, 413, 429, 503)
        | {200: {"content": {"text/csv": {}, "text/html": {}}}},
        openapi_extra={
            "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
        },
    )
    async def analyse(request: Request, query: Annotated[AnalysisQuery, Query()]) -> Response:
        """Logs and captures are read together, in time order. Nothing is kept, or sent to sinks."""
        nonlocal running
        if running >= _MOST_AT_ONCE:
            raise overloaded()
        running += 1
        try:
            async with _bounded(request, settings).form(max_files=MOST_FILES) as form:
                files = [each for each in form.getlist("file") if isinstance(each, UploadFile)]
                if not files:
                    raise RefusalError(400, "send each file as the field `file` of a form")
                body = await lane.run(partial(_reply, files, query.export, detector(), settings))
        except ClientDisconnect:
            raise RefusalError(400, "the connection ended before the body did") from None
        finally:
            running -= 1
        name = "report.html" if query.export == "html" else "verdicts.csv"
        headers = {"Content-Disposition": f'attachment; filename="flowsieve-{name}"'}
        return Response(body, 200, query.export and headers, _MEDIA_TYPES[query.export])

    app.include_router(router)


def _bounded(request: Request, settings: ServeSettings) -> Request:
    size = 0

    def check(size: int) -> None:
        if size > settings.max_body_mb * MEGABYTE:
            raise InputTooLargeError(f"the files may have {settings.max_body_mb} MB; {_ADVICE}")

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        check(size)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _reply(
    files: list[UploadFile], export: str | None, detector: Detector, settings: ServeSettings
) -> bytes:
    with TemporaryDirectory(prefix="flowsieve-") as folder:
        names = {}
        for number, file in enumerate(files):
            # The sender's name for it never becomes a path.
            path = Path(folder, f"{number}.upload")
            with path.open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            names[str(path)] = (file.filename or "file")[:255]
        errors: list[str] = []
        while (reply := _attempt(names, errors, export, detector, settings)) is None:
            pass  # What was read of a failed file is in the context, so the others start again.
        return reply


def _attempt(
    names: dict[str, str],
    errors: list[str],
    export: str | None,
    detector: Detector,
    settings: ServeSettings,
) -> bytes | None:
    """A file that fails moves from `names` to `errors`, and then there is no reply."""

    def fail(error: FlowsieveError) -> None:
        path = next((path for path in names if str(error).startswith(path)), None)
        if path is None:
            raise error
        errors.append(str(error).replace(path, names.pop(path)))

    files, records, findings = len(names), 0, Findings(names.values())
    lines = [",".join(SCHEMA.names).encode(), b"\n"]
    with (
        Pipeline(detector, home=settings.home, intel=settings.intel) as pipeline,
        closing(read_paths(list(names), detector.reader(), on_failure=fail)) as batches,
    ):
        for batch in batches:
            if batch.flows is None:
                continue
            records += len(batch.flows)
            if records > settings.max_records:
                most = settings.max_records
                raise InputTooLargeError(f"the files may have {most:,} records; {_ADVICE}")
            # After a failure the rest is only read, to find the other failures in one go.
            if len(names) == files:
                named = replace(batch, file=names[batch.file])
                verdicts = pipeline.process(batch.flows)
                if export == "csv":
                    lines.append(as_csv(as_table(named, verdicts)))
                else:
                    findings.add(named, verdicts)
        if len(names) < files:
            return None
        if export == "csv":
            # A table has no other place for a file that failed.
            failures = [{"verdict": "unscored", "error": error} for error in errors]
            return b"".join([*lines, as_csv(pa.Table.from_pylist(failures, SCHEMA))])
        record = findings.record(pipeline, errors)
    return report_page(record).encode() if export == "html" else msgspec.json.encode(record)
