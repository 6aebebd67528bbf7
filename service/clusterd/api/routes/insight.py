"""What a model means, how it looks, whether it still fits, and ways to take it elsewhere."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from clusterd.api.bodies import body_of
from clusterd.api.openapi import IMAGES, exports, takes_json, takes_rows
from clusterd.api.problems import declared
from clusterd.api.replies import ImageFormat, attachment, image_reply, json_reply
from clusterd.api.rows import rows_from
from clusterd.api.services import Owned, services_of, tenant_of
from clusterd.insight.drift import Drift
from clusterd.insight.profile import Profile
from clusterd.insight.projection import History, Method, Projection
from clusterd.insight.sql import Dialect
from clusterd.operations import insight
from clusterd.operations.export import Export, ExportFormat, export_of, imported
from clusterd.schemas.options import DriftOptions
from clusterd.schemas.replies import ModelDocument

router = APIRouter(prefix="/models", tags=["insight"], responses=declared(404, 409, 413))

EXPORT_TYPES = {
    "joblib": "application/octet-stream",
    "json": "application/json",
    "sql": "application/sql; charset=utf-8",
}


async def _inspect(request: Request, model_id: str, function: Callable[..., bytes], *arguments: object) -> bytes:
    services = services_of(request)
    head = await services.models.head(tenant_of(request), model_id)
    return await services.in_process(partial(function, head, *arguments, services.store.blobs))


@router.get("/{model_id}/profile", response_model=Profile)
async def get_profile(model_id: str, request: Request) -> Response:
    """Each cluster in your units and in words, with a short rule and its most typical rows."""
    return json_reply(await _inspect(request, model_id, insight.profile_of))


@router.get("/{model_id}/projection", response_model=Projection)
async def get_projection(
    model_id: str, request: Request, method: Method = "pca", limit: Annotated[int, Query(ge=1, le=5000)] = 5000
) -> Response:
    """Training rows and centres in two dimensions."""
    return json_reply(await _inspect(request, model_id, insight.projection_of, method, limit))


@router.get("/{model_id}/history", response_model=History)
async def get_history(model_id: str, request: Request) -> Response:
    """Centres and inertia at each iteration, for a model that was fitted with `history`."""
    return json_reply(await _inspect(request, model_id, insight.history_of))


@router.get("/{model_id}/plots/{name}", response_class=Response, responses=IMAGES)
async def get_plot(
    model_id: str,
    name: Literal["scatter", "silhouette", "profile", "convergence"],
    request: Request,
    image_format: ImageFormat = "svg",
) -> Response:
    """A chart of the model."""
    return image_reply(await _inspect(request, model_id, insight.chart_of, name, image_format), image_format)


@router.post("/{model_id}/drift", response_model=Drift, openapi_extra=takes_rows(DriftOptions))
async def check_drift(model_id: str, request: Request) -> Response:
    """Whether rows still look like the training rows: in cluster shares, in distances and in each feature."""
    async with rows_from(request, DriftOptions) as (_, source):
        return json_reply(await _inspect(request, model_id, insight.drift_of, source))


@router.get("/{model_id}/export", response_class=Response, responses=exports(Export))
async def export_model(
    model_id: str,
    request: Request,
    catalog: Owned,
    export_format: Annotated[ExportFormat, Query(alias="format")] = "json",
    dialect: Dialect = "sqlite",
    table: Annotated[str, Query(min_length=1, max_length=200, description="For SQL: table, or schema.table.")] = "data",
) -> Response:
    """The model without its training rows: as a joblib file, as JSON that /models/import takes, or as one SELECT."""
    model_id = (await services_of(request).models.head(catalog.tenant, model_id)).id
    document = await asyncio.to_thread(catalog.model_document, model_id)
    content = await _inspect(request, model_id, export_of, document, export_format, dialect, table)
    return Response(content, headers=attachment(f"{model_id}.{export_format}"), media_type=EXPORT_TYPES[export_format])


@router.post(
    "/import",
    status_code=201,
    response_model=ModelDocument,
    responses=declared(400, 415, 422),
    openapi_extra=takes_json(Export),
)
async def import_model(request: Request, catalog: Owned) -> Response:
    """Store a JSON export as a new model, after checking all of it."""
    async with body_of(request) as body:
        model = await services_of(request).in_process(partial(imported, body, catalog.blobs))
    await asyncio.to_thread(catalog.add_model, model)
    return json_reply(model.document, 201, {"Location": f"/models/{model.id}"})
