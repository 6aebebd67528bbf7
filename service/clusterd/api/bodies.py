"""A request's body, counted as it arrives: in memory if it is small, and else in a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TypeVar

from fastapi import Request
from pydantic import BaseModel

from clusterd.api.services import services_of
from clusterd.errors import TooLargeError, UnsupportedFormatError, quoted
from clusterd.operations.intake import Body
from clusterd.schemas.validation import validated
from clusterd.storage.blobs import Blobs
from clusterd.tables.readers.form import Form, is_form
from clusterd.tables.readers.formats import is_packed
from clusterd.tables.readers.json_rows import parse

Schema = TypeVar("Schema", bound=BaseModel)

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
    """Deletes a draft, in a thread, because freeing a large file's pages takes tens of milliseconds."""
    if draft and draft.exists():
        await asyncio.to_thread(draft.unlink, missing_ok=True)


async def small_json(request: Request, model: type[Schema]) -> Schema:
    """Reads and validates a body that holds no rows. Like every body, it needs no content type."""
    return validated(model, parse(b"".join(await _batch(_chunks(request, SMALL_JSON_BYTES), SMALL_JSON_BYTES))))


async def _write_chunks(start: bytes, chunks: AsyncIterator[bytes], sink: Form | BinaryIO) -> None:
    """A thread writes each batch while the next arrives."""
    batch = [start]
    while batch:
        writing = asyncio.get_running_loop().run_in_executor(None, sink.writelines, batch)
        try:
            batch = await _batch(chunks, WRITE_BYTES)
        finally:
            await writing


@asynccontextmanager
async def _spooled(body: Body, start: bytes, chunks: AsyncIterator[bytes], blobs: Blobs) -> AsyncIterator[Body]:
    """Of a form, only its file goes to disk."""
    with blobs.draft("body", "") as path:
        try:
            with path.open("wb") as file:
                form = Form(body.content_type, file) if is_form(body.content_type) and not body.gzipped else None
                await _write_chunks(start, chunks, form or file)
            yield body.of_form(form, path) if form else replace(body, content=path)
        finally:
            await remove(path)


@asynccontextmanager
async def body_of(request: Request) -> AsyncIterator[Body]:
    """Receives the body, and removes its file at the end. One that could unpack into a large one counts as large."""
    services = services_of(request)
    limit = services.settings.body_bytes
    content_type, gzipped = request.headers.get("content-type", ""), _is_gzipped(request)

    chunks = _chunks(request, limit)
    start = b"".join(await _batch(chunks, MEMORY_BYTES))
    is_large = len(start) > MEMORY_BYTES or gzipped or is_packed(start, content_type)
    body = Body(start, content_type, gzipped, request.query_params.multi_items(), limit, is_large)

    await services.warm.wait()
    if len(start) <= MEMORY_BYTES:
        yield body
    else:
        async with _spooled(body, start, chunks, services.store.blobs) as spooled:
            yield spooled
