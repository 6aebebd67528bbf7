"""A request's body, counted as it arrives: in memory if it is small, and else in a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel

from service.api.services import services_of
from service.errors import TooLargeError, UnsupportedFormatError, quoted
from service.jobs.intake import Body
from service.jobs.validation import validated
from service.tables.readers.formats import is_packed
from service.tables.readers.json_rows import parse

Small = TypeVar("Small", bound=BaseModel)

MEMORY_BYTES = 2**19
WRITE_BYTES = 4 * 2**20
SMALL_JSON_BYTES = 4 * 2**20


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Starlette's own limit answers in plain text, where ours must be a problem."""
    declared, count = int(request.headers.get("content-length", 0)), 0
    if declared <= limit:
        async for chunk in request.stream():
            count += len(chunk)
            if count > limit:
                break
            yield chunk
    if max(declared, count) > limit:
        raise TooLargeError(
            "body_too_large", f"The body is past the limit of {limit} bytes. Send large data as parts of a dataset."
        )


async def _batch(chunks: AsyncIterator[bytes], size: int) -> list[bytes]:
    """The next chunks, until they pass this size or end."""
    batch = []
    async for chunk in chunks:
        batch.append(chunk)
        if (size := size - len(chunk)) < 0:
            break
    return batch


def _is_gzipped(request: Request) -> bool:
    coding = request.headers.get("content-encoding", "identity").lower()
    if coding not in ("identity", "gzip", "x-gzip"):
        detail = f"Content-Encoding {quoted(coding)} is not supported. Use gzip."
        raise UnsupportedFormatError("unsupported_encoding", detail)
    return coding != "identity"


async def remove(draft: Path | None) -> None:
    """In a thread, because freeing a large file's pages takes tens of milliseconds."""
    if draft and draft.exists():
        await asyncio.to_thread(draft.unlink, missing_ok=True)


async def small_json(request: Request, model: type[Small]) -> Small:
    """A body that holds no rows. Like every body, it needs no content type."""
    return validated(model, parse(b"".join(await _batch(_chunks(request, SMALL_JSON_BYTES), SMALL_JSON_BYTES))))


@asynccontextmanager
async def body_of(request: Request) -> AsyncIterator[Body]:
    """One that could unpack into a large one counts as large. Its file is removed at the end."""
    services = services_of(request)
    limit = services.settings.body_bytes
    content_type, gzipped = request.headers.get("content-type", ""), _is_gzipped(request)
    query = request.query_params.multi_items()
    chunks = _chunks(request, limit)
    start = b"".join(await _batch(chunks, MEMORY_BYTES))
    await services.warm.wait()
    if len(start) <= MEMORY_BYTES and not gzipped and not is_packed(start, content_type):
        yield Body(start, content_type, gzipped, query, limit)
        return
    with services.store.blobs.draft("body", "") as path:
        with path.open("wb") as file:
            batch = [start]
            while batch:
                await asyncio.to_thread(file.writelines, batch)
                batch = await _batch(chunks, WRITE_BYTES)
        yield Body(path, content_type, gzipped, query, limit)
    await remove(path)
