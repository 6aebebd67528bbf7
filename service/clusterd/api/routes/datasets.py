"""Rows that are uploaded once and used many times."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from clusterd.api.openapi import ACCEPTED, TABLE_FILES, takes_job_options, takes_rows
from clusterd.api.problems import declared
from clusterd.api.replies import Cursor, Limit, Page, file_reply, json_reply
from clusterd.api.rows import THREAD_CELLS, rows_from
from clusterd.api.services import Owned, Services, services_of
from clusterd.api.waiting import run_job
from clusterd.errors import UnavailableError
from clusterd.operations.aggregate import AGGREGATE
from clusterd.operations.datasets import dataset_document, joined, part_frames, store_part
from clusterd.schemas.datasets import AggregateRequest, Dataset
from clusterd.schemas.options import DatasetOptions
from clusterd.storage.queries import Record
from clusterd.storage.row_files import StoredRows, files_of
from clusterd.storage.row_source import RowSource
from clusterd.tables.description import Column, merge
from clusterd.tables.readers.options import FileOptions
from clusterd.tables.writers import as_file

router = APIRouter(prefix="/datasets", tags=["datasets"])


async def _store(
    services: Services, source: RowSource, record: Callable[[StoredRows, list[Column]], Record]
) -> Response:
    blobs = services.store.blobs
    elsewhere = services.in_thread if source.cells <= THREAD_CELLS else services.in_process
    rows, columns = await elsewhere(partial(store_part, source, blobs))
    try:
        dataset = await asyncio.to_thread(record, rows, columns)
    except Exception as error:
        if not isinstance(error, UnavailableError):  # then the commit may have landed, and the sweep decides
            await asyncio.to_thread(blobs.delete, files_of(rows))
        raise
    return json_reply(dataset_document(dataset), 201, {"Location": f"/datasets/{dataset.id}"})


@router.post("", status_code=201, response_model=Dataset, openapi_extra=takes_rows(DatasetOptions))
async def create_dataset(request: Request, catalog: Owned) -> Response:
    """Store rows, and describe their columns."""
    async with rows_from(request, DatasetOptions) as (options, source):
        return await _store(services_of(request), source, partial(catalog.add_dataset, options.name))


@router.post(
    "/{dataset_id}/parts",
    status_code=201,
    response_model=Dataset,
    responses=declared(404),
    openapi_extra=takes_rows(FileOptions),
)
async def add_part(dataset_id: str, request: Request, catalog: Owned) -> Response:
    """Append rows with the same columns. Jobs that are already queued use the rows that were there."""

    def record(rows: StoredRows, columns: list[Column]) -> Record:
        def grown(old: Record) -> tuple[StoredRows, list[Column]]:
            return joined(old.rows, rows), merge(old.columns, sum(old.rows["sizes"]), columns, rows["sizes"][0])

        return catalog.grow_dataset(dataset_id, grown)

    await asyncio.to_thread(catalog.dataset_rows, dataset_id)  # a wrong id is refused before the upload
    async with rows_from(request, FileOptions) as (_, source):
        return await _store(services_of(request), source, record)


@router.post(
    "/{dataset_id}/aggregate",
    status_code=201,
    response_model=Dataset,
    responses=ACCEPTED,
    openapi_extra=takes_job_options(AggregateRequest),
)
async def aggregate_dataset(dataset_id: str, request: Request) -> Response:
    """Turn a log into a new dataset, with recency, frequency, monetary value and shares for each customer."""
    # A job finds its dataset among its options, so the path's joins those in the query.
    query = urlencode([*request.query_params.multi_items(), ("dataset_id", dataset_id)])
    request.scope["query_string"] = query.encode()
    outcome = await run_job(Request(request.scope, request.receive), AGGREGATE)
    if isinstance(outcome, Response):
        return outcome
    return json_reply(outcome.document, 201, {"Location": f"/datasets/{outcome.id}"})


@router.get("", response_model=Page[Dataset])
def list_datasets(catalog: Owned, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """List datasets, newest first."""
    records, following = catalog.datasets(limit, cursor)
    return json_reply(Page(items=list(map(dataset_document, records)), next=following))


@router.get("/{dataset_id}", response_model=Dataset, responses=declared(404))
def get_dataset(dataset_id: str, catalog: Owned) -> Response:
    """Read a dataset's description."""
    return json_reply(dataset_document(catalog.dataset(dataset_id)))


@router.get("/{dataset_id}/rows", response_class=Response, responses=TABLE_FILES | declared(404))
def get_rows(
    dataset_id: str, catalog: Owned, file_format: Annotated[Literal["csv", "parquet"], Query(alias="format")] = "csv"
) -> Response:
    """Download a dataset's rows, in their order."""
    dataset = catalog.dataset(dataset_id)
    frames = part_frames(dataset.rows, catalog.blobs)
    first = list(islice(frames, 1))  # while a failure can still set the status
    return file_reply(as_file(chain(first, frames), sum(dataset.rows["sizes"]), file_format), dataset.id, file_format)


@router.delete("/{dataset_id}", status_code=204, responses=declared(404, 409))
def delete_dataset(dataset_id: str, catalog: Owned) -> None:
    """Delete a dataset. Models that were fitted to it stay."""
    catalog.delete_dataset(dataset_id)
