"""Labelling new rows."""

import json
from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter, Request, Response

from clusterd.api.openapi import FILES, takes_rows
from clusterd.api.problems import declared
from clusterd.api.replies import attachment
from clusterd.api.rows import THREAD_CELLS, rows_from
from clusterd.api.services import Services, services_of, tenant_of
from clusterd.errors import Notice
from clusterd.operations.predict import Answer, predict_source, predict_stored
from clusterd.schemas.options import PredictOptions
from clusterd.schemas.replies import Prediction
from clusterd.storage.results import ModelHead
from clusterd.storage.row_source import RowSource
from clusterd.tables.writers import MEDIA_TYPES

router = APIRouter(tags=["models"])

# Proxies refuse a reply whose headers pass 4 KB.
HEADER_BYTES = 2500


def _warnings_header(warnings: Sequence[Notice]) -> dict[str, str]:
    """Returns a file's warnings as ASCII JSON; where their messages are too long for that, their codes alone."""
    text = json.dumps(list(warnings))
    if len(text) > HEADER_BYTES:
        text = json.dumps([{"code": code} for code in dict.fromkeys(warning["code"] for warning in warnings)])
    return {"X-Warnings": text.replace("\x7f", "\\u007f")} if warnings else {}


async def _answer(services: Services, head: ModelHead, source: RowSource, options: PredictOptions) -> Answer:
    """Predicts in a thread, unless that would hold the GIL for long, as reading or writing a workbook does."""
    blobs = services.store.blobs
    if source.cells > THREAD_CELLS or options.format == "xlsx" or "rows" in options.include:
        return await services.in_process(partial(predict_stored, head, source, options, blobs))
    model = await services.models.model(head)
    return await services.in_thread(partial(predict_source, head, model, source, options, blobs))


@router.post(
    "/predict", response_model=Prediction, responses=FILES | declared(404), openapi_extra=takes_rows(PredictOptions)
)
async def predict_rows(request: Request) -> Response:
    """Label rows with a model. They are prepared exactly as its training rows were.

    With `include=rows`, the file holds the rows as they came, plus `cluster` and `name`.
    """
    services = services_of(request)
    async with rows_from(request, PredictOptions) as (options, source):
        head = await services.models.head(tenant_of(request), options.model_id)
        answer = await _answer(services, head, source, options)

    if options.format == "json":
        return Response(answer.content, media_type="application/json")
    headers = attachment(f"labels.{options.format}") | {"X-Model-Id": head.id} | _warnings_header(answer.warnings)
    return Response(answer.content, headers=headers, media_type=MEDIA_TYPES[options.format])
