"""Rows from a request, for every route that takes them. The larger the body, the farther from the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Request

from clusterd.api.bodies import body_of, remove
from clusterd.api.services import catalog_of, services_of
from clusterd.core.run import Run
from clusterd.operations.intake import Options, receive
from clusterd.storage.row_source import RowSource

# A body up to this size is read on the event loop, and rows up to so many cells are worked on in a thread.
LOOP_BYTES = 16 * 2**10
THREAD_CELLS = 100_000


async def _read(request: Request, model: type[Options]) -> tuple[Options, RowSource | None]:
    services = services_of(request)
    async with body_of(request) as body:
        if not body.is_large and isinstance(body.content, bytes) and len(body.content) <= LOOP_BYTES:
            return receive(body, model, services.store.blobs, Run())
        elsewhere = services.in_process if body.is_large else services.in_thread
        return await elsewhere(partial(receive, body, model, services.store.blobs))


@asynccontextmanager
async def rows_from(
    request: Request, model: type[Options], *, as_job: bool = False
) -> AsyncIterator[tuple[Options, RowSource]]:
    """Yields the options, and the rows or dataset that they name. A file of rows that was not kept is then removed."""
    options, source = await _read(request, model)
    if source is None:
        source = RowSource(await asyncio.to_thread(catalog_of(request).dataset_rows, vars(options)["dataset_id"]))
    try:
        if not as_job:  # jobs have an estimate of their own
            Run(memory=services_of(request).settings.job_bytes).require(2 * source.stored["bytes"])
        with source.citing_lines():
            yield options, source
    finally:
        for draft in source.drafts:
            await remove(draft)
