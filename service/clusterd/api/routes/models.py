"""Fitting, and the models that it leaves."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Annotated, Literal, NotRequired

import orjson
from fastapi import APIRouter, Query, Request, Response
from typing_extensions import TypedDict

from clusterd.api.bodies import small_json
from clusterd.api.openapi import ACCEPTED, FILES, takes_json, takes_rows
from clusterd.api.problems import declared
from clusterd.api.replies import Cursor, Limit, Page, file_reply, json_reply, read_once
from clusterd.api.services import Owned, services_of, tenant_of
from clusterd.api.waiting import run_job
from clusterd.errors import ConflictError, InvalidInputError, NotFoundError
from clusterd.operations.fit import FIT
from clusterd.operations.labels import count_rows, label_frames, labels_file, labels_page
from clusterd.operations.predict import json_labels
from clusterd.operations.rename import renamed
from clusterd.schemas.options import ROWS_NEED_A_FILE, FitOptions, Renaming
from clusterd.schemas.replies import ModelDocument, ModelSummary, to_json
from clusterd.storage.catalog import Catalog
from clusterd.storage.row_source import RowSource
from clusterd.tables.writers import FileFormat, as_file

router = APIRouter(prefix="/models", tags=["models"])


class LabelsPage(TypedDict):
    """Rows from `offset` on, in input order; those without ids are numbered. `names` comes once clusters have any."""

    model_id: str
    n_rows: int
    offset: int
    ids: list[str | int | float | None]
    labels: list[int | None]
    distances: list[float | None]
    names: NotRequired[list[str | None]]
    next: str | None


@router.post(
    "",
    status_code=201,
    response_model=ModelDocument,
    responses=ACCEPTED,
    openapi_extra=takes_rows(FitOptions, queued=True),
)
async def fit(request: Request) -> Response:
    """Fit a model to rows, or to a dataset."""
    outcome = await run_job(request, FIT)
    if isinstance(outcome, Response):
        return outcome
    labels = b"" if outcome.labels is None else b',"labels":' + to_json(json_labels(outcome.labels))
    return json_reply(b"%b%b}" % (outcome.document[:-1], labels), 201, {"Location": f"/models/{outcome.id}"})


@router.get("", response_model=Page[ModelSummary])
def list_models(catalog: Owned, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """List models, newest first."""
    records, following = catalog.models(limit, cursor)
    return json_reply(Page(items=[record.summary for record in records], next=following))


@router.get("/{model_id}", response_model=ModelDocument, responses=declared(404))
def get_model(model_id: str, catalog: Owned) -> Response:
    """Read a model, by its id or an alias."""
    return json_reply(catalog.model_document(model_id))


@router.patch(
    "/{model_id}", response_model=ModelDocument, responses=declared(400, 404, 413), openapi_extra=takes_json(Renaming)
)
async def rename_model(model_id: str, request: Request, catalog: Owned) -> Response:
    """Name the model or its clusters. What is not mentioned stays; null removes a name."""
    renaming = await small_json(request, Renaming)
    document = await asyncio.to_thread(catalog.rename_model, model_id, partial(renamed, renaming))
    services_of(request).models.changed()
    return json_reply(document)


@router.delete("/{model_id}", status_code=204, responses=declared(404, 409))
def delete_model(model_id: str, request: Request, catalog: Owned) -> None:
    """Delete a model with all that it keeps of its rows."""
    services_of(request).models.changed(catalog.delete_model(model_id))


def _training_rows(catalog: Catalog, model_id: str) -> RowSource:
    """Returns the dataset that a model was fitted to, which may have grown since."""
    dataset_id = orjson.loads(catalog.model_document(model_id))["options"].get("dataset_id")
    cause = "The model was fitted to rows in a request, which are not kept. To keep them, fit to a dataset"
    if dataset_id:
        with suppress(NotFoundError):
            return RowSource(catalog.dataset_rows(dataset_id))
        cause = f"The model's dataset {dataset_id} has been deleted"
    raise ConflictError("no_dataset", f"{cause}. /predict with include=rows labels the rows that you send it.")


@router.get("/{model_id}/labels", response_model=LabelsPage, responses=FILES | declared(404, 409))
async def get_labels(
    model_id: str,
    request: Request,
    catalog: Owned,
    file_format: Annotated[
        Literal["json"] | FileFormat,
        Query(alias="format", description="A file holds every row; npy, the labels alone."),
    ] = "json",
    include: Annotated[
        Literal["rows"] | None,
        Query(description="The rows as they came, plus `cluster` and `name`. The model's dataset must still exist."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1_000_000)] = 10_000,
    cursor: Annotated[
        int, Query(ge=0, le=2**53, description="The `next` of the page before, which is a row's position.")
    ] = 0,
) -> Response:
    """Read the training rows' clusters, and their distances to them."""
    if include and file_format in ("json", "npy"):
        raise InvalidInputError("invalid_option", f"{ROWS_NEED_A_FILE}.", "format")
    services = services_of(request)
    head = await services.models.head(tenant_of(request), model_id)
    training_data, blobs = (await services.models.model(head)).require_training_data(), services.store.blobs
    if file_format == "json":
        return json_reply(
            await asyncio.to_thread(lambda: to_json(labels_page(head, training_data, blobs, cursor, limit)))
        )

    name = f"{head.id}-labels"
    if include or file_format == "xlsx":  # which would hold the GIL for long
        dataset = await asyncio.to_thread(_training_rows, catalog, head.id) if include else None
        draft = await services.in_process(partial(labels_file, head, dataset, file_format, blobs))
        return file_reply(read_once(draft), name, file_format)

    n = count_rows(training_data)
    frames = label_frames(head, training_data, blobs, range(n))
    first = await asyncio.to_thread(list, islice(frames, 1))  # while a failure can still set the status
    return file_reply(as_file(chain(first, frames), n, file_format), name, file_format)
