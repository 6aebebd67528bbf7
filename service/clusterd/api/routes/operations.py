"""Health and metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from clusterd import __version__
from clusterd.api.services import services_of
from clusterd.errors import UnavailableError

router = APIRouter(tags=["operations"])


class Health(TypedDict):
    """Says that the server is well, and which version it runs."""

    status: Literal["ok"]
    version: str


@router.get("/health/live")
async def live() -> Health:
    """The process answers."""
    return Health(status="ok", version=__version__)


@router.get("/health/ready")
def ready(request: Request) -> Health:
    """Kernels are compiled, workers are up and the database answers."""
    services = services_of(request)
    if services.is_stopping:
        raise UnavailableError("not_ready", "The server is shutting down.")
    if not services.is_ready:
        raise UnavailableError("not_ready", "The server is starting; the first start compiles its kernels.")
    services.store.database.identity()
    return Health(status="ok", version=__version__)


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}
)
def metrics(request: Request) -> Response:
    """Prometheus metrics: requests by route, and jobs by status."""
    return Response(request.app.state.metrics.render(services_of(request).store), media_type=CONTENT_TYPE_LATEST)
