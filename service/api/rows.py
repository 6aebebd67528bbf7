"""Rows from a request, for every route that takes them. The larger the body, the farther from the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Generic, Self, TypeVar

from fastapi import Request
from pydantic import BaseModel

from service.api.services import catalog_of, services_of
from service.core.run import Run
from service.errors import TooLargeError, UnsupportedFormatError, quoted
from service.jobs.intake import Body, Options, Source, read_body, receive
from service.jobs.options import validated
from service.tables.readers.formats import is_packed
from service.tables.readers.json_rows import parse

Result = TypeVar("Result")
Small = TypeVar("Small", bound=BaseModel)

# Up to these sizes, work is done on the event loop, or in a thread; beyond them, in another process.
LOOP_BYTES, THREAD_BYTES = 16 * 2**10, 2**19
THREAD_CELLS = 100_000
WRITE_BYTES = 4 * 2**20
SMALL_JSON_BYTES = 4 * 2**20


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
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


async def small_json(request: Request, model: type[Small]) -> Small:
    """A body that holds no rows. Like every body, it needs no content type."""
    return validated(model, parse(b"".join([chunk async for chunk in _chunks(request, SMALL_JSON_BYTES)])))


class Spool:
    """A request's body. Whatever drafts are made of it, and not kept, are removed at the end."""

    body: Body

    def __init__(self, request: Request) -> None:
        self.request, self.services = request, services_of(request)
        self.drafts: list[Path] = []

    async def __aenter__(self) -> Self:
        try:
            await self._read()
        except BaseException:
            await self.discard()
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.discard()

    async def discard(self) -> None:
        while self.drafts:  # in a thread, because freeing a large file's pages takes tens of milliseconds
            if (path := self.drafts.pop()).exists():
                await asyncio.to_thread(path.unlink, missing_ok=True)

    async def _read(self) -> None:
        request, limit = self.request, self.services.settings.body_bytes
        coding = request.headers.get("content-encoding", "identity").lower()
        content_type = request.headers.get("content-type", "")
        if coding not in ("identity", "gzip", "x-gzip"):
            raise UnsupportedFormatError(
                "unsupported_encoding", f"Content-Encoding {quoted(coding)} is not supported. Use gzip."
            )
        chunks, start = _chunks(request, limit), bytearray()
        async for chunk in chunks:
            start += chunk
            if len(start) > THREAD_BYTES:
                break
        content: bytes | Path = bytes(start)
        if len(start) > THREAD_BYTES or coding != "identity" or is_packed(bytes(start), content_type):
            content = await self._to_file(start, chunks)
        query = request.query_params.multi_items() if request.scope["query_string"] else []
        self.body = Body(content, content_type, coding != "identity", query, limit)
        if not self.services.warm.is_set():
            await self.services.warm.wait()

    async def _to_file(self, start: bytearray, rest: AsyncIterator[bytes]) -> Path:
        with self.services.store.blobs.draft("body", "") as path, path.open("wb") as file:
            self.drafts.append(path)
            pending, size = [bytes(start)], len(start)
            async for chunk in rest:
                pending.append(chunk)
                if (size := size + len(chunk)) > WRITE_BYTES:
                    await asyncio.to_thread(file.writelines, pending)
                    pending, size = [], 0
            await asyncio.to_thread(file.writelines, pending)
        return path


class Intake(Spool, Generic[Options]):
    """`async with Intake(request, FitOptions) as intake:` gives `intake.options` and `intake.source`."""

    options: Options
    source: Source

    def __init__(self, request: Request, model: type[Options]) -> None:
        super().__init__(request)
        self._model = model

    async def _read(self) -> None:
        await super()._read()
        if isinstance(self.body.content, bytes) and len(self.body.content) <= LOOP_BYTES:
            self.options, rows = read_body(self.body, self._model)
            source = None if rows is None else Source.of(rows)
        else:
            elsewhere = self.services.in_process if isinstance(self.body.content, Path) else self.services.in_thread
            self.options, source = await elsewhere(partial(receive, self.body, self._model, self.services.store.blobs))
            await self.discard()
        if source is None:
            source = Source(
                await asyncio.to_thread(catalog_of(self.request).dataset_rows, getattr(self.options, "dataset_id", ""))
            )
        self.use(source)
        if "engine" not in self._model.model_fields:  # jobs have an estimate of their own
            Run(memory=self.services.settings.job_bytes).require(2 * source.stored["bytes"])

    def use(self, source: Source) -> None:
        self.source = source
        if source.draft:
            self.drafts.append(source.draft)

    async def near_rows(self, function: Callable[[Run], Result]) -> Result:
        """Runs work on the rows where their size calls for."""
        return await (self.services.in_thread if self.source.cells <= THREAD_CELLS else self.services.in_process)(
            function
        )
