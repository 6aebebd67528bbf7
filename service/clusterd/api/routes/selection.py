"""Choosing k."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request, Response

from clusterd.api.openapi import ACCEPTED, IMAGES, takes_rows
from clusterd.api.problems import declared
from clusterd.api.replies import ImageFormat, image_reply, json_reply
from clusterd.api.services import Owned, services_of
from clusterd.api.waiting import run_job
from clusterd.operations.insight import curves_of
from clusterd.operations.select_k import SELECT_K
from clusterd.schemas.options import SelectOptions
from clusterd.schemas.replies import SelectionDocument

router = APIRouter(prefix="/k-selection", tags=["k-selection"])


@router.post(
    "", response_model=SelectionDocument, responses=ACCEPTED, openapi_extra=takes_rows(SelectOptions, queued=True)
)
async def select_k(request: Request) -> Response:
    """Sweep k, recommend one, and say how much structure there is."""
    outcome = await run_job(request, SELECT_K)
    if isinstance(outcome, Response):
        return outcome
    return json_reply(outcome.document, headers={"Content-Location": f"/k-selection/{outcome.id}"})


@router.get("/{selection_id}", response_model=SelectionDocument, responses=declared(404))
def get_selection(selection_id: str, catalog: Owned) -> Response:
    """Read a k-selection again."""
    return json_reply(catalog.selection_document(selection_id))


@router.get("/{selection_id}/plot", response_class=Response, responses=IMAGES | declared(404))
async def plot_selection(
    selection_id: str, request: Request, catalog: Owned, image_format: ImageFormat = "svg"
) -> Response:
    """Each score against k, with the choice marked."""
    document = await asyncio.to_thread(catalog.selection_document, selection_id)
    return image_reply(await services_of(request).in_process(partial(curves_of, document, image_format)), image_format)


@router.delete("/{selection_id}", status_code=204, responses=declared(404))
def delete_selection(selection_id: str, catalog: Owned) -> None:
    """Delete a k-selection."""
    catalog.delete_selection(selection_id)
