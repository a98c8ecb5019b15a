"""The FastAPI app: health, models, metrics, incidents, the docs and the console."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from flowsieve.http import console, schemas
from flowsieve.http.access import Access
from flowsieve.http.analysis import add_analysis_route
from flowsieve.http.classify import Classify
from flowsieve.http.gate import Gate
from flowsieve.http.incident_routes import add_incident_routes
from flowsieve.http.openapi import problem_responses, request_body
from flowsieve.http.problems import problem
from flowsieve.http.settings import ServeSettings
from flowsieve.incidents.store import Database
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models
from flowsieve.runtime.served import ServedPipeline
from flowsieve.runtime.sites import LONGEST_SITE

# The gate checks the token. This only makes the docs page ask for it.
_TOKEN = [Depends(HTTPBearer(auto_error=False))]


def status_app(models: Models, trouble: Callable[[], str | None]) -> FastAPI:
    """The routes that `serve` and `stream` share. `trouble` is a further reason to be unready."""
    # The docs page comes from this server, so it contacts nobody.
    app: FastAPI = FastAPIOffline(
        title="flowsieve",
        version=version("flowsieve"),
        summary="Attack or benign, then which attack, for network flow records.",
        redoc_url=None,
        static_url="/docs/static",
    )
    guarded = APIRouter(dependencies=_TOKEN, responses=problem_responses(401, 403))

    @app.exception_handler(HTTPException)
    async def as_problem(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, dict(error.headers or {}))

    # Vector's health check is a HEAD.
    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", summary="Whether the process answers")
    async def health() -> schemas.Health:
        return schemas.Health()

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz", summary="Whether flows can be scored", responses=problem_responses(503))
    async def readiness() -> schemas.Readiness:
        if models.failure:
            raise HTTPException(503, "the device has failed; the log says how")
        if reason := trouble():
            raise HTTPException(503, f"{reason}; the log says more")
        providers = {bundle.provider for bundle in models.detector.bundles.values()}
        return schemas.Readiness(providers=sorted(providers))

    @guarded.get("/models", summary="The bundles in service")
    async def loaded_models() -> schemas.LoadedModels:
        described = [
            schemas.LoadedModel(
                **bundle.manifest.model_dump(
                    include={"name", "version", "view", "cpu_only", "classes", "thresholds"}
                ),
                provider=bundle.provider,
                cpu_reason=bundle.cpu_reason,
                inputs=[entry.name for entry in bundle.manifest.inputs],
            )
            for bundle in models.detector.bundles.values()
        ]
        return schemas.LoadedModels(models=described)

    @guarded.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
    def scrape() -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.include_router(guarded)
    return app


def service_app(settings: ServeSettings, pipeline: ServedPipeline, database: Database) -> ASGIApp:
    app = status_app(pipeline.models, pipeline.trouble)
    manifests = [bundle.manifest for bundle in pipeline.detector.bundles.values()]

    @app.post(
        "/classify",
        summary="Classify flow records",
        description="One result for each record, in order. A faulty record is `unscored`.",
        dependencies=_TOKEN,
        responses=problem_responses(),
        openapi_extra={"requestBody": request_body(manifests)},
    )
    async def classify(
        model: Annotated[
            str | None, Query(description="Use this bundle, not the best fit.")
        ] = None,
        site: Annotated[
            str, Query(max_length=LONGEST_SITE, description="The records' address space.")
        ] = "",
        context: Annotated[
            Literal["on", "off"], Query(description="Off judges each alone and remembers nothing.")
        ] = "on",
        explain: Annotated[bool, Query(description="Give each attack its reasons.")] = False,
        reply: Annotated[
            Literal["full", "summary"], Query(description="A summary stays under 4 KB.")
        ] = "full",
    ) -> schemas.Results | schemas.Summary:
        raise AssertionError("this route only describes what the gate hands to Classify")

    add_incident_routes(app, database, pipeline.refresh, pipeline.state.peers)
    add_analysis_route(app, settings, lambda: pipeline.detector)
    app.include_router(console.router)
    return Gate(app, Access(settings), Classify(settings, pipeline))
