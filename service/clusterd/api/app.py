"""Puts the application together."""

from functools import cache, partial

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from clusterd import __version__
from clusterd.api import openapi, problems
from clusterd.api.auth import AuthMiddleware
from clusterd.api.fast_path import PredictFastPath
from clusterd.api.metrics import Metrics
from clusterd.api.observing import ObservingMiddleware
from clusterd.api.routes import aliases, datasets, images, insight, jobs, models, operations, pages, predict, selection
from clusterd.api.services import Services

DESCRIPTION = "Clustering as a service: send rows, get clusters, and label new rows with them."


def create_app() -> FastAPI:
    """The routes alone, which is all that the OpenAPI file needs."""
    app = FastAPI(
        title="clusterd",
        version=__version__,
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for resource in (models, predict, selection, insight, images, datasets, jobs, aliases, operations, pages):
        app.include_router(resource.router)
    app.mount("/static", StaticFiles(directory=pages.FOLDER))
    problems.install(app)
    app.openapi = cache(partial(openapi.describe, app))  # type: ignore[method-assign]
    return app


def serving_app(services: Services, keys: dict[str, str]) -> ASGIApp:
    app = create_app()
    app.state.services, app.state.metrics = services, Metrics()
    guarded = AuthMiddleware(PredictFastPath(app, predict.router.routes[0], services), services.settings, keys)
    return ObservingMiddleware(guarded, app.state.metrics, log_all=services.settings.access_log)
