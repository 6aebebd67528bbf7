"""Labelling new rows."""

from functools import partial

from fastapi import APIRouter, Request, Response

from service.api.openapi import FILES, takes_rows
from service.api.problems import declared
from service.api.replies import attachment
from service.api.rows import THREAD_CELLS, rows_from
from service.api.services import services_of, tenant_of
from service.jobs.documents import Prediction
from service.jobs.options import PredictOptions
from service.jobs.predicting import predict, predict_stored
from service.tables.output import MEDIA_TYPES

router = APIRouter(tags=["models"])


@router.post(
    "/predict", response_model=Prediction, responses=FILES | declared(404), openapi_extra=takes_rows(PredictOptions)
)
async def predict_rows(request: Request) -> Response:
    """Label rows with a model. They are prepared exactly as its training rows were."""
    services = services_of(request)
    async with rows_from(request, PredictOptions) as (options, source):
        head = await services.models.head(tenant_of(request), options.model_id)
        blobs = services.store.blobs
        if source.cells > THREAD_CELLS:
            content = await services.in_process(partial(predict_stored, head, source, options, blobs))
        else:
            model = await services.models.model(head)
            content = await services.in_thread(lambda run: predict(head, model, source.load(blobs), options, run))
    if options.format == "json":
        return Response(content, media_type="application/json")
    return Response(
        content,
        headers=attachment(f"labels.{options.format}") | {"X-Model-Id": head.id},
        media_type=MEDIA_TYPES[options.format],
    )
