"""Puts the application together. Any ASGI server can run it: `uvicorn --factory clusterd.api.app:create_app`."""

from functools import cache, partial
from typing import Any

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from clusterd import __version__
from clusterd.access import keys_of
from clusterd.api import openapi, problems
from clusterd.api.auth import AuthMiddleware
from clusterd.api.fast_path import PredictFastPath
from clusterd.api.lifespan import lifespan
from clusterd.api.lingering import LingeringCloseMiddleware
from clusterd.api.metrics import PrometheusMetrics
from clusterd.api.observing import ObservingMiddleware
from clusterd.api.routes import aliases, datasets, images, insight, jobs, models, operations, pages, predict, selection
from clusterd.jobs.worker_set import WorkerSet
from clusterd.settings import Settings, read_settings

DESCRIPTION = "Clustering as a service: send rows, get clusters, and label new rows with them."
RESOURCES = models, predict, selection, insight, images, datasets, jobs, aliases, operations, pages


class Application(FastAPI):
    """Serves the routes behind clusterd's middleware. `keys` maps each API key to its tenant."""

    def __init__(self, settings: Settings, keys: dict[str, str], worker_set: WorkerSet | None = None) -> None:
        super().__init__(
            title="clusterd",
            version=__version__,
            description=DESCRIPTION,
            docs_url=None,
            redoc_url=None,
            generate_unique_id_function=lambda route: route.name,
            telemetry={"tracing": False, "metrics": False, "logs": False},
            lifespan=partial(lifespan, settings=settings, worker_set=worker_set),
        )
        self.state.metrics = PrometheusMetrics()

        for resource in RESOURCES:
            self.include_router(resource.router)
        self.mount("/static", StaticFiles(directory=pages.FOLDER))
        problems.install(self)
        self.openapi = cache(partial(openapi.describe, self))  # type: ignore[method-assign]

        # These wrap FastAPI's own layers. `add_middleware` would put them inside, and slow the fast path.
        app: ASGIApp = PredictFastPath(super().__call__, settings, self.state)
        app = AuthMiddleware(app, settings, keys)
        app = LingeringCloseMiddleware(app)
        self._outermost = ObservingMiddleware(app, self.state.metrics, log_all=settings.access_log)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._outermost(scope, receive, send)


def create_app(settings: Settings | None = None, worker_set: WorkerSet | None = None) -> FastAPI:
    """Returns the whole service, by default with the environment's settings. Nothing runs until its lifespan begins.

    A caller that has started the worker processes already, to save time, passes them in and kills them afterwards.
    """
    settings = settings or read_settings()
    return Application(settings, keys_of(settings), worker_set)


def describe_api() -> dict[str, Any]:
    """Returns the OpenAPI description, which no setting changes."""
    return Application(Settings.model_construct(), keys={}).openapi()
